"""Putting rows in time order. Where a date has two readings, it is refused."""

import re
import warnings

import numpy as np
import pandas as pd
from pandas.api.types import is_datetime64_any_dtype, is_numeric_dtype
from pandas.tseries.api import guess_datetime_format

from rankgym.datasets.tables.cells import NUMBER, read_numbers

_DATE = r"\d{1,4}([-/. ])(\d\d?|[A-Za-z]{3,})\1\d{1,4}(\D.*)?|[A-Za-z]{3,} \d\d?, \d{4}.*"
# A full year; a short one where custom puts it last; or only a time of day.
_CLEAR = r".*\d{4}|\d\d?[/.]\d\d?[/.]\d\d\b|\d\d?[- ][A-Za-z]{3,}[- ]\d\d\b|\d\d?:\d\d"
_NUMBER_ENDING_IN_A_YEAR = r"(?!(19|20)\d\d[01])\d{1,4}\.?(19|20)\d\d"


def holds_dates(column: pd.Series) -> bool:
    return is_datetime64_any_dtype(column) or bool(re.fullmatch(_DATE, str(column.iloc[0]).strip()))


def read_time_order(column: pd.Series, name: str, date_format: str | None) -> np.ndarray:
    """Each row's rank in time."""
    if column.isna().any():
        raise ValueError(f"line {column.isna().idxmax()} has no {name}")
    if is_datetime64_any_dtype(column) or (is_numeric_dtype(column) and date_format is None):
        return _ranks(column)
    codes, values = pd.factorize(column.astype("str").str.strip())
    if date_format is None:
        numbers = values.str.fullmatch(NUMBER).all()
        if numbers and not values.str.fullmatch(_NUMBER_ENDING_IN_A_YEAR).all():
            return _ranks(read_numbers(column.to_frame(), [name], None, None)[:, 0])
        if numbers or not (clear := values.str.match(_CLEAR)).all():
            value = values[0 if numbers else clear.argmin()]
            raise ValueError(f"{value!r} in column {name!r} is not a clear time; set date_format")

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
            if times.hasnans:
                raise ValueError(f"{values[times.isna().argmax()]!r} is not a time")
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
