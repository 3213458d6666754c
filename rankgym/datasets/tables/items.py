"""Guessing which of a wide table's columns are items. Name and values must agree."""

import re
from contextlib import suppress

import numpy as np

from rankgym.checks import listing
from rankgym.datasets.reading import Reading, as_list
from rankgym.datasets.tables.numbers import is_number, read_numbers
from rankgym.datasets.tables.roles import CONTEXTS, Roles, holds_words, plain
from rankgym.datasets.tables.strays import find_strays, find_summaries, runs_through_pairs
from rankgym.datasets.tables.table import Column, Table

_LONG = "columns={'context': ..., 'item': ..., 'score': ...}"


def read_items(
    table: Table, roles: Roles, times: list[Column], reading: Reading
) -> tuple[list[Column], np.ndarray, list[Column]]:
    """The items' columns, their scores, and the columns of text that are passed over."""

    def read(columns: list[Column]) -> np.ndarray:
        return read_numbers(columns, reading.dialect.get("decimal"), table.sep, reading.markers)

    if "*" not in as_list(reading.columns.get("items", "*")) and roles["items"]:
        return roles["items"], read(roles["items"]), []
    vouched = set(roles["items"])
    settled = {column for role in reading.columns if role != "group" for column in roles[role]}
    labels = [*times, *(column for role in (*CONTEXTS, "time", "index") for column in roles[role])]
    labels = [column for column in dict.fromkeys(labels) if column not in settled]
    placed = {*settled, *labels}
    others = [column for column in table.columns if column not in placed]
    words = [c for c in others if holds_words(c) and c.first not in reading.markers]
    flags = [column for column in others if column.first.lower() in ("true", "false")]
    words += flags if len(flags) + len(words) < len(others) else []
    chosen = vouched | set(others) - set(words)
    if not (items := [column for column in table.columns if column in chosen]):
        raise ValueError(
            f"none of its columns ({listing(table.columns)}) holds an item's scores; "
            "if those are not its columns, set the dialect's sep"
        )
    matrix, numbered = read(items), {}
    # No item is called anything like user_id.
    for column in (
        c for c in labels if is_number(c.first) and not re.search(".id$", plain(c.name))
    ):
        with suppress(ValueError):  # Then it holds text as well, and so no scores.
            numbered[column] = read([column])
    if not vouched and runs_through_pairs(matrix):
        raise ValueError(
            f"columns {items[0]} and {items[1]} look like a long table's context and item; "
            f"name them in {_LONG}, or set {reading.advice(items=[items[0].name, '*'])} if not"
        )

    columns = [*items, *numbered]
    is_item = np.arange(len(columns)) < len(items)
    strays = find_strays(np.hstack([matrix, *numbered.values()]) if numbered else matrix, is_item)
    strays[is_item] |= find_summaries(matrix) | [column in roles["summary"] for column in items]
    for doubted, doubt in (
        (strays & is_item, "looks like ids, times or totals, unlike the other columns' scores"),
        (~strays & ~is_item, "is named like an id or a time, but its values look like scores"),
    ):
        if found := [columns[i] for i in np.flatnonzero(doubted) if columns[i] not in vouched]:
            names = [column.name for column in found]
            raise ValueError(
                f"column {listing(found)} {doubt}; set {reading.advice(items=[*names, '*'])} if it "
                f"is an item, or {reading.advice(ignore=names)} if not, or give it its role there: "
                f"context, time, or for a long table {_LONG}"
            )
    return items, matrix, words
