"""Correcting the forecast when the episode departs from the training data.

A group that is more relevant than forecast behaves as if its price were higher. So the correction
is a shift in price: the one at which the forecast would have matched the exposure seen. It is
estimated over a long and a short past, and each estimate counts only as far as it is significant.
"""

import numpy as np

from rankgym.compiled import compiled
from rankgym.controllers.lookahead.forecast import Forecast, between, exposure_curve, locate
from rankgym.solvers.rules import Rules

_SHIFTS = np.array([-2, -1.2, -0.7, -0.35, -0.15, 0, 0.15, 0.35, 0.7, 1.2, 2])  # in price units
_SPANS = np.array([np.inf, 0.1])  # of the past, as shares of the episode
_SHORTEST_SPAN = 16  # steps
_SUM, _SQUARES = range(2)
_SHAPE = len(_SPANS), 2, len(_SHIFTS)
DRIFT_MEMORY = int(np.prod(_SHAPE))  # numbers for each constraint


@compiled
def note_exposure(
    rules: Rules,
    forecast: Forecast,
    step: int,
    shifts: np.ndarray,
    prices: np.ndarray,
    exposure: np.ndarray,
    memory: np.ndarray,
) -> None:
    """Add to `memory` how far each shift's forecast overstates this step's `exposure`."""
    errors = memory.reshape(len(prices), *_SHAPE)
    curves = np.empty((2, forecast.grids.shape[1]))
    for j in range(len(prices)):
        exposure_curve(forecast, step / rules.horizon, j, shifts, prices, curves[0])
        exposure_curve(forecast, (step + 1) / rules.horizon, j, shifts, prices, curves[1])
        for index in range(len(_SHIFTS)):
            price = prices[j] + _SHIFTS[index] * forecast.price_units[j]
            knot, share = locate(forecast.grids[j], price)
            error = between(curves[0], knot, share) - between(curves[1], knot, share) - exposure[j]
            for span in range(len(_SPANS)):
                kept = 1 - 1 / max(_SPANS[span] * rules.horizon, _SHORTEST_SPAN)
                errors[j, span, _SUM, index] = kept * errors[j, span, _SUM, index] + error
                squares = kept**2 * errors[j, span, _SQUARES, index]
                errors[j, span, _SQUARES, index] = squares + error**2


@compiled
def estimate_shift(forecast: Forecast, evidence: float, memory: np.ndarray) -> np.ndarray:
    units = forecast.price_units
    errors, shifts = memory.reshape(len(units), *_SHAPE), np.zeros(len(units))
    for j in range(len(units)):
        shift = 0.0
        for span in range(len(_SPANS)):
            sums, squares = errors[j, span, _SUM], errors[j, span, _SQUARES]
            index, share = locate(_SHIFTS, shift)
            error, noise = between(sums, index, share), between(squares, index, share)
            # Shrink the error towards zero (James and Stein), and explain only what is left of it.
            if error**2 > evidence**2 * noise and sums[0] < sums[-1]:
                shift = between(_SHIFTS, *locate(sums, evidence**2 * noise / error))
        shifts[j] = shift * units[j]
    return shifts
