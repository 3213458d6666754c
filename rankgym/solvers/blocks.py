"""Plans where many choices tie, under churn, or for several sequences of requests at once.

With many rows, mixing whole-episode columns crawls. Here each block of requests has columns of its
own, so a round adds many columns and few rounds are needed.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import optimize, sparse, special

from rankgym._core.progress import progress
from rankgym.solvers.column_generation import row_units
from rankgym.solvers.linear_programme import TOLERANCE, LinearProgramme, is_solved
from rankgym.solvers.lists import Lists, select
from rankgym.solvers.objective import ProblemSpec, hinge, total_hinge
from rankgym.solvers.plan import MANY_CONSTRAINTS, Plan, PricedPlan
from rankgym.solvers.response import respond

# From prices to each block's utility `(blocks,)` and exposure `(blocks, rows)`, dense or sparse.
Totals = Callable[[np.ndarray], tuple[np.ndarray, Any]]

_BLOCKS, _MOST_BLOCKS, _CHUNK_CELLS = 48, 4_000, 2_000_000
_MOST_ROUNDS, _MOST_WORK = 500, 100_000  # rounds; rounds x constraints
_SMOOTHING = 0.6
_FIRST_POOL, _SOFT_ROUNDS, _ITERATIONS = 10, 25, 100
# Shares of the gap: for the softmax's blur, and for aiming a little above the targets.
_BLUR, _AIM = 0.4, 0.05


def plan_in_blocks(
    spec: ProblemSpec,
    lists: Lists,
    need: np.ndarray,
    cost: np.ndarray,
    tolerance: float,
    guesses: list[np.ndarray],
) -> Plan:
    """The plan for one pass over `lists`, to a gap of `tolerance`, from `guesses` at its prices."""
    count, m = len(lists.begins), len(need)
    n_blocks = count_blocks(count, m)
    block = np.arange(count) * n_blocks // count
    firsts = np.searchsorted(block, np.arange(0, n_blocks, max(1, _CHUNK_CELLS // m)))
    chunks = [(select(lists, rows), block[rows]) for rows in np.split(np.arange(count), firsts[1:])]

    def totals(prices: np.ndarray) -> tuple[np.ndarray, sparse.csr_array]:
        utility, exposure = [], []
        for chunk, bins in chunks:
            gained = respond(spec, chunk, prices, bins - bins[0])
            utility.append(gained[0])
            exposure.append(sparse.csr_array(gained[1]))
        return np.bincount(block, np.concatenate(utility)), sparse.vstack(exposure, format="csr")

    units = row_units(spec, lists, m)
    members, prices, gap = mix_blocks(totals, guesses, need, cost, units, count, tolerance)
    return PricedPlan(spec, lists, need, cost, prices, gap, *members, block)


def count_blocks(parts: int, m: int) -> int:
    """How many blocks to make of so many `parts` that can be planned apart."""
    return min(parts, _MOST_BLOCKS if m > MANY_CONSTRAINTS else _BLOCKS)


def plan_scenarios(
    spec: ProblemSpec,
    lists: Lists,
    sequences: np.ndarray,
    need: np.ndarray,
    cost: np.ndarray,
    tolerance: float,
    start: np.ndarray,
) -> Plan:
    """The plan with the best mean objective over `sequences`, each a row of request indices.

    Every request must occur in a sequence. `start` is a guess at the prices.
    """
    count, n_sequences, m = len(lists.begins), len(sequences), len(need)
    n_blocks = min(_BLOCKS, count)
    block = np.arange(count) * n_blocks // count
    counts, draws, shares = draw_counts(sequences)
    drawn = counts.tocoo()
    gather = sparse.csr_array(
        (drawn.data, (block[drawn.col] * n_sequences + drawn.row, drawn.col)),
        shape=(n_blocks * n_sequences, count),
    )

    def totals(prices: np.ndarray) -> tuple[np.ndarray, sparse.csr_array]:
        utility, exposure = respond(spec, lists, shares @ prices.reshape(n_sequences, m))
        by_block = sparse.csr_array((gather @ exposure).reshape(n_blocks, -1))
        return np.bincount(block, draws * utility), by_block

    needs, costs, units, start = np.tile(
        [need, cost, row_units(spec, lists, m), start], n_sequences
    )
    guesses = [0 * start, start]
    members, prices, gap = mix_blocks(
        totals, guesses, needs, costs, units, sequences.size, tolerance
    )
    prices = prices.reshape(n_sequences, m).mean(axis=0)
    return PricedPlan(spec, lists, need, cost, prices, gap / n_sequences, *members, block, shares)


def draw_counts(sequences: np.ndarray) -> tuple[sparse.csr_array, np.ndarray, sparse.csr_array]:
    """How often each sequence draws each request; the requests' totals; each sequence's share.

    A request's price is the mean of the sequences' prices, weighted by those shares.
    """
    drawn_by = np.repeat(np.arange(len(sequences)), sequences.shape[1])
    counts = sparse.csr_array((np.ones(sequences.size), (drawn_by, sequences.ravel())))
    draws = counts.sum(axis=0)
    return counts, draws, sparse.csr_array((counts / draws).T)


def mix_blocks(
    totals: Totals,
    guesses: list[np.ndarray],
    need: np.ndarray,
    cost: np.ndarray,
    units: np.ndarray,
    steps: int,
    tolerance: float,
) -> tuple[tuple[np.ndarray, np.ndarray], np.ndarray, float]:
    """Column generation. Returns the mix's members, the best prices, and the gap between them."""
    best, upper = guesses[0], np.inf

    def ask(prices: np.ndarray) -> tuple[np.ndarray, sparse.csr_array, np.ndarray]:
        nonlocal best, upper
        utility, exposure = totals(prices)
        bound = utility.sum() + prices @ (exposure.sum(axis=0) - need)
        if bound < upper:
            upper, best = bound, prices
        return utility, sparse.csr_array(exposure), prices

    first = ask(best)
    magnitude = np.abs(first[0]).sum() or np.abs(cost * need).sum() or 1.0
    master = Master(*first, need, cost, units, magnitude / steps)
    for guess in guesses[1:]:
        master.offer(*ask(guess))
    stalled = False
    rounds = iter(range(min(_MOST_ROUNDS, _MOST_WORK // len(need))))  # Most end far sooner.
    for _ in progress(rounds, "solving a plan", "round"):
        try:
            duals = master.solve()
        except ArithmeticError:  # The mix before still holds, and the gap says how good it is.
            break
        if is_solved(upper - master.value(), tolerance * magnitude, best, need):
            break
        prices = duals if stalled else duals + _SMOOTHING * (best - duals)
        was_stalled, stalled = stalled, not master.offer(*ask(prices))
        if stalled and was_stalled:
            break
    return master.members(), best, max(0.0, upper - master.value())


class Master:
    """Each block's columns are measured from its first, which is the slack of its row.

    Args:
        utility: `(blocks,)`, of the first columns.
        exposure: Sparse `(blocks, rows)`, of the first columns.
        prices: `(rows,)`, at which they are best.
        need: `(rows,)`, the exposure to gather.
        cost: `(rows,)`, for each unit of it that is unmet.
        units: `(rows,)`, a typical exposure, and
        utility_unit: a typical utility, which keep the LP's numbers near one.
    """

    def __init__(
        self,
        utility: np.ndarray,
        exposure: sparse.csr_array,
        prices: np.ndarray,
        need: np.ndarray,
        cost: np.ndarray,
        units: np.ndarray,
        utility_unit: float,
    ) -> None:
        self.first_utility, self.first_exposure = utility, exposure
        self.need, self.cost = need - exposure.sum(axis=0), cost
        self.units, self.levels = units, np.empty(0)
        self.asked, self.known = [prices], set[tuple[int, float, float]]()
        self.gains, self.changes = np.empty(0), sparse.csr_array((0, len(need)))
        self.blocks, self.rounds = np.empty(0, int), np.empty(0, int)
        self.prices: np.ndarray | None = None
        # Columns of equal gain and equal product with this are the same column.
        self.probe = np.random.default_rng(0).random(len(need)) / units
        lower = np.append(self.need / units, np.full(len(utility), -np.inf))
        upper = np.append(np.full(len(need), np.inf), np.ones(len(utility)))
        self.programme = LinearProgramme(lower, upper, cost * units, utility_unit)

    def solve(self) -> np.ndarray:
        """Find the best mix. Returns the prices that clear it."""
        levels, duals = self.programme.solve()
        self.levels = levels / np.maximum(np.bincount(self.blocks, levels), 1.0)[self.blocks]
        rows = len(self.need)
        self.prices, self.rents = np.clip(duals[:rows] / self.units, 0, self.cost), -duals[rows:]
        return self.prices

    def value(self) -> float:
        """The objective of the last mix, from its columns and not from the LP's numbers."""
        levels = np.pad(self.levels, (0, len(self.gains) - len(self.levels)))
        utility = self.first_utility.sum() + levels @ self.gains
        return utility - hinge(self.cost, self.need, levels @ self.changes).sum()

    def offer(self, utility: np.ndarray, exposure: sparse.csr_array, prices: np.ndarray) -> bool:
        """Add the new columns that improve the last mix, if any. Returns whether any did."""
        gains, changes = utility - self.first_utility, exposure - self.first_exposure
        if self.prices is None:
            (blocks,) = np.nonzero(np.diff(changes.indptr))
        else:
            slopes = gains + changes @ self.prices - self.rents
            (blocks,) = np.nonzero(slopes > 2 * TOLERANCE * self.programme.unit)
        marks = zip(
            blocks.tolist(), gains[blocks].tolist(), (changes @ self.probe)[blocks], strict=True
        )
        new = [mark for mark in marks if mark not in self.known]
        if not new:
            return False
        self.known.update(new)
        blocks = np.array([mark[0] for mark in new])
        gains, changes = gains[blocks], changes[blocks]
        homes = sparse.eye_array(len(utility), format="csr")[blocks]
        columns = sparse.hstack([changes * (1 / self.units), homes], format="csr")
        self.programme.add_columns(gains, columns)
        self.gains = np.append(self.gains, gains)
        self.changes = sparse.vstack([self.changes, changes], format="csr")
        self.blocks = np.append(self.blocks, blocks)
        self.rounds = np.append(self.rounds, np.full(len(blocks), len(self.asked)))
        self.asked.append(prices)
        return True

    def members(self) -> tuple[np.ndarray, np.ndarray]:
        """The last mix, as prices `(members, rows)` and chances `(members, blocks)`."""
        chances = np.zeros((len(self.asked), len(self.first_utility)))
        solved = len(self.levels)
        chances[self.rounds[:solved], self.blocks[:solved]] = self.levels
        chances[0] = np.maximum(1 - chances.sum(axis=0), 0.0)
        played = chances.any(axis=1)
        return np.array(self.asked)[played], chances[played]


def plan_softly(
    spec: ProblemSpec,
    lists: Lists,
    sequences: np.ndarray,
    need: np.ndarray,
    cost: np.ndarray,
    tolerance: float,
    start: np.ndarray,
    price_unit: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, float]:
    """`plan_scenarios` past an LP's size: each request's utility and exposure, and the gap.

    Each request keeps a pool of rankings and plays them by a softmax of their value. That makes the
    dual smooth, so L-BFGS finds the sequences' prices. The best rankings at those prices then join
    the pools, and give the bound that certifies the result.
    """
    counts, draws, shares = draw_counts(sequences)
    shape = len(sequences), len(need)
    needs, costs = np.tile(need, shape[0]), np.tile(cost, shape[0])
    units, prices = np.tile(price_unit, shape[0]), np.tile(start, shape[0])
    utilities = np.empty((len(draws), _FIRST_POOL + _SOFT_ROUNDS))
    exposures = np.empty((*utilities.shape, len(need)))
    rng = np.random.default_rng(0)
    for member in range(_FIRST_POOL):
        noise = rng.normal(0, 0.04 * member, (len(draws), len(need))) * (start + price_unit)
        nearby = np.clip(start + noise, 0, cost)
        utilities[:, member], exposures[:, member] = respond(spec, lists, nearby)
    allowed = tolerance * (draws @ np.abs(utilities[:, 0]) or costs @ np.abs(needs) or 1.0)
    slack = allowed  # The gap that this round works towards.

    def play(prices: np.ndarray, size: int) -> tuple[float, np.ndarray, np.ndarray]:
        """The softened value of the first `size` members, and what each request then earns."""
        earnings = exposures[:, :size] @ (shares @ prices.reshape(shape))[:, :, None]
        temperature = _BLUR * slack / draws.sum()
        values = (utilities[:, :size] + earnings[..., 0]) / temperature
        chances = special.softmax(values, axis=1)
        value = temperature * draws @ (values.max(axis=1) - np.log(chances.max(axis=1)))
        utility = (chances * utilities[:, :size]).sum(axis=1)
        return value, utility, (chances[:, None] @ exposures[:, :size])[:, 0]

    def dual(scaled: np.ndarray, size: int) -> tuple[float, np.ndarray]:
        value, _, exposure = play(scaled * units, size)
        aims = needs + _AIM * slack / units / len(needs)
        slope = ((counts @ exposure).ravel() - aims) * units
        return (value - scaled * units @ aims) / allowed, slope / allowed

    upper, lower, bounds = np.inf, -np.inf, optimize.Bounds(0 * costs, costs / units)
    for size in range(_FIRST_POOL, _FIRST_POOL + _SOFT_ROUNDS):
        options = {"maxiter": _ITERATIONS, "ftol": 0.0, "gtol": 0.0}
        found = optimize.minimize(
            dual, prices / units, (size,), "L-BFGS-B", jac=True, bounds=bounds, options=options
        )
        prices = found.x * units
        _, utility, exposure = play(prices, size)
        value = draws @ utility - total_hinge(costs, needs, (counts @ exposure).ravel())
        if value > lower:
            lower, best = value, (utility, exposure)
        utility, exposure = respond(spec, lists, shares @ prices.reshape(shape))
        utilities[:, size], exposures[:, size] = utility, exposure
        upper = min(upper, draws @ utility + prices @ ((counts @ exposure).ravel() - needs))
        if upper - lower <= allowed:
            break
        slack = max(allowed, 0.2 * min(upper - lower, 500 * allowed))
    return *best, max(0.0, upper - lower) / len(sequences)
