"""A table as named columns of cells that are yet to be interpreted."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import compute as pc

from rankgym.ids import spell_id

MISSING = ("", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "-")


NO_VALUE = "#a formula with no stored value!"
SPREADSHEET_ERROR = rf"#(N/A|NAME\?|(REF|VALUE|DIV/0|NUM|NULL|SPILL|CALC)!)|{NO_VALUE}"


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
