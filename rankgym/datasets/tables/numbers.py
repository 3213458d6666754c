"""Reading cells as numbers. Where a spelling is ambiguous, it is refused."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute as pc

from rankgym.datasets.reading import Reading
from rankgym.datasets.requests import UNAVAILABLE_BELOW
from rankgym.datasets.tables.columns import (
    MISSING,
    Column,
    Table,
    as_text,
    is_list,
    is_numeric,
    matches,
)

_DIGITS = r"[-+−]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|inf|infinity)"
NUMBER = rf"{_DIGITS}(\s?%)?|true|false"
_GROUPED = r"[-+]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+(\{other}\d*)?"
_SPACE = r"\p{Zs}(%$|\d{3}\b)"  # before a percent sign, or between thousands
_OTHER_MARK = {".": ",", ",": "."}
_SAMPLED_CELLS = 200_000
_ENDS = slice(-1, None), slice(1), slice(-2, None), slice(2)  # Surveys have both 98 and 99.


def is_number(cell: str) -> bool:
    return re.fullmatch(NUMBER, cell, re.IGNORECASE) is not None


def read_scores(columns: Sequence[Column], table: Table, reading: Reading) -> np.ndarray:
    """`read_numbers`, in the user's dialect and with the user's markers."""
    return read_numbers(columns, reading.dialect.get("decimal"), table.sep, reading.markers)


def check_no_marker(scores: np.ndarray, reading: Reading) -> None:
    """Ask about values that recur far from all the others, as 99 does for "not rated"."""
    sample = scores[:: 1 + scores.size // _SAMPLED_CELLS | 1]
    values, counts = np.unique(sample[np.abs(sample) < -UNAVAILABLE_BELOW], return_counts=True)
    for ends in _ENDS if reading.missing_marker is None else ():
        if len(rest := np.delete(values, ends)) < 2 or counts[ends].max() < 3:
            continue
        gap = np.abs(rest[[0, -1], None] - values[ends]).min() / np.ptp(rest)
        spelled = [str(float(value)).removesuffix(".0") for value in values[ends]]
        if any(re.fullmatch(r"-1|-?9[9.]*", f"{value:g}") for value in values[ends]):
            is_far = gap >= 1 or (spelled == ["-1"] and rest[0] > 0)
        else:
            is_far = gap > 5 and "0" not in spelled and len(rest) > 4
        if is_far:
            markers = spelled[0] if len(spelled) == 1 else f"[{', '.join(spelled)}]"
            raise ValueError(
                f"the score {' and '.join(spelled)} recurs far from all the others, which run from "
                f"{rest[0]:g} to {rest[-1]:g}; set missing_marker={markers} if it means that a "
                "score is missing, or missing_marker=[] if it is a score"
            )


def read_numbers(
    columns: Sequence[Column],
    decimal: str | None = None,
    sep: str | None = None,
    markers: Sequence[Any] = (),
) -> np.ndarray:
    """`(rows, columns)` floats, with NaN for missing cells and for any of the `markers`."""
    height = len(columns[0].cells)
    texts = [column for column in columns if not is_numeric(column.cells)]
    for column in (column for column in texts if is_list(column.cells)):
        raise ValueError(f"{column.place(0)} is a list, not a number")
    floats = {}
    if texts:
        parsed = _parse(texts, decimal, sep, markers)
        floats = {column: parsed.slice(i * height, height) for i, column in enumerate(texts)}
    values = np.empty((len(columns), height))
    for row, column in zip(values, columns, strict=True):
        cells = floats.get(column, column.cells).cast(pa.float64(), safe=False)
        np.concatenate([chunk.to_numpy(zero_copy_only=False) for chunk in cells.chunks], out=row)
    for marker in markers:
        with suppress(ValueError), np.errstate(over="ignore"):
            values[np.isin(values, [float(marker), float(np.float32(marker))])] = np.nan
    return values.T


def _parse(
    columns: list[Column], decimal: str | None, sep: str | None, markers: Sequence[Any]
) -> pa.ChunkedArray:
    """The columns end to end, since all share one decimal mark."""
    chunks = [chunk for column in columns for chunk in column.cells.cast(pa.string()).chunks]
    cells, height = pa.chunked_array(chunks, pa.string()), len(columns[0].cells)

    def place(flagged: np.ndarray) -> str:
        column, row = divmod(int(flagged.argmax()), height)
        return columns[column].place(row)

    if decimal == "." or (decimal is None and sep != ";"):
        with suppress(pa.ArrowInvalid):  # Most files need none of what follows.
            return _floats(cells)
    decimal = decimal or _decimal_mark(cells, sep, place)
    other = _OTHER_MARK[decimal]
    if not _holds(cells, other).any():
        with suppress(pa.ArrowInvalid):
            return _floats(pc.replace_substring(cells, decimal, "."))

    text = pc.utf8_lower(as_text(cells))
    blanks = [*MISSING, *(str(marker).strip().lower() for marker in markers)]
    text = pc.if_else(pc.is_in(text, pa.array(blanks)), "nan", text)
    for spelled, plain in (("−", "-"), ("true", "1"), ("false", "0"), (_SPACE, r"\1")):
        text = pc.replace_substring_regex(text, spelled, plain)
    grouped = matches(text, _GROUPED.format(mark=other, other=decimal))
    text = pc.if_else(grouped, pc.replace_substring(text, other, ""), text)
    if (flawed := ~matches(text, f"nan|{NUMBER}") | _holds(text, other)).any():
        advice = "; a score that stands for missing goes in missing_marker"
        has_digits = re.search(r"[1-9]", text[int(flawed.argmax())].as_py())
        raise ValueError(f"{place(flawed)} is not a number{'' if has_digits else advice}")
    values = _floats(pc.replace_substring_regex(pc.replace_substring(text, ",", "."), "%", "e-2"))
    percent = _holds(text, "%")
    among_percentages = np.repeat(percent.reshape(-1, height).any(axis=1), height)
    if (bare := among_percentages & ~percent & (values.to_numpy() > 1)).any():
        raise ValueError(f"{place(bare)} stands among percentages, but has no % sign")
    return values


def _decimal_mark(cells: Any, sep: str | None, place: Callable[[np.ndarray], str]) -> str:
    commas, points = _holds(cells, ","), _holds(cells, ".")
    advice = "set the dialect's decimal to '.' or ','"
    if commas.any() and points.any():
        if (both := commas & points).any():  # As in 1,234.5, the decimal mark is the later.
            return max(".,", key=cells[int(both.argmax())].as_py().rfind)
        raise ValueError(
            f"it has both commas ({place(commas)}) and points ({place(points)}) in its "
            f"numbers; {advice}"
        )
    decimal, marked = (",", commas) if commas.any() else (".", points)
    thousands = rf"\s*{_GROUPED.format(mark=decimal, other=_OTHER_MARK[decimal])}\s*"
    parts = (cells[:end].filter(marked[:end]) for end in (1000, None))  # A few usually settle it.
    doubtful = marked.any() and (decimal == "," or sep == ";")
    if doubtful and all(matches(part, thousands).all() for part in parts):
        raise ValueError(f"{place(marked)} could have a decimal mark or a thousands mark; {advice}")
    return decimal


def _holds(cells: Any, mark: str) -> np.ndarray:
    return pc.match_substring(cells, mark).fill_null(False).to_numpy()


def _floats(cells: Any) -> pa.ChunkedArray:
    return cells.cast(pa.float64())
