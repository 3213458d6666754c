"""The tables that stand beside the scores: items' groups, and groups' targets."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from rankgym.checks import listing
from rankgym.datasets.arrays import naming_errors
from rankgym.datasets.combining import groups_of
from rankgym.datasets.names import Names
from rankgym.datasets.reading import as_list
from rankgym.datasets.tables.files import open_table
from rankgym.datasets.tables.ids import read_ids
from rankgym.datasets.tables.lists import as_lists, holds_lists
from rankgym.datasets.tables.numbers import read_numbers
from rankgym.datasets.tables.roles import find_roles, only, plain
from rankgym.datasets.tables.table import as_text, matches

_TARGET = "(target|promise|promised|goal|impressions)s?"


def read_groups(source: Any, given: Mapping[str, Any]) -> tuple[Names, dict[str, np.ndarray]]:
    """A table's items, and each group's indices among them. `given` may name either column."""
    with naming_errors("groups" if hasattr(source, "columns") else source):
        table = open_table(source, {"header": True})
        roles = find_roles(table.columns, {})
        named = [column for column in table.columns if column.name]
        item = [c for c in named if plain(c.name) in map(plain, as_list(given.get("item", [])))]
        item = item or roles["item"] or [column for column in roles["index"] if column.name]
        group = roles["group"]
        if "group" in given:
            group = find_roles(named, {"items": given["group"]})["items"]
        if len(named) == 2 and (item or group):
            item = item or [column for column in named if column not in group]
            group = group or [column for column in named if column not in item]
        if len(item := [c for c in item if plain(c.name) == "item"] or item) != 1:
            raise ValueError(f"which of {listing(named)} is the item? Give it the header 'item'")
        column = only("group", group, table)
        codes, memberships = read_ids(as_lists(column) if holds_lists(column) else column, True)
        rows = np.flatnonzero(np.array([bool(each) for each in memberships])[codes])
        items, ids = read_ids(item[0].take(rows))
        groups = groups_of(memberships)
    members = pd.Series(items).groupby(codes[rows]).indices
    return ids, {name: items[np.concatenate([members[c] for c in groups[name]])] for name in groups}


def read_targets(source: Any, decimal: str | None) -> tuple[dict[str, float], dict[str, float]]:
    """Each group's target, and the costs of those that have one."""
    with naming_errors("targets" if hasattr(source, "columns") else source):
        table = open_table(source, {"header": True})
        named = [column for column in table.columns if column.name]
        costs = [column for column in named if re.fullmatch("costs?|penalty", plain(column.name))]
        targets = [column for column in named if re.fullmatch(_TARGET, plain(column.name))]
        groups = find_roles(named, {})["group"]
        rest = [column for column in named if column not in costs + targets + groups]
        if groups or targets:
            groups, targets = groups or rest or table.columns[:1], targets or rest
        if len(groups) != 1 or len(targets) != 1 or len(costs) > 1:
            raise ValueError(
                f"it has the columns {listing(named)}; name them 'group', 'target' and, "
                "if wanted, 'cost'"
            )
        codes, names = read_ids(groups[0])
        for row in np.flatnonzero(pd.Series(codes).duplicated()):
            raise ValueError(f"{groups[0].place(row)} has a target already")
        for row in np.flatnonzero(matches(as_text(targets[0].cells), ".*%")):
            raise ValueError(f"{targets[0].place(row)} is not an amount; use share for fractions")
        values = read_numbers(targets + costs, decimal, table.sep)
        for row in np.flatnonzero(np.isnan(values[:, 0])):
            raise ValueError(f"line {targets[0].lines[row]} has no target for {names[row]!r}")
    by_group = [
        {name: value for name, value in zip(names, column, strict=True) if not np.isnan(value)}
        for column in values.T
    ]
    return by_group[0], by_group[1] if costs else {}
