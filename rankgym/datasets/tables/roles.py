"""Which column is which, by the names given or the usual ones; and when each row happened."""

import re
from collections import defaultdict
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from rankgym._core.checks import check_known, listing
from rankgym._core.ids import spell_id
from rankgym.datasets.reading import Reading, as_list
from rankgym.datasets.tables.columns import Column, Table, as_text, is_numeric, is_text, matches
from rankgym.datasets.tables.numbers import NUMBER, is_number
from rankgym.datasets.tables.times import CLOCK, DATE, Times, in_utc, read_times

Roles = dict[str, list[Column]]

_ID = "s?(ids?)?"
_USUAL_NAMES = {
    "context": f"(context|request|query|session|impression){_ID}|(req|search|q)id",
    "user": f"(user|customer|visitor){_ID}|uid",
    "item": f"(item|candidate|video|product|doc(ument)?|movie|track|song|article|listing|sku){_ID}",
    "score": "(score|relevance|rating|star|watchratio|value|prediction)s?",
    "time": "(date|event)?time|timestamp|date|createdat|ts|month|week|day|hour|period|(time)?step",
    "position": "(position|rank|slot)s?|pos",
    "group": "(group|provider|category|seller|vendor|supplier|artist|creator|genre)s?(id|name)?",
    "target": "(target|promise|promised|goal)s?",
    "cost": "costs?|penalty",
    "index": r"|unnamed\d+|index|level\d|id|row|rowid",
    "summary": "(grand|sub|row)?(totals?|sum|mean|average|avg|median|std|stdev|sd|count|all)",
}
# A usual name counts only if the column's first cell suits the role.
_SUITED = {"item": r"(?!-?\d*[.,]\d*[1-9]\d*$)", "time": r".*\d", "position": r"[-\d[]"}
# As name=cell: a Unix time, or a date with no marks in it, under a name that ends like a time's.
_STAMP = r".*(time|stamp|date|ts|at|ms)=((1\d|[89])\d{8}(\d{3})*|20\d{6}(T?\d{4,6}Z?)?)(\.\d+)?"
_GIVEN = ("context", "item", "score", "time", "position", "group", "items", "ignore")
_MOST_LONG_COLUMNS = 8
# Under any other name, such as `time` or `hour`, a number may be a duration or come round again.
_SURELY_AN_ORDER = "timestamp|createdat|ts|date|(time)?step"
_DURATION = "duration|dwell|watch|length|elapsed|spent|latency"
_LONGEST_REQUEST = np.timedelta64(1, "h")


def plain(name: object) -> str:
    """A name without its case, spaces, punctuation or `:type`."""
    return re.sub(r":(token|float|int|str)\w*$|[\s_.:#-]", "", spell_id(name).casefold())


@lru_cache(maxsize=1024)
def usual_role(name: str) -> str | None:
    name = plain(name)
    return next((role for role, usual in _USUAL_NAMES.items() if re.fullmatch(usual, name)), None)


def find_roles(columns: list[Column], given: Mapping[str, Any]) -> Roles:
    """The columns that could play each role. Those with none are under "other"."""
    check_known("role in columns:", given, _GIVEN)
    roles: Roles = defaultdict(list)
    for role in set(given) - {"group"}:  # That one is a column of the groups table.
        for name in (name for name in as_list(given[role]) if (role, name) != ("items", "*")):
            if (column := find_column(name, columns)) is None:
                raise ValueError(
                    f"there is not exactly one column {name!r}; the columns are {listing(columns)}"
                )
            roles[role].append(column)
    taken = {column for named in roles.values() for column in named}
    for column in (column for column in columns if column not in taken):
        role = _guess_role(column)
        roles["other" if role in given else role].append(column)
    return roles


def _guess_role(column: Column) -> str:
    role, name, first = usual_role(column.name) or "other", plain(column.name), column.first
    is_time = re.fullmatch(DATE, first) or re.fullmatch(_STAMP, f"{name}={first}")
    if is_time and role in ("other", "index"):
        return "time"
    return role if name.endswith("id") or re.match(_SUITED.get(role, ""), first) else "other"


def find_column(name: object, columns: list[Column]) -> Column | None:
    for spelling in (str, spell_id, plain):
        sought = spelling(name)
        if len(found := [each for each in columns if spelling(each.name) == sought]) == 1:
            return found[0]
    return None


def is_long(table: Table, roles: Roles, reading: Reading) -> bool:
    narrow = len(table.columns) <= _MOST_LONG_COLUMNS
    has_score = roles["score"] and (narrow or "score" in reading.columns)
    return bool(roles["item"] or has_score) and "items" not in reading.columns


def only(role: str, found: list[Column], columns: list[Column], advice: str) -> Column:
    """The one column among those `found` that plays `role`."""
    found = [column for column in found if plain(column.name) == role] or found
    if len(found) != 1:
        raise ValueError(f"which of {listing(found or columns)} is the {role}? {advice}")
    return found[0]


def holds_words(column: Column) -> bool:
    """Whether a column holds no number. One with a unit, or a spreadsheet's error, is a number."""
    if is_numeric(column.cells) or is_number(column.first) or not column.first:
        return False
    number_like = rf"{NUMBER}|[^\w#[]*\d+([.,\pZ]\d\d\d)*([.,]\d+)?\W*|#.*[!?]"
    return not (is_text(column.cells) and matches(as_text(column.cells), number_like).any())


def describe(form: str, table: Table, used: Roles, averaged: int, reading: Reading) -> str:
    """A note of how a table was read."""
    parts = [f"a {form} table of {len(table.columns[0].lines):,} rows"]
    parts += [f"{role}: {listing(columns)}" for role, columns in used.items() if columns]
    if reading.temporal and not used["time"]:
        parts.append("no time column, so the rows' order is taken as time")
    return "; ".join(parts + [f"{averaged:,} duplicates averaged"] * bool(averaged))


class When(NamedTuple):
    """When each row happened."""

    values: np.ndarray  # moments in UTC, or else numbers that give only an order
    columns: list[Column]  # that say so
    zone: str | None = None  # the timezone that they name


def time_columns(roles: Roles, reading: Reading) -> list[Column]:
    """The times, and what completes them: a time of day, or the year of a bare month or week."""
    if "time" in reading.columns or not roles["time"]:
        return roles["time"]
    year = "year" if all(len(column.first) <= 2 for column in roles["time"]) else None
    rest = [c for c in roles["other"] if re.fullmatch(CLOCK, c.first) or plain(c.name) == year]
    return roles["time"] + [c for c in rest if not re.search(_DURATION, plain(c.name))]


def row_times(columns: list[Column], reading: Reading) -> When | None:
    """One time out of all these `columns`; None if there is none, or if order does not matter."""
    if not (columns and reading.reads_times):
        return None
    read = {column: read_times(column, reading) for column in columns}
    moments, clocks = ([c for c in read if read[c].values.dtype.kind == kind] for kind in "Mm")
    if len(moments) == len(clocks) == 1 and read[moments[0]].are_dates:
        times, used = read[moments[0]].at(read[clocks[0]]), moments + clocks
        if np.nanmedian(read[clocks[0]].values / _LONGEST_REQUEST) < 3:  # Hardly a time of day.
            _check_is_an_order(used, times.values, reading)
    elif "time" in reading.columns and len(columns) > 1 and reading.period is None:
        frame = pd.DataFrame({index: read[each].values for index, each in enumerate(columns)})
        return When(frame.groupby(list(frame)).ngroup().to_numpy(float), columns)
    else:
        times = read[finest := _finest(read, moments, reading)]
        used = [finest]
    return When(in_utc(times, used[0], reading.timezone), used, times.zone)


def _finest(read: dict[Column, Times], moments: list[Column], reading: Reading) -> Column:
    """Of several times that agree on the order, the finest says all that the others do."""
    frame = pd.DataFrame({column: times.values for column, times in read.items()})
    rivals = moments if any(not read[column].are_dates for column in moments) else list(read)
    if len(rivals) == 1:
        return rivals[0]
    finest = frame[rivals].nunique().idxmax()
    ordered = frame.dropna(subset=[finest]).sort_values(finest)
    if not all(ordered[column].dropna().is_monotonic_increasing for column in rivals):
        raise ValueError(
            f"which of {listing(rivals)} is the time? Name it in {reading.advice(time=...)}; "
            "or list several there, the coarsest first"
        )
    return finest


def context_times(
    contexts: np.ndarray, when: When | None, reading: Reading
) -> tuple[np.ndarray | None, np.ndarray | None]:
    """Each context's earliest moment, and the contexts in time order."""
    if when is None:
        return None, None
    column, by_context = when.columns[0], pd.Series(when.values).groupby(contexts)
    earliest = by_context.min().to_numpy()
    for context in np.flatnonzero(pd.isna(earliest)):
        line = column.lines[np.argmax(contexts == context)]
        raise ValueError(f"line {line} has no {' and '.join(c.name for c in when.columns)}")
    if earliest.dtype.kind != "M":
        if reading.period:
            raise ValueError(
                f"period needs dates or Unix times, but column {column} holds {column.first!r}; "
                "format a spreadsheet's day numbers as dates, or if these count from 1970, "
                "set date_format to their unit: 's', 'ms', 'us' or 'ns'"
            )
        _check_is_an_order([column], earliest, reading)
        return None, np.argsort(earliest, kind="stable")
    if reading.period and "context" not in reading.columns:
        for context in np.flatnonzero(by_context.max().to_numpy() - earliest > _LONGEST_REQUEST):
            raise ValueError(
                f"the rows of the request on line {column.lines[np.argmax(contexts == context)]} "
                "are more than an hour apart; name the context in columns: its id alone if they "
                f"are one request, or a list of its id and {column} if ids are used again"
            )
    return earliest, np.argsort(earliest, kind="stable")


def _check_is_an_order(columns: list[Column], times: np.ndarray, reading: Reading) -> None:
    """The last column has no dates. It may reorder the rows only if it is sure to be their time."""
    *_, name = names = [column.name for column in columns]
    is_sure = "time" in reading.columns or re.fullmatch(_SURELY_AN_ORDER, plain(name))
    if not is_sure and (times[1:] < times[:-1]).any():
        raise ValueError(
            f"column {name!r} holds no dates, and the rows are not in its order; set "
            f"{reading.advice(time=names if names[1:] else name)} if it gives the order of the "
            f"requests, or {reading.advice(ignore=[name])} if not, as with a duration"
        )
