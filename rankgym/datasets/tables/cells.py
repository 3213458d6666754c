"""Reading cells as numbers, ids and times. Where a spelling is ambiguous, it is refused."""

import re
import unicodedata
import warnings
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import is_datetime64_any_dtype, is_numeric_dtype
from pandas.tseries.api import guess_datetime_format

_NUMBER = r"(?i)[-+−]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|inf|infinity)"
_NUMBER_LIKE = rf"{_NUMBER}|[^\w#]*\d+([.,]\d+)?\W*|#.*[!?]"
_MISSING = ["", "na", "n/a", "#n/a", "nan", "null", "none", "-"]
_GROUPED = r"[-+]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+(\{other}\d*)?"
_OTHER_MARK = {".": ",", ",": "."}


def is_number(cell: str) -> bool:
    return re.fullmatch(_NUMBER, cell) is not None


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

    if decimal is None and sep != ";":
        with suppress(pa.ArrowInvalid):  # Most files need none of what follows.
            return _floats(cells).reshape(frame.shape, order="F")
    plain = cells.str.strip().str.replace("−", "-")
    plain = plain.mask(plain.str.lower().isin(_MISSING))
    if decimal is None:
        commas, points = plain.str.contains(",", regex=False), plain.str.contains(".", regex=False)
        if commas.any() and points.any():
            raise ValueError(
                f"it has both commas ({place(commas)}) and points ({place(points)}) in its "
                "numbers; set the dialect's decimal to '.' or ','"
            )
        decimal, marked = (",", commas) if commas.any() else (".", points)
        thousands = _GROUPED.format(mark=decimal, other=_OTHER_MARK[decimal])
        doubtful = marked.any() and (decimal == "," or sep == ";")
        if doubtful and plain[marked].str.fullmatch(thousands).all():
            raise ValueError(
                f"{place(marked)} could have a decimal mark or a thousands mark; "
                "set the dialect's decimal to '.' or ','"
            )
    if decimal not in _OTHER_MARK:
        raise ValueError(f"the dialect's decimal must be '.' or ',', not {decimal!r}")
    other = _OTHER_MARK[decimal]
    grouped = plain.str.fullmatch(_GROUPED.format(mark=other, other=decimal))
    plain = plain.mask(grouped, plain.str.replace(other, ""))
    flawed = plain.notna() & (
        ~plain.str.fullmatch(_NUMBER) | plain.str.contains(other, regex=False)
    )
    if flawed.any():
        raise ValueError(f"{place(flawed)} is not a number")
    return _floats(plain.str.replace(",", ".")).reshape(frame.shape, order="F")


def _floats(cells: pd.Series) -> np.ndarray:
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


def read_time_order(column: pd.Series, name: str, date_format: str | None) -> np.ndarray:
    """Each row's rank in time."""
    if column.isna().any():
        raise ValueError(f"line {column.isna().idxmax()} has no {name}")
    if is_datetime64_any_dtype(column) or is_numeric_dtype(column):
        return _ranks(column)
    codes, values = pd.factorize(column.astype("str").str.strip())
    if date_format is None and values.str.fullmatch(_NUMBER).all():
        return _ranks(read_numbers(column.to_frame(), [name], None, None)[:, 0])

    readings, problem = [], "some have the day first and some the month"
    year_first = re.match(r"\d{4}\D", values[0])
    leading = values.str.extract(r"^(\d\d?)\D(\d\d?)\D").astype(float)
    orders = [dayfirst for dayfirst in (False, True) if not (leading[int(dayfirst)] > 12).any()]
    for dayfirst in [False] if year_first or date_format else orders:
        try:
            with warnings.catch_warnings(action="ignore"):
                guess = None if year_first else guess_datetime_format(values[0], dayfirst)
                form = date_format or guess or "mixed"
                times = pd.to_datetime(values, format=form, dayfirst=dayfirst, utc=True)
            readings.append(_ranks(times))
        except ValueError as error:
            problem = str(error).partition(". You might")[0].splitlines()[0]
    if not readings:
        raise ValueError(f"column {name!r} does not read as times ({problem}); set date_format")
    if (readings[0] != readings[-1]).any():
        raise ValueError(
            f"dates such as {values[(readings[0] != readings[-1]).argmax()]!r} in column {name!r} "
            "could be day first or month first; set date_format, such as '%d/%m/%Y'"
        )
    return readings[0][codes]


def _ranks(values: pd.Series | pd.Index | np.ndarray) -> np.ndarray:
    return pd.factorize(values, sort=True)[0]
