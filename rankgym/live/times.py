"""A live request's time, read as a table's column of times is read."""

import re
from datetime import UTC, date, datetime, timedelta
from numbers import Real
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from rankgym._core.calendars import Calendar, as_moment

_SKEW = timedelta(seconds=1)  # Threads may pass each other between reading the time and ranking.
# The usual forms, which mean the same to the tables' reader, and need not wait for it.
_ISO = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[-+]\d\d:\d\d)?)?")
_SECONDS = 1e9, 1.99e9


def read_moment(time: Any, calendar: Calendar, last: datetime | None = None) -> datetime:
    """`time` in UTC. One with no offset is local; of two such, it is the one not before `last`."""
    moment = time if type(time) is datetime else _parsed(time)
    if moment.tzinfo is not None:
        return moment.astimezone(UTC)
    zone = ZoneInfo(calendar.timezone)
    first, second = (moment.replace(tzinfo=zone, fold=fold).astimezone(UTC) for fold in (0, 1))
    if first > second and moment.time() != datetime.min.time():  # A date names its day.
        raise ValueError(f"the time {moment} does not exist in {zone}: the clocks skip it")
    is_second = moment.fold or (last and first < last - _SKEW <= second)
    return second if is_second and first < second else first


def _parsed(time: Any) -> datetime:
    is_number = isinstance(time, Real) and not isinstance(time, bool)
    for per_second in (1, 1e3, 1e6, 1e9) if is_number else ():
        if _SECONDS[0] <= time / per_second < _SECONDS[1]:
            return datetime.fromtimestamp(time / per_second, UTC)
    try:
        if isinstance(time, str) and _ISO.fullmatch(time):
            return datetime.fromisoformat(time)
        if isinstance(time, date | np.datetime64):
            import pandas as pd

            if (stamp := pd.Timestamp(time)) is not pd.NaT:
                return stamp.to_pydatetime(warn=False)
        elif isinstance(time, str) or is_number:
            return _as_a_table_reads(time)
        cause = "give a datetime, ISO 8601 text or a Unix time"
    except (ValueError, OverflowError) as error:
        cause = f"{str(error).partition('; set date_format')[0]}; give it as ISO 8601 text"
    raise ValueError(f"the time {time!r} cannot be read: {cause}")


def _as_a_table_reads(time: Any) -> datetime:
    import pyarrow as pa

    from rankgym.datasets.reading import Reading
    from rankgym.datasets.tables.columns import Column
    from rankgym.datasets.tables.times import read_times

    cell = time.strip() if isinstance(time, str) else float(time)
    column = Column("time", pa.chunked_array([[cell]]), np.ones(1, int))
    times = read_times(column, Reading(period="day"))
    if times.values.dtype.kind != "M" or np.isnat(times.values[0]):
        raise ValueError("it names no day")
    moment, zone = as_moment(times.values[0]), times.zone and ZoneInfo(times.zone)
    return moment.replace(tzinfo=zone or None) if np.all(times.is_local) else moment
