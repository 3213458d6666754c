"""A linear programme in HiGHS, which can neither hang nor pass off a failure as a solution."""

import highspy
import numpy as np
from scipy import sparse

TOLERANCE, _ROUNDING = 1e-9, 1e-14
_TOLERANCES = "primal_feasibility_tolerance", "dual_feasibility_tolerance"
# HiGHS can cycle when the costs of its columns differ by much more than this.
_WIDEST_RANGE = 1e5
_ITERATIONS_PER_ROW, _MOST_SECONDS = 200, 120
_DUAL_SIMPLEX, _PRIMAL_SIMPLEX = 1, 4


class LinearProgramme:
    """Maximise `gains . x` over x >= 0 within the rows' bounds. It may grow between solves.

    The first columns are shortfalls: one for each of the first rows, which it fills at a cost.

    Args:
        lower: Each row's least sum. Rows must be scaled so that their entries are near one.
        upper: Each row's greatest sum.
        cost: Of a unit of each shortfall.
        usual_gain: The size of the other columns' gains.
    """

    def __init__(
        self, lower: np.ndarray, upper: np.ndarray, cost: np.ndarray, usual_gain: float
    ) -> None:
        self.unit = max(usual_gain, cost.max(initial=0) / _WIDEST_RANGE)
        self.n_shortfalls, self.highs = len(cost), highspy.Highs()
        self._set(output_flag=False, presolve="off", **dict.fromkeys(_TOLERANCES, TOLERANCE))
        self.add_rows(lower, upper)
        self.add_columns(-cost, sparse.eye_array(len(cost), len(lower), format="csr"))

    def add_rows(self, lower: np.ndarray, upper: np.ndarray) -> None:
        """Add rows in which no variable so far has an entry."""
        self.highs.addRows(len(lower), lower, upper, 0, np.zeros(len(lower), np.int32), [], [])
        self._set(simplex_iteration_limit=_ITERATIONS_PER_ROW * (self.highs.getNumRow() + 10))

    def add_columns(self, gains: np.ndarray, columns: sparse.csr_array) -> None:
        """Add a variable for each row of `columns`."""
        bounds = np.zeros(len(gains)), np.full(len(gains), np.inf)
        entries = columns.nnz, columns.indptr[:-1], columns.indices, columns.data
        self.highs.addCols(len(gains), -gains / self.unit, *bounds, *entries)

    def solve(self) -> tuple[np.ndarray, np.ndarray]:
        """The added variables' levels, and the rows' duals. Raises `ArithmeticError` on failure."""
        if not self._run():  # It may be stuck on the last basis, or be chasing rounding errors.
            self.highs.clearSolver()
            self._set(simplex_strategy=_DUAL_SIMPLEX, **dict.fromkeys(_TOLERANCES, 100 * TOLERANCE))
            if not self._run():
                status = self.highs.modelStatusToString(self.highs.getModelStatus())
                raise ArithmeticError(f"HiGHS could not solve a linear programme: {status}")
        self._set(simplex_strategy=_PRIMAL_SIMPLEX)  # New columns leave the solution feasible.
        solution = self.highs.getSolution()
        levels = np.array(solution.col_value[self.n_shortfalls :])
        return np.maximum(levels, 0.0), np.array(solution.row_dual) * self.unit

    def _run(self) -> bool:
        self._set(time_limit=self.highs.getRunTime() + _MOST_SECONDS)
        self.highs.run()
        return self.highs.getModelStatus() == highspy.HighsModelStatus.kOptimal

    def _set(self, **options: float | str) -> None:
        for name, value in options.items():
            self.highs.setOptionValue(name, value)


def is_solved(gap: float, allowed: float, prices: np.ndarray, need: np.ndarray) -> bool:
    """Whether the `gap` to the bound at these `prices` is `allowed`, or is only rounding."""
    return bool(gap <= allowed + _ROUNDING * (prices @ np.abs(need)))
