"""A table as named columns of cells, and those cells as text, as ids and as lists."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute as pc

from rankgym._core.checks import check_limit
from rankgym._core.ids import spell_id
from rankgym.datasets.names import Names

MISSING = ("", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "-")


NO_VALUE = "#a formula with no stored value!"
SPREADSHEET_ERROR = rf"(?-i:#(N/A|N/?[BDV]|[\p{{Lu}}¡¿/0]+[!?]))|{NO_VALUE}"  # in any language
_ENTRY = re.compile(r""""((?:[^"\\]|\\.)*)"|'([^']*)'|([^,\s]+)""")


@dataclass(frozen=True, eq=False)
class Column:
    """Cells of any Arrow type, and the line of the file that each is on."""

    name: str
    cells: pa.ChunkedArray
    lines: np.ndarray

    def __repr__(self) -> str:
        return repr(self.name)

    def place(self, row: Any) -> str:
        """Where a cell is and what it holds, for a message."""
        return f"line {self.lines[row]}, column {self}: {self.cells[int(row)].as_py()!r}"

    def take(self, rows: np.ndarray) -> "Column":
        return replace(self, cells=self.cells.take(rows), lines=self.lines[rows])

    @cached_property
    def first(self) -> str:
        """The first cell that is not missing, as text; "" if there is none."""
        for cells in (self.cells[:1], self.cells[:100], self.cells):
            cells = cells if len(cells) == 1 else cells.drop_null()
            for cell in cells:
                if (text := str(cell.as_py()).strip()).lower() not in MISSING:
                    return text
        return ""


class Table(NamedTuple):
    """Without a header, the columns are named 0, 1 and so on."""

    columns: list[Column]
    has_header: bool
    sep: str | None = None

    @classmethod
    def of(cls, header: Any, arrays: Any, lines: np.ndarray, sep: str | None = None) -> "Table":
        names = range(len(arrays)) if header is None else header
        columns = [
            Column(str(name), cells, lines) for name, cells in zip(names, arrays, strict=True)
        ]
        return cls(columns, header is not None, sep)


def is_numeric(cells: Any) -> bool:
    """Whether the cells are stored as numbers or flags, and not as text."""
    kind = cells.type
    tests = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean
    return any(test(kind) for test in tests)


def is_text(cells: Any) -> bool:
    kind = cells.type.value_type if pa.types.is_dictionary(cells.type) else cells.type
    return kind in (pa.string(), pa.large_string())


def is_list(cells: Any) -> bool:
    return hasattr(cells.type, "value_field")


def as_text(cells: Any) -> Any:
    """The cells as text with no outer spaces. An empty one is ""."""
    if is_list(cells):
        cells = _in_one_piece(cells)
        ends = np.cumsum([0, *pc.list_value_length(cells).fill_null(0).to_numpy()])
        entries = pa.LargeListArray.from_arrays(ends, as_text(pc.list_flatten(cells)))
        cells = pc.binary_join(entries, "|")
    elif re.search("binary|decimal|uuid", str(cells.type)):  # As warehouses store ids.
        cells = _in_one_piece(cells)
        encoded = pc.dictionary_encode(getattr(cells, "storage", cells))
        spelled = pa.array(map(spell_id, encoded.dictionary.to_pylist()), pa.string())
        cells = spelled.take(encoded.indices)
    elif pa.types.is_floating(cells.type):
        whole = pc.and_(pc.equal(pc.floor(cells), cells), pc.less(pc.abs(cells), 2.0**63))
        digits = pc.if_else(whole, cells, None).cast(pa.int64(), safe=False).cast(pa.string())
        cells = pc.coalesce(digits, pc.if_else(pc.is_nan(cells), None, cells).cast(pa.string()))
    return pc.utf8_trim_whitespace(cells.cast(pa.string())).fill_null("")


def _in_one_piece(cells: Any) -> pa.Array:
    return cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells


def matches(text: Any, pattern: str) -> np.ndarray:
    """Whether each cell of text is wholly of this pattern, in any case."""
    found = pc.match_substring_regex(text, f"^(?:{pattern})$", ignore_case=True)
    return np.array(found.fill_null(False))


def distinct(cells: Any) -> tuple[np.ndarray, pa.Array]:
    """Each cell's code, and each code's text, in order of first appearance. An empty cell is ""."""
    if pa.types.is_dictionary(cells.type):
        cells = cells.combine_chunks()
        values = pa.concat_arrays([as_text(cells.dictionary), pa.array([""])])
        codes, used = pd.factorize(cells.indices.cast(pa.int32()).fill_null(-1).to_numpy())
        return codes.astype(np.int32), values.take(used % len(values))
    if is_list(cells) or pa.types.is_null(cells.type) or hasattr(cells.type, "storage_type"):
        cells = pa.chunked_array([as_text(cells.combine_chunks())])
    encoded = pc.dictionary_encode(cells, null_encoding="encode").combine_chunks()
    return encoded.indices.to_numpy(), as_text(encoded.dictionary)


def read_ids(column: Column, allow_blank: bool = False) -> tuple[np.ndarray, Names]:
    """Each row's code, in order of first appearance, and each code's id."""
    if pa.types.is_floating(column.cells.type) and not allow_blank:
        for row in np.flatnonzero(np.abs(column.cells.to_numpy()) > 2**53):
            raise ValueError(f"{column.place(row)} has lost digits as a float; store ids as text")
    codes, values = distinct(column.cells)
    if (unusual := matches(values, r".*[^\x00-\x7f].*|\d+\.0")).any():
        spelled = pa.array(map(spell_id, values.filter(unusual).to_pylist()), pa.string())
        values = pc.replace_with_mask(values, pa.array(unusual), spelled)
    for code in np.flatnonzero(matches(values, SPREADSHEET_ERROR)):
        raise ValueError(
            f"{column.place(np.argmax(codes == code))} is a spreadsheet's error, not a name; "
            "mend the cell, or empty it"
        )
    merged = values.dictionary_encode()
    if len(merged.dictionary) < len(values):
        codes = merged.indices.to_numpy()[codes]
    if not allow_blank and (blank := merged.dictionary.index("").as_py()) >= 0:
        raise ValueError(f"line {column.lines[np.argmax(codes == blank)]} has no {column.name}")
    return codes, Names(merged.dictionary)


def joint_codes(parts: Sequence[np.ndarray]) -> np.ndarray:
    """A code for each combination of the parts' codes, in order of first appearance."""
    codes = parts[0]
    for part in parts[1:]:
        codes = pd.factorize(codes.astype(np.int64) * (int(part.max()) + 1) + part)[0]
    return codes


def first_rows(codes: np.ndarray) -> np.ndarray:
    """Where each code first stands, for codes in order of first appearance."""
    return np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))


def match_rows(known: Sequence[Column], sought: Sequence[Column]) -> np.ndarray:
    """For each row of `sought`, the one row of `known` with the same ids, or -1."""
    parts = []
    for pair in zip(known, sought, strict=True):
        (codes, ids), (others, other_ids) = (read_ids(each, allow_blank=True) for each in pair)
        parts.append(np.concatenate([codes, ids.find(other_ids)[others]]) + 1)
    mine, theirs = np.split(joint_codes(parts), [len(known[0].cells)])
    if np.array_equal(mine, theirs):
        return np.arange(len(mine))
    index = pd.Index(mine)
    return index.get_indexer(theirs) if index.is_unique else np.full(len(theirs), -1)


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
