"""Mainstream items, and four providers whose fans and appeal are drawn anew in each season."""

from functools import lru_cache

import numpy as np

from rankgym.datasets.requests import Dataset
from rankgym.datasets.simulated import draw_splits

_SEED = 6
_MAINSTREAM, _PROVIDERS, _ITEMS_EACH, _MOST_FANS = 12, 4, 3, 0.2
# In logits.
_MAINSTREAM_APPEAL, _APPEAL, _APPEAL_SPREAD, _NOISE = -0.3, -1.3, 0.5, 0.5
_FANS_ADD, _FANS_TAKE = 3.0, 1.5


@lru_cache(maxsize=1)
def load(season: int = 6, horizon: int = 50, periods: int = 64, test_periods: int = 200) -> Dataset:
    """`periods` and `test_periods` count whole seasons here."""
    provider = np.arange(_PROVIDERS).repeat(_ITEMS_EACH)
    n_items = _MAINSTREAM + len(provider)

    def draw_logits(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        seasons, users, _ = shape
        fans = rng.uniform(0, _MOST_FANS, (seasons, 1, _PROVIDERS))
        appeal = rng.normal(_APPEAL, _APPEAL_SPREAD, (seasons, 1, _PROVIDERS))
        # A user is the fan of one provider at most.
        favourite = (rng.random((seasons, users, 1)) > fans.cumsum(axis=2)).sum(2, keepdims=True)
        mainstream = _MAINSTREAM_APPEAL - _FANS_TAKE * (favourite < _PROVIDERS)
        own = appeal[..., provider] + _FANS_ADD * (favourite == provider)
        logits = np.concatenate([mainstream.repeat(_MAINSTREAM, axis=2), own], axis=2)
        return (logits + rng.normal(0, _NOISE, shape)).reshape(-1, horizon, n_items)

    shapes = [(count, season * horizon, n_items) for count in (periods, periods, test_periods)]
    groups = {
        f"provider {j}": (_MAINSTREAM + np.flatnonzero(provider == j)).tolist()
        for j in range(_PROVIDERS)
    }
    arrays = draw_splits(np.random.default_rng(_SEED), shapes, draw_logits)
    return Dataset.from_arrays(arrays, groups=groups)
