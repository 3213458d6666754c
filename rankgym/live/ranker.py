"""The live ranker: one request after another, with each period's exposure counted."""

import copy
import os
import threading
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from rankgym._core.checks import listing
from rankgym.controllers.adapters import note_feedback
from rankgym.controllers.base import Controller, Hindsight
from rankgym.controllers.decisions import RANKINGS
from rankgym.controllers.files import write_controller
from rankgym.live.buffers import RequestBuffers, shape_for
from rankgym.live.period import Period, next_moment, read_moment, with_new_goals
from rankgym.live.requests import Catalogue, Request
from rankgym.problem import Problem

if TYPE_CHECKING:
    import pandas as pd


class LiveRanker:
    """Ranks one request after another, and counts each period's exposure. Threads may share it.

    A new period begins by the clock if the task has calendar periods, and else after `horizon`
    rankings. A call that raises an error changes nothing.

    Args:
        controller: A controller or a trained agent.
        deterministic: Whether to show a lottery's best member in place of a draw.
    """

    def __init__(self, controller: Controller, deterministic: bool = True) -> None:
        if isinstance(controller, Hindsight):
            raise ValueError(f"{type(controller).__name__} needs the episode's data in advance")
        if not isinstance(controller, Controller):
            raise ValueError(f"expected a controller or an agent, not {type(controller).__name__}")
        if controller.privileged:
            raise ValueError("informed is told a simulated law, so it cannot run live")
        check_can_go_live(controller.problem)
        self.problem = self.next_problem = controller.problem.with_flags(True)
        self.rng, self.deterministic = copy.deepcopy(controller.rng), deterministic
        self.controller = controller.changed(problem=self.problem, form=RANKINGS, rng=self.rng)
        self.params, self.period = controller.params, Period.first(self.problem)
        self.previous: Period | None = None
        self.memory = self.controller.blank_memory()[None].copy()
        self._catalogue, self._lock = Catalogue(self.problem), threading.RLock()
        self._buffers: dict[tuple[Any, ...], RequestBuffers] = {}

    @property
    def step(self) -> int:
        """The rankings made in this period."""
        return self.period.step

    @property
    def exposure(self) -> np.ndarray:
        """Each constraint's exposure in this period."""
        return self.period.accounts.exposure[0].copy()

    def rank(
        self, scores: Any, groups: Any = None, time: Any = None, full: bool = False
    ) -> np.ndarray:
        """The items to show, best first, down to the cutoff. They are booked as shown.

        Args:
            scores: A dict or a Series by item id, which gives back those ids; or an array, which
                gives indices. An id may be new. A score of -inf marks an item as unavailable.
            groups: A dict from id to a group or a list of groups, or a list in the scores' order.
                An item that it leaves out has the groups that it had in the data; a new one, none.
            time: Under calendar periods: a datetime, ISO 8601 text or a Unix time. By default now.
            full: Also return the items beyond the cutoff, in order of score.
        """
        request = self._catalogue.read(scores, groups)
        with self._lock:
            period, moment = self._period_for(time)
            opens = period is not self.period
            problem = self.next_problem if opens else self.problem
            buffers, accounts = self._filled(problem, request), period.accounts
            starts_episode = opens and not accounts.period[0]
            memory = (
                self.controller.blank_memory()[None] if starts_episode else self.memory
            ).copy()
            supply, rng = buffers.supply(), None if self.deterministic else self.rng
            clock = period.clock(problem, moment)
            ranking, prices = buffers.decide(accounts, clock, supply, memory, rng)
            # Nothing has changed so far, and nothing fails from here on.
            shown = ranking[: problem.spec.depth]
            self._book(buffers, shown, 1, period, memory, supply, steps=1)
            period.prices = np.nan * period.prices if prices is None else prices[0].copy()
            if opens:
                self._end_period()
            self.period, self.memory, period.last = period, memory, moment
        if full:
            rest = ranking[len(shown) :]
            shown = np.append(shown, rest[np.lexsort([rest, -request.relevance[rest]])])
        return request.ids_at(shown)

    def correct(
        self, scores: Any, ranking: Any, shown: Any = (), groups: Any = None, time: Any = None
    ) -> None:
        """Take back a ranking that was not shown as it was made.

        Args:
            scores: As they were given to `rank`.
            ranking: What `rank` returned.
            shown: What was shown in its place, best first. By default nothing.
            groups: As they were given to `rank`.
            time: As it was given to `rank`: in this period, the default, or in the one before.
        """
        request = self._catalogue.read(scores, groups)
        booked, real = _slots_of(ranking, request), _slots_of(shown, request)
        with self._lock:
            period, buffers = self._period_at(time), self._filled(self.problem, request)
            memory = self.memory if period is self.period else None
            self._book(buffers, booked, -1, period, memory, -buffers.supply())
            buffers.scores[0, np.setdiff1d(np.arange(buffers.scores.shape[1]), real)] = -np.inf
            self._book(buffers, real, 1, period, memory, buffers.supply())

    def click(self, item: Any, groups: Any = None, time: Any = None) -> None:
        """Book a click, however late it comes. Only for a task with `progress="clicks"`.

        Args:
            item: The id, or the index, that `rank` returned.
            groups: As they were given to `rank`; or just this item's group.
            time: When the item was shown: in this period, the default, or in the one before.
        """
        if not self.problem.clicks:
            raise ValueError("clicks count only on a task with progress='clicks'")
        items = self._catalogue.find_clicked(item)
        groups = groups if groups is None or hasattr(groups, "keys") else [groups]
        (table,), (weights,) = self._catalogue.memberships.of(items, [item], groups)
        with self._lock:
            period = self._period_at(time)
            period.accounts.exposure[0, table[table >= 0]] += weights[table >= 0]
            if period is self.period:
                note_feedback(self.controller, self.memory, items, np.ones(1), np.zeros(1))

    def set_targets(self, targets: Any = None, share: Any = None, cost: Any = None) -> None:
        """Set goals for the next period and those after it. Groups left out keep theirs.

        Args:
            targets: Amounts: one number, one for each group, or a dict by group.
            share: Shares of all exposure, for the targets that follow the traffic.
            cost: For each unit of unmet exposure.
        """
        with self._lock:
            self.next_problem = with_new_goals(self.next_problem, targets, share, cost)

    def status(self, previous: bool = False) -> "pd.DataFrame":
        """A row for each group: its `exposure`, its `target`, and the last `price` paid for it.

        Args:
            previous: Show the period before the one of the last request.
        """
        import pandas as pd

        with self._lock:
            if (period := self.previous if previous else self.period) is None:
                raise ValueError("no period has ended yet")
            exposure = period.accounts.exposure[0]
            columns = {"exposure": exposure, "target": period.targets, "price": period.prices}
            return pd.DataFrame(columns, pd.Index(self.problem.names, name="group"), copy=True)

    def reset(self) -> None:
        """Begin a new period now; in a season, its first."""
        with self._lock:
            self._end_period()
            self.period = Period.first(self.problem)
            self.memory = self.controller.blank_memory()[None].copy()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the controller and its counts to the file `path`, for `rankgym.load_controller`."""
        with self._lock:
            goals = self.next_problem
            extras = self.period.parts() | {
                "state": self.memory,
                "draws": self.rng.bit_generator.state,
                "deterministic": self.deterministic,
                "previous": self.previous and self.previous.parts(),
                "next": {"targets": goals.targets, "shares": goals.shares, "cost": goals.cost},
            }
            write_controller(Path(path), self.controller.stored()._replace(extras=extras))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_lock": None, "_buffers": {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.RLock())
        self.memory = self.memory.copy()  # joblib hands over large arrays as read-only maps.

    def _period_for(self, time: Any) -> tuple[Period, datetime | None]:
        """The period of a request at `time`, a new one if the request opens it; and its moment."""
        period, calendar, moment = self.period, self.problem.calendar, None
        if calendar is None:
            _refuse_time(time)
            goes_on = period.step < self.problem.horizon
        else:
            goes_on = period.holds(moment := next_moment(time, calendar, period.last))
        if not period.step:
            period = Period.first(self.next_problem)
        elif not goes_on:
            period = period.following(self.next_problem)
        if calendar and moment and period is not self.period:
            period.start, period.end = calendar.bounds(moment)
        return period, moment

    def _period_at(self, time: Any) -> Period:
        """The period in which something was shown at `time`."""
        calendar = self.problem.calendar
        if not self.period.step:
            raise ValueError("nothing has been ranked in this period")
        if calendar is None or time is None:
            _refuse_time(time)
            return self.period
        moment = read_moment(time, calendar, None)
        for period in (self.period, self.previous):
            if period and period.holds(moment):
                return period
        raise ValueError(
            f"the time {calendar.local(moment)} is not in the last request's period or in the "
            "one before; give the time at which the ranking was made"
        )

    def _end_period(self) -> None:
        """Keep the running period as the previous one, and take up any new goals."""
        if self.period.step:
            self.previous = self.period
        if self.next_problem is not self.problem:
            self.problem, self._buffers = self.next_problem, {}
            self.controller = self.controller.with_problem(self.problem)

    def _filled(self, problem: Problem, request: Request) -> RequestBuffers:
        key = problem, *shape_for(self.controller, request)
        if (buffers := self._buffers.get(key)) is None:
            controller = self.controller.with_problem(problem)
            buffers = self._buffers[key] = RequestBuffers(controller, *key[1:])
        buffers.fill(request)
        return buffers

    def _book(
        self,
        buffers: RequestBuffers,
        slots: np.ndarray,
        sign: int,
        period: Period,
        memory: np.ndarray | None,
        supply: float,
        steps: int = 0,
    ) -> None:
        """Book the `slots` as shown, or with a `sign` of -1 take that back."""
        slots, clicks = slots[: self.problem.spec.depth], self.problem.clicks
        buffers.book(period.accounts, slots, 0 if clicks else sign, supply, steps)
        if clicks and memory is not None:  # Only `click` counts towards the targets.
            views = self.problem.exposure_weights[: len(slots)].astype(np.float32).astype(float)
            expected = sign * views * np.maximum(buffers.scores[0, slots].astype(np.float32), 0)
            items = buffers.situation.items[0, slots]
            note_feedback(self.controller, memory, items, np.zeros(len(slots)), expected)


def check_can_go_live(problem: Problem) -> None:
    """Refuse a problem whose progress a service could not count."""
    if problem.estimated and problem.impact and not problem.clicks:
        raise ValueError(
            "with truth, progress='impact' counts the true relevance, which a live ranker never "
            "sees; use progress='clicks' and report each click, or leave out truth to count the "
            "scores' own impact"
        )


def _slots_of(ids: Any, request: Request) -> np.ndarray:
    listed = np.flatnonzero(request.relevance > -np.inf).tolist()
    slots, ids = {request.ids[slot]: slot for slot in listed}, list(ids)
    if unknown := [each for each in ids if each not in slots]:
        raise ValueError(f"the request has no score for {listing(unknown)}")
    if len(set(ids)) < len(ids):
        raise ValueError("a ranking repeats an item")
    return np.array([slots[each] for each in ids], np.int64)


def _refuse_time(time: Any) -> None:
    if time is not None:
        raise ValueError("this task's periods are counted in requests, so it takes no time")
