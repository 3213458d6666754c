"""Finding the items of the groups that users give: inline, in a table or in a column."""

import os
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from rankgym.checks import listing
from rankgym.datasets.dataset import Dataset


def with_groups(dataset: Dataset, groups: Any) -> Dataset:
    """The data set with `groups` as its own. None, or its group column, leaves it as it is."""
    if groups is None or (isinstance(groups, str) and groups == dataset.group_column):
        return dataset
    dataset = without_groups(dataset)
    if isinstance(groups, str) and not Path(groups).expanduser().is_file():
        if _find(dataset, [groups], by_position=True)[0] < 0:
            raise ValueError(
                f"groups={groups!r} is not a file, a long table's column or an item; "
                + _known_items(dataset)
            )
        groups = [[groups]]
    if isinstance(groups, str | os.PathLike) or hasattr(groups, "columns"):
        return _from_table(dataset, groups)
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
    found = _find(dataset, [_spelling(member) for _, member in pairs], by_position=True)
    for name, member in (pairs[index] for index in np.flatnonzero(found < 0)):
        raise ValueError(f"unknown item {member!r} in group {name!r}; {_known_items(dataset)}")
    ends = np.cumsum([len(members) for members in listed.values()], dtype=int)
    return replace(dataset, groups=dict(zip(map(str, listed), np.split(found, ends), strict=False)))


def without_groups(dataset: Dataset) -> Dataset:
    """The data set with no groups of its own, so that weights go by item."""
    splits = {name: replace(split, memberships=None) for name, split in dataset.splits.items()}
    return replace(dataset, splits=splits, groups=None, group_column=None, memberships=None)


def _from_table(dataset: Dataset, table: Any) -> Dataset:
    from rankgym.datasets.tables.groups import read_groups

    groups = {}
    for name, members in read_groups(table).items():
        members = [member for member in members if member not in dataset.left_out]
        groups[name] = _find(dataset, members, by_position=False)
        for index in np.flatnonzero(groups[name] < 0):
            raise ValueError(
                f"unknown item {members[index]!r} in group {name!r}; {_known_items(dataset)}"
            )
    return replace(dataset, groups=groups)


def _find(dataset: Dataset, members: Any, by_position: bool) -> np.ndarray:
    """Each member's index in the catalogue, or -1."""
    items = dataset.items
    index = {name: position for position, name in enumerate(items or ())}
    # A number is a position only where it cannot be an id.
    if items is None or (by_position and not (dataset.left_out or any(map(str.isdigit, items)))):
        index = {str(position): position for position in range(dataset.n_items)} | index
    # Spreadsheets change a header's case. That counts only where it tells two items apart.
    fold: Any = str.casefold if len(set(map(str.casefold, index))) == len(index) else str
    index = {fold(name): position for name, position in index.items()}
    return np.array([index.get(fold(member), -1) for member in members], int)


def _known_items(dataset: Dataset) -> str:
    if dataset.items is None:
        return f"the items run from 0 to {dataset.n_items - 1}"
    return f"the items are {listing(dataset.items)}"


def _spelling(member: Any) -> str:
    whole = isinstance(member, Real) and not isinstance(member, bool) and member % 1 == 0
    return str(int(member)) if whole else unicodedata.normalize("NFC", str(member).strip())
