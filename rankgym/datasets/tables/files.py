"""Opening a table: delimited text, Parquet or a DataFrame."""

import io
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from rankgym.checks import check_known
from rankgym.datasets.arrays import DECOMPRESSORS
from rankgym.datasets.tables.text import read_text
from rankgym.limits import check_limit

DIALECT = ("sep", "decimal", "encoding", "header")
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
    packed = source.suffix.lower() in (*DECOMPRESSORS, ".zip")
    suffix = (source.with_suffix("") if packed else source).suffix.lower()
    if suffix in _UNREAD:
        raise ValueError(f"{suffix} files are not read; save it as CSV, Parquet or .npy")
    content = _content(source)
    if suffix in (".parquet", ".pq"):
        file = parquet.ParquetFile(pa.BufferReader(content))
        check_limit("cells", file.metadata.num_rows * file.metadata.num_columns, "the table")
        return _from_frame(file.read().to_pandas())
    return Table(*read_text(content, dialect))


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
        header = [str(name or "") for name in frame.index.names] + header
        frame = frame.set_axis(range(frame.shape[1]), axis=1).reset_index(allow_duplicates=True)
    frame = frame.set_axis(range(len(header)), axis=1).set_axis(range(1, len(frame) + 1))
    return Table(frame, header)
