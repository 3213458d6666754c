"""The LP that mixes columns: for each block of requests, their best rankings at some prices."""

import numpy as np
from scipy import sparse

from rankgym.solvers.linear_programme import TOLERANCE, LinearProgramme
from rankgym.solvers.rules import hinge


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
        return utility - hinge(self.cost, self.need, levels @ self.changes)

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
