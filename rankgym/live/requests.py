"""A live request as the situation holds it: scores by slot, and each candidate's groups."""

import itertools
import zlib
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from rankgym.checks import listing
from rankgym.datasets.dataset import UNAVAILABLE_BELOW
from rankgym.ids import spell_id
from rankgym.problem import Problem
from rankgym.solvers.lists import NO_GROUP

_UNKNOWN = -2
_LARGEST = 1e30


class Request(NamedTuple):
    """Where `groups` is None, the slots are the problem's items, with their own groups."""

    relevance: np.ndarray  # (slots,)
    ids: np.ndarray  # (slots,), as they were given
    items: np.ndarray | None = None  # (slots,), in the catalogue; a new item's is past its end
    groups: np.ndarray | None = None  # (slots, G)
    weights: np.ndarray | None = None  # (slots, G)


class Catalogue:
    """Finds live ids among a problem's items and groups, however many those are."""

    def __init__(self, problem: Problem) -> None:
        self.problem, layout = problem, problem.layout
        names = map(str, range(problem.n_items)) if problem.items is None else problem.items
        self.index = dict(zip(names, itertools.count()))
        self.constraints = dict(zip(problem.names, itertools.count()))
        # A last row for items of no group.
        self.groups = np.pad(layout.groups, [(0, 1), (0, 0)], constant_values=NO_GROUP)
        self.weights = np.pad(layout.weights, [(0, 1), (0, 0)], constant_values=1.0)
        # What a named group's item counts, where all its items count alike. Last: for no group.
        self.usual_weights, members = np.ones(problem.n_constraints + 1), layout.groups >= 0
        groups, weights = layout.groups[members], layout.weights[members]
        self.usual_weights[groups] = weights
        self.usual_weights[groups[self.usual_weights[groups] != weights]] = np.nan

    def read(self, scores: Any, groups: Any) -> Request:
        """The request for `LiveRanker.rank`'s first two arguments."""
        problem, by_id = self.problem, hasattr(scores, "keys")
        ids = list(scores.keys()) if by_id else None
        relevance = _relevance(list(scores.values()) if isinstance(scores, Mapping) else scores)
        if ids is None:
            return self._by_position(relevance, groups)
        items, given = self.find(ids), np.fromiter(ids, object, len(ids))
        known = items < len(self.index)
        if problem.listed:
            return Request(relevance, given, items, *self.memberships(items, ids, groups))
        # The problem's items keep their slots, and new ones follow.
        slots = np.where(known, items, problem.n_items + np.cumsum(~known) - 1)
        size = problem.n_items + len(ids) - int(known.sum())
        request = Request(
            _spread(relevance, slots, size, -np.inf), _spread(given, slots, size, None)
        )
        if groups is None and size == problem.n_items:
            return request
        table, weights = self.memberships(items, ids, groups)
        return request._replace(
            items=_spread(items, slots, size, -1),
            groups=_spread(table, slots, size, NO_GROUP),
            weights=_spread(weights, slots, size, 1.0),
        )

    def _by_position(self, relevance: np.ndarray, groups: Any) -> Request:
        problem, slots = self.problem, np.arange(len(relevance))
        if problem.listed and groups is None:
            raise ValueError("on candidate lists, give the scores by id, or give their groups")
        if not problem.listed and len(relevance) != problem.n_items:
            raise ValueError(f"scores must have shape ({problem.n_items},), not {relevance.shape}")
        if groups is None:
            return Request(relevance, slots)
        if problem.listed and problem.clicks:
            raise ValueError("clicks are learned item by item, so give the scores by id")
        items = slots + len(self.index) if problem.listed else slots
        return Request(relevance, slots, items, *self.memberships(items, slots.tolist(), groups))

    def find(self, ids: Sequence[Any]) -> np.ndarray:
        """Each id's index in the catalogue. A new one gets a number past its end, by its name."""
        index, names = self.index, list(map(str, ids))
        items = np.fromiter(map(index.get, names, itertools.repeat(_UNKNOWN)), np.int64, len(ids))
        for place in np.flatnonzero(items == _UNKNOWN).tolist():
            name = names[place] = spell_id(ids[place])
            items[place] = index.get(name, len(index) + zlib.crc32(name.encode(errors="replace")))
        if len(set(names)) < len(names):
            repeated = [name for name, count in Counter(names).items() if count > 1]
            raise ValueError(f"the request repeats an item: {listing(repeated)}")
        return items

    def find_clicked(self, item: Any) -> np.ndarray:
        """`find` for one id, or for an index that an array of scores gave."""
        problem, items = self.problem, self.find([item])
        is_index = isinstance(item, int | np.integer) and 0 <= item < problem.n_items
        unnamed = items[0] >= len(self.index) and not problem.listed
        return np.array([item], np.int64) if is_index and unnamed else items

    def memberships(
        self, items: np.ndarray, ids: Sequence[Any], groups: Any
    ) -> tuple[np.ndarray, np.ndarray]:
        """The candidates' groups and weights: as `groups` has them, or else as the data did."""
        given = _aligned(groups, ids)
        stated = np.array([value is not ... for value in given], bool)
        known = (items < len(self.index)) & ~stated
        rows = np.full(len(items), len(self.groups) - 1)
        columns = self.problem.item_memberships
        rows[known] = items[known] if columns is None else columns[items[known]]
        if (rows < 0).any():
            raise ValueError(
                f"the data has {ids[int(rows.argmin())]!r} in several groups; say which in groups"
            )
        table, weights = self.groups[rows], self.weights[rows]
        if not stated.any():
            return table, weights
        named = self._constraints_of(list(itertools.compress(given, stated)))
        if (wider := named.shape[1] - table.shape[1]) > 0:
            table = np.pad(table, [(0, 0), (0, wider)], constant_values=NO_GROUP)
            weights = np.pad(weights, [(0, 0), (0, wider)], constant_values=1.0)
        table[stated] = NO_GROUP
        table[stated, : named.shape[1]] = named
        weights[stated] = self.usual_weights[table[stated]]
        if np.isnan(weights).any():
            name = self.problem.names[table[np.isnan(weights)][0]]
            raise ValueError(
                f"the items of {name!r} have weights of their own, so none can join it"
            )
        return table, weights

    def _constraints_of(self, values: list[Any]) -> np.ndarray:
        """`(len(values), G)`, for values that each name a group, several, or none."""
        found = map(self.constraints.get, map(str, values), itertools.repeat(_UNKNOWN))
        table = np.fromiter(found, np.int32, len(values))[:, None]
        for place in np.flatnonzero(table == _UNKNOWN).tolist():
            value = values[place]
            names = value.split("|") if isinstance(value, str) else value
            names = names if hasattr(names, "__iter__") else [names]
            own = sorted({self.constraints.get(spell_id(name), -1) for name in names} - {-1})
            if len(own) > table.shape[1]:
                table = np.pad(table, [(0, 0), (0, len(own) - table.shape[1])], constant_values=-1)
            table[place] = own + [NO_GROUP] * (table.shape[1] - len(own))
        return table


def _aligned(groups: Any, ids: Sequence[Any]) -> list[Any]:
    """What `groups` says of each id, with an ellipsis where it says nothing."""
    if groups is None:
        return [...] * len(ids)
    if hasattr(groups, "keys"):
        return list(map(groups.get, ids, itertools.repeat(...)))
    if isinstance(groups, str) or not hasattr(groups, "__len__") or len(groups) != len(ids):
        raise ValueError("groups must be a dict from item to group, or list one for each item")
    return list(groups)


def _relevance(scores: Any) -> np.ndarray:
    try:
        relevance = np.array(scores, float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"scores must be numbers: {error}") from error
    if relevance.ndim != 1:
        raise ValueError(f"scores must be those of one request, not of the shape {relevance.shape}")
    if relevance.size and not -_LARGEST < relevance.min() <= relevance.max() < _LARGEST:
        relevance[relevance <= UNAVAILABLE_BELOW] = -np.inf
        if not ((np.abs(relevance) < _LARGEST) | (relevance == -np.inf)).all():
            raise ValueError("scores hold NaN or a huge value; -inf marks an unavailable item")
    return relevance


def _spread(values: np.ndarray, slots: np.ndarray, size: int, filler: Any) -> np.ndarray:
    spread = np.full((size, *values.shape[1:]), filler, values.dtype)
    spread[slots] = values
    return spread
