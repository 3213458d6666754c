"""Opening a table: delimited text, a workbook, JSON Lines, Parquet or a DataFrame."""

import csv
import io
import os
import warnings
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute as pc
from pyarrow import dataset, json, parquet

from rankgym._core.checks import check_choice, check_limit, existing_path, listing
from rankgym.datasets.arrays import DECOMPRESSORS
from rankgym.datasets.tables.columns import NO_VALUE, Table, is_list
from rankgym.datasets.tables.text import read_text

_UNREAD = (".xls", ".ods", ".pkl", ".pickle", ".pt", ".h5", ".feather")


_FOLDERS = "a folder must hold files named train.*, dev.* and test.*, or else only Parquet parts"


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
    if path.is_dir():
        return _from_parts(path)
    packed = path.suffix.lower() in (*DECOMPRESSORS, ".zip")
    suffix = (path.with_suffix("") if packed else path).suffix.lower()
    if suffix in _UNREAD:
        raise ValueError(f"{suffix} files are not read; save it as CSV, .xlsx, Parquet or .npy")
    check_limit("bytes", path.stat().st_size, "the file")
    if suffix in (".parquet", ".pq"):
        return _from_parquet(pa.BufferReader(_unpacked(path)) if packed else path)
    content = _unpacked(path) if packed else path.read_bytes()
    if suffix in (".jsonl", ".ndjson", ".json"):
        return _from_json_lines(content)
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
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        check_limit("bytes", sum(entry.file_size for entry in archive.infolist()), "the workbook")
    book = _workbook(content, values=False)
    chosen = book[_sheet_name(book, sheet)]
    rows = [list(row) for row in chosen.values]
    if formulas := [cell for row in chosen.rows for cell in row if cell.data_type == "f"]:
        stored = _workbook(content, values=True)[chosen.title]
        for cell in (stored[formula.coordinate] for formula in formulas):
            is_lost = cell.value is None and cell.data_type == "n"
            rows[cell.row - 1][cell.column - 1] = NO_VALUE if is_lost else cell.value
    for left, top, right, bottom in (merged.bounds for merged in chosen.merged_cells.ranges):
        value = rows[top - 1][left - 1]
        width = 1 if isinstance(value, str) else right - left + 1  # Text across is a title.
        for row in rows[top - 1 : bottom]:
            row[left - 1 : left - 1 + width] = [value] * width
    csv.writer(text := io.StringIO(), delimiter="\t").writerows(rows)
    return text.getvalue().encode()


def _workbook(content: bytes, values: bool) -> Any:
    """With each formula's stored value if `values`, and else with the formulas."""
    import openpyxl

    with warnings.catch_warnings(action="ignore"):  # They are about styles, which are not read.
        book = openpyxl.load_workbook(io.BytesIO(content), data_only=values)
    for sheet in () if values else book.worksheets:
        # A cell that is only formatted would stretch the sheet, and openpyxl has no way to say so.
        merged = openpyxl.cell.MergedCell
        cells = sheet._cells.items()
        sheet._cells = {at: c for at, c in cells if c.value is not None or isinstance(c, merged)}
        check_limit("cells", sheet.max_row * sheet.max_column, f"the sheet {sheet.title}")
    return book


def _sheet_name(book: Any, given: str | None) -> str:
    if given is not None:
        check_choice("the dialect's sheet", str(given), book.sheetnames)
        return str(given)
    shown = [each for each in book.worksheets if each.sheet_state == "visible"]
    filled = [each.title for each in shown if any(any(row[1:]) for row in each.values)]
    if len(filled) > 1:  # One column of notes is no table.
        raise ValueError(f"it has the sheets {listing(filled)}; set the dialect's sheet to one")
    return str((filled or book.sheetnames)[0])


def _from_json_lines(content: bytes) -> Table:
    def read(schema: pa.Schema | None) -> pa.Table:
        whole = json.ReadOptions(use_threads=False, block_size=len(content) + 1)
        return json.read_json(pa.BufferReader(content), whole, json.ParseOptions(schema))

    if content[:100].lstrip().startswith(b"["):
        raise ValueError("it is one JSON array; save it as JSON Lines, with an object on each line")
    table = read(None)
    if len(table) == 1 and all(map(pa.types.is_struct, table.schema.types)):
        raise ValueError("it holds an object for each column; save it as JSON Lines, by rows")
    # Arrow's own reading drops the offsets of times, and the last digits of 64-bit hashes.
    exact = [(f.name, pa.string()) for f in table.schema if pa.types.is_timestamp(f.type)]
    for name, cells in zip(table.column_names, table.columns, strict=True):
        numbers = pc.list_flatten(cells) if is_list(cells) else cells
        if numbers.type == pa.float64() and 2**63 <= (pc.max(numbers).as_py() or 0) <= 2**64:
            exact.append((name, pa.list_(pa.uint64()) if is_list(cells) else pa.uint64()))
    return _from_arrow(read(pa.schema(exact)).select(table.column_names) if exact else table)


def _from_parts(folder: Path) -> Table:
    """A folder of Parquet files, in which a folder such as `day=2025-05-05` gives a column."""
    if (folder / "_delta_log").exists():
        raise ValueError("a Delta table's folder may hold outdated parts; export it as Parquet")
    try:
        found = dataset.dataset(folder, format="parquet")
    except pa.ArrowInvalid as error:
        raise ValueError(f"{_FOLDERS}: {error}") from error
    if not found.files:
        raise ValueError(_FOLDERS)
    check_limit("bytes", sum(Path(file).stat().st_size for file in found.files), "the files")
    schemas = [part.physical_schema for part in found.get_fragments()]
    schema = pa.unify_schemas(schemas, promote_options="permissive")
    # The folders' values stay text, so that an id keeps its leading zeros.
    folders = Path(os.path.relpath(found.files[0], folder)).parent.parts
    names = [name.partition("=")[0] for name in folders if "=" in name]
    keys = pa.schema([(name, pa.string()) for name in names if name not in schema.names])
    parts = dataset.partitioning(keys, flavor="hive")
    found = dataset.dataset(folder, pa.unify_schemas([schema, keys]), "parquet", partitioning=parts)
    check_limit("cells", found.count_rows() * len(found.schema), "the table")
    table, ymd = found.to_table(), ["year", "month", "day"]
    if keys.names[:3] == ymd and "date" not in table.column_names:
        dates = pc.binary_join_element_wise(*table.select(ymd).columns, "-")
        table = table.drop_columns(ymd).append_column("date", dates)
    return _from_arrow(table)


def _from_parquet(source: Any) -> Table:
    schema = parquet.read_schema(source)
    # As a dictionary, an id that stands on a million rows is held once.
    texts = [field.name for field in schema if field.type in (pa.string(), pa.large_string())]
    with parquet.ParquetFile(source, read_dictionary=texts) as file:
        check_limit("cells", file.metadata.num_rows * file.metadata.num_columns, "the table")
        return _from_arrow(file.read(use_threads=False))


def _from_arrow(table: pa.Table) -> Table:
    schema = table.schema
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
