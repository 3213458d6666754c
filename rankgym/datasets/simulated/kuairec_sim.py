"""A simulator with KuaiRec's statistics: a video's level, times a user's, times skewed noise."""

import math
from functools import lru_cache

import numpy as np

from rankgym._core.checks import check_limit
from rankgym.datasets.requests import Dataset, seeded_split

_SEED = 47  # The first at which both targets bind with a price of 0.05 or more.
_BATCH = 50
# Fitted so that the capped relevance has the real sample's moments and video percentiles.
_LEVEL_QUANTILES = {0: 0.05, 0.05: 0.1, 0.25: 0.357, 0.5: 0.443, 0.75: 0.539, 0.95: 0.704, 1: 0.824}
_USER_SPREAD = 0.147
_SKIPPED = 0.007


@lru_cache(maxsize=1)
def load(n_items: int = 50, users: int = 1411) -> Dataset:
    check_limit("cells", users * _BATCH * math.ceil(n_items / _BATCH), "the generated data")
    rng = np.random.default_rng(_SEED)
    keenness = _unit_lognormal(rng, _USER_SPREAD, (users, 1))
    # Batch by batch, so that asking for more videos leaves the first ones as they are.
    batches = [_videos(rng, keenness) for _ in range(math.ceil(n_items / _BATCH))]
    return Dataset.from_arrays(seeded_split(np.hstack(batches)[:, :n_items]))


def _videos(rng: np.random.Generator, keenness: np.ndarray) -> np.ndarray:
    quantiles = (rng.permutation(_BATCH) + 0.5) / _BATCH
    levels = np.interp(quantiles, list(_LEVEL_QUANTILES), list(_LEVEL_QUANTILES.values()))
    noise = _unit_lognormal(rng, 0.571 - 0.209 * levels, (len(keenness), _BATCH))
    return np.minimum(levels * keenness * noise, 1) * (rng.random(noise.shape) >= _SKIPPED)


def _unit_lognormal(
    rng: np.random.Generator, spread: float | np.ndarray, shape: tuple[int, int]
) -> np.ndarray:
    return rng.lognormal(-(spread**2) / 2, spread, shape)
