"""A wide table: a row for each context, and a column for each item."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd

from rankgym.checks import listing
from rankgym.datasets.names import Names
from rankgym.datasets.reading import Part, Reading, as_list
from rankgym.datasets.requests import Requests
from rankgym.datasets.tables.clocks import context_times, row_times, time_columns
from rankgym.datasets.tables.ids import first_rows, joint_codes, read_ids
from rankgym.datasets.tables.items import LONG, check_items, runs_through_pairs
from rankgym.datasets.tables.numbers import check_no_marker, read_scores
from rankgym.datasets.tables.roles import Roles, describe, holds_words, plain, usual_role
from rankgym.datasets.tables.table import Column, Table
from rankgym.ids import spell_id


def read_wide(table: Table, roles: Roles, reading: Reading) -> Part:
    times = time_columns(roles, reading)
    index = [column for column in roles["index"] if column not in times]
    ids = roles["context"] + ([] if "context" in reading.columns else roles["user"])
    is_listed = bool(roles["items"]) and "*" not in as_list(reading.columns["items"])
    items, words = (
        (roles["items"], []) if is_listed else _items_and_text(table, roles, times, reading)
    )
    if not ids and words[:1] == [c for c in table.columns if c not in index + times][:1]:
        ids, words = words[:1], words[1:]
    _check_names(items, ids + times + index + words[:1])
    matrix, contexts = read_scores(items, table, reading), np.arange(len(items[0].cells))
    if ids:
        contexts = joint_codes([read_ids(each, each is not ids[0])[0] for each in ids + times])
    repeats = len(matrix) - len(firsts := first_rows(contexts))
    if "items" not in reading.columns:
        _check_is_wide(table, items, words, matrix, repeats, reading)
    if not is_listed:
        check_items(table, items, matrix, roles, reading)
    check_no_marker(matrix[:, [c not in roles["items"] or is_listed for c in items]], reading)
    if repeats:
        matrix = _averaged(matrix, contexts, ids, reading)
    when = row_times(times, reading)
    moments, order = context_times(contexts, when, reading)
    used = {"context": ids, "time": when.columns if when else [], "index": index}
    return Part(
        replace(Requests.from_matrix(matrix), times=moments),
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


def _check_is_wide(
    table: Table,
    items: list[Column],
    words: list[Column],
    matrix: np.ndarray,
    repeats: int,
    reading: Reading,
) -> None:
    if words and (2 * len(words) > len(items) or not table.has_header):
        sign = f"column {listing(words)} holds text"
    elif repeats and (words or reading.duplicates is None):
        sign = f"{repeats:,} rows repeat a context"
    elif runs_through_pairs(matrix):
        sign = f"columns {items[0]} and {items[1]} look like a long table's context and item"
    else:
        return
    columns = listing(f"{column} ({column.first[:20]})" for column in table.columns)
    raise ValueError(
        f"{sign}. Its columns are {columns}. If it has a row for each context and item, name "
        f"them in {LONG}; if each of {listing(items)} is an item, set "
        + reading.advice(items=["*"])
    )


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
