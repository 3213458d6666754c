"""Calendar periods: which one a moment falls in, and what the clock shows then."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np

from rankgym._core.checks import check_choice

PERIODS = ("hour", "day", "week", "month")


class Clock(NamedTuple):
    """What a policy may know of the time, for each of N moments."""

    elapsed: np.ndarray  # the share of the period gone
    weekday: np.ndarray  # 0 is Monday
    hour: np.ndarray  # 0 to 23


@dataclass(frozen=True)
class Calendar:
    """Periods in local time. A day on which the clocks change has 23 or 25 hours.

    Args:
        period: "hour", "day", "week" (from Monday) or "month".
        timezone: An IANA name, such as "Europe/Berlin".
    """

    period: str
    timezone: str = "UTC"

    def __post_init__(self) -> None:
        check_choice("period", self.period, PERIODS)
        try:
            ZoneInfo(self.timezone)
        except (ZoneInfoNotFoundError, ValueError, TypeError, OSError) as error:
            raise ValueError(
                f"unknown timezone {self.timezone!r}; give a name such as 'Europe/Berlin'"
            ) from error

    def local(self, moment: datetime) -> datetime:
        """An aware `moment` as the local clock shows it."""
        return moment.astimezone(ZoneInfo(self.timezone))

    def name(self, moment: datetime) -> str:
        """What a message calls the period that holds `moment`, such as "the day 2025-05-23"."""
        start = self.local(self.bounds(moment)[0])
        return {
            "hour": f"the hour {start:%Y-%m-%d %H:%M}",
            "day": f"the day {start:%Y-%m-%d}",
            "week": f"the week from {start:%Y-%m-%d}",
            "month": f"the month {start:%Y-%m}",
        }[self.period]

    def bounds(self, moment: datetime) -> tuple[datetime, datetime]:
        """The start and the end, in UTC, of the period that holds the aware `moment`."""
        local, moment = self.local(moment), moment.astimezone(UTC)
        start = local.replace(minute=0, second=0, microsecond=0)
        if self.period == "hour":
            start = moment - (local - start)
            end = start + timedelta(hours=1)
            # Some clocks change by half an hour. The period then runs on to a whole hour.
            early, late = self.local(start).minute, -self.local(end).minute % 60
            return start - timedelta(minutes=early), end + timedelta(minutes=late)
        start = start.replace(hour=0, fold=0)
        if self.period == "month":
            start = start.replace(day=1)
            end = (start + timedelta(days=31)).replace(day=1)
        elif self.period == "week":
            start -= timedelta(days=start.weekday())
            end = start + timedelta(days=7)
        else:
            end = start + timedelta(days=1)
        if end.astimezone(UTC) <= moment:  # The clocks went back over midnight.
            end = end.replace(fold=1)
        return start.astimezone(UTC), end.astimezone(UTC)

    def cut(self, times: np.ndarray) -> np.ndarray:
        """The index of each period's first moment among the rising UTC `times`, then their count.

        A period in which no moment falls is not listed.
        """
        firsts = [0]
        while firsts[-1] < len(times):
            _, end = self.bounds(as_moment(times[firsts[-1]]))
            firsts.append(int(np.searchsorted(times, as_time(end))))
        return np.array(firsts)

    def clock(self, times: np.ndarray) -> Clock:
        """The clock at each of the rising UTC `times`."""
        import pandas as pd

        firsts = self.cut(times)
        bounds = [self.bounds(as_moment(times[first])) for first in firsts[:-1]]
        edges = np.array([[as_time(edge) for edge in pair] for pair in bounds])
        start, end = np.repeat(edges, np.diff(firsts), axis=0).T
        local = pd.DatetimeIndex(times, tz=UTC).tz_convert(self.timezone)
        elapsed = (times.astype(start.dtype) - start) / (end - start)
        return Clock(elapsed, np.array(local.day_of_week, np.int64), np.array(local.hour, np.int64))


def as_moment(time: np.datetime64) -> datetime:
    """A UTC `time` as an aware datetime."""
    return time.astype("datetime64[us]").item().replace(tzinfo=UTC)


def as_time(moment: datetime) -> np.datetime64:
    """An aware `moment` as a UTC time, to the microsecond."""
    return np.datetime64(moment.astimezone(UTC).replace(tzinfo=None), "us")
