"""The utility that the rest of the period will lose to gather what a constraint still needs.

Cut the prices from 0 to the cost into bands. At a band's prices the requests to come bring a random
exposure X, and each unit of need beyond X must be bought at a higher price, or go unmet. So

    loss(need) = sum over the bands of width * E max(0, need - X)

Its slope is the price to pay now. After the last request X is 0, and the loss is exactly the hinge.
"""

import math
from typing import NamedTuple

import numpy as np

from rankgym._core.jit import inlined, linked
from rankgym.controllers.lookahead.forecast import BASE_KNOT, KNOTS, Forecast, slot_at
from rankgym.tasks.response import locate
from rankgym.tasks.traffic import Outlook

_WIDTH, _MEAN, _SPREAD = range(3)  # A band's width in price, and X's mean and standard deviation.
BANDS_SHAPE = len(KNOTS), 3
_END = -1.0  # The width after the last band.

_LAST_REQUESTS = 3
_LEAST_NOISE = 0.05  # of the variance at the base price
# How uncertain the exposure is that a higher price adds: other constraints may want it too.
_DOUBT = 0.27
_HASTE, _LEAD = 1.2, 0.14  # see `_horizon`

# For a standard normal Z, tables of P(Z < z) and of E max(0, z - Z).
_FAR, _STEPS = 8, 32
_Z = np.linspace(-_FAR, _FAR, 2 * _FAR * _STEPS + 1)
_CHANCE = np.array([math.erfc(-z / math.sqrt(2)) / 2 for z in _Z])
_SHORTFALL = _Z * _CHANCE + np.exp(-(_Z**2) / 2) / math.sqrt(math.tau)


class Goal(NamedTuple):
    """Where one constraint stands."""

    need: float  # its target less its exposure
    growth: float  # what each request to come adds to its target
    cost: float
    offset: float  # what drift and the other prices add to its effective price


@linked
def write_bands(
    forecast: Forecast, outlook: Outlook, j: int, goal: Goal, margin: float, bands: np.ndarray
) -> None:
    """Write constraint j's `bands`."""
    to_come, deviations, unit = forecast.to_come, forecast.deviations, forecast.price_units[j]
    slot, into = slot_at(forecast, outlook.gone)
    per_request = 1 / max(1 - outlook.gone, 1e-9)

    def at(knot: int, share: float) -> tuple[float, float]:
        """The mean and the deviation of one request's exposure, so far along a segment."""
        low = (1 - into) * to_come[slot, j, knot] + into * to_come[slot + 1, j, knot]
        high = (1 - into) * to_come[slot, j, knot + 1] + into * to_come[slot + 1, j, knot + 1]
        deviation = (1 - share) * deviations[j, knot] + share * deviations[j, knot + 1]
        return per_request * (low + share * (high - low)), deviation

    left, unknown, reserve = _horizon(outlook, goal, len(deviations))
    base_rate = at(BASE_KNOT, 1.0)[0]
    # Noise that no price could make up for is no reason for a larger reserve.
    headroom = at(len(KNOTS) - 2, 1.0)[0] - at(BASE_KNOT - 1, 0.0)[0]
    least_variance = _LEAST_NOISE * min(deviations[j, BASE_KNOT], headroom) ** 2
    # A higher price never gathers less, so even a huge cost must not make a normal tail say so.
    doubt = min(_DOUBT, 1 / np.sqrt(2 * np.log(2 + 10 * goal.cost / unit)))
    free = goal.offset - forecast.base_prices[j] / unit  # The effective price at a price of 0.
    knot, share = locate(KNOTS, free)
    price, count, (rate, deviation) = 0.0, 0, at(knot, share)
    while price < goal.cost and knot < len(KNOTS) - 1:
        next_price, share = (KNOTS[knot + 1] - free) * unit, 1.0
        if next_price > goal.cost or knot == len(KNOTS) - 2:
            share = (free + goal.cost / unit - KNOTS[knot]) / (KNOTS[knot + 1] - KNOTS[knot])
            next_price, share = goal.cost, min(max(share, 0.0), 1.0)
        next_rate, next_deviation = at(knot, share)
        gain, noise = (rate + next_rate) / 2, (deviation + next_deviation) / 2
        variance = left * (noise**2 + least_variance)
        variance += (doubt * left * max(gain - base_rate, 0.0)) ** 2
        variance = _with_floors(variance, goal, gain, left, unknown)
        bands[count, _WIDTH] = next_price - price
        bands[count, _MEAN] = left * (gain - goal.growth) - margin * reserve * min(noise, headroom)
        bands[count, _SPREAD] = np.sqrt(variance + (left * (next_rate - rate)) ** 2 / 12)
        price, rate, deviation = next_price, next_rate, next_deviation
        knot, count = knot + 1, count + 1
    bands[count, _WIDTH] = _END


@inlined
def _horizon(outlook: Outlook, goal: Goal, m: int) -> tuple[float, float, float]:
    """The requests to plan for, their standard deviation, and the reserve in deviations of one."""
    left, unknown = outlook.left, np.sqrt(outlook.variance)
    # Feedback absorbs all but the last requests' noise. More constraints leave it less room.
    reserve = np.sqrt(min(left, _LAST_REQUESTS * (1 + 1.5 * np.log(m))))
    if goal.growth == 0 or unknown == 0:
        return left, unknown, reserve
    # A target that follows the traffic falls due whenever the requests stop. So stay ahead of it,
    # and catch up soon.
    soon = np.exp(-_HASTE * min(unknown / left, 1.0))
    return soon * left, soon * unknown, max(reserve, _LEAD * unknown)


@inlined
def _with_floors(variance: float, goal: Goal, gain: float, left: float, unknown: float) -> float:
    """X's `variance` with that of the traffic, for a normal curve that fits X near the need.

    Neither exposure nor the number of requests falls below 0, so their lower tails are thin.
    """
    net, wanted = gain - goal.growth, max(goal.need + left * goal.growth, 0.0)
    if unknown > 0 and goal.need * net > 0:
        variance += (unknown * net) ** 2 * np.sqrt(min(goal.need / (left * net), 1.0))
    return variance * (1 + wanted / (left * gain)) / 2 if wanted < left * gain else variance


@inlined
def divide_loss(bands: np.ndarray, divisor: float) -> None:
    """Make every constraint's loss so many times smaller."""
    for j in range(len(bands)):
        for band in range(bands.shape[1]):
            if bands[j, band, _WIDTH] == _END:
                break
            bands[j, band, _WIDTH] /= divisor


@linked
def loss_at(bands: np.ndarray, j: int, need: float) -> tuple[float, float]:
    """The loss at this `need` by `bands[j]`, and its slope."""
    loss, price = 0.0, 0.0
    for band in range(bands.shape[1]):
        width = bands[j, band, _WIDTH]
        if width == _END:
            break
        short, spread = need - bands[j, band, _MEAN], bands[j, band, _SPREAD]
        if short > (_FAR - 1) * spread:
            loss += width * short
            price += width
        elif short > -_FAR * spread:
            place = (short / spread + _FAR) * _STEPS
            index = np.uint32(place)
            share = place - index
            loss += (
                width * spread * ((1 - share) * _SHORTFALL[index] + share * _SHORTFALL[index + 1])
            )
            price += width * ((1 - share) * _CHANCE[index] + share * _CHANCE[index + 1])
    return loss, price
