"""Tastes that jump once in each episode, at a time and in a direction drawn anew."""

import numpy as np

from rankgym.datasets.requests import Dataset
from rankgym.datasets.simulated import by_triple, draw_splits

_SEED = 2
_JUMP, _NOISE = 0.6, 0.6  # in logits


def load(
    n_items: int = 30, horizon: int = 300, periods: int = 32, test_periods: int = 200
) -> Dataset:
    rng = np.random.default_rng(_SEED)
    quality = rng.normal(-0.5, 0.4, n_items)
    quality[:6] = -0.7

    def draw_logits(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        changed = np.arange(horizon)[:, None] >= horizon * rng.uniform(0.2, 0.8, (shape[0], 1, 1))
        jump = by_triple(rng.normal(0, _JUMP, (shape[0], 1, n_items)), n_items)
        return quality + changed * jump + rng.normal(0, _NOISE, shape)

    shapes = [(count, horizon, n_items) for count in (periods, periods, test_periods)]
    return Dataset.from_arrays(draw_splits(rng, shapes, draw_logits))
