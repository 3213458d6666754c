"""A dense revised simplex for a few rows. A call into an LP library costs more than solving it."""

import numpy as np

from rankgym.compiled import inlined, linked
from rankgym.solvers.rules import dot

_SMALLEST_PIVOT = 1e-10


@linked
def maximise(
    columns: np.ndarray,
    gains: np.ndarray,
    basis: np.ndarray,
    inverse: np.ndarray,
    levels: np.ndarray,
    duals: np.ndarray,
    tolerance: float,
) -> int:
    """Maximise `gains . x` over x >= 0, keeping `x @ columns` as it is. Returns the pivots made.

    `basis`, its `inverse` and its variables' `levels` come in feasible and go out optimal.
    """
    rows = len(basis)
    direction = np.empty(rows)
    pivots = 0
    while True:
        for row in range(rows):
            duals[row] = 0.0
        for member in range(rows):
            for row in range(rows):
                duals[row] += gains[basis[member]] * inverse[member, row]
        entering, steepest = -1, tolerance
        for column in range(len(columns)):
            slope = gains[column]
            for row in range(rows):
                slope -= duals[row] * columns[column, row]
            if slope > steepest and not is_basic(basis, column):
                entering, steepest = column, slope
        if entering < 0 or pivots > 50 * rows:
            return pivots

        for member in range(rows):
            direction[member] = dot(inverse[member], columns[entering])
        leaving = _leaving_member(levels, direction)
        if leaving < 0:
            return pivots
        step = levels[leaving] / direction[leaving]
        for row in range(rows):
            inverse[leaving, row] /= direction[leaving]
        for member in range(rows):
            if member != leaving:
                levels[member] = max(0.0, levels[member] - step * direction[member])
                for row in range(rows):
                    inverse[member, row] -= direction[member] * inverse[leaving, row]
        basis[leaving], levels[leaving] = entering, step
        pivots += 1


@inlined
def is_basic(basis: np.ndarray, column: int) -> bool:
    found = False
    for member in basis:
        found |= member == column
    return found


@inlined
def _leaving_member(levels: np.ndarray, direction: np.ndarray) -> int:
    """Harris's ratio test: of the variables that reach zero about first, the largest pivot."""
    longest = np.inf
    for member in range(len(levels)):
        if direction[member] > _SMALLEST_PIVOT:
            longest = min(longest, (levels[member] + 1e-14) / direction[member])
    leaving, largest = -1, _SMALLEST_PIVOT
    for member in range(len(levels)):
        if direction[member] > largest and levels[member] / direction[member] <= longest:
            leaving, largest = member, direction[member]
    return leaving
