"""Delimited text: its dialect, where its table starts, and its cells."""

import codecs
import csv
import io
import statistics
from typing import Any

import charset_normalizer
import clevercsv
import pandas as pd
import pyarrow as pa
from pyarrow import csv as arrow_csv

from rankgym.datasets.tables.cells import is_number, spell_id
from rankgym.datasets.tables.roles import is_usual_label
from rankgym.limits import LIMITS, check_limit

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_HEAD_LINES, _HEAD_CHARACTERS, _SAMPLE_CHARACTERS = 60, 200_000, 4_000


def read_text(
    content: bytes, dialect: dict[str, Any]
) -> tuple[pd.DataFrame, list[str] | None, str]:
    """The cells as text, the header if there is one, and the separator."""
    encoding = dialect.get("encoding")
    if encoding is None:
        found = charset_normalizer.from_bytes(
            content, cp_isolation=_ENCODINGS, threshold=1.0
        ).best()
        if found is None:
            raise ValueError("it is not UTF-8, UTF-16 or Windows-1252; set the dialect's encoding")
        encoding = found.encoding
    text = io.TextIOWrapper(io.BytesIO(content), encoding)
    lines = text.readlines(_HEAD_CHARACTERS)[:_HEAD_LINES]
    if not "".join(lines).strip("\ufeff \t\n,;"):
        raise ValueError("it is empty")
    lines += [text.readline() for _ in range(3 - len(lines))]
    lines[0] = lines[0].removeprefix("\ufeff")
    sep = dialect.get("sep") or _separator(lines)
    if not isinstance(sep, str) or len(sep) != 1:
        raise ValueError(f"the dialect's sep must be one character, not {sep!r}")
    rows = [
        [cell.strip() for cell in row]
        for row in csv.reader(lines, delimiter=sep, skipinitialspace=sep != " ")
    ]
    first, has_header = _locate_header(rows, dialect.get("header"))
    body = [row for row in rows[first + has_header :] if any(row)]
    if not body:
        raise ValueError("it has no rows of data")
    width = statistics.mode(map(len, body))
    check_limit("items", width - 2, "the table's columns")
    header = rows[first][: max(width, _span(rows[first]))] if has_header else None
    if header is not None and (len(header) > width or len(header) < max(map(_span, body))):
        raise ValueError(
            f"the header on line {first + 1} has {len(header)} fields, but the rows have {width}; "
            "if the separator or the header's line is wrong, set the dialect's sep or header"
        )
    frame = _parse(content, encoding, sep, first + has_header, width)
    return frame, header and header + [""] * (width - len(header)), sep


def _separator(lines: list[str]) -> str:
    if any("\0" in line for line in lines):
        raise ValueError("it holds a NUL byte, so it is not text, or not in the dialect's encoding")
    filled = [line for line in lines if line.strip() and not line.startswith("#")]
    sample = "".join(filled[: max(6, _SAMPLE_CHARACTERS // max(map(len, lines)))])
    found = clevercsv.Detector().detect(sample, delimiters=[",", ";", "\t", "|", " "])
    if found is None:
        raise ValueError("its separator is not clear; set the dialect's sep")
    return found.delimiter or ","


def _span(row: list[str]) -> int:
    return max((index + 1 for index, cell in enumerate(row) if cell), default=0)


def _locate_header(rows: list[list[str]], given: Any) -> tuple[int, bool]:
    """The first row of the table, below any title, and whether it names the columns."""
    if given is not None and not isinstance(given, bool):
        if not isinstance(given, int) or not 1 <= given <= len(rows):
            raise ValueError(f"header must be true, false or a line from 1 to {len(rows)}")
        return given - 1, True
    width = statistics.median_high(_span(row) for row in rows if any(row))

    def is_title(row: list[str], below: list[str]) -> bool:
        if not any(row) or row[0].startswith(("# ", "sep=")):
            return True
        alone = sum(map(bool, row)) == 1 and (_span(row) == 1 or width > 2)
        narrow = _span(row) < (width - 1 if any(below) and not alone else width)
        return (narrow or (alone and width > 2)) and not all(
            is_number(cell) for cell in row if cell
        )

    titles = map(is_title, rows, [*rows[1:], []])
    first = next((index for index, title in enumerate(titles) if not title), 0)
    return first, _names_columns(rows[first:], first + 1) if given is None else given


def _names_columns(rows: list[list[str]], line: int) -> bool:
    """Whether the first row is a header. Item ids may be numbers, so that is not always clear."""
    names = [cell for cell in rows[0] if cell]
    if any(is_number(name) and not spell_id(name).isdigit() for name in names):
        return False
    if len(names) < 2 or not all(map(is_number, names[1:])) or is_usual_label(rows[0][0]):
        return True
    ids = [int(spell_id(name)) for name in names if is_number(name)]
    if len(set(ids)) < len(ids):
        return False
    values = {spell_id(cell) for row in rows[1:] for cell in row[1:] if is_number(cell)}
    among_scores = values.intersection(map(str, ids)) and (
        all(map(str.isdigit, values)) or ids != sorted(ids)
    )
    if among_scores or not names[-1].isdigit():
        raise ValueError(f"line {line} could be item ids or scores; set header to true or false")
    return True


def _parse(content: bytes, encoding: str, sep: str, skip: int, width: int) -> pd.DataFrame:
    def skip_if_blank(row: Any) -> str:
        return "error" if row.text.strip(f" \t{sep}\x1a") and row.text[:2] != "# " else "skip"

    names = [str(column) for column in range(width)]
    table = arrow_csv.read_csv(
        pa.BufferReader(content),
        arrow_csv.ReadOptions(
            use_threads=False,
            block_size=min(max(1 << 24, 1000 * width), LIMITS["bytes"]),
            skip_rows=skip,
            column_names=names,
            encoding="utf8" if codecs.lookup(encoding).name in ("utf-8", "ascii") else encoding,
        ),
        arrow_csv.ParseOptions(
            delimiter=sep,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=skip_if_blank,
        ),
        # As text, so that ids keep their spelling and numbers are read by one rule.
        arrow_csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.large_string()),
            null_values=[""],
            strings_can_be_null=True,
        ),
    )
    lines = range(skip + 1, skip + 1 + table.num_rows)
    return table.to_pandas().set_axis(range(width), axis=1).set_axis(lines).dropna(how="all")
