"""A request's time, however it is given."""

from datetime import UTC, date, datetime, timedelta
from numbers import Real
from typing import Any
from zoneinfo import ZoneInfo

from rankgym.calendars import Calendar

_SKEW = timedelta(seconds=1)  # Threads may pass each other between reading the time and ranking.
_EARLIEST_SECOND = 1e8  # A smaller number is more likely a date, such as 20260101, than 1973.
_LATEST_SECOND = 1e11  # A larger Unix time is in milli-, micro- or nanoseconds.


def read_moment(time: Any, calendar: Calendar, last: datetime | None) -> datetime:
    """`time` in UTC. One with no offset is local; of two such, it is the one not before `last`."""
    if isinstance(time, float | Real) and not isinstance(time, bool) and abs(float(time)) < 1e20:
        if (seconds := float(time)) < _EARLIEST_SECOND:
            raise ValueError(f"{time} is too small for a Unix time; give a date as ISO 8601 text")
        while seconds >= _LATEST_SECOND:
            seconds /= 1000
        return datetime.fromtimestamp(seconds, UTC)
    moment = time if type(time) is datetime else _parsed(time)
    if moment.tzinfo is not None:
        return moment.astimezone(UTC)
    zone = ZoneInfo(calendar.timezone)
    first, second = (moment.replace(tzinfo=zone, fold=fold).astimezone(UTC) for fold in (0, 1))
    is_date = type(time) is date or (isinstance(time, str) and len(time) <= len("2025-01-01"))
    if first > second and not is_date:
        raise ValueError(f"the time {moment} does not exist in {zone}: the clocks skip it")
    return second if moment.fold or (last and first < last - _SKEW) else first


def next_moment(time: Any, calendar: Calendar, last: datetime | None) -> datetime:
    """The time of the request after the one at `last`. None is now."""
    moment = datetime.now(UTC) if time is None else read_moment(time, calendar, last)
    if last and moment <= last - _SKEW:
        raise ValueError(
            f"the time runs backwards: {calendar.local(moment)} is before the last request's, "
            f"{calendar.local(last)}"
        )
    return max(moment, last) if last else moment


def _parsed(time: Any) -> datetime:
    import pandas as pd

    try:
        stamp = pd.Timestamp(datetime.fromisoformat(time) if isinstance(time, str) else time)
    except (ValueError, TypeError):
        stamp = pd.NaT
    if stamp is pd.NaT:
        raise ValueError(f"time must be a datetime, ISO 8601 text or a Unix time, not {time!r}")
    return stamp.to_pydatetime(warn=False)
