"""What `lookahead` knows of the future: each constraint's exposure as a curve in its price.

A curve is learned with the other prices at their base. Whatever else helps or hinders a constraint
counts as an offset on its price. The sum is its *effective price*, in price units from the base.
"""

from typing import NamedTuple

import numpy as np

from rankgym._core.jit import inlined
from rankgym.tasks.response import locate

TIE = 1e-4  # in price units: far enough from the base price to win or lose every tie
_DISTANCES = np.array([TIE, 0.01, 0.03, 0.07, 0.15, 0.3, 0.55, 1, 1.7, 3, 6, 15, 100, 1e4])
KNOTS = np.concatenate([-_DISTANCES[::-1], [0.0], _DISTANCES])  # where the curves are known
BASE_KNOT = len(_DISTANCES)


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
