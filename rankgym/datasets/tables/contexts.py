"""What wide and long tables share: when each context happened, and a note of what was read."""

import numpy as np
import pandas as pd

from rankgym.checks import listing
from rankgym.datasets.reading import Reading
from rankgym.datasets.tables.clocks import one_time
from rankgym.datasets.tables.roles import Roles
from rankgym.datasets.tables.table import Column, Table

_LONGEST_REQUEST = np.timedelta64(1, "h")


def context_times(
    contexts: np.ndarray, columns: list[Column], reading: Reading
) -> tuple[np.ndarray | None, np.ndarray | None, list[Column]]:
    """Each context's earliest moment, the contexts in time order, and the columns that say so."""
    if not (columns and reading.reads_times):
        return None, None, []
    try:
        values, used = one_time(columns, reading)
        by_context = pd.Series(values).groupby(contexts)
        earliest = by_context.min().to_numpy()
        for context in np.flatnonzero(pd.isna(earliest)):
            line = used[0].lines[np.argmax(contexts == context)]
            raise ValueError(f"line {line} has no {' and '.join(each.name for each in used)}")
    except ValueError as error:
        if reading.temporal or reading.period:
            raise
        raise ValueError(
            f"{error}. To split at random and not by time, set split_seed=0"
        ) from error

    is_moment = earliest.dtype.kind == "M"
    if reading.period and not is_moment:
        raise ValueError(
            f"period needs dates or Unix times, but column {used[0]} holds {used[0].first!r}; "
            "format a spreadsheet's day numbers as dates, or if these count from 1970, "
            "set date_format to their unit: 's', 'ms', 'us' or 'ns'"
        )
    if reading.period and "context" not in reading.columns:
        for context in np.flatnonzero(by_context.max().to_numpy() - earliest > _LONGEST_REQUEST):
            raise ValueError(
                f"the rows of the request on line {used[0].lines[np.argmax(contexts == context)]} "
                "are more than an hour apart; name the context in columns: its id alone if they "
                f"are one request, or a list of its id and {used[0]} if ids are used again"
            )
    return earliest if is_moment else None, np.argsort(earliest, kind="stable"), used


def describe(form: str, table: Table, used: Roles, averaged: int, reading: Reading) -> str:
    parts = [f"a {form} table of {len(table.columns[0].lines):,} rows"]
    parts += [f"{role}: {listing(columns)}" for role, columns in used.items() if columns]
    if reading.temporal and not used["time"]:
        parts.append("no time column, so the rows' order is taken as time")
    if averaged:
        parts.append(f"{averaged:,} duplicates averaged")
    return "; ".join(parts)
