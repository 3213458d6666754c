"""Which columns tell when a row happened, and each context's time."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from rankgym._core.checks import listing
from rankgym.datasets.reading import Reading
from rankgym.datasets.tables.columns import Column
from rankgym.datasets.tables.roles import Roles, plain
from rankgym.datasets.tables.times import CLOCK, Times, in_utc, read_times

# Under any other name, such as `time` or `hour`, a number may be a duration or come round again.
_SURELY_AN_ORDER = "timestamp|createdat|ts|date|(time)?step"
_DURATION = "duration|dwell|watch|length|elapsed|spent|latency"
_LONGEST_REQUEST = np.timedelta64(1, "h")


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
