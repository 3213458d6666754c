"""What every source returns."""

import math
from dataclasses import dataclass, field

import numpy as np

SPLITS = ("train", "dev", "test")
# The paper's authors mark an unavailable item with the lowest float32.
UNAVAILABLE_BELOW = -3.4e38


@dataclass(frozen=True)
class Dataset:
    """Relevance as `(contexts, items)` or `(periods, steps, items)`, with -inf for unavailable."""

    splits: dict[str, np.ndarray]  # SPLITS; or only "all", for the task to divide
    items: tuple[str, ...] | None = None  # None: items go by their position
    groups: dict[str, list[int]] | None = None  # where the source has its own
    logged: dict[str, np.ndarray] = field(default_factory=dict)  # positions shown, like `splits`
    left_out: tuple[str, ...] = ()  # items that were read but not kept
    notes: tuple[str, ...] = ()  # what was read, and what was done to it


@dataclass(frozen=True)
class Scores:
    """One array or table, as it was read."""

    matrix: np.ndarray  # NaN where a pair is missing
    items: tuple[str, ...] | None = None
    note: str = ""
    positions: np.ndarray | None = None


def seeded_split(contexts: np.ndarray, seed: int = 0) -> dict[str, np.ndarray]:
    """60% train, 20% dev and 20% test, drawn as the paper draws them."""
    count = len(contexts)
    test, rest = np.split(np.random.RandomState(seed).permutation(count), [math.ceil(count / 5)])
    rest = rest[np.random.RandomState(seed).permutation(len(rest))]
    dev, train = np.split(rest, [math.ceil(len(rest) / 4)])
    return {"train": contexts[train], "dev": contexts[dev], "test": contexts[test]}
