"""Opening a table: delimited text, Parquet or a DataFrame."""

import codecs
import csv
import io
import statistics
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import charset_normalizer
import clevercsv
import pandas as pd
import pyarrow as pa
from pyarrow import csv as arrow_csv
from pyarrow import parquet

from rankgym.checks import check_known
from rankgym.datasets.arrays import DECOMPRESSORS
from rankgym.datasets.tables.cells import is_number
from rankgym.limits import LIMITS, check_limit

DIALECT = ("sep", "decimal", "encoding", "header")
_HEAD_LINES, _HEAD_CHARACTERS = 60, 200_000
_UNREAD = (".xlsx", ".xls", ".ods", ".pkl", ".pickle", ".json", ".jsonl", ".pt", ".h5", ".feather")


class Table(NamedTuple):
    """`frame` has columns 0, 1, ..., and each row's line in the file as its index."""

    frame: pd.DataFrame
    header: list[str] | None
    sep: str | None = None


def open_table(source: Path | pd.DataFrame, dialect: dict[str, Any]) -> Table:
    check_known("dialect setting", dialect, DIALECT)
    if isinstance(source, pd.DataFrame):
        return _from_frame(source)
    suffixes = {suffix.lower() for suffix in source.suffixes[-2:]}
    for suffix in suffixes.intersection(_UNREAD):
        raise ValueError(f"{suffix} files are not read; save it as CSV, Parquet or .npy")
    content = _content(source)
    if suffixes & {".parquet", ".pq"}:
        file = parquet.ParquetFile(pa.BufferReader(content))
        check_limit("cells", file.metadata.num_rows * file.metadata.num_columns, "the table")
        return _from_frame(file.read().to_pandas())
    return _from_text(content, dialect)


def _content(path: Path) -> bytes:
    check_limit("bytes", path.stat().st_size, "the file")
    if path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as archive:
            files = [entry for entry in archive.infolist() if not entry.is_dir()]
            files = [entry for entry in files if not Path(entry.filename).name.startswith(".")]
            if len(files) != 1:
                raise ValueError(f"it holds {len(files)} files, not one table; unpack it first")
            check_limit("bytes", files[0].file_size, "the unpacked file")
            return archive.read(files[0])
    content = io.BytesIO()
    with DECOMPRESSORS.get(path.suffix.lower(), open)(path, "rb") as stream:
        while content.write(stream.read(1 << 24)):
            check_limit("bytes", content.tell(), "the unpacked file")
    return content.getvalue()


def _from_frame(frame: pd.DataFrame) -> Table:
    header = [str(name) for name in frame.columns]
    if isinstance(frame.index, pd.RangeIndex) and frame.index.name is None:
        if frame.columns.equals(pd.RangeIndex(frame.shape[1])):
            return Table(frame.set_axis(range(1, len(frame) + 1)), None)
    else:
        default = "time" if isinstance(frame.index, pd.DatetimeIndex) else ""
        header = [str(name or default) for name in frame.index.names] + header
        frame = frame.set_axis(range(frame.shape[1]), axis=1).reset_index(allow_duplicates=True)
    frame = frame.set_axis(range(len(header)), axis=1).set_axis(range(1, len(frame) + 1))
    return Table(frame, header)


def _from_text(content: bytes, dialect: dict[str, Any]) -> Table:
    encodings = [dialect["encoding"]] if "encoding" in dialect else ["utf_8", "utf_16", "cp1252"]
    decoded = charset_normalizer.from_bytes(content, cp_isolation=encodings, threshold=1.0).best()
    if decoded is None:
        raise ValueError(f"it is not text in {' or '.join(encodings)}; set the dialect's encoding")
    text = io.TextIOWrapper(io.BytesIO(content), decoded.encoding)
    lines = text.readlines(_HEAD_CHARACTERS)[:_HEAD_LINES]
    if not "".join(lines).strip("\ufeff \t\n,;"):
        raise ValueError("it is empty")
    lines += [text.readline() for _ in range(3 - len(lines))]
    lines[0] = lines[0].removeprefix("\ufeff")
    sep = dialect.get("sep") or _separator(lines)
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
    frame = _parse(content, decoded.encoding, sep, first + has_header, width)
    return Table(frame, header and header + [""] * (width - len(header)), sep)


def _separator(lines: list[str]) -> str:
    if any("\0" in line for line in lines):
        raise ValueError("it holds a NUL byte, so it is not text, or not in the dialect's encoding")
    sample = "".join(line for line in lines if line.strip() and not line.startswith("#"))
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

    def is_title(row: list[str]) -> bool:
        narrow = _span(row) < width - 1 or sum(map(bool, row)) == 1 < width - 1
        words = not all(is_number(cell) for cell in row if cell)
        return (
            not any(row)
            or row[0].startswith(("# ", "sep="))
            or (words and (narrow or _span(row) == 1 < width))
        )

    first = next((index for index, row in enumerate(rows) if not is_title(row)), 0)
    names = [cell for cell in rows[first] if cell]
    if given is not None:
        return first, given
    if any(is_number(name) and not name.isdigit() for name in names):
        return first, False
    values = {cell for row in rows[first + 1 :] for cell in row[1:] if cell}
    numbered = all(name.isdigit() for name in names[1:]) and len(names) > 1 and rows[first][0]
    if numbered and len(set(names)) < len(names):
        return first, False
    if numbered and values.intersection(names[1:]) and all(map(str.isdigit, values)):
        raise ValueError(
            f"line {first + 1} could be item ids or scores; set header to true or false"
        )
    return first, True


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
