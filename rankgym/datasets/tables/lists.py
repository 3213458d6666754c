"""Cells that hold lists: stored as such, or written as text like `[1, 2]`."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
from pyarrow import compute as pc

from rankgym.datasets.tables.table import Column, as_text, is_list, matches
from rankgym.limits import check_limit

_ENTRY = re.compile(r""""((?:[^"\\]|\\.)*)"|'([^']*)'|([^,\s]+)""")


def holds_lists(column: Column) -> bool:
    return is_list(column.cells) or (column.first[:1], column.first[-1:]) == ("[", "]")


def as_lists(column: Column) -> Column:
    """A column that `holds_lists`, with any text parsed."""
    if is_list(column.cells):
        return column
    text = as_text(column.cells)
    if (flawed := ~matches(text, r"(?s)(\[.*\])?")).any():
        raise ValueError(f"{column.place(flawed.argmax())} is not a list")
    lists = pa.array(map(_entries, text.to_pylist()), pa.list_(pa.string()))
    return replace(column, cells=pa.chunked_array([lists]))


def unroll(columns: Sequence[Column]) -> tuple[np.ndarray, list[Column]]:
    """The row of each entry of the first column's lists, and the columns with a cell for each."""
    lists = {column: as_lists(column) for column in columns if holds_lists(column)}
    sizes = [pc.list_value_length(each.cells).fill_null(0).to_numpy() for each in lists.values()]
    for column, size in zip(lists, sizes, strict=True):
        if lists[column].cells.type.value_type.num_fields:
            raise ValueError(f"{column.place(0)} is not a plain list of ids or numbers")
        for row in np.flatnonzero(size != sizes[0]):
            raise ValueError(
                f"line {column.lines[row]} lists {sizes[0][row]} in column {columns[0]}, "
                f"but {size[row]} in column {column}"
            )
    check_limit("cells", int(sizes[0].sum()), "the lists")
    if not sizes[0].any():
        raise ValueError(f"every list in column {columns[0]} is empty")
    rows = np.repeat(np.arange(len(sizes[0])), sizes[0])
    lines = columns[0].lines[rows]
    return rows, [
        Column(column.name, pc.list_flatten(lists[column].cells), lines)
        if column in lists
        else column.take(rows)
        for column in columns
    ]


def _entries(text: str) -> list[str | None]:
    return [
        None if bare in ("null", "None") else bare or single or json.loads(f'"{double}"')
        for double, single, bare in _ENTRY.findall(text[1:-1])
    ]
