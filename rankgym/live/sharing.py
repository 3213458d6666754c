"""Keeping one worker's books in step with a ledger, apart from the requests that it serves."""

import logging
import os
import threading
import time
from concurrent.futures import Future
from contextlib import suppress
from datetime import UTC, datetime
from multiprocessing.util import Finalize
from queue import Empty, SimpleQueue
from typing import Any
from weakref import WeakSet

import numpy as np

from rankgym._core.checks import listing
from rankgym.live.books import Books
from rankgym.live.ledger import Ledger, LedgerError, News
from rankgym.live.period import ELSEWHERE, Period, as_counts, by_name, widened
from rankgym.live.promises import ALWAYS, Promise, promises_of

_LOG = logging.getLogger("rankgym.live")
_INTERVAL = 0.25  # seconds
_WAIT, _WAIT_IN_A_REQUEST, _WAIT_IF_STRICT = 3, 0.5, 20  # seconds
_FINEST_SHARE = 1 / 500  # of a period: in a fast replay, the most that may pass between two syncs
_OPEN: "WeakSet[Sharing]" = WeakSet()


class Sharing:
    """Writes this worker's counts to the ledger at `url`, and reads the others' into `books`.

    Only its own thread talks to the database, so no caller waits on that without a limit.
    """

    def __init__(self, books: Books, url: Any) -> None:
        problem = books.problem
        if problem.season:
            raise ValueError(
                "a season's departures are simulated in one process; it takes no ledger"
            )
        calendar = problem.calendar
        unit = "clicks" if problem.clicks else "impact" if problem.impact else "exposure"
        period = f"{calendar.period} in {calendar.timezone}" if calendar else "number of requests"
        self.books, self.ledger = books, Ledger(url, f"{unit} by {period}")
        self._seen: int | None = None  # the ledger's revision
        self._confirmed: list[Promise] = []
        self._unsent: list[Promise] = []
        self._given: dict[tuple[str, str], np.ndarray] = {}  # others' counts, by period and writer
        self._start_afresh()
        _OPEN.add(self)
        try:
            self._join()
        except BaseException:
            self._unsent, self._given, self._is_abandoned = [], {}, True
            raise

    def _start_afresh(self) -> None:
        self._lock, self._is_abandoned = threading.Lock(), False
        self._waiting: SimpleQueue[Future[None]] = SimpleQueue()
        self._thread: threading.Thread | None = None
        self._is_down = False
        self._last_request = -1.0, time.monotonic()  # the share gone, and when
        self._gone_at_sync = -1.0

    def _join(self) -> None:
        """Bring the ledger the promises that it lacks, and any counts from the model's file."""
        books, promises = self.books, self.books.promises
        brought = {period: period.others for period in books.periods.values()}
        for period in brought:
            period.others = {}
        books.notice_the_clock()
        self.sync(strict=True, also=[books.current()])
        with books.lock:
            for period, by_writer in brought.items():
                for writer, counts in by_writer.items():
                    if period.lacks(writer, counts):
                        self.give(period, writer, counts)
            known = {promise.group for promise in self._confirmed}
            since = books.since(now=True) if known else ALWAYS
            new = [each for each in promises if each.group not in known]
            _compare(promises_of(books.problem), books.terms(books.current().key))
            self.promise([each._replace(since=max(each.since, since)) for each in new])
        self.sync(strict=True, also=[books.current()])
        books.has_ledger = True

    def promise(self, promises: list[Promise]) -> None:
        """Send these `promises` with the next sync. They hold here at once."""
        with self.books.lock:
            self._unsent = self._unsent + promises
            self._take_up_promises()

    def give(self, period: Period, writer: str, counts: np.ndarray) -> None:
        """Count what another `writer` has, and send it with the next sync."""
        self._given[period.key, writer] = self.books.keep(period).others[writer] = counts
        self.books.add_up(period)

    def before_request(self, moment: datetime | None) -> bool:
        """Whether it synced, as it does if a replay's period passes too quickly for the thread."""
        if self._thread is None:  # The books are as old as the fork.
            self.sync(wait=_WAIT_IN_A_REQUEST)
        now, books = time.monotonic(), self.books
        with books.lock:
            period = books.for_request(moment)
            gone = period.clock(moment)[0]
        (before, then), self._last_request = self._last_request, (gone, now)
        is_fast = abs(gone - before) * _INTERVAL > _FINEST_SHARE * (now - then)
        is_far = abs(gone - self._gone_at_sync) >= _FINEST_SHARE or not period.is_read
        by_the_clock = moment and abs((moment - datetime.now(UTC)).total_seconds()) < _INTERVAL
        if self._is_down or by_the_clock or not (is_fast and is_far):
            return False
        self._gone_at_sync = gone
        self.sync(also=[period], wait=_WAIT_IN_A_REQUEST)
        return True

    def after_request(self) -> None:
        """Let the others see a request for which `before_request` synced."""
        self.sync(wait=_WAIT_IN_A_REQUEST)

    def sync(self, strict: bool = False, also: Any = (), wait: float = _WAIT) -> None:
        """Wait for a transaction, which reads the periods in `also` too. If `strict`, raise."""
        with self.books.lock:
            for period in also:
                self.books.keep(period)
        self._waiting.put(done := Future[None]())
        self.wake()
        try:
            done.result(_WAIT_IF_STRICT if strict else wait)
        except TimeoutError:
            self._note(error := LedgerError(f"the ledger {self.ledger.name} does not answer"))
            if strict:
                raise error from None
        except LedgerError:
            if strict:
                raise

    def wake(self) -> None:
        """Make sure that this process has a thread that syncs."""
        with self.books.lock:
            if self._thread is None:
                self._thread = threading.Thread(target=self._run, name="rankgym", daemon=True)
                self._thread.start()
                # Unlike atexit, this also runs in a pool's worker.
                Finalize(None, _close_all, exitpriority=0)

    def _run(self) -> None:
        while True:
            waiting = []
            with suppress(Empty):
                waiting.append(self._waiting.get(timeout=_INTERVAL))
                while True:
                    waiting.append(self._waiting.get_nowait())
            with self._lock:
                if error := self._try_exchange():
                    error = self._try_exchange()  # An idle connection may have been cut.
                if self._is_abandoned:
                    self.ledger.disconnect()
            self._note(error)
            for done in waiting:
                done.set_exception(error) if error else done.set_result(None)
            with self.books.lock:
                if self._is_abandoned and self._waiting.empty() and not self._has_unsent():
                    self._thread = None
                    return

    def _try_exchange(self) -> Exception | None:
        try:
            self._exchange()
        except Exception as error:  # Whatever it was, this worker's counts must still be written.
            return error
        return None

    def _note(self, error: Exception | None) -> None:
        if error and not self._is_down and self.books.has_ledger:
            _LOG.warning("%s. Ranking goes on, and the counts are sent later", error)
        elif self._is_down and not error:
            _LOG.warning("the ledger %s is back", self.ledger.name)
        self._is_down = error is not None

    def abandon(self) -> None:
        """Let the thread write what is left, and end. This takes no lock, as a finaliser needs."""
        self._is_abandoned = True

    def close(self) -> None:
        """Write what is left. If that fails, the thread keeps trying."""
        self.abandon()
        # A signal's handler may have interrupted a request, for which the thread then waits.
        if not self.books.lock._is_owned():  # type: ignore[attr-defined]
            self.sync(strict=self._has_unsent())

    def _has_unsent(self) -> bool:
        with self.books.lock:
            is_written = all(period.is_written for period in self.books.periods.values())
            return bool(self._unsent or self._given or not is_written)

    def _exchange(self) -> None:
        books, ledger = self.books, self.ledger
        with books.lock:
            names, promises, given = list(books.groups.names), self._unsent, dict(self._given)
            unwritten = [each for each in books.periods.values() if not each.is_written]
            drafts = [(each, each.own.copy(), dict(each.pending)) for each in unwritten]
            unread = [key for key, each in books.periods.items() if not each.is_read]
            replayed_to = None if books.is_live or not books.last else books.last.isoformat()

        won: list[np.ndarray] = []
        with ledger.transaction() as connection:
            revision = ledger.next_revision(connection) if drafts or promises or given else 0
            if promises:
                ledger.write_promises(connection, revision, promises)
            rows = dict(given)
            for period, own, pending in drafts:
                mine = ledger.claim(connection, period.key, period.writer, list(pending))
                won.append(sum((widened(pending[each], len(own)) for each in mine), 0 * own))
                rows[period.key, period.writer] = own + won[-1]
            for (key, writer), counts in rows.items():
                about = {"period": key, "writer": writer, "replayed_to": replayed_to}
                ledger.write_counts(
                    connection, about | by_name(counts, names) | {"revision": revision}
                )
            news = ledger.read(connection, self._seen, unread)

        with books.lock:
            for (period, own, pending), changes in zip(drafts, won, strict=True):
                period.pending = {k: v for k, v in period.pending.items() if k not in pending}
                period.is_written = not period.pending and np.array_equal(
                    period.own[: len(own)], own
                )
                period.own[: len(own)] += changes
            self._given = {k: v for k, v in self._given.items() if given.get(k) is not v}
            self._unsent = self._unsent[len(promises) :]
            self._take_in(news, unread, unwritten)

    def _take_in(self, news: News, read: list[str], changed: list[Period]) -> None:
        books, is_first, self._seen = self.books, self._seen is None, news.revision
        if news.promises or is_first:
            self._confirmed += [
                each._replace(group=books.groups.add(each.group)) for each in news.promises
            ]
            self._take_up_promises()
        for key in set(read) & set(books.periods):
            books.periods[key].is_read = True
        for row in news.counts:
            if any(name not in books.groups.index for name in row.exposure):
                for name in row.exposure:
                    books.groups.add(name)
                books.take_up()
            period = books.keep(books.period(row.period))
            if row.writer != period.writer:
                size = len(books.groups.names)
                period.others[row.writer] = as_counts(row._mapping, books.groups.index, size)
                if row.writer != ELSEWHERE or not period.bounds:  # Those have no time.
                    books.follow(period, row.requests, row.replayed_to)
                changed.append(period)
        for period in set(changed):
            books.add_up(period)

    def _take_up_promises(self) -> None:
        self.books.promises = list(self._confirmed)
        self.books.promise(self._unsent)

    def _leave_to_parent(self) -> None:
        """After a fork: what has been counted so far is the parent's to write."""
        self._start_afresh()
        self.books.lock, self._given = threading.RLock(), {}
        for period in self.books.periods.values():
            period.hand_over()


def _compare(fitted_for: list[Promise], held: list[Promise]) -> None:
    """A model can pace another target than its own, but not another kind of target."""
    pairs = [
        (mine, its) for mine, its in zip(fitted_for, held, strict=False) if not its.is_cancelled
    ]
    if unlike := [mine.group for mine, its in pairs if bool(mine.share) != bool(its.share)]:
        raise ValueError(
            f"the ledger and this model differ on whether {listing(unlike)} is promised an amount "
            "or a share; fit the model for the ledger's kind, or cancel that promise first"
        )
    if other := [a.group for a, b in pairs if (a.share or a.target) != (b.share or b.target)]:
        _LOG.warning(
            "the ledger's promises to %s hold, and not those that this model was fitted for; "
            "set_targets changes them",
            listing(other),
        )


def _close_all() -> None:
    for sharing in filter(Sharing._has_unsent, list(_OPEN)):
        try:
            sharing.close()
        except LedgerError as error:
            _LOG.error("%s. This worker's last counts are lost", error)


_FORKING: list[Sharing] = []
_ONE_FORK = threading.Lock()


def _before_fork() -> None:
    """No connection may cross a fork, and no other thread may be in the middle of the books."""
    _ONE_FORK.acquire()
    _FORKING[:] = _OPEN
    for sharing in _FORKING:
        sharing._lock.acquire()
        sharing.books.lock.acquire()
        sharing.ledger.disconnect()


def _after_fork_in_parent() -> None:
    while _FORKING:
        sharing = _FORKING.pop()
        sharing.books.lock.release()
        sharing._lock.release()
    _ONE_FORK.release()


def _after_fork_in_child() -> None:
    while _FORKING:
        _FORKING.pop()._leave_to_parent()
    _ONE_FORK.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=_after_fork_in_parent,
        after_in_child=_after_fork_in_child,
    )
