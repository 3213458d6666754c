"""A live request as the situation holds it: scores by slot, and each candidate's groups."""

import itertools
import zlib
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from rankgym.checks import listing
from rankgym.compiled import compiled
from rankgym.datasets.dataset import UNAVAILABLE_BELOW
from rankgym.ids import spell_id
from rankgym.live.memberships import Memberships
from rankgym.problem import Problem
from rankgym.solvers.lists import NO_GROUP

_UNKNOWN = -2
_LARGEST = 1e30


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


class Catalogue:
    """Finds live ids among a problem's items and groups, however many those are."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        names = map(str, range(problem.n_items)) if problem.items is None else problem.items
        self.index = dict(zip(names, itertools.count()))
        self.memberships = Memberships(problem, len(self.index))

    def read(self, scores: Any, groups: Any) -> Request:
        """The request for `LiveRanker.rank`'s first two arguments."""
        problem, relevance = self.problem, _relevance(scores)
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


def _relevance(scores: Any) -> np.ndarray:
    try:
        if isinstance(scores, Mapping):
            relevance = np.fromiter(scores.values(), float, len(scores))
        else:
            relevance = np.array(scores, float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"scores must be numbers: {error}") from error
    if relevance.ndim != 1:
        raise ValueError(f"scores must be those of one request, not of the shape {relevance.shape}")
    _mark_unavailable(relevance, UNAVAILABLE_BELOW)
    return relevance


@compiled
def _mark_unavailable(relevance: np.ndarray, below: float) -> None:
    for slot in range(len(relevance)):
        if relevance[slot] <= below:
            relevance[slot] = -np.inf
        elif not abs(relevance[slot]) < _LARGEST:
            raise ValueError("scores hold NaN or a huge value; -inf marks an unavailable item")


def _spread(values: np.ndarray, slots: np.ndarray, size: int, filler: Any) -> np.ndarray:
    spread = np.full((size, *values.shape[1:]), filler, values.dtype)
    spread[slots] = values
    return spread
