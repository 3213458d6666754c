"""Requests, which are lists of candidates, and the data set of them that every source returns."""

import math
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from operator import itemgetter
from typing import Any

import numpy as np

from rankgym._core.checks import ReadOnlyArrays

_BY_CANDIDATE = ("scores", "items", "memberships", "truth", "positions", "fatigue")
_BY_REQUEST = ("times", "visits", "churn")
SPLITS = ("train", "dev", "test")
# The paper's authors mark an unavailable item with the lowest float32.
UNAVAILABLE_BELOW = -3.4e38


@dataclass(frozen=True, eq=False)
class Requests(ReadOnlyArrays):
    """N requests that list C candidates in all. Request i lists `starts[i]:starts[i + 1]`.

    A matrix of contexts by items is the case in which every request lists all items in order.
    """

    starts: np.ndarray  # (N + 1,) int64
    scores: np.ndarray  # (C,) float64; -inf marks an unavailable item
    items: np.ndarray | None = None  # (C,) int32, into the catalogue; None for a matrix
    memberships: np.ndarray | None = None  # (C,) int32, where a column gives each row's groups
    truth: np.ndarray | None = None  # (C,) float64, where the scores are only an estimate
    positions: np.ndarray | None = None  # (C,) float64, as the platform logged them; NaN if not
    times: np.ndarray | None = None  # (N,) datetime64[ns], in UTC
    periods: np.ndarray | None = None  # (P + 1,) int64, each period's first request, then N
    visits: np.ndarray | None = None  # (N,), where a column names each request's visit
    churn: np.ndarray | None = None  # (N,) float64, how readily its user leaves
    fatigue: np.ndarray | None = None  # (C,) float64, how quickly its item wears

    @classmethod
    def from_matrix(cls, matrix: np.ndarray) -> "Requests":
        """The requests of `(contexts, items)`, or of `(periods, steps, items)`."""
        scores = np.ascontiguousarray(matrix, float).reshape(-1)
        starts = np.arange(0, scores.size + 1, matrix.shape[-1])
        periods = np.arange(0, len(starts), matrix.shape[1]) if matrix.ndim == 3 else None
        return cls(starts, scores, periods=periods)

    def __len__(self) -> int:
        return len(self.starts) - 1

    @cached_property
    def width(self) -> int:
        """The most candidates that one request lists."""
        return int(np.diff(self.starts).max())

    @property
    def owners(self) -> np.ndarray:
        """Each candidate's request."""
        return np.repeat(np.arange(len(self)), np.diff(self.starts))

    def codes(self, field: str) -> np.ndarray:
        """Each candidate's `items` or `memberships`; without those, its place in its request."""
        if (codes := getattr(self, field)) is None:
            return np.tile(np.arange(self.width, dtype=np.int32), len(self))
        return codes

    def as_matrix(self, values: np.ndarray, filler: float) -> np.ndarray:
        """`values` by candidate as `(N, width)`, with `filler` after a request's last one."""
        if len(values) == len(self) * self.width:
            return values.reshape(len(self), self.width)
        matrix = np.full((len(self), self.width), filler, values.dtype)
        matrix[np.arange(self.width) < np.diff(self.starts)[:, None]] = values
        return matrix

    def take(self, rows: np.ndarray) -> "Requests":
        """The requests `rows`, in that order, with no periods."""
        rows = np.asarray(rows, np.int64)
        sizes = self.starts[rows + 1] - self.starts[rows]
        starts = np.concatenate([[0], np.cumsum(sizes)])
        if len(self.scores) == len(self) * self.width:  # Whole rows need no index for each cell.
            cells = self._cells(lambda values: values.reshape(len(self), -1)[rows].reshape(-1))
        else:
            index = np.repeat(self.starts[rows] - starts[:-1], sizes) + np.arange(starts[-1])
            cells = self._cells(itemgetter(index))
        return replace(self, starts=starts, periods=None, **cells, **self.by_request(rows))

    def between(self, first: int, end: int) -> "Requests":
        """The requests from `first` up to `end`, with no periods. They share these arrays."""
        starts = self.starts[first : end + 1]
        cells = self._cells(itemgetter(slice(starts[0], starts[-1])))
        cells |= self.by_request(slice(first, end))
        return replace(self, starts=starts - starts[0], periods=None, **cells)

    def whole_periods(self, first: int, end: int) -> "Requests":
        """The periods from `first` up to `end`."""
        assert self.periods is not None
        periods = self.periods[first : end + 1]
        return replace(self.between(periods[0], periods[-1]), periods=periods - periods[0])

    def keep(self, kept: np.ndarray) -> "Requests":
        """The same requests, with only the candidates for which `kept` is true."""
        starts = np.concatenate([[0], np.cumsum(kept)])[self.starts]
        return replace(self, starts=starts, **self._cells(itemgetter(kept)))

    def by_request(self, rows: np.ndarray | slice = slice(None)) -> dict[str, Any]:
        """The fields that have an entry for each request, for the requests `rows`."""
        arrays = {name: getattr(self, name) for name in _BY_REQUEST}
        return {name: values[rows] for name, values in arrays.items() if values is not None}

    def _cells(self, select: Callable[[np.ndarray], np.ndarray]) -> dict[str, np.ndarray]:
        arrays = {name: getattr(self, name) for name in _BY_CANDIDATE}
        return {name: select(values) for name, values in arrays.items() if values is not None}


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


def groups_of(memberships: Sequence[str]) -> dict[str, list[int]]:
    """For each group, the memberships that include it. `A|B` is in both; blank in none."""
    groups: dict[str, list[int]] = {}
    for code, membership in enumerate(memberships):
        for name in filter(None, map(str.strip, membership.split("|"))):
            groups.setdefault(name, []).append(code)
    seen: dict[str, str] = {}
    for name in groups:
        other = seen.setdefault(unicodedata.normalize("NFKC", name).casefold().rstrip("."), name)
        if other != name:
            raise ValueError(f"{other!r} and {name!r} may be one group; spell them alike or apart")
    return groups


def split_label(split: str) -> str:
    return "the data" if split == "all" else f"the {split} split"


def array_requests(split: str, array: np.ndarray) -> Requests:
    if array.ndim not in (2, 3) or not array.size:
        raise ValueError(
            f"{split_label(split)} must have shape (contexts, items) or (periods, steps, items) "
            f"and not be empty, but its shape is {array.shape}"
        )
    return Requests.from_matrix(array)


def with_churn(splits: Mapping[str, Requests], churn: Any) -> dict[str, Requests]:
    """The `splits` with their `churn`: a number, or one for each request; or a dict of splits."""
    if isinstance(churn, Mapping) and set(churn) != set(splits):
        raise ValueError("churn must have the shape of data: both whole, or both by split")
    changed = {}
    for name, split in splits.items():
        try:
            values = np.array(churn[name] if isinstance(churn, Mapping) else churn, float)
        except (TypeError, ValueError) as error:
            raise ValueError(f"churn must hold numbers, or name a column: {error}") from error
        if values.ndim and len(splits) > 1 and not isinstance(churn, Mapping):
            raise ValueError("the data has splits, so give churn as a dict of train, dev and test")
        periods = 1 if split.periods is None else len(split.periods) - 1
        if values.shape not in ((), (len(split),), (periods, len(split) // periods)):
            raise ValueError(
                f"churn has the shape {values.shape}, but {split_label(name)} has "
                f"{len(split):,} requests"
            )
        changed[name] = replace(split, churn=np.resize(values, len(split)))
    return changed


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
