"""Guessing which of a wide table's columns are items. Name and values must agree."""

from contextlib import suppress

import numpy as np

from rankgym.checks import listing
from rankgym.datasets.reading import Reading, as_list
from rankgym.datasets.tables.numbers import is_number, read_numbers
from rankgym.datasets.tables.roles import Roles, holds_words, plain, usual_role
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
    given = {column for role in reading.columns for column in roles[role]} - vouched
    labels = {*times, *roles["context"], *roles["user"], *roles["index"]}
    others = [column for column in table.columns if column not in given and column not in labels]
    words = [c for c in others if holds_words(c) and c.first not in reading.markers]
    flags = [column for column in others if column.first.lower() in ("true", "false")]
    words += flags if len(flags) + len(words) < len(others) else []
    if not (items := [c for c in others if c not in words or c in vouched]):
        raise ValueError(
            f"none of its columns ({listing(table.columns)}) holds an item's scores; "
            "set the dialect's sep if those are not its columns, or for a long table " + _LONG
        )
    matrix, numbered = read(items), {}
    for column in (column for column in table.columns if column in labels and column not in given):
        if is_number(column.first) and not _is_surely_an_id(column, table):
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
    disputed = (columns[i] for i in np.flatnonzero(strays == is_item))
    if doubted := [column for column in disputed if column not in vouched]:
        names = [column.name for column in doubted]
        raise ValueError(
            f"column {listing(doubted)} looks like ids, times or totals by its name or its values, "
            f"but could be an item; set {reading.advice(items=[*names, '*'])} if it is one, or "
            f"{reading.advice(ignore=names)} if not, or give it its role there: context, time, "
            f"or for a long table {_LONG}"
        )
    return items, matrix, words


def _is_surely_an_id(column: Column, table: Table) -> bool:
    """One called like user_id; a user that never repeats; or the index, as pandas writes it."""
    name = plain(column.name)
    if usual_role(name) in ("context", "user") and not name.endswith("id"):
        return column.first.isdigit() and len(column.cells.unique()) == len(column.cells)
    return name[1:].endswith("id") or (column is table.columns[0] and name in ("", "unnamed0"))
