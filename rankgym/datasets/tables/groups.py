"""The tables that stand beside the scores: items' groups, and groups' targets."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from rankgym.datasets.arrays import naming_errors
from rankgym.datasets.names import Names
from rankgym.datasets.reading import as_list
from rankgym.datasets.requests import groups_of
from rankgym.datasets.tables.columns import (
    Column,
    Table,
    as_lists,
    as_text,
    holds_lists,
    matches,
    read_ids,
)
from rankgym.datasets.tables.files import open_table
from rankgym.datasets.tables.numbers import read_numbers
from rankgym.datasets.tables.roles import find_column, find_roles, only

_NULL = r"(?-i:NULL|null|\\N)"  # As databases export it. "NA" and "None" may be names.


def read_memberships(column: Column, dialect: Mapping[str, Any]) -> tuple[np.ndarray, Names]:
    """Each row's code, and each code's groups with `|` between them."""
    if holds_lists(column):
        return read_ids(as_lists(column), allow_blank=True)
    codes, cells = read_ids(column, allow_blank=True)
    if (is_null := matches(cells.array, _NULL)).any():
        cells = Names(["" if null else cell for cell, null in zip(cells, is_null, strict=True)])
    if mark := dialect.get("group_sep"):
        return codes, Names([cell.replace(mark, "|") for cell in cells])
    for mark in ",;":
        if matches(cells.array, f".*{mark}.*").any():
            _check_are_names(column, cells, mark)
    return codes, cells


def _check_are_names(column: Column, cells: Names, mark: str) -> None:
    """In a name such as `Acme, Inc.` a space and a capital follow, and the first part is unique."""
    lists = [[part.strip() for part in re.split(f"[|{mark}]", cell)] for cell in cells]
    counts = Counter(part for parts in lists for part in parts)
    firsts = {parts[0] for parts in lists if counts[parts[0]] > 1}
    for cell, parts in zip(cells, lists, strict=True):
        if mark in cell and (
            re.search(f"{mark}(\\S| [a-z])", cell) or not firsts.isdisjoint(parts)
        ):
            raise ValueError(
                f"{cell!r} in column {column} could be one group or several; set "
                f"dialect={{'group_sep': {mark!r}}} if {mark!r} stands between groups, or "
                "dialect={'group_sep': '|'} if it is part of a name"
            )


def read_groups(
    source: Any, given: Mapping[str, Any], dialect: Mapping[str, Any]
) -> tuple[Names, dict[str, np.ndarray]]:
    """A table's items, and each group's indices among them. `given` may name either column."""
    with naming_errors("groups" if hasattr(source, "columns") else source):
        table = _open(source)
        named = [column for column in table.columns if column.name]
        roles = find_roles(named, {})
        sought = [find_column(name, named) for name in as_list(given.get("item", []))]
        keys = list(filter(None, sought)) or roles["item"] or roles["index"]
        found = find_roles(named, {"items": given.get("group", [])})["items"] or roles["group"]
        item = _named_or_left("item", keys, named, found)
        column = _named_or_left("group", found, named, [item], ", or set columns={'group': ...}")
        codes, memberships = read_memberships(column, dialect)
        rows = np.flatnonzero(np.array([bool(each) for each in memberships])[codes])
        items, ids = read_ids(item.take(rows))
        groups = groups_of(memberships)
    members = pd.Series(items).groupby(codes[rows]).indices
    return ids, {name: items[np.concatenate([members[c] for c in groups[name]])] for name in groups}


def read_targets(source: Any, decimal: str | None) -> tuple[dict[str, float], dict[str, float]]:
    """Each group's target, and the costs of those that have one."""
    with naming_errors("targets" if hasattr(source, "columns") else source):
        table = _open(source)
        named = [column for column in table.columns if column.name]
        roles = find_roles(named, {})
        costs = [_named_or_left("cost", roles["cost"], named, [])] if roles["cost"] else []
        target = _named_or_left("target", roles["target"], named, roles["group"] + costs)
        columns = named if len(named) > 1 + len(costs) else table.columns  # Or a frame's index.
        group = _named_or_left("group", roles["group"], columns, [target, *costs])
        codes, names = read_ids(group)
        for row in np.flatnonzero(pd.Series(codes).duplicated()):
            raise ValueError(f"{group.place(row)} has a target already")
        for row in np.flatnonzero(matches(as_text(target.cells), ".*%")):
            raise ValueError(f"{target.place(row)} is not an amount; use share for fractions")
        values = read_numbers([target, *costs], decimal, table.sep)
        for row in np.flatnonzero(np.isnan(values[:, 0])):
            raise ValueError(f"line {target.lines[row]} has no target for {names[row]!r}")
    by_group = [
        {name: value for name, value in zip(names, column, strict=True) if not np.isnan(value)}
        for column in values.T
    ]
    return by_group[0], by_group[1] if costs else {}


def _named_or_left(
    role: str, found: list[Column], columns: list[Column], taken: list[Column], advice: str = ""
) -> Column:
    """The column `found` by its name, or else the only one that is not `taken`."""
    left = [column for column in columns if column not in taken]
    return only(role, found or left, columns, f"Give it the header {role!r}{advice}")


def _open(source: Any) -> Table:
    try:
        return open_table(source, {"header": True})
    except ValueError as error:
        cause, advises, _ = str(error).partition("set the dialect's")
        if advises:  # The dialect describes the data, not this file.
            raise ValueError(f"{cause}save this table alone as a plain CSV file") from error
        raise
