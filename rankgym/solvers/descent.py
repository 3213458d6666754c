"""Rough prices, at a cost that does not grow with the number of constraints."""

from collections.abc import Callable, Iterator

import numpy as np

_FIRST_STEP, _GROWTH, _SHRINKAGE = 0.1, 1.3, 0.55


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
