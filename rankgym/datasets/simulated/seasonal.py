"""Daily cycles. Each triple of items has its own peak hour, and a level hidden in each episode."""

import numpy as np

from rankgym.datasets.requests import Dataset
from rankgym.datasets.simulated import by_triple, draw_splits

_SEED = 1
_CYCLE, _HIDDEN_LEVEL, _NOISE = 0.7, 0.35, 0.6  # in logits


def load(
    n_items: int = 30, horizon: int = 288, days: int = 3, periods: int = 32, test_periods: int = 200
) -> Dataset:
    rng = np.random.default_rng(_SEED)
    quality, peak = rng.normal(-0.5, 0.4, n_items), by_triple(rng.random(n_items), n_items)
    quality[:6] = -0.7
    peak[:3], peak[3:6] = 0.25, 0.7

    def draw_logits(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        day = days * np.arange(horizon)[:, None] / horizon
        cycle = _CYCLE * np.cos(2 * np.pi * (day - peak))
        level = by_triple(rng.normal(0, _HIDDEN_LEVEL, (shape[0], 1, n_items)), n_items)
        return quality + cycle + level + rng.normal(0, _NOISE, shape)

    shapes = [(count, horizon, n_items) for count in (periods, periods, test_periods)]
    return Dataset.from_arrays(draw_splits(rng, shapes, draw_logits))
