"""The live ranker: one request after another, with each period's exposure counted."""

import copy
import os
import uuid
import weakref
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from rankgym._core.checks import check_count, check_number, listing
from rankgym.controllers.adapters import note_feedback
from rankgym.controllers.base import Controller, Hindsight
from rankgym.controllers.decisions import RANKINGS
from rankgym.controllers.files import write_over_no_counts
from rankgym.live.books import Books, is_near_the_clock, numbered, refuse_time
from rankgym.live.buffers import RequestBuffers, shape_for
from rankgym.live.newcomers import newcomers_bonuses
from rankgym.live.period import ELSEWHERE, GROUPS, Period, widened
from rankgym.live.promises import Promise, amended
from rankgym.live.requests import Catalogue, Request
from rankgym.live.saving import books_as_parts, serve_alone
from rankgym.live.status import status_of
from rankgym.live.tickets import find_ranking, fingerprint, new_ticket, page_of, period_on
from rankgym.live.times import read_moment
from rankgym.problem import Problem
from rankgym.tasks.constraints import per_constraint

if TYPE_CHECKING:
    import pandas as pd

    from rankgym.live.sharing import Sharing


class LiveRanker:
    """Ranks one request after another, and counts each period's exposure. Threads may share it.

    A new period begins by the clock if the task has calendar periods, and else after `horizon`
    rankings. A call that raises an error changes nothing. It is a context manager, which closes it.

    Args:
        controller: A controller or a trained agent.
        deterministic: Whether to show a lottery's best member in place of a draw.
        ledger: `sqlite:///PATH` or `postgresql://...`, where several processes share their books.
    """

    def __init__(
        self, controller: Controller, deterministic: bool = True, ledger: str | None = None
    ) -> None:
        if isinstance(controller, Hindsight):
            raise ValueError(f"{type(controller).__name__} needs the episode's data in advance")
        if not isinstance(controller, Controller):
            raise ValueError(f"expected a controller or an agent, not {type(controller).__name__}")
        if controller.privileged:
            raise ValueError("informed is told a simulated law, so it cannot run live")
        if deterministic not in (True, False):  # It may be a URL with a password.
            raise ValueError("deterministic must be True or False; give a ledger as ledger=URL")
        check_can_go_live(controller.problem)
        if controller.problem.sample_rate < 1:
            controller = controller.at_full_traffic()
        problem = controller.problem.with_flags(True)
        self.rng, self.deterministic = copy.deepcopy(controller.rng), deterministic
        self.controller = controller.changed(problem=problem, form=RANKINGS, rng=self.rng)
        self.params, self.books = controller.params, Books(problem, self.controller.blank_memory())
        self._catalogue = Catalogue(problem, self.books.groups)
        self._buffers: dict[tuple[Any, ...], RequestBuffers] = {}
        self.source = uuid.uuid4().hex  # its file; or else what its forks have in common
        self.files: dict[str, bytes] = {}  # the checksum of each, as this ranker last knew it
        self._sharing: Sharing | None = None
        self._claim: tuple[int, Any] = 0, None  # by this process, on serving from its source
        self._is_closed = False
        if ledger is not None:
            self.share(ledger)

    def share(self, ledger: str) -> None:
        """Keep the books in this `ledger` from now on, with the counts so far."""
        from rankgym.live.sharing import Sharing  # SQLAlchemy is slow to import.

        if self._sharing:
            raise ValueError("this ranker has a ledger already")
        self._sharing = Sharing(self.books, ledger)
        weakref.finalize(self, self._sharing.abandon)

    @property
    def problem(self) -> Problem:
        """The model's problem, with this period's promises."""
        return self._current().problem

    @property
    def step(self) -> int:
        """The rankings made in this period, by all workers."""
        return self._current().step

    @property
    def exposure(self) -> np.ndarray:
        """Each group's exposure in this period, in the order of `status`."""
        return self._current().accounts.exposure[0].copy()

    def rank(
        self, scores: Any, groups: Any = None, time: Any = None, full: bool = False
    ) -> np.ndarray:
        """The items to show, best first, down to the cutoff. They are booked as shown.

        Args:
            scores: A dict or a Series by item id, which gives back those ids; or an array, which
                gives indices. An id may be new. A score of -inf marks an item as unavailable.
            groups: A dict from id to a group or a list of groups, or a list in the scores' order.
                An item that it leaves out has the groups that it had in the data; a new one, none.
            time: Under calendar periods: a datetime, text or a Unix time. By default now.
            full: Also return the items beyond the cutoff, in order of score.

        Returns:
            An array, whose attribute `ticket` is for `correct` and `click`.
        """
        books, sharing, moment = self.books, self._sharing, self.books.moment_of(time)
        self._check_open()
        if not sharing and self._claim[0] != os.getpid() and is_near_the_clock(moment):
            self._claim = os.getpid(), serve_alone(self.source)
        has_synced = sharing and sharing.before_request(moment)
        request = self._catalogue.read(scores, groups)
        with books.lock:
            period = books.for_request(moment)
            buffers = self._filled(period, request)
            memory, supply = period.memory.copy(), buffers.supply(period)
            bonuses = self._bonuses(period, moment, request)
            rng = None if self.deterministic else self.rng
            ranking, prices = buffers.decide(
                period, period.clock(moment), supply, bonuses, memory, rng
            )
            # Nothing has changed so far, and nothing fails from here on.
            shown, period.memory = ranking[: period.problem.spec.depth], memory
            buffers.book(period, shown, supply)
            period.prices[: period.problem.n_constraints] = np.nan if prices is None else prices[0]
            if bonuses is not None:
                period.prices[period.problem.n_constraints :] = bonuses
            if period.problem.clicks:
                self._expect_clicks(period, buffers, shown, 1)
            ticket = new_ticket(period)
            period.rankings.append((hash(fingerprint(request, shown)), moment, ticket))
            books.served(period, moment)
        if sharing and has_synced:
            sharing.after_request()
        if full:
            rest = ranking[len(shown) :]
            shown = np.append(shown, rest[np.lexsort([rest, -request.relevance[rest]])])
        return page_of(request.ids_at(shown), ticket)

    def correct(
        self,
        scores: Any,
        ranking: Any,
        shown: Any = (),
        groups: Any = None,
        time: Any = None,
        ticket: str | None = None,
    ) -> None:
        """Take back a ranking that was not shown as it was made. Sent again, it changes nothing.

        Args:
            scores: As they were given to `rank`.
            ranking: What `rank` returned, or its ids.
            shown: What was shown in its place, best first. By default nothing.
            groups: As they were given to `rank`.
            time: As it was given to `rank`, if there is no ticket.
            ticket: The ranking's, if only its ids are given.
        """
        request, books = self._catalogue.read(scores, groups), self.books
        depth = books.problem.spec.depth
        booked, real = (_slots_of(ids, request)[:depth] for ids in (ranking, shown))
        mark = fingerprint(request, booked)
        with books.lock:
            ticket = ticket or getattr(ranking, "ticket", None)
            period, *_ = periods = self._periods_for(ticket, time)
            if not (event := ticket):
                calendar = books.problem.calendar
                moment = read_moment(time, calendar) if calendar and time is not None else None
                period, event, ticket = find_ranking(periods, mark, moment)
            if not period.events.isdisjoint((event, ticket)):
                return
            buffers = self._filled(period, request)
            change = -buffers.counts_of(period, booked)
            buffers.keep_only(real)
            change += buffers.counts_of(period, real)
            # Where the ranking was another worker's, its counts may not have been read yet.
            if not self._sharing or period.writer in (ticket or ""):
                period.keep_above_zero(change, books.can_fall)
            period.events.add(ticket or event)
            self._change(period, event, change)
            if period.problem.clicks:
                buffers.fill(request)
                self._expect_clicks(period, buffers, booked, -1)
                self._expect_clicks(period, buffers, real, 1)

    def click(self, item: Any, groups: Any = None, time: Any = None, ticket: Any = None) -> None:
        """Book a click, however late it comes. Only for a task with `progress="clicks"`.

        Args:
            item: The id, or the index, that `rank` returned.
            groups: As they were given to `rank`; or just this item's group.
            time: When the item was shown, if there is no ticket.
            ticket: The ranking's, or the ranking itself. With it, a click counts only once.
        """
        if not self.books.problem.clicks:
            raise ValueError("clicks count only on a task with progress='clicks'")
        items = self._catalogue.find_clicked(item)
        groups = groups if groups is None or hasattr(groups, "keys") else [groups]
        (table,), (weights,) = self._catalogue.memberships.of(items, [item], groups)
        ticket = getattr(ticket, "ticket", ticket)
        with self.books.lock:
            periods = self._periods_for(ticket, time)
            period = next((each for each in periods if items[0] in each.shown), periods[0])
            event = ticket and f"{ticket}/{self._catalogue.name_of(item, items[0])}"
            if event not in period.events:
                change = np.zeros(len(period.own))
                change[GROUPS][table[table >= 0]] = weights[table >= 0]
                self._change(period, event, change)
                note_feedback(self.controller, period.memory, items, np.ones(1), np.zeros(1))

    def set_targets(
        self, targets: Any = None, share: Any = None, cost: Any = None, now: bool = False
    ) -> None:
        """Change promises from the next period on, for every worker. Groups left out keep theirs.

        Args:
            targets: Amounts: one number, one for each group, or a dict by group.
            share: Shares of all exposure, for the targets that follow the traffic.
            cost: For each unit of unmet exposure.
            now: Change them in this period too.
        """
        books = self._synced()
        with books.lock:
            given, changes = [books.groups.respelt(each) for each in (targets, share, cost)], []
            for since in books.changes_from(books.since(now)):
                changes += amended(books.terms(since), books.problem, since, *given)
        self._promise(changes)

    def add_promise(
        self,
        group: Any,
        target: float | None = None,
        share: float | None = None,
        cost: float | None = None,
        now: bool = True,
    ) -> None:
        """Promise exposure to a group that the model was not fitted for. It counts from now on.

        Args:
            group: Its name in `rank`'s `groups`, or in the log's column of groups.
            target: An amount in each period.
            share: Or a share of all exposure.
            cost: For each unit that is unmet. By default the highest of the model's.
            now: False begins with the next period.
        """
        if (target is None) == (share is None):
            raise ValueError("give a promise either a target or a share")
        check_number("target", target)
        check_number("share", share, below=1)
        check_number("cost", cost)
        books, name = self._synced(), self.books.groups.checked(group)
        if books.groups.find(name) in range(books.problem.n_constraints):
            raise ValueError(f"the model knows {name!r}; change its promise with set_targets")
        terms = float(target or 0), float(share or 0), books.usual_cost if cost is None else cost
        with books.lock:
            promise, period = (
                Promise(uuid.uuid4().hex, name, books.since(now), *terms),
                books.current(),
            )
            if books.groups.find(name) < 0 and now:
                done = period.share_done(books.now())
                promise = promise._replace(first_period=period.key, first_share=done)
        self._promise([promise])

    def cancel_promise(self, group: Any, now: bool = True) -> None:
        """Owe a `group` nothing more: from `now` on, or else from the next period."""
        books = self._synced()
        with books.lock:
            if (j := books.groups.find(group)) < 0:
                raise ValueError(f"{group!r} has no promise; known: {listing(books.groups.names)}")
            since = books.since(now)
            cancelled = books.terms(since)[j].changed(since, is_cancelled=True)
        self._promise([cancelled])

    def set_counts(self, exposure: Any, requests: int | None = None, period: Any = None) -> None:
        """Give a period what another system has counted in it. Giving that again replaces it.

        Args:
            exposure: A dict by group, or one number for each.
            requests: How many that system ranked. By default as many as usually come by now.
            period: As for `status`. By default this one.
        """
        self._check_open()
        books = self._synced()
        with books.lock:
            chosen, problem = self._named(period), books.problem
            names = tuple(books.groups.names)
            amounts = np.nan_to_num(
                per_constraint("exposure", books.groups.respelt(exposure), names)
            )
            if (amounts[~books.can_fall] < 0).any():
                raise ValueError("exposure must not be negative")
            if requests is None:
                usual = problem.horizon * chosen.share_done(books.now())
                counted = chosen.step - int(chosen.others.get(ELSEWHERE, [0])[0])
                requests = max(round(usual) - counted, 0)
            check_count("requests", requests, least=0)
            counts = np.array([requests, requests * problem.usual_supply, *amounts])
            books.keep(chosen).others[ELSEWHERE], books.latest = counts, books.latest or chosen
            books.add_up(chosen)
            if self._sharing:
                self._sharing.give(chosen, ELSEWHERE, counts)
        self._synced()

    def status(self, previous: bool = False, period: Any = None) -> "pd.DataFrame":
        """A row for each group: its `exposure`, its `target`, its last `price`, and a `forecast`.

        Args:
            previous: Show the period before this one.
            period: Show the period that holds this date or time; or with this number, from 0.
        """
        books = self._synced()
        with books.lock:
            chosen = self._named(period)
            if previous:
                if (before := books.before(chosen.key)) is None:
                    raise ValueError("no period has ended yet")
                chosen = before
        if self._sharing and not chosen.is_read:
            self._sharing.sync(strict=True, also=[chosen])
        with books.lock:
            return status_of(books, chosen)

    def reset(self) -> None:
        """Begin a new period now; in a season, its first."""
        if self._sharing:
            raise ValueError("a ledger's periods are shared, so one worker cannot reset them")
        with self.books.lock:
            self.books.start_again()

    def save(self, path: str | os.PathLike[str], force: bool = False) -> None:
        """Write the controller for `rankgym.load_controller`; without a ledger, with its books.

        Args:
            path: The file. One that holds counts which this ranker has not seen is refused.
            force: Replace even such a file.
        """
        with self.books.lock:
            extras = {"draws": self.rng.bit_generator.state, "deterministic": self.deterministic}
            extras = {} if self._sharing else extras | books_as_parts(self.books)
            stored, real = self.controller.stored()._replace(extras=extras), os.path.realpath(path)
            self.files[real] = write_over_no_counts(Path(path), stored, self.files.get(real), force)

    def close(self) -> None:
        """Write what is left to the ledger, and rank no more. If that fails, call it again."""
        if self._sharing and not self._is_closed:
            self._sharing.close()
        self._is_closed, self._claim = True, (0, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        if self._sharing:
            raise ValueError("a ranker with a ledger cannot be copied; load one in each process")
        return vars(self) | {"_buffers": {}, "_claim": (0, None)}

    def _check_open(self) -> None:
        if self._is_closed:
            raise ValueError("this ranker has been closed")

    def _current(self) -> Period:
        if self._sharing:
            self._sharing.wake()
        with self.books.lock:
            return self.books.current()

    def _synced(self) -> Books:
        """The books, as fresh as the ledger can make them."""
        if self._sharing:
            self._sharing.sync(also=[self._current()])
            if not self._current().is_read:  # The others have moved on to another period.
                self._sharing.sync(also=[self._current()])
        return self.books

    def _promise(self, promises: list[Promise]) -> None:
        self._check_open()
        if self._sharing:
            self._sharing.promise(promises)
            self._sharing.sync()
        else:
            with self.books.lock:
                self.books.promise(promises)

    def _named(self, period: Any) -> Period:
        books = self.books
        if period is None:
            return books.current()
        if calendar := books.problem.calendar:
            return books.at(read_moment(period, calendar))
        check_count("period, where periods are counted in requests,", period, least=0)
        return books.period(numbered(period))

    def _periods_for(self, ticket: Any, time: Any) -> list[Period]:
        """Those in which a ranking may have been booked, the likeliest first."""
        books, calendar = self.books, self.books.problem.calendar
        self._check_open()
        if not calendar:
            refuse_time(time)
        if ticket is not None:
            periods = [books.period(period_on(ticket, calendar))]
        elif calendar and time is not None:
            periods = [books.at(read_moment(time, calendar))]
        else:
            periods = list(filter(None, [now := books.current(), books.before(now.key)]))
        if not self._sharing and not (periods := [each for each in periods if each.step]):
            raise ValueError("nothing has been ranked in that period; give the ranking's own time")
        return periods

    def _change(self, period: Period, event: str | None, change: np.ndarray) -> None:
        """Book a correction or a click. A ledger decides whether its `event` is new."""
        books = self.books
        books.keep(period).is_written = False
        if event:
            period.events.add(event)
        if event and self._sharing:
            period.pending[event] = change
        else:
            period.own += widened(change, len(period.own))
        period.add(change, books.can_fall)
        if self._sharing:
            self._sharing.wake()

    def _filled(self, period: Period, request: Request) -> RequestBuffers:
        key = period.problem, *shape_for(self.controller, request)
        if (buffers := self._buffers.get(key)) is None:
            self._buffers = {k: v for k, v in self._buffers.items() if k[0] is period.problem}
            controller = self.controller.with_problem(period.problem)
            buffers = self._buffers[key] = RequestBuffers(controller, *key[1:])
        buffers.fill(request)
        return buffers

    def _bonuses(self, period: Period, moment: datetime | None, request: Request) -> Any:
        if len(self.books.groups.names) == period.problem.n_constraints:
            return None
        done = min(period.share_done(moment) / (1 - self.params.get("reserve", 0)), 1.0)
        return newcomers_bonuses(period, done, request.relevance)

    def _expect_clicks(
        self, period: Period, buffers: RequestBuffers, slots: np.ndarray, sign: int
    ) -> None:
        """Tell the controller's correction how many clicks these `slots` should bring."""
        problem, items = period.problem, buffers.situation.items[0, slots]
        views = problem.exposure_weights[: len(slots)]
        expected = views.astype(np.float32).astype(float) * sign
        expected *= np.maximum(buffers.scores[0, slots].astype(np.float32), 0)
        note_feedback(self.controller, period.memory, items, np.zeros(len(slots)), expected)
        period.shown.update(items.tolist())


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
