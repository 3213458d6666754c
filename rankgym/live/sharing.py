"""Keeping one worker's books in step with a ledger, apart from the requests that it serves."""

import atexit
import logging
import os
import threading
import time
from datetime import UTC, datetime
from typing import Any
from weakref import WeakSet

import numpy as np

from rankgym._core.checks import listing
from rankgym.live.books import Books
from rankgym.live.ledger import Ledger, LedgerError, News
from rankgym.live.period import Period, as_counts, by_name, widened
from rankgym.live.promises import ALWAYS, Promise, promises_of

_LOG = logging.getLogger("rankgym.live")
_INTERVAL = 0.25  # seconds
_FINEST_SHARE = 1 / 500  # of a period: in a fast replay, the most that may pass between two syncs
_OPEN: "WeakSet[Sharing]" = WeakSet()


class Sharing:
    """Writes this worker's counts to the ledger at `url`, and reads the others' into `books`."""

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
        self._join()
        books.has_ledger = True
        _OPEN.add(self)

    def _start_afresh(self) -> None:
        self._lock, self._is_abandoned = threading.Lock(), False
        self._thread: threading.Thread | None = None
        self._is_down = False
        self._last_request = self._last_sync = -1.0, time.monotonic()  # the share gone, and when

    def _join(self) -> None:
        """Bring the ledger the promises that it lacks, and any counts from the model's file."""
        books, brought = self.books, self.books.promises
        for period in books.periods.values():
            self._given |= {(period.key, writer): each for writer, each in period.others.items()}
        self.sync(strict=True, also=[books.current()])
        known = {promise.group for promise in self._confirmed}
        since = books.since(now=True) if known else ALWAYS
        new = [
            each._replace(since=max(each.since, since))
            for each in brought
            if each.group not in known
        ]
        self._unsent = new
        self.sync(strict=True, also=[books.current()])
        pairs = zip(promises_of(books.problem), books.terms(books.current().key), strict=False)
        if other := [mine.group for mine, held in pairs if not _asks_the_same(mine, held)]:
            _LOG.warning(
                "the ledger's promises to %s hold, and not those that this model was fitted for; "
                "set_targets changes them",
                listing(other),
            )

    def promise(self, promises: list[Promise]) -> None:
        """Send these `promises` with the next sync. They hold here at once."""
        with self.books.lock:
            self._unsent = self._unsent + promises
            self._take_up_promises()
        self.wake()

    def give(self, period: Period, writer: str, counts: np.ndarray) -> None:
        """Send `counts` that another `writer` made with the next sync."""
        self._given[period.key, writer] = counts
        self.wake()

    def before_request(self, moment: datetime | None) -> bool:
        """Whether it synced, as it does if a replay's period passes too quickly for the thread."""
        self.wake()
        now, books = time.monotonic(), self.books
        with books.lock:
            period = books.for_request(moment)
            gone = period.clock(moment)[0]
        (before, then), self._last_request = self._last_request, (gone, now)
        is_fast = abs(gone - before) * _INTERVAL > _FINEST_SHARE * (now - then)
        is_far = abs(gone - self._last_sync[0]) >= _FINEST_SHARE or not period.is_read
        by_the_clock = moment and abs((moment - datetime.now(UTC)).total_seconds()) < _INTERVAL
        if self._is_down or by_the_clock or not (is_fast and is_far):
            return False
        self._last_sync = gone, now
        self.sync(also=[period])
        return True

    def wake(self) -> None:
        """Make sure that this process has a thread that syncs."""
        if self._thread is None:
            with self.books.lock:
                if self._thread is None:
                    self._thread = threading.Thread(target=self._run, name="rankgym", daemon=True)
                    self._thread.start()

    def _run(self) -> None:
        while not self._is_abandoned or self._has_unsent():
            try:
                self.sync()
            except Exception:  # Whatever it was, this worker's counts must still be written.
                _LOG.exception("a sync with the ledger %s failed", self.ledger.name)
            time.sleep(_INTERVAL)
        with self._lock:
            self.ledger.disconnect()

    def abandon(self) -> None:
        """Let the thread write what is left, and end. This takes no lock, as a finaliser needs."""
        self._is_abandoned = True

    def close(self) -> None:
        """Write what is left. If that fails, the thread keeps trying."""
        if self._has_unsent():
            self.sync(strict=True)
        self.abandon()
        with self._lock:
            self.ledger.disconnect()

    def _has_unsent(self) -> bool:
        with self.books.lock:
            is_written = all(period.is_written for period in self.books.periods.values())
            return bool(self._unsent or self._given or not is_written)

    def sync(self, strict: bool = False, also: Any = ()) -> None:
        """One transaction, which reads the periods in `also` too. Only a `strict` one raises."""
        with self._lock:
            try:
                try:
                    self._exchange(also)
                except LedgerError:
                    if self._is_down or not strict:
                        raise
                    self._exchange(also)  # An idle connection may have been cut.
            except LedgerError as error:
                was_down, self._is_down = self._is_down, True
                if strict:
                    raise
                if not was_down:
                    _LOG.warning("%s. Ranking goes on, and the counts are sent later", error)
            else:
                if self._is_down:
                    _LOG.warning("the ledger %s is back", self.ledger.name)
                self._is_down = False

    def _exchange(self, also: Any) -> None:
        books, ledger = self.books, self.ledger
        with books.lock:
            for period in also:
                books.keep(period)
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


def _asks_the_same(mine: Promise, held: Promise) -> bool:
    return mine.share == held.share if mine.share else (mine.target, 0) == (held.target, held.share)


@atexit.register
def _close_all() -> None:
    for sharing in list(_OPEN):
        try:
            sharing.close()
        except LedgerError as error:
            _LOG.error("%s. This worker's last counts are lost", error)


_FORKING: list[Sharing] = []


def _before_fork() -> None:
    """No connection may cross a fork, and no other thread may be in the middle of the books."""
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


def _after_fork_in_child() -> None:
    while _FORKING:
        _FORKING.pop()._leave_to_parent()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=_after_fork_in_parent,
        after_in_child=_after_fork_in_child,
    )
