"""The utility that the rest of the episode will lose to gather what is still needed.

A constraint's loss is a curve through points of need, price and loss. Its slope is the price that
gathers that need; past the last point it is the cost. After the last step it is exactly the hinge.
"""

import numpy as np

from rankgym.compiled import compiled
from rankgym.controllers.lookahead.forecast import (
    Forecast,
    between,
    exposure_curve,
    locate,
    slot_at,
)
from rankgym.solvers.rules import Rules, assign

_NEED, _PRICE, _LOSS = range(3)
_LAST_STEPS = 6
_SUREST = 3.0  # standard deviations


@compiled
def plan_prices(
    rules: Rules,
    forecast: Forecast,
    step: int,
    margin: float,
    shifts: np.ndarray,
    need: np.ndarray,
    planned: np.ndarray,
    padded: np.ndarray,
) -> None:
    """Move the `planned` prices to those that gather `need` from this step on, one at a time.

    The `padded` prices also gather the margin. They start from the planned ones at every step, or
    a floor and a cap that leave no room for a margin would bid each other up without end.
    """
    curve = np.empty((3, forecast.grids.shape[1]))
    for prices, kept, sweeps in ((planned, 0.0, 8 if step == 0 else 2), (padded, margin, 3)):
        assign(prices, planned)
        for _ in range(sweeps):
            for j in range(len(need)):
                _write_curve(rules, forecast, step, kept, j, shifts, prices, curve)
                prices[j] = price_at(curve, need[j])


@compiled
def future_loss(
    rules: Rules,
    forecast: Forecast,
    step: int,
    margin: float,
    shifts: np.ndarray,
    prices: np.ndarray,
) -> np.ndarray:
    """Each constraint's curve for the steps from `step` on, with the other `prices` held."""
    curves = np.empty((len(prices), 3, forecast.grids.shape[1]))
    for j in range(len(prices)):
        _write_curve(rules, forecast, step, margin, j, shifts, prices, curves[j])
    return curves


@compiled
def _write_curve(
    rules: Rules,
    forecast: Forecast,
    step: int,
    margin: float,
    constraint: int,
    shifts: np.ndarray,
    prices: np.ndarray,
    curve: np.ndarray,
) -> None:
    elapsed, grid = step / rules.horizon, forecast.grids[constraint]
    shift, cost = shifts[constraint], rules.cost[constraint]
    exposure_curve(forecast, elapsed, constraint, shifts, prices, curve[_NEED])
    least = between(curve[_NEED], *locate(grid, shift))
    most = between(curve[_NEED], *locate(grid, cost + shift))
    slot, into = slot_at(forecast, elapsed)
    before, after = forecast.variance_to_come[slot], forecast.variance_to_come[slot + 1]
    reserve = margin * np.sqrt((1 - into) * before[constraint, 0] + into * after[constraint, 0])
    # Feedback absorbs all but the last steps' noise, and a larger reserve would only bias the pace.
    reserve *= min(1.0, np.sqrt(_LAST_STEPS / max(rules.horizon - step, 1)))
    doubt = np.sqrt((1 - into) * before[constraint, 1] + into * after[constraint, 1])
    doubt *= margin > 0
    loss = 0.0
    for knot in range(len(grid)):
        price = curve[_PRICE, knot] = min(max(grid[knot] - shift, 0.0), cost) if knot else 0.0
        need = min(max(curve[_NEED, knot], least), most) - reserve
        if need > most - _SUREST * doubt and price < cost:
            # Even the highest price may fall short. Count on it only as far as the chance of that,
            # by a normal tail, times the cost stays below this price.
            sureness = np.sqrt(2 * np.log(cost / price)) if price > 0 else _SUREST
            need = min(need, most - min(sureness, _SUREST) * doubt)
        curve[_NEED, knot] = need
        if knot:
            mean_price = 0.5 * (curve[_PRICE, knot - 1] + curve[_PRICE, knot])
            loss += mean_price * (curve[_NEED, knot] - curve[_NEED, knot - 1])
        curve[_LOSS, knot] = loss
    curve[_PRICE, -1] = cost


@compiled
def price_at(curve: np.ndarray, need: float) -> float:
    if need <= curve[_NEED, 0]:
        return 0.0
    return between(curve[_PRICE], *locate(curve[_NEED], need))


@compiled
def loss_at(curve: np.ndarray, need: float) -> float:
    if need <= curve[_NEED, 0]:
        return 0.0
    if need >= curve[_NEED, -1]:
        return curve[_LOSS, -1] + curve[_PRICE, -1] * (need - curve[_NEED, -1])
    knot, share = locate(curve[_NEED], need)
    mean_price = between(curve[_PRICE], knot, 0.5 * share)
    return curve[_LOSS, knot] + mean_price * (need - curve[_NEED, knot])


@compiled
def need_at(curve: np.ndarray, price: float) -> float:
    return between(curve[_NEED], *locate(curve[_PRICE], price))
