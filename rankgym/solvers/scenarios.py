"""Plans under many constraints, or for several sequences of requests at once.

With many rows, mixing whole-episode columns crawls. Here each block of requests has columns of its
own, so a round adds many columns and few rounds are needed.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from rankgym.progress import progress
from rankgym.solvers.hinge import row_units
from rankgym.solvers.lists import Lists, select
from rankgym.solvers.master import Master
from rankgym.solvers.plan import MANY_CONSTRAINTS, Plan
from rankgym.solvers.response import respond
from rankgym.solvers.rules import Rules

# From prices to each block's utility `(blocks,)` and sparse exposure `(blocks, rows)`.
Totals = Callable[[np.ndarray], tuple[np.ndarray, sparse.csr_array]]

_BLOCKS, _MOST_BLOCKS, _CHUNK_CELLS = 48, 4_000, 2_000_000
_MOST_ROUNDS, _MOST_WORK = 500, 100_000  # rounds; rounds x constraints
_SMOOTHING, _ROUNDING = 0.6, 1e-14
_DESCENT_STEPS, _DESCENT_KEPT = 80, 40


def plan_in_blocks(
    rules: Rules, lists: Lists, need: np.ndarray, cost: np.ndarray, tolerance: float
) -> Plan:
    """The plan for one pass over `lists`. Stops at a gap of `tolerance` times the utility."""
    count, m = len(lists.begins), len(need)
    n_blocks = min(count, _MOST_BLOCKS if m > MANY_CONSTRAINTS else _BLOCKS)
    block = np.arange(count) * n_blocks // count
    firsts = np.searchsorted(block, np.arange(0, n_blocks, max(1, _CHUNK_CELLS // m)))
    chunks = [(select(lists, rows), block[rows]) for rows in np.split(np.arange(count), firsts[1:])]

    def totals(prices: np.ndarray) -> tuple[np.ndarray, sparse.csr_array]:
        utility, exposure = [], []
        for chunk, bins in chunks:
            gained = respond(rules, chunk, prices, bins - bins[0])
            utility.append(gained[0])
            exposure.append(sparse.csr_array(gained[1]))
        return np.bincount(block, np.concatenate(utility)), sparse.vstack(exposure, format="csr")

    units, guesses = row_units(rules, lists, m), [np.zeros(m)]
    if m > MANY_CONSTRAINTS:
        guesses = _descend(rules, lists, need, cost, units)
    members, prices, gap = _generate(totals, guesses, need, cost, units, count, tolerance)
    return Plan(rules, lists, need, cost, *members, block, prices, gap)


def plan_scenarios(
    rules: Rules,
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
        utility, exposure = respond(rules, lists, shares @ prices.reshape(n_sequences, m))
        by_block = sparse.csr_array((gather @ exposure).reshape(n_blocks, -1))
        return np.bincount(block, draws * utility), by_block

    needs, costs, units, start = np.tile(
        [need, cost, row_units(rules, lists, m), start], n_sequences
    )
    guesses = [0 * start, start]
    members, prices, gap = _generate(
        totals, guesses, needs, costs, units, sequences.size, tolerance
    )
    prices = prices.reshape(n_sequences, m).mean(axis=0)
    return Plan(rules, lists, need, cost, *members, block, prices, gap / n_sequences, shares)


def draw_counts(sequences: np.ndarray) -> tuple[sparse.csr_array, np.ndarray, sparse.csr_array]:
    """How often each sequence draws each request; the requests' totals; each sequence's share.

    A request's price is the mean of the sequences' prices, weighted by those shares.
    """
    drawn_by = np.repeat(np.arange(len(sequences)), sequences.shape[1])
    counts = sparse.csr_array((np.ones(sequences.size), (drawn_by, sequences.ravel())))
    draws = counts.sum(axis=0)
    return counts, draws, sparse.csr_array((counts / draws).T)


def _descend(
    rules: Rules, lists: Lists, need: np.ndarray, cost: np.ndarray, units: np.ndarray
) -> list[np.ndarray]:
    """Prices that close in on the best ones from all sides, latest first.

    Each price steps towards its need. Its step grows while the direction holds, and shrinks when
    it turns (Rprop). The cost of this does not grow with the constraints.
    """
    one_bin, prices, last = np.zeros(len(lists.begins), np.int64), np.zeros(len(need)), 0 * need
    tried: list[np.ndarray] = []
    for _ in range(_DESCENT_STEPS):
        utility, (exposure,) = respond(rules, lists, prices, one_bin)
        if not tried:
            steps = 0.02 * (np.abs(utility).mean() or 1.0) / rules.depth / units
        direction = np.sign(need - exposure)
        steps = steps * np.where(direction * last > 0, 1.3, np.where(direction * last < 0, 0.6, 1))
        moved = np.clip(prices + direction * steps, 0, cost)
        last, prices = direction * (moved != prices), moved
        tried.append(prices)
    return tried[: -_DESCENT_KEPT - 1 : -1]


def _generate(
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
        return utility, exposure, prices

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
        if upper - master.value() <= tolerance * magnitude + _ROUNDING * (best @ np.abs(need)):
            break
        prices = duals if stalled else duals + _SMOOTHING * (best - duals)
        was_stalled, stalled = stalled, not master.offer(*ask(prices))
        if stalled and was_stalled:
            break
    return master.members(), best, max(0.0, upper - master.value())
