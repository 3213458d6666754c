"""Guessing the columns of a long table."""

from rankgym.datasets.reading import Reading
from rankgym.datasets.tables.clocks import time_columns
from rankgym.datasets.tables.ids import first_rows, read_ids
from rankgym.datasets.tables.lists import holds_lists
from rankgym.datasets.tables.roles import Roles, find_column, only, usual_role
from rankgym.datasets.tables.table import Column, Table


def log_columns(
    table: Table, roles: Roles, reading: Reading
) -> tuple[dict[str, Column], list[Column], list[Column]]:
    """The columns that describe a candidate, by role; those that make a request; and its times."""
    columns = {}
    for role, name in (("groups", reading.groups), ("truth", reading.truth)):
        if isinstance(name, str) and (column := find_column(name, table.columns)):
            columns[role] = column

    def one(role: str, found: list[Column]) -> Column:
        how_many = "one or several" if role == "context" else "it"
        advice = f"Name {how_many} in columns={{{role!r}: ...}}"
        if not found and not {"item", "score"} & set(reading.columns):
            names = [column.name for column in roles["item"] + roles["score"]]
            advice += f"; or, if each column is an item, set {reading.advice(items=[*names, '*'])}"
        return only(role, found, table.columns, advice)

    scores = [column for column in roles["score"] if column is not columns.get("truth")]
    item, score = one("item", roles["item"]), one("score", scores or roles["score"])
    if roles["position"]:
        columns["position"] = one("position", roles["position"])
    times, key = time_columns(roles, reading), roles["context"]
    ids = roles["context"] + roles["user"]
    if not holds_lists(score) and "time" not in reading.columns:
        sure = [each for each in times if usual_role(each.name)]
        times = [each for each in times if each in sure or not _describes(each, item, ids + sure)]
    if "context" not in reading.columns:
        if holds_lists(score):  # Each row is a request.
            key = []
        elif times and not ids:
            key = times
        else:
            finest = (each for each in ids if all(_settles(each, other) for other in ids))
            key = [next(finest, None) or one("context", ids)]
            if reading.period and key[0] in roles["user"]:  # A user comes back: each return counts.
                key += times
    return {"item": item, "score": score} | columns, key, times


def _settles(ids: Column, other: Column) -> bool:
    """Whether the rows that share an id share their value in the other column too."""
    if ids is other:
        return True
    codes, values = (read_ids(each, allow_blank=True)[0] for each in (ids, other))
    return bool((values[first_rows(codes)][codes] == values).all())


def _describes(date: Column, item: Column, request: list[Column]) -> bool:
    """Whether a date is the item's own, such as its release, and not the request's."""
    if any(_settles(each, date) for each in request):
        return False
    return 2 * len(read_ids(item)[1]) <= len(item.cells) and _settles(item, date)
