"""Reading a column of times. Where a date has two readings, it is refused."""

import re
import warnings
from typing import NamedTuple
from zoneinfo import available_timezones

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.tseries.api import guess_datetime_format

from rankgym.datasets.reading import Reading
from rankgym.datasets.tables.columns import MISSING, Column, distinct, first_rows, is_numeric
from rankgym.datasets.tables.numbers import NUMBER, read_numbers

_YEAR, _MONTH = r"(19|20)\d\d", "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
DATE = (
    rf"(?i){_YEAR}-[01]\d|({_YEAR}[-/. ]\d\d?[-/. ]\d\d?|\d\d?[-/. ]\d\d?[-/. ](19|20)?\d\d)"
    rf"([^\d.].*)?|([a-z]+,? )?(\d+[-/. ]+{_MONTH}|{_MONTH} +\d\d?,?)[-/. ]\d\d.*"
)
CLOCK = r"(?i)\d\d?(:\d\d(:\d\d(\.\d+)?)?( ?[AP]M)?| ?[AP]M)( ?(Z|UTC|GMT))?( ?[-+]\d\d?(:?\d\d)?)?"
# A full year, or a short one where custom puts it last.
_CLEAR = r".*\d{4}|\d\d?[/.]\d\d?[/.]\d\d\b|\d\d?[- ][A-Za-z]{3,}[- ]\d\d\b"
_NUMBER_ENDING_IN_A_YEAR = r"(?!(19|20)\d\d[01])\d{1,4}\.?(19|20)\d\d"
_ZONE = r" ?\[?([A-Z][A-Za-z]+/[\w/+-]+|(?<=\[)UTC)\]?$"
_NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_UNIX_SECONDS = 1e8, 5e9  # From 1973 to 2128.


class Times(NamedTuple):
    """Moments (datetime64), times of day (timedelta64) or mere counts (floats). Blank is NaN."""

    values: np.ndarray
    is_local: np.ndarray | bool = False  # those that have no offset from UTC
    zone: str | None = None  # the timezone that they name

    @property
    def are_dates(self) -> bool:
        return not (self.values > self.values.astype("M8[D]")).any()

    def at(self, clock: "Times") -> "Times":
        """These dates at the times of day of `clock`."""
        return Times(self.values + clock.values, self.is_local & clock.is_local, self.zone)


def read_times(column: Column, reading: Reading) -> Times:
    cells, form = column.cells, reading.date_format
    if pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type):
        zone = getattr(cells.type, "tz", None)
        moments = cells.cast(pa.timestamp("ns", zone)).to_numpy()
        return Times(moments, zone is None, _named(zone))
    if pa.types.is_duration(cells.type):
        return Times(cells.to_numpy().astype("timedelta64[ns]"), True)
    if is_numeric(cells) and (form is None or form in _NANOSECONDS):
        return _from_numbers(column, read_numbers([column])[:, 0], form)
    codes, texts = distinct(cells)
    values = pd.Index(texts.to_pandas())
    known = ~values.str.lower().isin(MISSING)
    values = values[known]
    numbers = values.str.fullmatch(f"(?i){NUMBER}").all()
    if numbers and (form in _NANOSECONDS or not (form or _end_in_years(values))):
        return _from_numbers(column, read_numbers([column], markers=MISSING)[:, 0], form)
    found, is_local, zone = _from_text(values, column, reading)
    places = np.where(known, np.cumsum(known) - 1, -1)[codes]  # Blanks take the last.
    is_local = np.append(is_local, True)[places]
    return Times(np.append(found, np.array("NaT", found.dtype))[places], is_local, zone)


def in_utc(times: Times, column: Column, timezone: str | None) -> np.ndarray:
    """The values, with local moments moved to UTC from their own zone or else from `timezone`."""
    timezone = times.zone or timezone or "UTC"
    if timezone == "UTC" or times.values.dtype.kind != "M" or not np.any(times.is_local):
        return times.values
    local = pd.DatetimeIndex(times.values)
    if times.are_dates:  # A date is its day's first moment, whatever the clocks do at midnight.
        placed = local.tz_localize(timezone, np.ones(len(local), bool), "shift_forward")
    else:
        placed = local.tz_localize(timezone, "NaT", "NaT")
    values = np.where(times.is_local, placed.tz_convert(None).to_numpy(), times.values)
    for row in np.flatnonzero(np.isnat(values) & ~np.isnat(times.values)):
        raise ValueError(
            f"line {column.lines[row]}: {pd.Timestamp(times.values[row])} is ambiguous or does not "
            f"exist in {timezone}, where the clocks changed for daylight saving; give times with "
            "their offsets, or set timezone='UTC' to take them as the clock showed them"
        )
    return values


def _named(zone: str | None) -> str | None:
    """The `zone` if it is a place's name, and not a mere offset."""
    return zone if zone and zone != "UTC" and zone in available_timezones() else None


def _end_in_years(values: pd.Index) -> bool:
    return all(re.fullmatch(_NUMBER_ENDING_IN_A_YEAR, value) for value in values)


def _from_numbers(column: Column, values: np.ndarray, unit: str | None) -> Times:
    """Hours of the day, dates such as 20240301, Unix times by their size, or else counts."""
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    if "hour" in column.name.lower() and high <= 24:
        return Times(pd.to_timedelta(values, "h").to_numpy("m8[ns]"), True)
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


def _from_text(values: pd.Index, column: Column, reading: Reading) -> Times:
    zone = None
    if "%Z" not in (reading.date_format or "") and re.search(_ZONE, values[0]):
        zones = values.str.extract(_ZONE)[0].unique()
        zone = _named(zones[0]) if len(zones) == 1 else None
        is_redundant = zone or values[0].endswith("]")  # In brackets, it follows an offset.
        values = values.str.replace(_ZONE, "", regex=True) if is_redundant else values
    if not reading.date_format or values.str.fullmatch(CLOCK).all():
        values = _with_plain_offsets(values)
    if values.str.fullmatch(CLOCK).all():
        values = "1970-01-01 " + values
        since_midnight = _parsed(values, "mixed", False) - np.datetime64(0, "ns")
        return Times(since_midnight, ~_have_offsets(values, "mixed", False))
    return _dates(values, column, reading)._replace(zone=zone)


def _with_plain_offsets(values: pd.Index) -> pd.Index:
    """`GMT+1 (CET)` as `+01:00`: the parsers would read that with the opposite sign."""
    if not values.str.contains(r"(?i)(?:GMT|UTC) ?[-+−]|\)$|−|\d{4} [A-Z]+$").any():
        return values

    def plain(offset: re.Match[str]) -> str:
        return f"{'+' if offset[1] == '+' else '-'}{offset[2]:0>2}:{offset[3] or '00'}"

    # After an offset, the zone's name adds nothing.
    named = r"((?:GMT|UTC|:\d\d|\.\d+) ?[-+−]\d\d?(?::?\d\d)?) (\([^)]*\)|[A-Z]{3,5})$"
    values = values.str.replace(named, r"\1", regex=True).str.replace("(UTC)", "UTC")
    offset = r"(?i)(?:(?:GMT|UTC) ?|(?=−))([-+−])(\d\d?)(?::?(\d\d))?\b"
    return values.str.replace(offset, plain, regex=True)


def _parsed(values: pd.Index, form: str, dayfirst: bool) -> np.ndarray:
    """In UTC where there is an offset, and else as written."""
    times = pd.to_datetime(values, format=form, dayfirst=dayfirst, utc=True)
    return times.tz_convert(None).as_unit("ns").to_numpy()


def _have_offsets(values: pd.Index, form: str, dayfirst: bool) -> np.ndarray:
    """The parser is asked about one value of each shape."""
    shapes, _ = pd.factorize(values.str.replace(r"\d", "0", regex=True))
    answers = []
    for text in values[first_rows(shapes)]:
        with warnings.catch_warnings(action="error", category=FutureWarning):  # An unknown zone.
            has_offset = pd.to_datetime(text, format=form, dayfirst=dayfirst).tzinfo is not None
        if not has_offset and re.search(
            r"[\dM] ?\(?(Z|UTC|GMT)\b", text
        ):  # A format spelled it out.
            has_offset = True
        elif not has_offset and re.search(r":\d\d.*( [A-Z]{3,5}\b|\)$|[-+]\d\d:?\d\d$)", text):
            raise ValueError(f"the zone of {text!r} is not clear; give offsets, read by %z")
        answers.append(has_offset)
    return np.array(answers)[shapes]


def _dates(values: pd.Index, column: Column, reading: Reading) -> Times:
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
                times = _parsed(values, form, dayfirst)
            readings.append(Times(times, ~_have_offsets(values, form, dayfirst)))
        except (ValueError, FutureWarning) as error:
            problem = str(error).partition(". You might")[0].splitlines()[0]
    if not readings:
        raise ValueError(f"column {column} does not read as times ({problem}); set date_format")
    # Without calendar periods, only the order matters.
    first, last = readings[0].values, readings[-1].values
    if (first != last if reading.period else np.argsort(first) != np.argsort(last)).any():
        raise ValueError(
            f"dates such as {values[(first != last).argmax()]!r} in column {column} "
            "could be day first or month first; set date_format, such as '%d/%m/%Y'"
        )
    return readings[0]
