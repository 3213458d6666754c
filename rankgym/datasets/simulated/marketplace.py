"""A marketplace: providers of unequal quality, and users with a liking for each."""

from functools import lru_cache

import numpy as np

from rankgym.datasets.requests import Dataset
from rankgym.datasets.simulated import draw_splits

_SEED = 3
_PROVIDER, _ITEM, _LIKING, _NOISE = 0.4, 0.4, 0.4, 0.5  # in logits


@lru_cache(maxsize=1)
def load(n_items: int = 1000, n_providers: int = 20, users: int = 12_000) -> Dataset:
    if n_providers > n_items:
        raise ValueError(f"{n_providers} providers need as many items, not {n_items}")
    rng = np.random.default_rng(_SEED)
    provider = np.arange(n_items) * n_providers // n_items
    quality = rng.normal(-2, _PROVIDER, n_providers)[provider] + rng.normal(0, _ITEM, n_items)

    def draw_logits(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        liking = rng.normal(0, _LIKING, (shape[0], n_providers))[:, provider]
        return quality + liking + rng.normal(0, _NOISE, shape)

    shapes = [(count, n_items) for count in (users // 4, users // 4, users // 2)]
    groups = {f"provider {j}": np.flatnonzero(provider == j).tolist() for j in range(n_providers)}
    return Dataset.from_arrays(draw_splits(rng, shapes, draw_logits), groups=groups)
