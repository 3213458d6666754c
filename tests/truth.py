"""Independent answers: brute force and SciPy's solvers, sharing no code with the package."""

import itertools

import numpy as np
from hypothesis import strategies as st
from scipy import sparse
from scipy.optimize import linear_sum_assignment, linprog

from rankgym.problem import Problem
from rankgym.solvers.lists import Lists


def random_case(seed, n, m, steps=1):
    """A problem and its contexts, drawn to hit ties, overlaps, caps, cutoffs and odd targets."""
    rng = np.random.default_rng(seed)
    normalised, impact = rng.random(2) < 0.25
    contexts = rng.normal(size=(steps, n))
    if rng.random() < 0.4:
        contexts = np.round(contexts)
    if normalised or rng.random() < 0.3:
        contexts = np.abs(contexts)
    if rng.random() < 0.3:
        contexts[rng.random(contexts.shape) < 0.3] = -np.inf
    weights = (rng.random((m, n)) < rng.choice([0.05, 0.2, 0.5])).astype(float)
    if rng.random() < 0.3:
        weights *= rng.choice([-1, 1], size=(m, 1))
    if rng.random() < 0.3:
        weights = rng.normal(size=(m, n))
    positions = np.arange(1, n + 1)
    reads, views = 1 / np.log2(positions + 1), 1 / positions
    if rng.random() < 0.25:
        reads, views = -np.sort(-rng.integers(1, 5, size=(2, n)) / 4.0)
    shown = positions <= (rng.integers(1, n + 1) // rng.choice([1, 4]) + 1)
    if rng.random() < 0.5:
        reads, views = reads * shown, views * shown
    even_share = steps * weights.sum(axis=1) * views.mean()
    problem = Problem(
        weights=weights,
        targets=even_share * rng.choice([0, 0.5, 1.2, 1.5, 2, 50], size=m),
        cost=rng.choice([0, 0.1, 1, 10, 1000], size=m).astype(float),
        horizon=steps,
        utility_weights=reads,
        exposure_weights=views,
        names=tuple(map(str, range(m))),
        normalised=bool(normalised),
        impact=bool(impact),
        has_unavailable=bool(np.isinf(contexts).any()),
    )
    return problem, contexts


def solver_input(problem, contexts):
    """A case as the planning solvers take it."""
    starts, layout = np.arange(0, contexts.size + 1, contexts.shape[1]), problem.layout
    scores, no_kinds = contexts.ravel(), np.empty(0, np.int32)
    lists = Lists(starts[:-1], starts[1:], scores, no_kinds, layout.groups, layout.weights)
    return problem.spec, lists, problem.spec.amounts, problem.spec.cost


def cases(items, constraints, steps=(1, 1)):
    sizes = (st.integers(*bounds) for bounds in (items, constraints, steps))
    return st.builds(random_case, st.integers(0, 2**32), *sizes)


def tables(problem, relevance):
    """Utility `[item, position]` and exposure `[constraint, item, position]` of available items."""
    available = np.flatnonzero(relevance > -np.inf)
    relevance = relevance[available]
    reads = problem.utility_weights[: len(available)]
    utility = np.outer(relevance, reads)
    ideal = np.sort(relevance)[::-1] @ reads
    if problem.normalised and ideal > 0:
        utility /= ideal
    weights = problem.weights[:, available] * (relevance if problem.impact else 1)
    return available, utility, weights[:, :, None] * problem.exposure_weights[: len(available)]


def outcome(problem, relevance, ranking):
    available, utility, exposure = tables(problem, relevance)
    rows = np.searchsorted(available, [item for item in ranking if relevance[item] > -np.inf])
    positions = np.arange(len(rows))
    return utility[rows, positions].sum(), exposure[:, rows, positions].sum(axis=1)


def value(problem, relevance, ranking, prices):
    utility, exposure = outcome(problem, relevance, ranking)
    return utility + prices @ exposure


def brute_force_value(problem, relevance, prices):
    rankings = itertools.permutations(range(len(relevance)))
    return max(value(problem, relevance, ranking, prices) for ranking in rankings)


def assignment_value(problem, relevance, prices):
    _, utility, exposure = tables(problem, relevance)
    earnings = utility + np.tensordot(prices, exposure, 1)
    return earnings[linear_sum_assignment(earnings, maximize=True)].sum()


def lp_value(problem, contexts, need, counts=None):
    """The best mean objective over doubly stochastic matrices. `counts[b, i]` draws context i."""
    counts = np.ones((1, len(contexts))) if counts is None else counts
    gains, gathered, sums = [], [], []
    for relevance, draws in zip(contexts, counts.T, strict=True):
        available, utility, exposure = tables(problem, relevance)
        ones, eye = np.ones((1, len(available))), np.eye(len(available))
        gains.append(draws.sum() * utility.ravel())
        gathered.append(np.kron(draws[:, None], exposure.reshape(len(need), utility.size)))
        sums.append(np.vstack([np.kron(eye, ones), np.kron(ones, eye)]))
    slacks = len(counts) * len(need)
    equalities = sparse.block_diag([*sums, np.zeros((0, slacks))])
    result = linprog(
        np.concatenate([-np.concatenate(gains), np.tile(problem.cost, len(counts))]),
        A_ub=-np.hstack([*gathered, np.eye(slacks)]),
        b_ub=-np.tile(need, len(counts)),
        A_eq=equalities,
        b_eq=np.ones(equalities.shape[0]),
    )
    assert result.success
    return -result.fun / len(counts)
