"""Guessing where a table starts, and whether its first row is names or data."""

import re
import statistics
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

from rankgym.datasets.tables.numbers import is_number
from rankgym.datasets.tables.roles import usual_role
from rankgym.datasets.tables.table import MISSING

Rows = list[list[str]]


def span(row: list[str]) -> int:
    """A row's length without its empty end."""
    return max((index + 1 for index, cell in enumerate(row) if cell), default=0)


def locate_header(rows: Rows, given: Any, markers: Sequence[Any]) -> tuple[int, bool]:
    """The first row of the table, below any title, and whether it names the columns."""
    if given is not None and not isinstance(given, bool):
        if not isinstance(given, int) or not 1 <= given <= len(rows):
            raise ValueError(f"header must be true, false or a line from 1 to {len(rows)}")
        return given - 1, True
    width = statistics.median_high(span(row) for row in rows if any(row))

    def is_title(row: list[str], below: list[str]) -> bool:
        if not any(row) or row[0].startswith(("# ", "sep=")):
            return True
        alone = sum(map(bool, row)) == 1 and (span(row) == 1 or width > 2)
        narrow = span(row) < (width - 1 if any(below) and not alone else width)
        return (narrow or (alone and width > 2)) and not all(map(is_number, filter(None, row)))

    first = next((i for i, row in enumerate(rows) if not is_title(row, [*rows, []][i + 1])), 0)
    blanks = {*MISSING, *(str(marker).lower() for marker in markers)}
    return first, _names_columns(rows[first:], first + 1, blanks) if given is None else given


def _names_columns(rows: Rows, line: int, blanks: set[str]) -> bool:
    """A header is unlike the cells below it. Whole numbers over whole numbers could be either."""
    columns = [
        (top, [cell for cell in cells if is_number(cell)])
        for top, *cells in zip_longest(*rows[: 4 + 2000 // len(rows[0])], fillvalue="")
    ]
    tops = [top for top, numbers in columns if numbers and top.lower() not in blanks]
    if not all(re.fullmatch(r"\d+(\.0)?", top) for top in tops if is_number(top)):
        return False
    worded = any(re.search(r"\w", top) and not is_number(top) for top in tops)
    if worded or not tops or any(usual_role(top) for top in rows[0] if top):
        return True
    if len(set(tops)) < len(tops):
        return False
    below = [cell for _, numbers in columns[1:] for cell in numbers if cell != "0"]
    whole = [int(cell) for cell in below if cell.isdigit()]
    if len(tops) > 1 and all(map(str.isdigit, tops)):
        ids = list(map(int, tops))
        counts_columns = ids == list(range(len(ids))) and len(ids) > 2
        if not rows[0][0] and counts_columns:  # As pandas writes a frame with no names.
            return True
        if 10 * len(whole) <= len(below) or min(ids[1:]) > 3 * max(whole):
            return True
    raise ValueError(
        f"line {line} could be a header of item ids or scores; "
        "set dialect={'header': True} if it names the columns, else dialect={'header': False}"
    )
