"""A wide table: a row for each context, and a column for each item.

A table is read so only where that is plain: its columns hold one kind of number, on one scale.
"""

import re
from collections import Counter
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from rankgym._core.checks import listing
from rankgym._core.ids import spell_id
from rankgym.datasets.names import Names
from rankgym.datasets.reading import Part, Reading, as_list
from rankgym.datasets.requests import UNAVAILABLE_BELOW, Requests
from rankgym.datasets.tables.columns import (
    Column,
    Table,
    as_text,
    first_rows,
    joint_codes,
    read_ids,
)
from rankgym.datasets.tables.numbers import check_no_marker, is_number, read_scores
from rankgym.datasets.tables.roles import (
    Roles,
    context_times,
    describe,
    holds_words,
    plain,
    row_times,
    time_columns,
    usual_role,
)
from rankgym.datasets.tables.visits import VisitColumns, read_visits

LONG = "columns={'context': ..., 'item': ..., 'score': ...}"
_ENOUGH_ROWS, _ROWS_FOR_A_SCALE, _SAMPLED_ROWS = 8, 20, 250
_LABELS = "context", "user", "index", "time"
_ID_NAME = r".*([a-z]I[Dd]|[\W_][iI][dD])s?"


def read_wide(table: Table, roles: Roles, visits: VisitColumns, reading: Reading) -> Part:
    times = time_columns(roles, reading)
    index = [column for column in roles["index"] if column not in times]
    ids = roles["context"] + ([] if "context" in reading.columns else roles["user"])
    is_listed = bool(roles["items"]) and "*" not in as_list(reading.columns["items"])
    items, words = (
        (roles["items"], []) if is_listed else _items_and_text(table, roles, times, reading)
    )
    if by_name := not ids and words[:1] == [c for c in table.columns if c not in index + times][:1]:
        ids, words = words[:1], words[1:]
    _check_names(items, ids + times + index + words[:1])
    matrix, contexts = read_scores(items, table, reading), np.arange(len(items[0].cells))
    if ids:
        contexts = joint_codes([read_ids(each, each is not ids[0])[0] for each in ids + times])
    repeats = len(matrix) - len(firsts := first_rows(contexts))
    again = len(matrix) - len(ids[0].cells.unique()) if by_name else repeats
    sign = _sign_of_long(table, words, matrix, again, reading)
    if sign and "items" not in reading.columns:
        columns = listing(f"{column} ({column.first[:20]})" for column in table.columns)
        raise ValueError(
            f"{sign}. Its columns are {columns}. If it has a row for each context and item, name "
            f"them in {LONG}; if {listing(items)} are items, set {reading.advice(items=['*'])}"
        )
    if not is_listed:
        check_items(table, items, matrix, roles, reading)
    check_no_marker(matrix[:, [c not in roles["items"] or is_listed for c in items]], reading)
    if repeats:
        matrix = _averaged(matrix, contexts, ids, reading)
    when = row_times(times, reading)
    moments, order = context_times(contexts, when, reading)
    by_request: Any = {"times": moments} | read_visits(visits, contexts, table, reading)
    used = {"context": ids, "time": when.columns if when else [], "index": index}
    return Part(
        replace(Requests.from_matrix(matrix), **by_request),
        Names([spell_id(column.name) for column in items]) if table.has_header else None,
        describe("wide", table, used | {"text, ignored": words}, repeats, reading),
        order,
        {plain(column.name): column.take(firsts) for column in ids + times + index},
        timezone=when.zone if when else None,
    )


def _items_and_text(
    table: Table, roles: Roles, times: list[Column], reading: Reading
) -> tuple[list[Column], list[Column]]:
    """The columns that have no other role: those of numbers, and those of text."""
    other_roles = {*reading.columns, "context", "user", "index"} - {"items"}
    taken = {*times, *(column for role in other_roles for column in roles[role])}
    left = [column for column in table.columns if column not in taken]
    words = {c for c in left if holds_words(c) and c.first not in reading.markers}
    flags = {column for column in left if column.first.lower() in ("true", "false")}
    words = (words | flags if len(words | flags) < len(left) else words) - set(roles["items"])
    if len(words) == len(left):
        raise ValueError(
            f"none of its columns ({listing(table.columns)}) holds an item's scores; "
            f"set the dialect's sep if those are not its columns, or for a long table {LONG}"
        )
    return [c for c in left if c not in words], [c for c in left if c in words]


def _check_names(items: list[Column], labels: list[Column]) -> None:
    for column in labels:
        if (last := str(column.cells[-1].as_py())) and usual_role(last) == "summary":
            raise ValueError(f"line {column.lines[-1]} is a summary ({last!r}); remove it")
    names = Counter(spell_id(column.name) for column in items)
    if repeated := [name for name, count in names.items() if count > 1]:
        raise ValueError(f"more than one column is named {listing(repeated)}")


def _sign_of_long(
    table: Table, words: list[Column], matrix: np.ndarray, repeats: int, reading: Reading
) -> str | None:
    if words and (2 * len(words) > matrix.shape[1] or not table.has_header):
        return f"column {listing(words)} holds text"
    if repeats and (words or reading.duplicates is None):
        return f"{repeats:,} rows repeat a context"
    return "it opens like a long table's context and item" if runs_through_pairs(matrix) else None


def _averaged(
    matrix: np.ndarray, contexts: np.ndarray, ids: list[Column], reading: Reading
) -> np.ndarray:
    if reading.duplicates is None:
        repeats = pd.Series(contexts).duplicated()
        raise ValueError(
            f"{repeats.sum():,} duplicate rows repeat a context, first on line "
            f"{ids[0].lines[repeats.argmax()]}; set duplicates='mean' to average them, or "
            f"{reading.advice(ignore=[c.name for c in ids])} to make each row a context"
        )
    return pd.DataFrame(matrix).groupby(contexts).mean().to_numpy()


def runs_through_pairs(matrix: np.ndarray) -> bool:
    """Whether a narrow table's first two columns are a long table's: ids repeat, no pair does."""
    if not 3 <= matrix.shape[1] <= 6 or (np.nan_to_num(matrix[:, :2], nan=0.5) % 1).any():
        return False
    pairs = pd.DataFrame(matrix[:, :2])
    counts = pairs.nunique()
    many = len(pairs) >= 20 and len(pairs) > 1.5 * counts[0]
    return (many or len(pairs) == counts.prod() > 4) and not pairs.duplicated().any()


def check_items(
    table: Table, items: list[Column], matrix: np.ndarray, roles: Roles, reading: Reading
) -> None:
    """Ask about each item that is unlike the others, and each id or time that may be an item."""
    sample = matrix[:: max(1, len(matrix) // _SAMPLED_ROWS)]
    sample = np.where(np.abs(sample) < -UNAVAILABLE_BELOW, sample, np.nan)
    doubted = {*compress(items, _outliers(sample) | _summarises(sample))}
    doubted |= {c for c in items if c in roles["summary"] or re.fullmatch(_ID_NAME, c.name)}
    labels = {c for role in _LABELS if role not in reading.columns for c in roles[role]}
    doubted |= {c for c in labels if not _is_a_label(c, table, sample)}
    if names := [c.name for c in table.columns if c in doubted and c not in roles["items"]]:
        raise ValueError(
            f"column {listing(map(repr, names))} looks like ids, times or totals by its name or "
            f"its values, but could be an item; set {reading.advice(items=[*names, '*'])} if it "
            f"is one, or {reading.advice(ignore=names)} if not, or give it its role there: "
            f"context, time, or for a long table {LONG}"
        )


def _is_a_label(column: Column, table: Table, scores: np.ndarray) -> bool:
    """Text, a name like user_id, pandas' index, or whole numbers that no score could be."""
    name, cells = plain(column.name), pd.Series(as_text(column.cells)).replace("", None).dropna()
    is_named = name[1:].endswith("id") or (column is table.columns[0] and name in ("", "unnamed0"))
    if is_named or not is_number(column.first):
        return True
    values = pd.to_numeric(cells, errors="coerce")
    counts = values.is_unique or values.is_monotonic_increasing or (scores % 1 > 0).mean() > 0.3
    return (counts and not (values % 1 != 0).any()) or values.median() > 5 * np.nanmax(scores)


def _outliers(sample: np.ndarray) -> np.ndarray:
    """For each column, whether it differs from most of the others."""
    # An item may have few scores, but what describes a row is there on most rows.
    full = np.isfinite(sample).sum(axis=0) >= max(len(sample) / 2, _ENOUGH_ROWS)
    peers = full if full.sum() > 1 else slice(None)
    fractions = (sample > np.floor(sample)).sum(axis=0) / (np.abs(sample) > 0).sum(axis=0).clip(1)
    variety = 1 + (np.diff(np.sort(sample, axis=0), axis=0) > 0).sum(axis=0)
    low, high, whole = np.fmin.reduce(sample), np.fmax.reduce(sample), fractions == 0
    rises = whole & (np.diff(sample, axis=0) >= 0).all(axis=0)
    floor, ceiling = np.median(low[peers]), np.median(high[peers])
    outside = ((sample < floor) | (sample > ceiling)).mean(axis=0) > 0.2
    on_a_scale = (low == floor) & (high == ceiling) & (low < high)
    signs = (  # What is odd in a column, if most columns are as beside it.
        (whole & (high > 0), fractions > 0.3),
        ((fractions > 0.3) & (variety > 3), whole),
        (rises & (variety >= _ENOUGH_ROWS), ~rises),
        (whole & (variety == len(sample)), 2 * variety < len(sample)),
        (outside & (len(sample) >= _ROWS_FOR_A_SCALE), on_a_scale),
    )
    is_odd = np.any([odd & (usual[peers].mean() >= 0.5) for odd, usual in signs], axis=0)
    upper = np.sort(np.fmax.reduce(np.abs(sample), initial=0)[peers])[(len(low[peers]) - 1) // 2 :]
    gap = 5 * upper[:-1][(upper[1:] > 5 * upper[:-1]) & (upper[:-1] > 0)].min(initial=np.inf)
    return (is_odd & full) | ((np.abs(sample) > max(gap, 1)).mean(axis=0) > 0.5)


def _summarises(sample: np.ndarray) -> np.ndarray:
    """For each column, whether it is the sum, count, mean or extreme of all those on one side."""
    found = np.zeros(sample.shape[1], bool)
    for side in (slice(None), slice(None, None, -1)) if len(sample) >= _ENOUGH_ROWS else ():
        rows, counts = np.nan_to_num(sample[:50, side]), np.isfinite(sample[:50, side]).cumsum(1)
        sums, *ends = (each.accumulate(rows, 1) for each in (np.add, np.minimum, np.maximum))
        for summary in (each[:, 1:-1] for each in (sums, counts, sums / counts.clip(1), *ends)):
            error, apart = (np.abs(c - summary).mean(axis=0) for c in (rows[:, 2:], rows[:, :1]))
            found[side][2:] |= error < np.minimum(summary.std(axis=0) / 12, apart / 20)
    return found
