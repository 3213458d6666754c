"""Plans under many constraints, or for several sequences of contexts at once.

With many rows, mixing whole-episode columns crawls. Here each block of contexts has columns of its
own, in one live HiGHS model, so a round adds many columns and few rounds are needed.
"""

import highspy
import numpy as np
from scipy import sparse

from rankgym.solvers.hinge import row_units
from rankgym.solvers.plan import Plan, plan_jointly
from rankgym.solvers.ranking import respond
from rankgym.solvers.rules import Rules, hinge

_FEW_CONSTRAINTS = 4
_BLOCKS = 48
_MOST_ROUNDS = 500
_SMOOTHING = 0.6


def plan_sequence(rules: Rules, contexts: np.ndarray, need: np.ndarray) -> Plan:
    """The exact plan for one pass over `contexts` that should gather `need`."""
    if len(need) <= _FEW_CONSTRAINTS or len(contexts) < _BLOCKS:
        return plan_jointly(rules, contexts, need)
    return plan_scenarios(rules, contexts, np.arange(len(contexts))[None], need, tolerance=1e-9)


def plan_scenarios(
    rules: Rules,
    contexts: np.ndarray,
    sequences: np.ndarray,
    need: np.ndarray,
    tolerance: float,
    start: np.ndarray | None = None,
) -> Plan:
    """The plan with the best mean objective over `sequences`, each a row of context indices.

    Every context must occur in a sequence. Stops at a gap of `tolerance` times the utility.
    `start` is a guess at the prices.
    """
    n_sequences, m = len(sequences), len(need)
    n_blocks = min(_BLOCKS, len(contexts))
    block = np.arange(len(contexts)) * n_blocks // len(contexts)
    counts, draws, shares = draw_counts(sequences)
    drawn = counts.tocoo()
    gather = sparse.csr_array(
        (drawn.data, (block[drawn.col] * n_sequences + drawn.row, drawn.col)),
        shape=(n_blocks * n_sequences, len(contexts)),
    )

    def block_totals(prices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        utility, exposure = respond(rules, contexts, shares @ prices.reshape(n_sequences, m))
        return np.bincount(block, draws * utility), (gather @ exposure).reshape(n_blocks, -1)

    need, cost = np.tile(need, n_sequences), np.tile(rules.cost, n_sequences)
    best = np.zeros(len(need))
    utility, exposure = block_totals(best)
    upper = utility.sum()
    magnitude = np.abs(utility).sum() or np.abs(cost * need).sum() or 1.0
    units = np.tile(row_units(rules, contexts), n_sequences)
    master = _Master(utility, exposure, need, cost, units, magnitude / sequences.size)
    guess = [] if start is None else [np.tile(start, n_sequences)]
    stalled = False
    for _ in range(_MOST_ROUNDS):
        value, duals = master.solve()
        gap = upper - value
        if gap <= tolerance * magnitude:
            break
        prices = guess.pop() if guess else duals if stalled else duals + _SMOOTHING * (best - duals)
        utility, exposure = block_totals(prices)
        bound = utility.sum() + prices @ (exposure.sum(axis=0) - need)
        if bound < upper:
            upper, best = bound, prices
        was_stalled, stalled = stalled, not master.offer(utility, exposure, prices)
        if stalled and was_stalled:
            break

    member_prices, probabilities = master.members()
    by_context = np.zeros((len(member_prices), len(contexts), m))
    for index in range(n_blocks):
        rows = np.flatnonzero(block == index)
        for member, prices in enumerate(member_prices[:, index]):
            if probabilities[member, index] > 0:
                by_context[member, rows] = shares[rows] @ prices.reshape(n_sequences, m)
    mean_prices = best.reshape(n_sequences, m).mean(axis=0)
    gap = max(0.0, upper - value) / n_sequences
    return Plan(rules, contexts, by_context, probabilities[:, block], mean_prices, gap)


def draw_counts(sequences: np.ndarray) -> tuple[sparse.csr_array, np.ndarray, sparse.csr_array]:
    """How often each sequence draws each context; the contexts' totals; each sequence's share.

    A context's price is the mean of the sequences' prices, weighted by those shares.
    """
    drawn_by = np.repeat(np.arange(len(sequences)), sequences.shape[1])
    counts = sparse.csr_array((np.ones(sequences.size), (drawn_by, sequences.ravel())))
    draws = counts.sum(axis=0)
    return counts, draws, sparse.csr_array((counts / draws).T)


class _Master:
    """The LP that mixes each block's columns, all measured from the block's first column."""

    def __init__(
        self,
        utility: np.ndarray,
        exposure: np.ndarray,
        need: np.ndarray,
        cost: np.ndarray,
        units: np.ndarray,
        utility_unit: float,
    ) -> None:
        self.first_utility, self.first_exposure = utility, exposure
        self.need, self.cost = need - exposure.sum(axis=0), cost
        self.units, self.utility_unit = units, utility_unit
        self.gains, self.changes = np.empty(0), np.empty((0, len(need)))
        self.blocks, self.asked = np.empty(0, int), list[np.ndarray]()
        self.highs = highspy.Highs()
        self.highs.setOptionValue("output_flag", False)
        self.highs.setOptionValue("presolve", "off")
        self.highs.setOptionValue("simplex_strategy", 4)  # Primal: new columns keep it feasible.
        self.highs.setOptionValue("primal_feasibility_tolerance", 1e-9)
        self.highs.setOptionValue("dual_feasibility_tolerance", 1e-9)
        # The first column of a block is the slack of its "at most one" row.
        lower = np.append(self.need / units, np.full(len(utility), -np.inf))
        upper = np.append(np.full(len(need), np.inf), np.ones(len(utility)))
        self.highs.addRows(len(lower), lower, upper, 0, np.zeros(len(lower), np.int32), [], [])
        self._add_columns(-cost * units, np.eye(len(need), len(lower)))

    def _add_columns(self, gains: np.ndarray, columns: np.ndarray) -> None:
        count, matrix = len(gains), sparse.csr_array(columns)
        bounds = np.zeros(count), np.full(count, np.inf)
        entries = matrix.nnz, matrix.indptr[:-1], matrix.indices, matrix.data
        self.highs.addCols(count, -gains / self.utility_unit, *bounds, *entries)

    def solve(self) -> tuple[float, np.ndarray]:
        """The true value of the best mix, and the prices that clear it."""
        self.highs.run()
        solution, rows = self.highs.getSolution(), len(self.need)
        levels = np.maximum(np.array(solution.col_value[rows:]), 0.0)
        self.levels = levels / np.maximum(np.bincount(self.blocks, levels), 1.0)[self.blocks]
        duals = np.array(solution.row_dual) * self.utility_unit
        self.prices, self.rents = np.clip(duals[:rows] / self.units, 0, self.cost), -duals[rows:]
        utility = self.first_utility.sum() + self.levels @ self.gains
        return utility - hinge(self.cost, self.need, self.levels @ self.changes), self.prices

    def offer(self, utility: np.ndarray, exposure: np.ndarray, prices: np.ndarray) -> bool:
        """Add the blocks' columns that improve the mix. Returns whether any did."""
        gains, changes = utility - self.first_utility, exposure - self.first_exposure
        (blocks,) = np.nonzero(
            gains + changes @ self.prices - self.rents > 2e-9 * self.utility_unit
        )
        gains, changes = gains[blocks], changes[blocks]
        self._add_columns(gains, np.hstack([changes / self.units, np.eye(len(utility))[blocks]]))
        self.gains, self.changes = np.append(self.gains, gains), np.vstack([self.changes, changes])
        self.blocks = np.append(self.blocks, blocks)
        self.asked += [prices] * len(blocks)
        return len(blocks) > 0

    def members(self) -> tuple[np.ndarray, np.ndarray]:
        """The last mix, as prices `(members, blocks, rows)` and chances `(members, blocks)`."""
        n_blocks, played = len(self.first_utility), np.flatnonzero(self.levels)
        most = np.bincount(self.blocks[played], minlength=1).max() + 1
        prices, chances = np.zeros((most, n_blocks, len(self.need))), np.zeros((most, n_blocks))
        filled = np.ones(n_blocks, int)
        for column in played:
            block = self.blocks[column]
            prices[filled[block], block] = self.asked[column]
            chances[filled[block], block] = self.levels[column]
            filled[block] += 1
        chances[0] = np.maximum(1 - chances.sum(axis=0), 0.0)
        return prices, chances
