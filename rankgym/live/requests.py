"""A live request as the situation holds it: scores by slot, and each candidate's groups."""

import itertools
import logging
import re
import unicodedata
import zlib
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from rankgym._core.checks import listing
from rankgym._core.ids import spell_id
from rankgym._core.jit import compiled
from rankgym.datasets.requests import UNAVAILABLE_BELOW
from rankgym.problem import Problem
from rankgym.solvers.lists import NO_GROUP

_UNKNOWN = -2
_LARGEST = 1e30
_UNSTATED, _UNREAD = -2, -3
_MOST_REMEMBERED = 100_000
_FAR_OFF, _SMALL_IN_A_ROW = 5, 5


class Request(NamedTuple):
    """Where `groups` is None, the slots are the problem's items, with their own groups."""

    relevance: np.ndarray  # (slots,)
    ids: Any  # by slot, as they were given: a list, or an array
    items: np.ndarray | None = None  # (slots,), in the catalogue; a new item's is past its end
    groups: np.ndarray | None = None  # (slots, G)
    weights: np.ndarray | None = None  # (slots, G)

    def ids_at(self, slots: np.ndarray) -> np.ndarray:
        if isinstance(self.ids, np.ndarray):
            return self.ids[slots]
        return np.fromiter(map(self.ids.__getitem__, slots.tolist()), object, len(slots))


class GroupNames:
    """The groups that have promises: the model's, then those added since. None is ever dropped.

    A name that differs from one of them only in case or spacing is that one.
    """

    def __init__(self, names: Sequence[str]) -> None:
        self.names, self.index = list(names), dict(zip(names, itertools.count()))
        self._alike: dict[str, list[int]] = {}
        for j, name in enumerate(names):
            self._alike.setdefault(_folded(name), []).append(j)

    def find(self, name: Any) -> int:
        """Its index, or -1."""
        if (j := self.index.get(name := spell_id(name))) is not None:
            return j
        if len(alike := self._alike.get(_folded(name), [-1])) > 1:
            raise ValueError(f"{name!r} could be any of {listing(self.names[j] for j in alike)}")
        return alike[0]

    def add(self, name: str) -> str:
        """Its spelling here."""
        if (j := self.index.get(name, -1)) < 0 and (j := self.find(name)) < 0:
            self._alike[_folded(name)] = [j := len(self.names)]
            self.names.append(name)
        self.index[name] = j
        return self.names[j]

    def checked(self, name: Any) -> str:
        """The spelling of a `name` that may be new."""
        if not (text := spell_id(name)) or not text.isprintable() or "|" in text or text == "*":
            raise ValueError(f"{name!r} cannot be a group's name")
        return text

    def respelt(self, given: Any) -> Any:
        """A dict by group with each name as it is spelled here; anything else as it is."""
        if not hasattr(given, "keys"):
            return given
        found = {name: self.find(name) for name in dict(given)}
        return {self.names[j] if j >= 0 else name: given[name] for name, j in found.items()}


def _folded(name: str) -> str:
    return "".join(unicodedata.normalize("NFKC", name).casefold().split())


class Catalogue:
    """Finds live ids among a problem's items and groups, however many those are."""

    def __init__(self, problem: Problem, groups: GroupNames) -> None:
        self.problem, self._off_scale = problem, 0  # requests in a row; -1 once that is logged
        names = map(str, range(problem.n_items)) if problem.items is None else problem.items
        self.index = dict(zip(names, itertools.count()))
        self.memberships = Memberships(problem, len(self.index), groups)

    def read(self, scores: Any, groups: Any) -> Request:
        """The request for `LiveRanker.rank`'s first two arguments."""
        problem, (relevance, largest) = self.problem, _relevance(scores)
        if problem.score_sizes and self._off_scale >= 0:
            self._watch_scale(largest, *problem.score_sizes)
        if not hasattr(scores, "keys"):
            return self._by_position(relevance, groups)
        ids = list(scores.keys())
        items = self.find(ids, distinct=type(scores) is dict)
        if problem.listed:
            return Request(relevance, ids, items, *self.memberships.of(items, ids, groups))
        # The problem's items keep their slots, and new ones follow.
        (new,) = np.nonzero(items >= len(self.index))
        slots, size = items.copy(), problem.n_items + len(new)
        slots[new] = np.arange(problem.n_items, size)
        given = _spread(np.fromiter(ids, object, len(ids)), slots, size, None)
        request = Request(_spread(relevance, slots, size, -np.inf), given)
        if groups is None and size == problem.n_items:
            return request
        table, weights = self.memberships.of(items, ids, groups)
        return request._replace(
            items=_spread(items, slots, size, -1),
            groups=_spread(table, slots, size, NO_GROUP),
            weights=_spread(weights, slots, size, 1.0),
        )

    def _watch_scale(self, largest: float, low: float, high: float) -> None:
        """Prices are in units of the scores, so on another scale they are wrong."""
        self._off_scale = self._off_scale + 1 if 0 < largest < low / _FAR_OFF else 0
        if largest > _FAR_OFF * high or self._off_scale == _SMALL_IN_A_ROW:
            self._off_scale = -1
            logging.getLogger("rankgym.live").warning(
                "a request's largest score is %.3g, but the model was fitted on %.3g to %.3g; "
                "scale the scores as they were, or fit it again",
                *(largest, low, high),
            )

    def name_of(self, item: Any, index: int) -> str:
        """One name for an `item` that has this `index`, whether it came as an id or as a number."""
        known = self.problem.items is not None and index < len(self.index)
        return ascii(self.problem.items[index] if known and self.problem.items else spell_id(item))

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
        return Request(relevance, slots, items, *self.memberships.of(items, slots.tolist(), groups))

    def find(self, ids: Sequence[Any], distinct: bool = False) -> np.ndarray:
        """Each id's index in the catalogue. A new one gets a number past its end, by its name."""
        if distinct and len(ids) > 1:
            with suppress(KeyError):  # Usually all are spelled just as the catalogue has them.
                return np.fromiter(itemgetter(*ids)(self.index), np.int64, len(ids))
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


def _relevance(scores: Any) -> tuple[np.ndarray, float]:
    """The `scores` as an array, and the size of the largest."""
    try:
        if isinstance(scores, Mapping):
            relevance = np.fromiter(scores.values(), float, len(scores))
        else:
            relevance = np.array(scores, float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"scores must be numbers: {error}") from error
    if relevance.ndim != 1:
        raise ValueError(f"scores must be those of one request, not of the shape {relevance.shape}")
    return relevance, _mark_unavailable(relevance, UNAVAILABLE_BELOW)


@compiled
def _mark_unavailable(relevance: np.ndarray, below: float) -> float:
    largest = 0.0
    for slot in range(len(relevance)):
        if relevance[slot] <= below:
            relevance[slot] = -np.inf
        elif not abs(relevance[slot]) < _LARGEST:
            raise ValueError("scores hold NaN or a huge value; -inf marks an unavailable item")
        else:
            largest = max(largest, abs(relevance[slot]))
    return largest


def _spread(values: np.ndarray, slots: np.ndarray, size: int, filler: Any) -> np.ndarray:
    spread = np.full((size, *values.shape[1:]), filler, values.dtype)
    spread[slots] = values
    return spread


class Memberships:
    """Gives candidates their tables of groups and weights, `(candidates, G)`."""

    def __init__(self, problem: Problem, n_known: int, groups: GroupNames) -> None:
        self.named, self.names, layout = groups, groups.names, problem.layout
        self._values, self._n_in_tables = problem.memberships, problem.n_constraints
        # Each known item's row in the tables, or -1 if it has several. The last is for new items.
        own = np.arange(n_known) if problem.item_memberships is None else problem.item_memberships
        self.rows = np.append(own, len(layout.groups))
        self.some_have_several = self.rows.min() < 0
        self._tables = (
            np.pad(layout.groups, [(0, 1), (0, 0)], constant_values=NO_GROUP),
            np.pad(layout.weights, [(0, 1), (0, 0)], constant_values=1.0),
        )
        # What a named group's item counts, where all its items count alike. Last: for no group.
        self.usual_weights, members = np.ones(problem.n_constraints + 1), layout.groups >= 0
        owners, weights = layout.groups[members], layout.weights[members]
        self.usual_weights[owners] = weights
        self.usual_weights[owners[self.usual_weights[owners] != weights]] = np.nan
        # The values that name at most one of so many groups.
        self._read: tuple[int, dict[Any, int]] = 0, {}

    def of(
        self, items: np.ndarray, ids: Sequence[Any], groups: Any
    ) -> tuple[np.ndarray, np.ndarray]:
        """The tables for `items` of the catalogue, given `LiveRanker.rank`'s `groups`."""
        if groups is None:
            return self._as_in_the_data(items, ids)
        table = self._constraints_of(_aligned(groups, ids))
        (unstated,) = np.nonzero(table[:, 0] == _UNSTATED)
        table[unstated, 0] = NO_GROUP
        weights = self.usual_weights[np.minimum(table, len(self.usual_weights) - 1)]
        if np.isnan(weights).any():
            name = self.names[table[np.isnan(weights)][0]]
            raise ValueError(
                f"the items of {name!r} have weights of their own, so none can join it"
            )
        if len(unstated):
            known = self._as_in_the_data(items[unstated], [ids[at] for at in unstated.tolist()])
            width = known[0].shape[1]
            table, weights = _widened(table, width, NO_GROUP), _widened(weights, width, 1.0)
            table[unstated, :width], weights[unstated, :width] = known
        return table, weights

    def _as_in_the_data(
        self, items: np.ndarray, ids: Sequence[Any]
    ) -> tuple[np.ndarray, np.ndarray]:
        rows = self.rows.take(items, mode="clip")
        if self.some_have_several and (rows < 0).any():
            raise ValueError(
                f"the data has {ids[int(rows.argmin())]!r} in several groups; say which in groups"
            )
        if self._values and self._n_in_tables < (count := len(self.names)):
            # A group that has been promised something since may have items in the data.
            table = self._constraints_of([value.split("|") for value in (*self._values, "")])
            self._tables, self._n_in_tables = (table, np.ones(table.shape)), count
        groups, weights = self._tables
        return groups.take(rows, 0), weights.take(rows, 0)

    def _constraints_of(self, values: list[Any]) -> np.ndarray:
        """`(len(values), G)`, for values that each name a group, several, or none."""
        if self._read[0] != (count := len(self.names)):
            self._read = count, {...: _UNSTATED}
        read = self._read[1]
        try:
            found = map(read.get, values, itertools.repeat(_UNREAD))
            table = np.fromiter(found, np.int32, len(values))[:, None]
        except TypeError:  # Some are lists.
            table = np.array([[_UNSTATED if each is ... else _UNREAD] for each in values], np.int32)
        for place in np.flatnonzero(table == _UNREAD).tolist():
            own = self._named_by(value := values[place]) or [NO_GROUP]
            table = _widened(table, len(own), NO_GROUP)
            table[place, : len(own)] = own
            if len(own) == 1 and isinstance(value, str | int) and len(read) < _MOST_REMEMBERED:
                read[value] = own[0]
        return table

    def _named_by(self, value: Any) -> list[int]:
        find = self.named.find
        if str(value) in self.named.index:
            return [self.named.index[str(value)]]
        names = value.split("|") if isinstance(value, str) else value
        names = names if hasattr(names, "__iter__") and not isinstance(names, bytes) else [names]
        for name in names if isinstance(value, str) else ():
            if find(name) < 0 <= max(map(find, re.split("[,;]", name))):
                raise ValueError(f"{value!r} could be one group or several; give a list of groups")
        return sorted({find(name) for name in names if name is not None} - {-1})


def _widened(table: np.ndarray, width: int, filler: float) -> np.ndarray:
    if width <= table.shape[1]:
        return table
    return np.pad(table, [(0, 0), (0, width - table.shape[1])], constant_values=filler)


def _aligned(groups: Any, ids: Sequence[Any]) -> list[Any]:
    """What `groups` says of each id, with an ellipsis where it says nothing."""
    if hasattr(groups, "keys"):
        return list(map(groups.get, _as_keys_of(groups, ids), itertools.repeat(...)))
    if isinstance(groups, str) or not hasattr(groups, "__len__") or len(groups) != len(ids):
        raise ValueError("groups must be a dict from item to group, or list one for each item")
    return list(groups)


def _as_keys_of(groups: Any, ids: Sequence[Any]) -> Sequence[Any]:
    """7 and "7" are one item, and a dict that has been through JSON has only text as keys."""
    wants_text = isinstance(next(iter(groups.keys()), None), str)
    if not len(ids) or wants_text == isinstance(ids[0], str):
        return ids
    return [each if each in groups else _respelt(each, wants_text) for each in ids]


def _respelt(item: Any, as_text: bool) -> Any:
    text = spell_id(item)
    return int(text) if not as_text and text.isdecimal() and str(int(text)) == text else text
