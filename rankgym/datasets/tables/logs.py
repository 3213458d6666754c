"""Guessing the columns of a long table."""

import numpy as np

from rankgym.checks import listing
from rankgym.datasets.arrays import is_path
from rankgym.datasets.reading import Reading
from rankgym.datasets.tables.clocks import time_columns
from rankgym.datasets.tables.ids import joint_codes, read_ids
from rankgym.datasets.tables.lists import holds_lists
from rankgym.datasets.tables.roles import CONTEXTS, Roles, find_column, holds_words, only
from rankgym.datasets.tables.table import Column, Table, as_text, is_list, matches

_SAMPLED_ROWS = 20_000


def log_columns(
    table: Table, roles: Roles, reading: Reading
) -> tuple[dict[str, Column], list[Column], list[Column]]:
    """The columns that describe a candidate, by role; those that make a request; and its times."""
    named = {}
    for role, name in (("groups", reading.groups), ("truth", reading.truth)):
        if isinstance(name, str) and (column := find_column(name, table.columns)):
            named[role] = column
    if isinstance(reading.truth, str) and "truth" not in named and not is_path(reading.truth):
        raise ValueError(
            f"truth={reading.truth!r} is neither a file nor one of its columns: "
            + listing(table.columns)
        )
    doubtful = [column.name for column in roles["item"] + roles["score"]]
    if_wide = f"; or, if each column is an item, set {reading.advice(items=[*doubtful, '*'])}"
    if_wide = if_wide if doubtful and "item" not in reading.columns else ""
    if_lists = "; a row may hold a list of candidates and a list of scores"
    hint = if_lists if any(map(holds_lists, table.columns)) else if_wide
    item = only("item", roles["item"], table, hint)
    scores = [column for column in roles["score"] if column is not named.get("truth")]
    columns = {"item": item, "score": only("score", scores or roles["score"], table, hint)}
    has_lists = holds_lists(columns["score"])
    if has_lists != holds_lists(item) and (has_lists or is_list(item.cells)):
        raise ValueError(f"of the columns {item} and {columns['score']}, only one holds lists")
    if (
        if_wide
        and not has_lists
        and matches(as_text(item.cells[:100]), r"-?\d*[.,]\d*[1-9]\d*").mean() > 0.9
    ):
        raise ValueError(f"{item} holds fractions; set {reading.advice(item=item.name)}{if_wide}")
    if positions := [c for c in roles["position"] if holds_lists(c) or not holds_words(c)]:
        columns["position"] = only("position", positions, table)

    times = time_columns(roles, reading)
    if not has_lists:  # A date that follows the item, such as its release, is not a time.
        times = [
            column for column in times if column in roles["time"] or not _follows(column, item)
        ]
    return columns | named, _request_key(table, roles, times, has_lists, reading), times


def _request_key(
    table: Table, roles: Roles, times: list[Column], has_lists: bool, reading: Reading
) -> list[Column]:
    if "context" in reading.columns:
        return roles["context"]
    finest = next((role for role in CONTEXTS if roles[role]), None)
    if has_lists and finest not in ("context", "request"):
        return []
    if finest is None:
        return times or [only("context", [], table)]
    key = [only("context", roles[finest], table)]
    if finest in ("request", "visit"):  # Their ids may start again for each user.
        key += [column for column in roles["user"][:1] if not column.cells.null_count]
    # A user comes back, and under calendar periods each return counts.
    return key + times if reading.period and finest == "user" else key


def _follows(column: Column, item: Column) -> bool:
    head = np.arange(min(len(item.cells), _SAMPLED_ROWS))
    items, values = (read_ids(each.take(head), allow_blank=True)[0] for each in (item, column))
    is_telling = 2 * items.max() < len(head) and bool(values.any())
    return is_telling and joint_codes([items, values]).max() == items.max()
