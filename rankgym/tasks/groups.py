"""Finding the items of the groups that users give: inline, in a table or in a column."""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from rankgym.checks import listing
from rankgym.datasets.arrays import is_path
from rankgym.datasets.dataset import Dataset
from rankgym.datasets.own import is_table
from rankgym.tasks.settings import Settings


def with_groups(dataset: Dataset, groups: Any, settings: Settings) -> Dataset:
    """The data set with `groups` as its own. The `settings` say how to read a table of them."""
    if groups is None or (isinstance(groups, str) and groups == dataset.group_column):
        return dataset
    dataset = without_groups(dataset)
    if isinstance(groups, str) and not is_path(groups):
        if _find(dataset, [groups], inline=True)[0] < 0:
            raise ValueError(
                f"groups={groups!r} is not a file, a long table's column or an item; "
                + _known_items(dataset)
            )
        groups = [[groups]]
    if is_table(groups):
        return _from_table(dataset, groups, settings)
    if not isinstance(groups, Iterable):
        raise ValueError(f"groups must be lists of items, a dict or a table, not {groups!r}")
    listed = {}
    for name, members in groups.items() if isinstance(groups, Mapping) else enumerate(groups):
        if isinstance(members, str) or not isinstance(members, Iterable):
            raise ValueError(f"group {name!r} must be a list of items, not {members!r}")
        listed[name] = list(members)
        if not listed[name]:
            raise ValueError(f"group {name!r} is empty")
    pairs = [(name, member) for name, members in listed.items() for member in members]
    found = _find(dataset, [_spelling(member) for _, member in pairs], inline=True)
    for name, member in (pairs[index] for index in np.flatnonzero(found < 0)):
        raise ValueError(f"unknown item {member!r} in group {name!r}; {_known_items(dataset)}")
    ends = np.cumsum([len(members) for members in listed.values()], dtype=int)
    return replace(dataset, groups=dict(zip(map(str, listed), np.split(found, ends), strict=False)))


def without_groups(dataset: Dataset) -> Dataset:
    """The data set with no groups of its own, so that weights go by item."""
    splits = {name: replace(split, memberships=None) for name, split in dataset.splits.items()}
    return replace(dataset, splits=splits, groups=None, group_column=None, memberships=None)


def _from_table(dataset: Dataset, table: Any, settings: Settings) -> Dataset:
    """A catalogue may list items that the data lacks, so a group may be left with none."""
    from rankgym.datasets.tables.groups import read_groups

    ids, groups = read_groups(table, settings.columns or {}, settings.dialect or {})
    found = _find(dataset, ids, inline=False)
    if groups and (found < 0).all():
        name, members = next(iter(groups.items()))
        raise ValueError(
            f"unknown item {ids[members[0]]!r} in group {name!r}, and no item of the groups table "
            f"is in the data; {_known_items(dataset)}"
        )
    notes = dataset.notes
    if len(absent := np.flatnonzero(found < 0)):
        notes += (
            f"{len(absent):,} of the {len(ids):,} items of the groups table are not in the data, "
            f"such as {listing(ids[index] for index in absent[:3])}",
        )
    groups = {name: found[members][found[members] >= 0] for name, members in groups.items()}
    return replace(dataset, groups=groups, notes=notes)


def _find(dataset: Dataset, members: Sequence[str], inline: bool) -> np.ndarray:
    """Each member's index in the catalogue, or -1."""
    found = np.full(len(members), -1)
    if dataset.items is not None:
        from rankgym.datasets.names import Names

        items = Names(dataset.items)
        found = items.find_loosely(Names(members))
        # A number is a position only where it cannot be an id.
        if not inline or dataset.left_out or dataset.has_lists or items.has_numbers():
            return found
    for index, member in enumerate(members):
        if member.isdecimal() and int(member) < dataset.n_items:
            found[index] = int(member)
    return found


def _known_items(dataset: Dataset) -> str:
    if dataset.items is None:
        return f"the items run from 0 to {dataset.n_items - 1}"
    return f"the items are {listing(dataset.items)}"


def _spelling(member: Any) -> str:
    whole = isinstance(member, Real) and not isinstance(member, bool) and member % 1 == 0
    return str(int(member)) if whole else unicodedata.normalize("NFC", str(member).strip())
