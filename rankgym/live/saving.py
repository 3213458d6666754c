"""A live ranker's file, when it has no ledger: its books, and keeping other processes off them."""

import os
from datetime import datetime
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from filelock import FileLock, Timeout

from rankgym._core.checks import check_array, check_count
from rankgym._core.files import mark_of, process_lock
from rankgym.controllers.files import HOW_TO_SHARE
from rankgym.live.books import Books, numbered
from rankgym.live.period import FROM_AN_OLD_FILE, as_counts, by_name
from rankgym.live.promises import Promise, checked_promise, promises_of

_SERVING: "WeakValueDictionary[tuple[int, str], FileLock]" = WeakValueDictionary()


def books_as_parts(books: Books) -> dict[str, Any]:
    """For a file. Only the latest period keeps its controller's memory."""
    periods: dict[str, dict[str, Any]] = {}
    for key, period in books.periods.items():
        by_writer = period.others | {period.writer: period.own}
        counts = {k: by_name(v, books.groups.names) for k, v in by_writer.items() if v.any()}
        periods[key] = {"counts": counts}
        periods[key] |= {"events": np.array(sorted(period.events), "S"), "prices": period.prices}
        periods[key] |= {"in_season": period.in_season, "gone": period.gone}
    latest = books.latest
    return {
        "step": sum(period.step for period in books.periods.values()),
        "promises": [tuple(promise) for promise in books.promises],
        "periods": periods,
        "latest": latest and latest.key,
        "state": latest.memory if latest else books.blank_memory[None],
        "last": books.last and books.last.isoformat(),
        "is_live": books.is_live,
    }


def restore_books(books: Books, parts: dict[str, Any], source: str) -> None:
    """Undo `books_as_parts`. Counts stay their writers', so that a ledger takes each only once."""
    if "periods" not in parts:
        parts = _from_one_period(books, parts, FROM_AN_OLD_FILE + mark_of(source))
    books.promises = []
    books.promise(map(checked_promise, parts["promises"]))
    index, size = books.groups.index, len(books.groups.names)
    for key, stored in parts["periods"].items():
        period = books.keep(books.period(str(key)))
        check_count("a period's place in its season", stored["in_season"], least=0)
        period.in_season = min(stored["in_season"], max(books.problem.season - 1, 0))
        period.gone, period.events = tuple(stored["gone"]), {e.decode() for e in stored["events"]}
        check_array("prices", np.nan_to_num(stored["prices"]), (size,))
        period.prices = np.array(stored["prices"], float)
        for writer, counts in stored["counts"].items():
            check_count("the requests", counts["requests"], least=0)
            period.others[str(writer)] = as_counts(counts, index, size)
    books.take_up()
    if parts["latest"]:
        books.latest = books.periods[parts["latest"]]
        books.latest.memory = check_array("the memory", parts["state"], books.latest.memory.shape)
    if parts["last"]:
        books.last, books.is_live = datetime.fromisoformat(parts["last"]), bool(parts["is_live"])


def _from_one_period(books: Books, old: dict[str, Any], writer: str) -> dict[str, Any]:
    """Formats 1 and 2 hold the running period, perhaps the one before, and the next one's goals."""
    problem, periods, promises, key = books.problem, {}, promises_of(books.problem), None
    names, shape = problem.names, problem.targets.shape
    for number, stored in enumerate(filter(None, (old.get("previous"), old))):
        if not stored["step"]:
            continue
        key = stored["start"] if problem.calendar else numbered(number)
        exposure = check_array("exposure", stored["exposure"], shape)
        own = by_name(np.array([stored["step"], stored.get("supply", 0), *exposure]), names)
        present = check_array("present", stored.get("present", np.ones(shape)), shape)
        periods[key] = {"counts": {writer: own}, "events": [], "in_season": stored.get("period", 0)}
        periods[key] |= {"gone": np.array(names)[present == 0].tolist()}
        periods[key] |= {"prices": stored.get("prices", np.zeros(shape))}
        if "amounts" in stored:
            promises += _changes(books, key, stored["amounts"], stored["shares"], problem.cost)
    if goals := old.get("next"):
        since = books.after(key) if key else ""
        shares = problem.spec.shares if goals["shares"] is None else goals["shares"]
        promises += _changes(books, since, goals["targets"], shares, goals["cost"])
    if key and not old["step"] and not problem.calendar:  # It had been reset.
        key = books.after(key)
        periods[key] = periods[numbered(0)] | {"counts": {}, "gone": (), "in_season": 0}
    latest = key if old["step"] or not problem.calendar else None
    rest = {"latest": latest, "last": old.get("last"), "is_live": False, "state": old["state"]}
    return {"promises": promises, "periods": periods} | rest


def _changes(books: Books, since: str, *terms: Any) -> list[Any]:
    """Its ids depend on nothing else, so a ledger gets them once from any number of workers."""
    shape = books.problem.targets.shape
    rows = np.column_stack([check_array("a goal", each, shape) for each in terms]).tolist()
    pairs = zip(books.problem.names, rows, strict=True)
    return [Promise(f"file:{since}:{name}", name, since, *row) for name, row in pairs]


def serve_alone(source: str) -> FileLock:
    """A claim on serving from this `source`, which lasts while the result is kept."""
    if (lock := _SERVING.get((os.getpid(), source))) is not None:
        return lock
    lock = process_lock("serving", source)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise ValueError(
            "another process already serves from this model, and each would chase the whole "
            f"targets alone; {HOW_TO_SHARE}"
        ) from None
    _SERVING[os.getpid(), source] = lock
    return lock
