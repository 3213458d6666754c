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
    top, body = rows[0], [row for row in rows[1 : 4 + 2000 // len(rows[0])] if any(row)]
    ids = [cell for cell in top if is_number(cell)]
    if len(set(ids)) < len(ids) or not all(re.fullmatch(r"\d+(\.0)?", cell) for cell in ids):
        return False
    for name, *cells in zip_longest(top, *body, fillvalue=""):
        is_word = re.search(r"\w", name) and name not in ids and name.lower() not in blanks
        if not ids or (is_word and (usual_role(name) or any(map(is_number, cells)))):
            return True
    if not top[0] and len({"", *(row[0] for row in body)}) > len(body):
        return True  # pandas leaves the corner above its index empty.
    below = [cell for row in body for cell in row[1:] if cell != "0" and is_number(cell)]
    if (
        len(ids) > 1
        and all(map(str.isdigit, ids))
        and 10 * sum(map(str.isdigit, below)) <= len(below)
    ):
        return True  # Whole numbers over fractions.
    raise ValueError(
        f"line {line} could be a header of item ids or scores; "
        "set dialect={'header': True} if it names the columns, else dialect={'header': False}"
    )
