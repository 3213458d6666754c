"""An estimate that is off by a hidden bias for each item, drawn anew in each episode."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from rankgym.datasets.requests import Dataset, array_requests
from rankgym.datasets.simulated import draw_splits

_SEED = 5
_BIAS, _NOISE = 0.8, 0.5  # in logits


@lru_cache(maxsize=1)
def load(
    n_items: int = 30, horizon: int = 300, periods: int = 64, test_periods: int = 200
) -> Dataset:
    rng = np.random.default_rng(_SEED)
    quality = rng.normal(-0.8, 0.3, n_items)
    quality[:10] = -1.1

    def draw_logits(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        estimate = quality + rng.normal(0, _NOISE, shape[1:])
        return np.stack([estimate, estimate + rng.normal(0, _BIAS, (shape[1], 1, n_items))])

    shapes = [(2, count, horizon, n_items) for count in (periods, periods, test_periods)]
    splits = {
        name: replace(array_requests(name, estimate), truth=truth.ravel())
        for name, (estimate, truth) in draw_splits(rng, shapes, draw_logits).items()
    }
    return Dataset(splits)
