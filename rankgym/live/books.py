"""A live ranker's books: the promises, and the periods with their counts."""

import threading
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np

from rankgym._core.calendars import Calendar
from rankgym.envs.accounting import close_period
from rankgym.live.period import Period
from rankgym.live.promises import ALWAYS, Promise, in_force, promises_of, with_terms
from rankgym.live.requests import GroupNames
from rankgym.live.times import read_moment
from rankgym.problem import Problem
from rankgym.tasks.settings import DEFAULT_COST

_NEAR_THE_CLOCK, _GRACE, _TOO_FAR = timedelta(minutes=5), timedelta(hours=1), timedelta(days=32)
_ESTABLISHED = 10  # requests in a row, which one wrong time does not outweigh
_NEARLY_OVER = 0.9  # of a period's usual traffic
_RECENT_PERIODS, _KEPT_PERIODS, _KEPT_BESIDE_A_LEDGER = 3, 400, 40
_NEVER = datetime.min.replace(tzinfo=UTC) + _GRACE


class Books:
    """All that changes as a ranker serves. Hold its `lock` to use it.

    Args:
        problem: The model's.
        blank_memory: Its controller's, for a new period.
    """

    def __init__(self, problem: Problem, blank_memory: np.ndarray) -> None:
        self.problem, self.blank_memory, self.lock = problem, blank_memory, threading.RLock()
        self.groups, self.promises = GroupNames(problem.names), promises_of(problem)
        self.periods: dict[str, Period] = {}
        self.latest: Period | None = None  # that of the last request
        self.last: datetime | None = None  # its time
        self.has_ledger = False
        self.is_live = True  # False while the times that it is given are not the clock's
        self._ended_before = _NEVER  # Periods before this take no more requests.
        self._in_a_row = self._near_in_a_row = 0  # requests in the latest period; near the clock
        self._is_a_service = False  # once it, or a worker on its ledger, has served by the clock
        self._cut_short: Period | None = None  # by `start_again`, just before the latest
        self._came_in_turn = True  # whether the latest period began as the one before it ran out
        self._under_terms = problem
        by_a_negative_score = problem.impact and not problem.clicks
        self._can_fall = problem.layout.has_negative_weight | by_a_negative_score

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, lock=threading.RLock())
        for period in self.periods.values():  # Copies share no arrays, and may be read-only.
            period.own, period.memory = period.own.copy(), period.memory.copy()
        self.take_up()

    # Finding periods.

    def moment_of(self, time: Any) -> datetime | None:
        """That of a request at `time`. One that cannot be right is refused."""
        if (calendar := self.problem.calendar) is None:
            refuse_time(time)
            return None
        now = datetime.now(UTC)
        if time is None:
            return now
        moment = read_moment(time, calendar, self.last)
        furthest = _GRACE if self._near_in_a_row >= _ESTABLISHED else _TOO_FAR
        if moment - max(now, self.last or now) > furthest:
            raise ValueError(f"the time {calendar.local(moment)} is too far in the future")
        if moment < self._ended_before - _GRACE and not is_near_the_clock(moment):
            raise ValueError(
                f"the time runs backwards: {calendar.local(moment)} is in a period that has ended"
            )
        return moment

    def for_request(self, moment: datetime | None) -> Period:
        """The period of a request at this `moment`. A new one is kept once it is `served`."""
        latest, problem = self.latest, self.problem
        if moment:
            return latest if latest and latest.holds(moment) else self.at(moment)
        if latest and latest.step < problem.horizon:
            return latest
        return self.period(self.after(latest.key) if latest else numbered(0))

    def served(self, period: Period, moment: datetime | None) -> None:
        """Note that a request at this `moment` has been booked in the `period`."""
        if period is not (before := self.latest):
            self._came_in_turn = before is None or (
                self.after(before.key) == period.key and before.share_done(self.last) > _NEARLY_OVER
            )
            self.latest, self._in_a_row = self.keep(period), 0
            self._cut_short = None if before else self._cut_short
        self._in_a_row, period.is_written = self._in_a_row + 1, False
        if moment and period.bounds:
            self.last, is_near = moment, is_near_the_clock(moment)
            self._is_a_service |= is_near and self.has_ledger
            self.is_live = is_near or self._is_a_service or self._near_in_a_row >= _ESTABLISHED
            self._near_in_a_row = (self._near_in_a_row + 1) * is_near
            if self._in_a_row == _ESTABLISHED and self._came_in_turn:
                self._ended_before = period.bounds[0]

    def follow(self, period: Period, requests: int, replayed_to: str | None) -> None:
        """Take a hint of which period it is from another worker's counts in this `period`."""
        if not requests:
            return
        if not period.bounds:
            self.latest = period if not self.latest or self.latest.key < period.key else self.latest
        elif replayed_to is None:
            self._is_a_service = self.is_live = True
        elif not (self._in_a_row or self._is_a_service):  # Else it knows what time it is.
            self.is_live, self.last = False, datetime.fromisoformat(replayed_to)

    def notice_the_clock(self) -> None:
        """Books whose last request came in this period or the one before are a service's."""
        if self.last and self.problem.calendar:
            self.is_live |= self.at(datetime.now(UTC)).key <= self.after(self.at(self.last).key)

    def now(self) -> datetime | None:
        """By the clock; or in a replay, the time of the last request."""
        if self.problem.calendar is None:
            return None
        return datetime.now(UTC) if self.is_live else self.last

    def current(self) -> Period:
        """The period that it is `now`."""
        if moment := self.now():
            return self.at(moment)
        return self.latest or self.period(numbered(0))

    def at(self, moment: datetime) -> Period:
        assert self.problem.calendar is not None
        return self.period(self.problem.calendar.bounds(moment)[0].isoformat())

    def after(self, key: str) -> str:
        """The key of the next period."""
        bounds = bounds_of(key, self.problem.calendar)
        return bounds[1].isoformat() if bounds else numbered(int(key) + 1)

    def before(self, key: str) -> Period | None:
        if self._cut_short and key == self.current().key:
            return self._cut_short
        if bounds := bounds_of(key, self.problem.calendar):
            return self.at(bounds[0] - timedelta(microseconds=1))
        return self.period(numbered(int(key) - 1)) if int(key) else None

    def period(self, key: str) -> Period:
        """The one with this `key`, or a new one. In a season, a later one follows on the latest."""
        if period := self.periods.get(key):
            return period
        period = Period(key, bounds_of(key, self.problem.calendar), self.blank_memory[None].copy())
        if (last := self.latest) and last.key < key and last.in_season + 1 < self.problem.season:
            closed = last.accounts._replace(present=last.accounts.present.copy())
            close_period(closed, 0, True)
            period.gone = tuple(np.array(self.groups.names)[~closed.present[0]].tolist())
            period.in_season, period.memory = last.in_season + 1, last.memory.copy()
        self.take_up([period])
        return period

    def keep(self, period: Period) -> Period:
        """Add the `period` to the books, which forget the oldest ones and their rankings."""
        if self.periods.setdefault(period.key, period) is period:
            others = [each for each in self.periods.values() if each not in (period, self.latest)]
            for old in others[:-_RECENT_PERIODS]:
                old.rankings.clear()
                old.shown.clear()
            for old in others[: -_KEPT_BESIDE_A_LEDGER if self.has_ledger else -_KEPT_PERIODS]:
                if old.is_written or not self.has_ledger:
                    del self.periods[old.key]
        return self.periods[period.key]

    def start_again(self) -> None:
        """Begin a new period now, and a new season."""
        ended = self.current()
        if ended.bounds:
            later = self.terms(self.after(ended.key))
            self.promises += [each.changed(ALWAYS) for each in later]
            self._cut_short, self.is_live = self.periods.pop(ended.key, None), True
            self._ended_before, self.latest, self.last = _NEVER, None, None
            self._near_in_a_row = 0
        elif ended.step:
            self.latest = None
            self.latest = self.keep(self.period(self.after(ended.key)))

    # Promises.

    def since(self, now: bool) -> str:
        """The first period of a promise that is made `now`, or from the next period on."""
        if not any(period.step for period in self.periods.values()):
            return ALWAYS
        period = self.current()
        return period.key if now or not period.step else self.after(period.key)

    def changes_from(self, key: str) -> list[str]:
        """This period's `key`, and those of the later ones in which a promise begins."""
        return sorted({key, *(each.since for each in self.promises if each.since > key)})

    def terms(self, key: str) -> list[Promise]:
        """Each group's promise in the period of this `key`."""
        found = {
            self.groups.index[name]: each for name, each in in_force(self.promises, key).items()
        }
        none = Promise("", "", key, 0.0, 0.0, self.usual_cost, is_cancelled=True)
        return [found.get(j, none)._replace(group=name) for j, name in enumerate(self.groups.names)]

    @property
    def usual_cost(self) -> float:
        """For a promise that names none."""
        return float(self.problem.cost.max() or DEFAULT_COST)

    def promise(self, promises: Iterable[Promise]) -> None:
        for promise in promises:
            self.promises.append(promise._replace(group=self.groups.add(promise.group)))
        self.take_up()

    def take_up(self, periods: Iterable[Period] | None = None) -> None:
        """Bring these `periods`, by default all, in line with the promises."""
        for period in self.periods.values() if periods is None else periods:
            terms = self.terms(period.key)
            models = terms[: self.problem.n_constraints]
            # The same problem again lets a ranker keep its buffers.
            if with_terms(self._under_terms, models) is not self._under_terms:
                self._under_terms = with_terms(self.problem, models)
            period.set_terms(self._under_terms, terms)
            self.add_up(period)

    def add_up(self, period: Period) -> None:
        """Set the `period`'s totals from its parts."""
        period.add_up(self.can_fall)

    @property
    def can_fall(self) -> np.ndarray:
        """The groups whose exposure may be negative: under caps, or where scores may be."""
        return np.pad(self._can_fall, (0, len(self.groups.names) - len(self._can_fall)))


def is_near_the_clock(moment: datetime | None) -> bool:
    return moment is not None and abs(moment - datetime.now(UTC)) < _NEAR_THE_CLOCK


def numbered(number: int) -> str:
    """The key of a period that is counted in requests."""
    return f"{number:09}"


def bounds_of(key: str, calendar: Calendar | None) -> tuple[datetime, datetime] | None:
    return calendar.bounds(datetime.fromisoformat(key)) if calendar else None


def refuse_time(time: Any) -> None:
    if time is not None:
        raise ValueError("this task's periods are counted in requests, so it takes no time")
