"""What `lookahead` knows of the future: each constraint's exposure as a curve in its price.

A curve is learned with the other prices at their base. Whatever else helps or hinders a constraint
counts as an offset on its price. The sum is its *effective price*, in price units from the base.

A group that is more relevant than forecast behaves as if its price were higher. So the correction
for drift is a shift in price: the one at which the forecast would have matched the exposure seen.
It is estimated over a long and a short past, and each estimate counts as far as it is significant.
"""

from typing import NamedTuple

import numpy as np

from rankgym._core.jit import inlined, linked
from rankgym.tasks.response import between, locate

TIE = 1e-4  # in price units: far enough from the base price to win or lose every tie
_DISTANCES = np.array([TIE, 0.01, 0.03, 0.07, 0.15, 0.3, 0.55, 1, 1.7, 3, 6, 15, 100, 1e4])
KNOTS = np.concatenate([-_DISTANCES[::-1], [0.0], _DISTANCES])  # where the curves are known
BASE_KNOT = len(_DISTANCES)
SHIFTS = np.array([-4, -2, -1, -0.4, 0, 0.4, 1, 2, 4])  # in price units
SPANS = np.array([np.inf, 0.1])  # of the past, as shares of a period

# One constraint's entry. An episode's memory is m of them, and holds nothing else.
_FIELDS = [
    ("price", float),  # the last one planned
    ("move", float),  # that price less its base, as far as it takes exposure from others
    ("played", float),  # the last effective price, without the shift
    ("shift", float),  # the correction for drift
    ("noted_step", float),  # when the exposure was last compared with the forecast
    ("noted_exposure", float),  # and what it was then
    ("errors", float, (len(SPANS), len(SHIFTS))),  # how far each shift's forecast was too high
    ("noise", float, (len(SPANS),)),  # the variance of those sums
]
ENTRY = np.dtype((np.record, _FIELDS))
PRICES = slice(0, None, ENTRY.itemsize // np.dtype(float).itemsize)  # in a row of the memory
_SHORTEST_SPAN = 16  # requests
_NEARLY_ALL = 0.9


class Forecast(NamedTuple):
    """For m constraints, K knots, S equal slots of a period's traffic and R common effects."""

    base_prices: np.ndarray  # (m,)
    price_units: np.ndarray  # (m,)
    utility_units: np.ndarray  # (m,), a price unit times an exposure unit
    to_come: np.ndarray  # (S + 1, m, K): exposure from slot s on, divided by a period's requests
    deviations: np.ndarray  # (m, K): the standard deviation that one request adds
    responsive: np.ndarray  # (m, 2): the effective prices between which exposure still moves
    # A move of price l by one unit offsets price j by `feels[j] . exerts[l]` units.
    feels: np.ndarray  # (m, R)
    exerts: np.ndarray  # (m, R)
    # Under calendar periods: see `rankgym.tasks.traffic`.
    usual_requests: np.ndarray  # (7, 24), in a period, by weekday and hour
    dispersions: np.ndarray  # (2,), the variance of a period's level, and the burstiness


@inlined
def slot_at(forecast: Forecast, gone: float) -> tuple[int, float]:
    """The slot in which this share of the period's traffic is `gone`, and how far into it."""
    n_slots = len(forecast.to_come) - 1
    slot = min(int(gone * n_slots + 1e-9), n_slots - 1)
    return slot, gone * n_slots - slot


@inlined
def rate_at(to_come: np.ndarray, slot: int, constraint: int, effective: float) -> float:
    """The exposure that one request of this slot brings at an `effective` price."""
    knot, share = locate(KNOTS, effective)
    low = to_come[slot, constraint, knot] - to_come[slot + 1, constraint, knot]
    high = to_come[slot, constraint, knot + 1] - to_come[slot + 1, constraint, knot + 1]
    return (len(to_come) - 1) * (low + share * (high - low))


@inlined
def entries_of(memory: np.ndarray) -> np.ndarray:
    """One episode's `memory` as its entries."""
    return memory.view(ENTRY)


def first_entries(prices: np.ndarray) -> np.ndarray:
    """The entries before a period's first request."""
    entries = np.zeros(len(prices), ENTRY)
    entries["price"] = prices
    return entries


@linked
def note_exposure(
    forecast: Forecast,
    entries: np.ndarray,
    j: int,
    slot: int,
    step: float,
    horizon: int,
    exposure: float,
    evidence: float,
) -> None:
    """Compare with the forecast what constraint j gathered since last time, and set its shift."""
    entry, to_come = entries[j], forecast.to_come
    requests, gathered = step - entry.noted_step, exposure - entry.noted_exposure
    if requests <= 0:
        return
    entry.noted_step, entry.noted_exposure = step, exposure
    errors, noise, effective = entry.errors, entry.noise, entry.played + entry.shift
    surprise = requests * rate_at(to_come, slot, j, effective) - gathered
    knot, share = locate(KNOTS, effective)
    # Half as seen, and half as forecast: a rare group's long run of zeros looks too regular.
    variance = (surprise**2 + requests * between(forecast.deviations[j], knot, share) ** 2) / 2
    for span in range(len(SPANS)):
        kept = max(1 - requests / max(SPANS[span] * horizon, _SHORTEST_SPAN), 0.0)
        noise[span] = kept**2 * noise[span] + variance
        for index in range(len(SHIFTS)):
            errors[span, index] *= kept
    for index in range(len(SHIFTS)):
        error = requests * rate_at(to_come, slot, j, entry.played + SHIFTS[index]) - gathered
        for span in range(len(SPANS)):
            errors[span, index] += error
    entry.shift = 0.0
    for span in range(len(SPANS)):
        entry.shift = _revised(entry.shift, errors[span], evidence**2 * noise[span])


@inlined
def _revised(shift: float, errors: np.ndarray, bar: float) -> float:
    """The `shift`, moved if the square of its error is above the `bar`."""
    index, share = locate(SHIFTS, shift)
    error = between(errors, index, share)
    if error**2 <= bar or errors[0] >= errors[-1]:
        return shift
    # Leave a part of the error to chance (James and Stein). Where no shift explains the rest, stop
    # short of the flat end of the curve.
    lowest = error + _NEARLY_ALL * (errors[0] - error)
    highest = error + _NEARLY_ALL * (errors[-1] - error)
    index, share = locate(errors, min(max(bar / error, lowest), highest))
    return between(SHIFTS, index, share)
