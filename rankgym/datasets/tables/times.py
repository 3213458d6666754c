"""Reading a column of times. Where a date has two readings, it is refused."""

import re
import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.tseries.api import guess_datetime_format

from rankgym.datasets.reading import Reading
from rankgym.datasets.tables.ids import distinct
from rankgym.datasets.tables.numbers import NUMBER, read_numbers
from rankgym.datasets.tables.table import MISSING, Column, is_numeric

_YEAR, _MONTH = r"(19|20)\d\d", "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
DATE = (
    rf"(?i){_YEAR}-[01]\d|({_YEAR}[-/. ]\d\d?[-/. ]\d\d?|\d\d?[-/. ]\d\d?[-/. ](19|20)?\d\d)"
    rf"([^\d.].*)?|([a-z]+,? )?(\d+[-/. ]+{_MONTH}|{_MONTH} +\d\d?,?)[-/. ]\d\d.*"
)
CLOCK = r"(?i)\d\d?(:\d\d(:\d\d(\.\d+)?)?( ?[AP]M)?| ?[AP]M)"
# A full year, or a short one where custom puts it last.
_CLEAR = r".*\d{4}|\d\d?[/.]\d\d?[/.]\d\d\b|\d\d?[- ][A-Za-z]{3,}[- ]\d\d\b"
_NUMBER_ENDING_IN_A_YEAR = r"(?!(19|20)\d\d[01])\d{1,4}\.?(19|20)\d\d"
_OFFSET = r":\d\d(?:\.\d+)? ?(?:Z|UTC|GMT|[-+]\d\d(?::?\d\d)?)$"
_NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_UNIX_SECONDS = 1e8, 5e9  # From 1973 to 2128.


class Times(NamedTuple):
    """Moments (datetime64), times of day (timedelta64) or mere counts (floats). Blank is NaN."""

    values: np.ndarray
    is_local: np.ndarray | bool = False  # moments that have no offset from UTC


def read_times(column: Column, reading: Reading) -> Times:
    cells, form = column.cells, reading.date_format
    if pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type):
        zone = getattr(cells.type, "tz", None)
        return Times(cells.cast(pa.timestamp("ns", zone)).to_numpy(), zone is None)
    if pa.types.is_duration(cells.type):
        return Times(cells.to_numpy().astype("timedelta64[ns]"))
    if is_numeric(cells) and (form is None or form in _NANOSECONDS):
        return _from_numbers(read_numbers([column])[:, 0], form)
    codes, texts = distinct(cells)
    values = pd.Index(texts.to_pandas())
    known = ~values.str.lower().isin(MISSING)
    values = values[known]
    numbers = values.str.fullmatch(f"(?i){NUMBER}").all()
    if numbers and (form in _NANOSECONDS or not (form or _end_in_years(values))):
        return _from_numbers(read_numbers([column], markers=MISSING)[:, 0], form)
    if values.str.fullmatch(CLOCK).all():
        clocks = pd.to_datetime("1970-01-01 " + values, format="mixed") - pd.Timestamp(0)
        found, is_local = clocks.as_unit("ns").to_numpy(), np.zeros(len(values), bool)
    else:
        found = _from_text(values, column, reading)
        is_local = ~values.str.contains(_OFFSET)
    places = np.where(known, np.cumsum(known) - 1, -1)[codes]  # Blanks take the last.
    return Times(np.append(found, np.array("NaT", found.dtype))[places], is_local[places])


def in_utc(times: Times, column: Column, timezone: str) -> np.ndarray:
    """The values, with local moments moved to UTC."""
    if timezone == "UTC" or not np.any(times.is_local):
        return times.values
    placed = pd.DatetimeIndex(times.values).tz_localize(timezone, "NaT", "NaT")
    values = np.where(times.is_local, placed.tz_convert(None).to_numpy(), times.values)
    for row in np.flatnonzero(np.isnat(values) & ~np.isnat(times.values)):
        raise ValueError(
            f"line {column.lines[row]}: {pd.Timestamp(times.values[row])} is ambiguous or does not "
            f"exist in {timezone}, where the clocks changed for daylight saving; give times with "
            "their offsets, or set timezone='UTC' to take them as the clock showed them"
        )
    return values


def _end_in_years(values: pd.Index) -> bool:
    return all(re.fullmatch(_NUMBER_ENDING_IN_A_YEAR, value) for value in values)


def _from_numbers(values: np.ndarray, unit: str | None) -> Times:
    """Dates such as 20240301, Unix times by their size, or else counts."""
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    digits = len(f"{low:.0f}")
    if unit is None and digits in (8, 10, 12, 14) and "1990" < f"{low:.0f}" <= f"{high:.0f}" < "21":
        codes, numbers = pd.factorize(values, use_na_sentinel=False)
        texts = [f"{number:.0f}" for number in numbers]
        dates = pd.to_datetime(texts, format="%Y%m%d%H%M%S"[: digits - 2], errors="coerce")
        if (dates.isna() == np.isnan(numbers)).all():
            return Times(dates.as_unit("ns").to_numpy()[codes], True)
    for name, size in _NANOSECONDS.items():
        plausible = _UNIX_SECONDS[0] <= low * size / 1e9 <= high * size / 1e9 < _UNIX_SECONDS[1]
        if name == unit or (unit is None and plausible):
            if max(high, -low) * size > 2**63:
                raise ValueError(f"{high:.0f} is too large for a Unix time in {name}")
            fraction, whole = np.modf(np.nan_to_num(values))
            moments = whole.astype(np.int64) * size + np.rint(fraction * size).astype(np.int64)
            return Times(np.where(np.isnan(values), np.datetime64("NaT"), moments.view("M8[ns]")))
    return Times(values)


def _from_text(values: pd.Index, column: Column, reading: Reading) -> np.ndarray:
    given = reading.date_format
    if values.str.fullmatch(r"\d{4}-W\d\d").all():  # No format reads a week without its day.
        values, given = values + "-1", "%G-W%V-%u"
    if given is None and (_end_in_years(values) or not values.str.match(_CLEAR).all()):
        value = values[values.str.match(_CLEAR).argmin()]
        raise ValueError(f"{value!r} in column {column} is not a clear time; set date_format")
    readings, problem = [], "some have the day first and some the month"
    year_first = re.match(r"\d{4}\D|\d{8}T", values[0])
    orders = [False]
    if not (year_first or given):
        leading = values.str.extract(r"^(\d\d?)\D(\d\d?)\D").astype(float)
        orders = [dayfirst for dayfirst in (False, True) if not (leading[int(dayfirst)] > 12).any()]
    for dayfirst in orders:
        try:
            with warnings.catch_warnings(action="ignore"):
                guess = None if year_first else guess_datetime_format(values[0], dayfirst)
                form = given or guess or "mixed"
                times = pd.to_datetime(values, format=form, dayfirst=dayfirst, utc=True)
            readings.append(times.tz_convert(None).as_unit("ns").to_numpy())
        except ValueError as error:
            problem = str(error).partition(". You might")[0].splitlines()[0]
    if not readings:
        raise ValueError(f"column {column} does not read as times ({problem}); set date_format")
    # Without calendar periods, only the order matters.
    first, last = (each if reading.period else np.argsort(each) for each in (readings * 2)[:2])
    if (first != last).any():
        raise ValueError(
            f"dates such as {values[(readings[0] != readings[-1]).argmax()]!r} in column {column} "
            "could be day first or month first; set date_format, such as '%d/%m/%Y'"
        )
    return readings[0]
