"""Opening a table: delimited text, a workbook, Parquet or a DataFrame."""

import csv
import io
import warnings
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from rankgym.checks import check_choice, existing_path, listing
from rankgym.datasets.arrays import DECOMPRESSORS
from rankgym.datasets.tables.table import Table
from rankgym.datasets.tables.text import read_text
from rankgym.limits import check_limit

_UNREAD = (".xls", ".ods", ".pkl", ".pickle", ".json", ".jsonl", ".pt", ".h5", ".feather")


def open_table(source: Any, dialect: Mapping[str, Any], markers: Sequence[Any] = ()) -> Table:
    """The table at a path or in a DataFrame. `markers` are cells that stand for a missing score."""
    try:
        if hasattr(source, "columns"):
            table = _from_frame(source)
        else:
            table = _from_file(existing_path(source), dialect, markers)
    except (FileNotFoundError, PermissionError):
        raise
    except (pa.ArrowException, OSError) as error:  # Damage shows as either.
        raise ValueError(str(error)) from error
    if not table.columns or not len(table.columns[0].lines):
        raise ValueError("it has no rows of data")
    return table


def _from_file(path: Path, dialect: Mapping[str, Any], markers: Sequence[Any]) -> Table:
    packed = path.suffix.lower() in (*DECOMPRESSORS, ".zip")
    suffix = (path.with_suffix("") if packed else path).suffix.lower()
    if suffix in _UNREAD:
        raise ValueError(f"{suffix} files are not read; save it as CSV, .xlsx, Parquet or .npy")
    check_limit("bytes", path.stat().st_size, "the file")
    if suffix in (".parquet", ".pq"):
        return _from_parquet(pa.BufferReader(_unpacked(path)) if packed else path)
    content = _unpacked(path) if packed else path.read_bytes()
    if suffix in (".xlsx", ".xlsm"):
        content = _sheet_as_text(content, dialect.get("sheet"))
        dialect = {**dialect, "sep": "\t", "encoding": "utf-8"}
    return read_text(content, dialect, markers)


def _unpacked(path: Path) -> bytes:
    if path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as archive:
            files = [entry for entry in archive.infolist() if not entry.is_dir()]
            files = [entry for entry in files if not Path(entry.filename).name.startswith(".")]
            if len(files) != 1:
                raise ValueError(f"it holds {len(files)} files, not one table; unpack it first")
            check_limit("bytes", files[0].file_size, "the unpacked file")
            return archive.read(files[0])
    content = io.BytesIO()
    with DECOMPRESSORS[path.suffix.lower()](path, "rb") as stream:
        while content.write(stream.read(1 << 24)):
            check_limit("bytes", content.tell(), "the unpacked file")
    return content.getvalue()


def _sheet_as_text(content: bytes, sheet: str | None) -> bytes:
    """A sheet's values with tabs between them, so that one set of rules reads all tables."""
    import openpyxl

    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        check_limit("bytes", sum(entry.file_size for entry in archive.infolist()), "the workbook")
    with warnings.catch_warnings(action="ignore"):  # They are about styles, which are not read.
        book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
    for each in book.worksheets:
        each.reset_dimensions()  # Some programs state the wrong ones.
    if sheet is None:
        shown = [each for each in book.worksheets if each.sheet_state == "visible"]
        filled = [each.title for each in shown if any(any(row[1:]) for row in each.values)]
        if len(filled) > 1:  # One column of notes is no table.
            raise ValueError(f"it has the sheets {listing(filled)}; set the dialect's sheet to one")
        sheet = (filled or book.sheetnames)[0]
    check_choice("the dialect's sheet", str(sheet), book.sheetnames)
    rows = list(book[str(sheet)].values)
    width = max(map(len, rows), default=0)
    check_limit("cells", len(rows) * width, "the sheet")
    text = io.StringIO()
    csv.writer(text, delimiter="\t").writerows([*row, *[""] * (width - len(row))] for row in rows)
    return text.getvalue().encode()


def _from_parquet(source: Any) -> Table:
    schema = parquet.read_schema(source)
    # As a dictionary, an id that stands on a million rows is held once.
    texts = [field.name for field in schema if field.type in (pa.string(), pa.large_string())]
    with parquet.ParquetFile(source, read_dictionary=texts) as file:
        check_limit("cells", file.metadata.num_rows * file.metadata.num_columns, "the table")
        table = file.read(use_threads=False)
    # pandas stores a frame's index last, and makes up a name for one that has none.
    index = (schema.pandas_metadata or {}).get("index_columns", [])
    order = sorted(range(len(schema)), key=lambda column: schema.names[column] not in index)
    names = ["" if name.startswith("__index_level_") else name for name in schema.names]
    arrays = [table.column(column) for column in order]
    return Table.of([names[column] for column in order], arrays, np.arange(1, len(table) + 1))


def _from_frame(frame: pd.DataFrame) -> Table:
    if not isinstance(frame, pd.DataFrame):
        raise ValueError(f"a {type(frame).__name__} is not read; convert it to a pandas DataFrame")
    check_limit("cells", frame.size, "the table")
    header: Any = list(frame.columns)
    columns = [column for _, column in frame.items()]
    if not isinstance(frame.index, pd.RangeIndex) or frame.index.name is not None:
        header = [name or "" for name in frame.index.names] + header
        columns = [*map(frame.index.get_level_values, range(frame.index.nlevels)), *columns]
    elif frame.columns.equals(pd.RangeIndex(frame.shape[1])):
        header = None
    return Table.of(header, list(map(_cells, columns)), np.arange(1, len(frame) + 1))


def _cells(column: Any) -> pa.ChunkedArray:
    if isinstance(column.dtype, pd.PeriodDtype):
        column = pd.PeriodIndex(column).start_time
    try:
        cells = pa.array(column, from_pandas=True)
    except (pa.ArrowException, TypeError, OverflowError):
        cells = None
    if cells is None or isinstance(cells.type, pa.BaseExtensionType):  # Mixed, or pandas' own.
        cells = pa.array(list(map(str, column)), pa.string(), mask=np.asarray(column.isna()))
    return cells if isinstance(cells, pa.ChunkedArray) else pa.chunked_array([cells])
