"""The LP that mixes columns: for each block of requests, their best rankings at some prices."""

import highspy
import numpy as np
from scipy import sparse

_PRIMAL_SIMPLEX = 4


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
        self.units, self.utility_unit = units, utility_unit
        self.asked, self.known = [prices], set[tuple[int, float, float]]()
        self.gains, self.changes = np.empty(0), sparse.csr_array((0, len(need)))
        self.blocks, self.rounds = np.empty(0, int), np.empty(0, int)
        self.prices: np.ndarray | None = None
        # Columns of equal gain and equal product with this are the same column.
        self.probe = np.random.default_rng(0).random(len(need)) / units
        self.highs = highspy.Highs()
        self.highs.setOptionValue("output_flag", False)
        self.highs.setOptionValue("presolve", "off")
        self.highs.setOptionValue("primal_feasibility_tolerance", 1e-9)
        self.highs.setOptionValue("dual_feasibility_tolerance", 1e-9)
        lower = np.append(self.need / units, np.full(len(utility), -np.inf))
        upper = np.append(np.full(len(need), np.inf), np.ones(len(utility)))
        self.highs.addRows(len(lower), lower, upper, 0, np.zeros(len(lower), np.int32), [], [])
        self._add_columns(-cost * units, sparse.eye_array(len(need), len(lower), format="csr"))

    def _add_columns(self, gains: np.ndarray, columns: sparse.csr_array) -> None:
        bounds = np.zeros(len(gains)), np.full(len(gains), np.inf)
        entries = columns.nnz, columns.indptr[:-1], columns.indices, columns.data
        self.highs.addCols(len(gains), -gains / self.utility_unit, *bounds, *entries)

    def solve(self) -> tuple[float, np.ndarray]:
        """The true value of the best mix, and the prices that clear it."""
        self.highs.run()
        self.highs.setOptionValue("simplex_strategy", _PRIMAL_SIMPLEX)  # It stays feasible.
        solution, rows = self.highs.getSolution(), len(self.need)
        levels = np.maximum(np.array(solution.col_value[rows:]), 0.0)
        self.levels = levels / np.maximum(np.bincount(self.blocks, levels), 1.0)[self.blocks]
        duals = np.array(solution.row_dual) * self.utility_unit
        self.prices, self.rents = np.clip(duals[:rows] / self.units, 0, self.cost), -duals[rows:]
        shortfall = np.maximum(self.need - self.levels @ self.changes, 0)
        utility = self.first_utility.sum() + self.levels @ self.gains
        return utility - self.cost @ shortfall, self.prices

    def offer(self, utility: np.ndarray, exposure: sparse.csr_array, prices: np.ndarray) -> bool:
        """Add the new columns that improve the last mix, if any. Returns whether any did."""
        gains, changes = utility - self.first_utility, exposure - self.first_exposure
        if self.prices is None:
            (blocks,) = np.nonzero(np.diff(changes.indptr))
        else:
            slopes = gains + changes @ self.prices - self.rents
            (blocks,) = np.nonzero(slopes > 2e-9 * self.utility_unit)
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
        self._add_columns(gains, sparse.hstack([changes * (1 / self.units), homes], format="csr"))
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
