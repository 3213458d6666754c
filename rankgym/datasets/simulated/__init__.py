"""What the generators share: seeded splits, and relevance as a probability."""

from collections.abc import Callable, Sequence

import numpy as np

from rankgym._core.checks import check_limit
from rankgym.datasets.requests import SPLITS


def draw_splits(
    rng: np.random.Generator,
    shapes: Sequence[tuple[int, ...]],
    draw_logits: Callable[[np.random.Generator, tuple[int, ...]], np.ndarray],
) -> dict[str, np.ndarray]:
    """Train, dev and test of these `shapes`, each from a stream of its own."""
    check_limit(
        "cells", sum(np.prod(shape, dtype=object) for shape in shapes), "the generated data"
    )
    return {
        name: 1 / (1 + np.exp(-draw_logits(stream, shape)))
        for name, shape, stream in zip(SPLITS, shapes, rng.spawn(3), strict=True)
    }


def by_triple(values: np.ndarray, n_items: int) -> np.ndarray:
    """Give items 0 to 2 the first of `values` along its last axis, 3 to 5 the second, and so on."""
    return values[..., np.arange(n_items) // 3]
