"""What every source returns."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rankgym.datasets.requests import Requests

SPLITS = ("train", "dev", "test")
# The paper's authors mark an unavailable item with the lowest float32.
UNAVAILABLE_BELOW = -3.4e38


@dataclass(frozen=True)
class Dataset:
    """Requests, with the catalogue that they draw on."""

    splits: dict[str, Requests]  # SPLITS; or only "all", for the task to divide
    items: Sequence[str] | None = None  # the catalogue's names; None: items go by their position
    groups: Mapping[str, Any] | None = None  # each group's memberships or, without those, items
    group_column: str | None = None  # where a column gives each row's groups
    memberships: Sequence[str] | None = None  # that column's distinct values
    in_time_order: bool = False  # so later requests are held out, and not a random draw
    timezone: str | None = None  # that its times name
    empty_periods: Mapping[str, np.ndarray] = field(default_factory=dict)  # see `Task`
    left_out: tuple[str, ...] = ()  # items that were read but not kept
    notes: tuple[str, ...] = ()  # what was read, and what was done to it

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], **fields: Any) -> "Dataset":
        """From splits of `(contexts, items)` or `(periods, steps, items)`, and any other fields."""
        return cls({name: array_requests(name, array) for name, array in arrays.items()}, **fields)

    @property
    def n_items(self) -> int:
        """The size of the catalogue."""
        return next(iter(self.splits.values())).width if self.items is None else len(self.items)

    @property
    def has_lists(self) -> bool:
        """Whether requests list their own candidates, and are not the rows of a matrix."""
        return any(split.items is not None for split in self.splits.values())


def split_label(split: str) -> str:
    return "the data" if split == "all" else f"the {split} split"


def array_requests(split: str, array: np.ndarray) -> Requests:
    if array.ndim not in (2, 3) or not array.size:
        raise ValueError(
            f"{split_label(split)} must have shape (contexts, items) or (periods, steps, items) "
            f"and not be empty, but its shape is {array.shape}"
        )
    return Requests.from_matrix(array)


def seeded_split(contexts: np.ndarray, seed: int = 0) -> dict[str, np.ndarray]:
    """60% train, 20% dev and 20% test, drawn as the paper draws them."""
    count = len(contexts)
    test, rest = np.split(np.random.RandomState(seed).permutation(count), [math.ceil(count / 5)])
    rest = rest[np.random.RandomState(seed).permutation(len(rest))]
    dev, train = np.split(rest, [math.ceil(len(rest) / 4)])
    return {"train": contexts[train], "dev": contexts[dev], "test": contexts[test]}


def split_in_order(count: int) -> dict[str, slice]:
    """Of `count` things in time order, the first 60% for train, then 20% each for dev and test."""
    held_out = min(math.ceil(count / 5), count // 3)
    dev, test = count - 2 * held_out, count - held_out
    return {"train": slice(0, dev), "dev": slice(dev, test), "test": slice(test, count)}
