"""Reading cells as numbers and ids. Where a spelling is ambiguous, it is refused."""

import re
import unicodedata
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import is_numeric_dtype

NUMBER = r"(?i)[-+−]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|inf|infinity)"
_NUMBER_LIKE = rf"{NUMBER}|[^\w#]*\d+([.,]\d+)?\W*|#.*[!?]"
_MISSING = ["", "na", "n/a", "#n/a", "nan", "null", "none", "-"]
_GROUPED = r"[-+]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+(\{other}\d*)?"
_OTHER_MARK = {".": ",", ",": "."}


def is_number(cell: str) -> bool:
    return re.fullmatch(NUMBER, cell) is not None


def is_text(column: pd.Series) -> bool:
    """Whether a column holds words or dates, and no number."""
    if is_numeric_dtype(column) or is_number(str(column.iloc[0]).strip()):
        return False
    cells = column.dropna().astype(str).str.strip()
    cells = cells[~cells.str.lower().isin(_MISSING)]
    # A number with a unit or a currency, or a spreadsheet's error, is a score gone wrong.
    return not cells.empty and not cells.str.fullmatch(_NUMBER_LIKE).any()


def read_numbers(
    frame: pd.DataFrame, names: list[str], decimal: str | None, sep: str | None
) -> np.ndarray:
    """The frame as floats, with NaN for missing cells."""
    if all(map(is_numeric_dtype, frame.dtypes)):
        return frame.to_numpy(float, na_value=np.nan)
    columns = [column.astype("str") for _, column in frame.items()]
    cells = pd.concat(columns, ignore_index=True)

    def place(flagged: pd.Series) -> str:
        column, row = divmod(int(flagged.idxmax()), len(frame))
        return f"line {frame.index[row]}, column {names[column]!r}: {cells[flagged.idxmax()]!r}"

    if decimal is None:
        commas, points = cells.str.contains(",", regex=False), cells.str.contains(".", regex=False)
        if commas.any() and points.any():
            raise ValueError(
                f"it has both commas ({place(commas)}) and points ({place(points)}) in its "
                "numbers; set the dialect's decimal to '.' or ','"
            )
        decimal, marked = (",", commas) if commas.any() else (".", points)
        thousands = rf"\s*{_GROUPED.format(mark=decimal, other=_OTHER_MARK[decimal])}\s*"
        doubtful = marked.any() and (decimal == "," or sep == ";")
        parts = (cells[:end][marked[:end]] for end in (1000, None))  # A few usually settle it.
        if doubtful and all(part.str.fullmatch(thousands).all() for part in parts):
            raise ValueError(
                f"{place(marked)} could have a decimal mark or a thousands mark; "
                "set the dialect's decimal to '.' or ','"
            )
    elif decimal not in _OTHER_MARK:
        raise ValueError(f"the dialect's decimal must be '.' or ',', not {decimal!r}")
    other = _OTHER_MARK[decimal]
    if not cells.str.contains(other, regex=False).any():
        with suppress(pa.ArrowInvalid):  # Most files need none of what follows.
            return _floats(cells, decimal).reshape(frame.shape, order="F")
    plain = cells.str.strip().str.replace("−", "-")
    plain = plain.mask(plain.str.lower().isin(_MISSING))
    grouped = plain.str.fullmatch(_GROUPED.format(mark=other, other=decimal))
    plain = plain.mask(grouped, plain.str.replace(other, ""))
    flawed = plain.notna() & (~plain.str.fullmatch(NUMBER) | plain.str.contains(other, regex=False))
    if flawed.any():
        raise ValueError(f"{place(flawed)} is not a number")
    return _floats(plain, decimal).reshape(frame.shape, order="F")


def _floats(cells: pd.Series, decimal: str) -> np.ndarray:
    if decimal != ".":
        cells = cells.str.replace(decimal, ".")
    return np.array(pa.array(cells).cast(pa.float64()), float)


def spell_id(value: object) -> str:
    """One spelling for an id: no outer spaces, composed accents, and 17 for a float's 17.0."""
    return re.sub(r"^(\d+)\.0$", r"\1", unicodedata.normalize("NFC", str(value).strip()))


def read_ids(column: pd.Series, name: str) -> tuple[np.ndarray, list[str]]:
    """Each row's code, in order of first appearance, and each code's id."""
    codes, values = pd.factorize(column)
    merged, ids = pd.factorize(np.array([spell_id(value) for value in values], object))
    blank = np.append(ids[merged] == "", True)[codes]
    if blank.any():
        raise ValueError(f"line {column.index[blank.argmax()]} has no {name}")
    return merged[codes], list(ids)
