"""The hinge problem for one request with many constraints at stake, as a single LP.

Column generation needs several rounds for each constraint, so here it is quicker to solve for the
chance of each candidate at each position, and then to take that matrix apart into rankings.
"""

import numpy as np
from scipy import sparse
from scipy.optimize import linear_sum_assignment

from rankgym.solvers.linear_programme import TOLERANCE, LinearProgramme
from rankgym.solvers.lists import NO_GROUP, Candidates
from rankgym.solvers.objective import ProblemSpec, utility_scale


def best_lottery(
    spec: ProblemSpec, candidates: Candidates, need: np.ndarray, cost: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rankings `(members, n)`, their chances, and the prices that clear `need`."""
    relevance, groups, weights = candidates
    order = np.argsort(-relevance, kind="stable")
    available = order[relevance[order] > -np.inf]
    depth = min(spec.depth, len(available))
    # Of the candidates that count for nothing, only the best can be shown.
    counts = groups[available, 0] != NO_GROUP
    kept = available[counts | (np.cumsum(~counts) <= depth)]
    rows, entries = np.nonzero(groups[kept] != NO_GROUP)
    sizes = weights[kept[rows], entries] * (relevance[kept[rows]] if spec.impact else 1)
    credits = sparse.csr_array((sizes, (groups[kept[rows], entries], rows)), (len(need), len(kept)))
    gains = np.outer(relevance[kept] * utility_scale(spec, relevance), spec.utility_weights[:depth])
    matrix, prices = _solve(gains, credits, spec.exposure_weights[:depth], need, cost)
    pages, chances = _take_apart(matrix)
    places = np.tile(depth + np.argsort(order), (len(pages), 1))
    np.put_along_axis(places, kept[pages], np.arange(depth), axis=1)
    return np.argsort(places), chances, prices


def _solve(
    gains: np.ndarray,
    credits: sparse.csr_array,
    views: np.ndarray,
    need: np.ndarray,
    cost: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The best `[candidate, position]` chances, and the prices."""
    (count, depth), m = gains.shape, len(need)
    exposure_unit = np.abs(credits.data).max() * views[0] or 1.0
    columns = sparse.hstack(
        [
            sparse.kron(credits.T, views[:, None] / exposure_unit),
            sparse.kron(sparse.eye_array(count), np.ones((depth, 1))),
            sparse.kron(np.ones((count, 1)), sparse.eye_array(depth)),
        ],
        format="csr",
    )
    lower = np.concatenate([need / exposure_unit, np.zeros(count), np.ones(depth)])
    upper = np.concatenate([np.full(m, np.inf), np.ones(count + depth)])
    programme = LinearProgramme(lower, upper, cost * exposure_unit, np.abs(gains).max() or 1.0)
    programme.add_columns(gains.ravel(), columns)
    chances, duals = programme.solve()
    return chances.reshape(gains.shape), np.clip(duals[:m] / exposure_unit, 0, cost)


def _take_apart(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pages `(members, positions)` and chances that mix to `matrix` (Birkhoff's algorithm)."""
    (shown,) = np.nonzero(matrix.sum(axis=1) > TOLERANCE)
    left, mass = matrix[shown].T.copy(), 1.0
    pages: list[np.ndarray] = []
    chances: list[float] = []
    while mass > 100 * TOLERANCE and len(pages) < left.size:
        # A candidate whose chances left add up to all the mass left must be on every page.
        room = mass - left.sum(axis=0)
        worth = np.where(left > TOLERANCE, left + len(left) * (room < 10 * TOLERANCE), -1e6)
        positions, page = linear_sum_assignment(worth, maximize=True)
        room[page] = np.inf
        if (chance := min(left[positions, page].min(), room.min())) <= 0:
            break
        left[positions, page] -= chance
        mass -= chance
        pages.append(shown[page])
        chances.append(chance)
    return np.array(pages), np.array(chances) / sum(chances)
