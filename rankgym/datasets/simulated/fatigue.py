"""A few hits that wear quickly, among items that hardly do. Each episode has other hits."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from rankgym.datasets.requests import Dataset, array_requests
from rankgym.datasets.simulated import draw_splits

_SEED = 8
_GROUPED, _HITS = 6, 0.3  # the items in groups; the share of the others that are hits
_HIT_FATIGUE, _USUAL_FATIGUE = (1.0, 3.0), 0.05
_HIT, _USUAL, _IN_A_GROUP, _SPREAD, _NOISE = 1.2, -0.6, -0.9, 0.2, 0.3  # in logits


@lru_cache(maxsize=1)
def load(
    n_items: int = 30, horizon: int = 300, periods: int = 100, test_periods: int = 200
) -> Dataset:
    others, drawn_fatigue = max(n_items - _GROUPED, 0), []

    def draw_logits(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        by_item = shape[0], 1, n_items
        is_hit = np.zeros(by_item, bool)
        is_hit[..., _GROUPED:] = rng.random((shape[0], 1, others)).argsort() < round(_HITS * others)
        fatigue = np.where(is_hit, rng.uniform(*_HIT_FATIGUE, by_item), _USUAL_FATIGUE)
        drawn_fatigue.append(np.broadcast_to(fatigue, shape).ravel())
        appeal = np.where(
            is_hit, _HIT, np.where(np.arange(n_items) < _GROUPED, _IN_A_GROUP, _USUAL)
        )
        return appeal + rng.normal(0, _SPREAD, by_item) + rng.normal(0, _NOISE, shape)

    shapes = [(count, horizon, n_items) for count in (periods, periods, test_periods)]
    arrays = draw_splits(np.random.default_rng(_SEED), shapes, draw_logits)
    return Dataset(
        {
            name: replace(array_requests(name, array), fatigue=fatigue)
            for (name, array), fatigue in zip(arrays.items(), drawn_fatigue, strict=True)
        }
    )
