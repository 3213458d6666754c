"""A table of items and their groups."""

import unicodedata
from pathlib import Path
from typing import Any

import pandas as pd

from rankgym.checks import listing
from rankgym.datasets.arrays import naming_errors
from rankgym.datasets.tables.cells import read_ids
from rankgym.datasets.tables.files import open_table
from rankgym.datasets.tables.roles import find_roles


def read_groups(source: Any) -> dict[str, list[str]]:
    """Each group's item ids. An item may have several rows, or an empty group."""
    is_frame = isinstance(source, pd.DataFrame)
    with naming_errors("groups" if is_frame else source):
        frame, header, _ = open_table(source if is_frame else Path(source), {"header": True})
        header = header or [str(column) for column in frame.columns]
        roles = find_roles(header, {})
        named = [column for column, name in enumerate(header) if name]
        item, group = roles["item"], roles["group"]
        if len(named) == 2:
            ids = [column for column in roles["index"] if column in named]
            item = item or ids or [column for column in named if group and column not in group]
            group = group or [column for column in named if item and column not in item]
        item = [column for column in item if header[column].lower() == "item"] or item
        group = [column for column in group if header[column].lower() == "group"] or group
        if len(item) != 1 or len(group) != 1:
            raise ValueError(
                f"it is not clear which of {listing(header)} are the item and its group; "
                "name those two columns 'item' and 'group'"
            )
        frame = frame[frame[group[0]].astype("str").fillna("").str.strip() != ""]
        items, item_ids = read_ids(frame[item[0]], header[item[0]])
        groups, names = read_ids(frame[group[0]], header[group[0]])
        _refuse_lookalikes(names)
    return {name: [item_ids[i] for i in items[groups == code]] for code, name in enumerate(names)}


def _refuse_lookalikes(names: list[str]) -> None:
    seen: dict[str, str] = {}
    for name in names:
        other = seen.setdefault(unicodedata.normalize("NFKC", name).casefold().rstrip("."), name)
        if other != name:
            raise ValueError(f"{other!r} and {name!r} may be one group; spell them alike or apart")
