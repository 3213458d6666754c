"""A live period: its running totals, its goals, and the times that fall in it."""

import copy
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta
from numbers import Real
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from rankgym._core.calendars import Calendar
from rankgym._core.checks import check_array, check_count, listing
from rankgym.envs.accounting import Accounts, close_period, new_accounts, open_period
from rankgym.problem import Problem
from rankgym.solvers.objective import target_so_far
from rankgym.tasks.constraints import per_constraint

_STORED, _TIMES = (
    ("amounts", "exposure", "present", "supply", "step", "period"),
    ("start", "end", "last"),
)
_SKEW = timedelta(seconds=1)  # Threads may pass each other between reading the time and ranking.
_EARLIEST_SECOND = 1e8  # A smaller number is more likely a date, such as 20260101, than 1973.
_LATEST_SECOND = 1e11  # A larger Unix time is in milli-, micro- or nanoseconds.


@dataclass
class Period:
    """One period of a live ranker."""

    accounts: Accounts  # with one row
    prices: np.ndarray  # (m,), behind the last ranking
    start: datetime | None = None  # these three under a calendar, once a request has come
    end: datetime | None = None
    last: datetime | None = None

    @classmethod
    def first(cls, problem: Problem) -> "Period":
        return cls(new_accounts(problem.spec, 1), np.zeros(problem.n_constraints))

    @property
    def step(self) -> int:
        return int(self.accounts.step[0])

    @property
    def targets(self) -> np.ndarray:
        return target_so_far(
            self.accounts.amounts[0], self.accounts.shares, self.accounts.supply[0]
        )

    def following(self, problem: Problem) -> "Period":
        """The next period. In a season, the groups that fell short in this one have left."""
        following, number = Period.first(problem), int(self.accounts.period[0]) + 1
        if number < problem.season:
            close_period(closed := copy.deepcopy(self.accounts), 0, True)
            following.accounts.present[:] = closed.present
            open_period(following.accounts, 0, number)
        return following

    def holds(self, moment: datetime) -> bool:
        return self.start is not None and self.end is not None and self.start <= moment < self.end

    def clock(self, problem: Problem, moment: datetime | None) -> tuple[float, int, int]:
        """The share of the period gone, the weekday and the hour, for a request at `moment`."""
        if not (problem.calendar and moment and self.start and self.end):
            return self.step / problem.horizon, 0, 0
        local = problem.calendar.local(moment)
        return (moment - self.start) / (self.end - self.start), local.weekday(), local.hour

    def parts(self) -> dict[str, Any]:
        """For a file."""
        parts = {name: getattr(self.accounts, name)[0] for name in _STORED}
        parts |= {name: parts[name].item() for name in ("supply", "step", "period")}
        parts |= {"shares": self.accounts.shares, "prices": self.prices}
        return parts | {name: (time := vars(self)[name]) and time.isoformat() for name in _TIMES}

    @classmethod
    def from_parts(cls, parts: dict[str, Any], problem: Problem) -> "Period":
        """Undo `parts`. Format 1 has only the step and the exposure."""
        period, shape = cls.first(problem), problem.targets.shape
        parts = period.parts() | parts | {"step": parts["step"], "exposure": parts["exposure"]}
        for name, most in (("step", problem.horizon), ("period", max(problem.season - 1, 0))):
            check_count(name, parts[name], least=0)
            if parts[name] > most and not (name == "step" and problem.calendar):
                raise ValueError(f"its {name} is {parts[name]}, which is past {most}")
        accounts = period.accounts._replace(shares=check_array("shares", parts["shares"], shape))
        for name, values in ((name, getattr(accounts, name)) for name in _STORED):
            values[0] = check_array(name, parts[name], values.shape[1:])
        check_array("prices", np.nan_to_num(parts["prices"]), shape)
        times = (parts[name] and datetime.fromisoformat(parts[name]) for name in _TIMES)
        return cls(accounts, parts["prices"], *times)


def with_new_goals(problem: Problem, targets: Any, share: Any, cost: Any) -> Problem:
    """A target keeps its kind, an amount or a share: that is what the controller has learned."""
    names, shares = np.array(problem.names), problem.spec.shares
    amounts, new_shares, costs = (
        per_constraint(keyword, given, problem.names)
        for keyword, given in (("targets", targets), ("share", share), ("cost", cost))
    )
    if (wrong := ~np.isnan(amounts) & (shares != 0)).any():
        raise ValueError(f"the targets of {listing(names[wrong])} follow the traffic; give a share")
    if (wrong := ~np.isnan(new_shares) & (shares == 0)).any():
        raise ValueError(f"the targets of {listing(names[wrong])} are amounts; give targets")
    if (np.abs(new_shares) > 1).any() or (new_shares == 0).any():
        raise ValueError("share is a fraction of all exposure: at most 1, and not 0")
    if (costs < 0).any():
        raise ValueError("cost must not be negative")
    new_shares = np.where(np.isnan(new_shares), shares, new_shares)
    growth = np.divide(new_shares, shares, out=np.ones(len(shares)), where=shares != 0)
    return replace(
        problem,
        targets=np.where(np.isnan(amounts), growth * problem.targets, amounts),
        shares=None if problem.shares is None else new_shares,
        cost=np.where(np.isnan(costs), problem.cost, costs),
    )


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
