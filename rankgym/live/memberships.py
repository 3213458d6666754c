"""The groups of a live request's candidates: as the request gives them, or as the data did."""

import itertools
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from rankgym.ids import spell_id
from rankgym.problem import Problem
from rankgym.solvers.lists import NO_GROUP

_UNSTATED, _UNREAD = -2, -3
_MOST_REMEMBERED = 100_000


class Memberships:
    """Gives candidates their tables of groups and weights, `(candidates, G)`."""

    def __init__(self, problem: Problem, n_known: int) -> None:
        self.names, layout = problem.names, problem.layout
        self.constraints = dict(zip(problem.names, itertools.count()))
        # Each known item's row in the tables, or -1 if it has several. The last is for new items.
        own = np.arange(n_known) if problem.item_memberships is None else problem.item_memberships
        self.rows = np.append(own, len(layout.groups))
        self.some_have_several = self.rows.min() < 0
        self.groups = np.pad(layout.groups, [(0, 1), (0, 0)], constant_values=NO_GROUP)
        self.weights = np.pad(layout.weights, [(0, 1), (0, 0)], constant_values=1.0)
        # What a named group's item counts, where all its items count alike. Last: for no group.
        self.usual_weights, members = np.ones(problem.n_constraints + 1), layout.groups >= 0
        groups, weights = layout.groups[members], layout.weights[members]
        self.usual_weights[groups] = weights
        self.usual_weights[groups[self.usual_weights[groups] != weights]] = np.nan
        self._read: dict[Any, int] = {
            ...: _UNSTATED
        }  # The values that name at most one constraint.

    def of(
        self, items: np.ndarray, ids: Sequence[Any], groups: Any
    ) -> tuple[np.ndarray, np.ndarray]:
        """The tables for `items` of the catalogue, given `LiveRanker.rank`'s `groups`."""
        if groups is None:
            return self._as_in_the_data(items, ids)
        table = self._constraints_of(_aligned(groups, ids))
        (unstated,) = np.nonzero(table[:, 0] == _UNSTATED)
        table[unstated, 0] = NO_GROUP
        weights = self.usual_weights.take(table)
        if np.isnan(weights).any():
            name = self.names[table[np.isnan(weights)][0]]
            raise ValueError(
                f"the items of {name!r} have weights of their own, so none can join it"
            )
        if len(unstated):
            known = self._as_in_the_data(items[unstated], [ids[at] for at in unstated.tolist()])
            width = self.groups.shape[1]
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
        return self.groups.take(rows, 0), self.weights.take(rows, 0)

    def _constraints_of(self, values: list[Any]) -> np.ndarray:
        """`(len(values), G)`, for values that each name a group, several, or none."""
        try:
            found = map(self._read.get, values, itertools.repeat(_UNREAD))
            table = np.fromiter(found, np.int32, len(values))[:, None]
        except TypeError:  # Some are lists.
            table = np.array([[_UNSTATED if each is ... else _UNREAD] for each in values], np.int32)
        for place in np.flatnonzero(table == _UNREAD).tolist():
            own = self._named_by(value := values[place]) or [NO_GROUP]
            table = _widened(table, len(own), NO_GROUP)
            table[place, : len(own)] = own
            if (
                len(own) == 1
                and isinstance(value, str | int)
                and len(self._read) < _MOST_REMEMBERED
            ):
                self._read[value] = own[0]
        return table

    def _named_by(self, value: Any) -> list[int]:
        if str(value) in self.constraints:
            return [self.constraints[str(value)]]
        names = value.split("|") if isinstance(value, str) else value
        names = names if hasattr(names, "__iter__") and not isinstance(names, bytes) else [names]
        for name in names if isinstance(value, str) else ():
            parts = {spell_id(part) for part in re.split("[,;]", name)}
            if spell_id(name) not in self.constraints and not parts.isdisjoint(self.constraints):
                raise ValueError(f"{value!r} could be one group or several; give a list of groups")
        return sorted({self.constraints.get(spell_id(name), -1) for name in names} - {-1})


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
