"""Delimited text: its encoding, its separator, its header and its cells."""

import codecs
import csv
import io
import re
import statistics
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice, zip_longest
from typing import Any

import clevercsv
import numpy as np
import pyarrow as pa
from bs4 import UnicodeDammit
from pyarrow import csv as arrow_csv

from rankgym._core.checks import LIMITS, check_limit
from rankgym.datasets.tables.columns import MISSING, Table
from rankgym.datasets.tables.numbers import is_number
from rankgym.datasets.tables.roles import usual_role

_HEAD_LINES, _HEAD_CHARACTERS, _SAMPLE_CHARACTERS = 60, 20_000, 4_000
_ROWS_BELOW = 10  # However long the lines are, so that rows outnumber titles.
Rows = list[list[str]]


def read_text(content: bytes, dialect: Mapping[str, Any], markers: Sequence[Any]) -> Table:
    """The table, with every cell as text: ids keep their spelling, and one rule reads numbers."""
    if not content:
        raise ValueError("it is empty")
    encoding = dialect.get("encoding") or (
        UnicodeDammit(content, user_encodings=["utf-8", "cp1252", "latin-1"]).original_encoding
        or "utf-8"
    )
    text = io.TextIOWrapper(io.BytesIO(content), encoding)
    lines = [*text.readlines(_HEAD_CHARACTERS), *islice(text, _ROWS_BELOW)][:_HEAD_LINES]
    if not "".join(lines).strip("\ufeff \t\n,;"):
        raise ValueError("it is empty")
    lines[0] = lines[0].removeprefix("\ufeff")
    sep = dialect.get("sep") or _separator(lines)
    if not isinstance(sep, str):
        raise ValueError(f"the dialect's sep must be text, not {sep!r}")
    if len(sep) > 1:  # Arrow splits at one character, such as ASCII's own separator.
        content = content.decode(encoding).replace(sep, "\x1f").encode()
        return read_text(content, {**dialect, "sep": "\x1f", "encoding": "utf-8"}, markers)
    with _cells_of_any_length():
        parsed = csv.reader(lines, delimiter=sep, skipinitialspace=sep != " ")
        rows = [[cell.strip() for cell in row] for row in parsed]
    first, has_header = locate_header(rows, dialect.get("header"), markers)
    body = [row for row in rows[first + has_header :] if any(row)]
    if not body:
        raise ValueError("it has no rows of data")
    width = statistics.mode(map(len, body))
    check_limit("items", width - 2, "the table's columns")
    header = rows[first][: max(width, span(rows[first]))] if has_header else None
    if header is not None and (len(header) > width or len(header) < max(map(span, body))):
        raise ValueError(
            f"the header on line {first + 1} has {len(header)} fields, but the rows have {width}; "
            "if the separator or the header's line is wrong, set the dialect's sep or header"
        )
    cells = _parse(content, encoding, sep, first + has_header, width)
    numbers = np.arange(len(cells)) + first + has_header + 1
    if all(column.null_count for column in cells.columns):
        filled = np.any([np.array(column.is_valid()) for column in cells.columns], axis=0)
        cells, numbers = cells.filter(filled), numbers[filled]
    return Table.of(header and header + [""] * (width - len(header)), cells.columns, numbers, sep)


@contextmanager
def _cells_of_any_length() -> Iterator[None]:
    """A cell that lists a request's candidates may be past the parsers' own limits."""
    limits = {each: each.field_size_limit(LIMITS["bytes"]) for each in (csv, clevercsv)}
    try:
        yield
    finally:
        for parser, limit in limits.items():
            parser.field_size_limit(limit)


def _separator(lines: list[str]) -> str:
    if any("\0" in line for line in lines):
        raise ValueError("it holds a NUL byte, so it is not text, or not in the dialect's encoding")
    filled = [line for line in lines if line.strip() and not line.startswith("#")]
    enough = np.searchsorted(np.cumsum(list(map(len, filled))), _SAMPLE_CHARACTERS)
    sample = "".join(filled[: enough + 4])
    marks = [mark for mark in ",;\t| " if mark in sample]
    if len(marks) < 2 and marks != [" "]:
        return "".join(marks) or ","
    with _cells_of_any_length():
        found = clevercsv.Detector().detect(sample, delimiters=marks)
    if found is None:
        raise ValueError("its separator is not clear; set the dialect's sep")
    return found.delimiter or ","


def _parse(content: bytes, encoding: str, sep: str, skip: int, width: int) -> pa.Table:
    def skip_if_blank(row: Any) -> str:
        return "error" if row.text.strip(f" \t{sep}\x1a") and row.text[:2] != "# " else "skip"

    names = [str(column) for column in range(width)]
    return arrow_csv.read_csv(
        pa.BufferReader(content),
        arrow_csv.ReadOptions(
            use_threads=False,
            block_size=min(max(1 << 21, 1000 * width), LIMITS["bytes"]),
            skip_rows=skip,
            column_names=names,
            encoding="utf8" if codecs.lookup(encoding).name in ("utf-8", "ascii") else encoding,
        ),
        arrow_csv.ParseOptions(
            delimiter=sep,
            newlines_in_values=b'"' in content,
            ignore_empty_lines=False,
            invalid_row_handler=skip_if_blank,
        ),
        arrow_csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
        ),
    )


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
