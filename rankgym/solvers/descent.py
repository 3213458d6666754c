"""Rough prices, at a cost that does not grow with the number of constraints."""

from collections.abc import Callable, Iterator

import numpy as np

_FIRST_STEP, _GROWTH, _SHRINKAGE = 0.1, 1.3, 0.55  # of `descend`'s steps; the first in price units
_DECAY = 0.937  # of `refine`'s drop, at each step
_SMOOTHING, _FLOOR = 0.95, 0.1  # of its running variances; the floor is a share of their mean


def descend(
    exposure_at: Callable[[np.ndarray], np.ndarray],
    need: np.ndarray,
    cost: np.ndarray,
    price_unit: np.ndarray,
) -> Iterator[np.ndarray]:
    """Prices that close in on the best ones from all sides, from 0. Each has been tried.

    Each price steps towards its need. Its step grows while the direction holds, and shrinks when
    it turns (Rprop).
    """
    prices, last, steps = np.zeros(len(need)), np.zeros(len(need)), _FIRST_STEP * price_unit
    while True:
        direction = np.sign(need - exposure_at(prices))
        yield prices
        turn = direction * last
        steps = steps * np.where(turn > 0, _GROWTH, np.where(turn < 0, _SHRINKAGE, 1))
        moved = np.clip(prices + direction * steps, 0, cost)
        last, prices = direction * (moved != prices), moved


def refine(
    exposure_at: Callable[[np.ndarray], np.ndarray],
    need: np.ndarray,
    cost: np.ndarray,
    prices: np.ndarray,
    variance: np.ndarray,
    drop: float,
) -> Iterator[np.ndarray]:
    """Better `prices` than `descend` finds where many constraints compete. Each has been tried.

    Each step would lower the dual bound by `drop` if that were linear (Polyak), and `drop` decays.
    A price moves the less, the larger the `variance` of its unmet need has been.
    """
    while True:
        unmet = need - exposure_at(prices)
        yield prices
        unmet[np.where(unmet < 0, prices <= 0, prices >= cost)] = 0
        if not unmet.any():
            return
        variance = variance + (1 - _SMOOTHING) * (unmet**2 + _FLOOR * variance.mean() - variance)
        direction = unmet / variance
        prices = np.clip(prices + drop / (unmet @ direction) * direction, 0, cost)
        drop *= _DECAY
