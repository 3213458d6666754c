"""Visits of a few requests, each with a taste of its own. Half of the users mind a worse page."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from rankgym.datasets.requests import Dataset, array_requests
from rankgym.datasets.simulated import draw_splits

_SEED = 7
_TASTE, _NOISE = 0.5, 0.5  # in logits
_PATIENT, _CHURN = 0.5, (1.0, 2.0)  # the share of visits with c = 0, and the range of the others'


@lru_cache(maxsize=1)
def load(
    n_items: int = 30,
    horizon: int = 480,
    session: int = 8,
    periods: int = 100,
    test_periods: int = 200,
) -> Dataset:
    rng = np.random.default_rng(_SEED)
    quality = rng.normal(-0.5, 0.4, n_items)
    quality[:6] = -0.9
    visit = np.arange(horizon) // session

    def draw_logits(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        tastes = rng.normal(0, _TASTE, (shape[0], visit[-1] + 1, n_items))
        return quality + tastes[:, visit] + rng.normal(0, _NOISE, shape)

    shapes = [(count, horizon, n_items) for count in (periods, periods, test_periods)]
    arrays, splits = draw_splits(rng, shapes, draw_logits), {}
    for (name, array), stream in zip(arrays.items(), rng.spawn(3), strict=True):
        by_visit = len(array), visit[-1] + 1
        churn = (stream.random(by_visit) >= _PATIENT) * stream.uniform(*_CHURN, by_visit)
        splits[name] = replace(array_requests(name, array), churn=churn[:, visit].ravel())
    return Dataset(splits)
