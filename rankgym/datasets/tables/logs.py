"""Which of a long table's columns describe a candidate, and which make a request."""

from rankgym.datasets.reading import Reading
from rankgym.datasets.tables.clocks import time_columns
from rankgym.datasets.tables.ids import first_rows, read_ids
from rankgym.datasets.tables.lists import holds_lists
from rankgym.datasets.tables.roles import Roles, find_column, only, usual_role
from rankgym.datasets.tables.table import Column, Table


def candidate_columns(table: Table, roles: Roles, reading: Reading) -> dict[str, Column]:
    """The item and the score, and any groups, truth and position."""
    named = (("groups", reading.groups), ("truth", reading.truth))
    found = {
        role: find_column(name, table.columns) for role, name in named if isinstance(name, str)
    }
    scores = [column for column in roles["score"] if column is not found.get("truth")]
    options = {"item": roles["item"], "score": scores or roles["score"]}
    options |= {"position": roles["position"]} if roles["position"] else {}
    columns = {role: _one(role, each, table, roles, reading) for role, each in options.items()}
    return columns | {role: column for role, column in found.items() if column}


def request_times(columns: dict[str, Column], roles: Roles, reading: Reading) -> list[Column]:
    """The times, less any date that is an item's own, such as its release."""
    times, item = time_columns(roles, reading), columns["item"]
    if holds_lists(columns["score"]) or "time" in reading.columns:
        return times
    sure = [each for each in times if usual_role(each.name)]
    ids = roles["context"] + roles["user"] + sure

    def is_the_items(date: Column) -> bool:
        of_request = any(_settles(each, date) for each in ids)
        return (
            not of_request
            and 2 * len(read_ids(item)[1]) <= len(item.cells)
            and _settles(item, date)
        )

    return [each for each in times if not is_the_items(each)]


def request_key(table: Table, roles: Roles, times: list[Column], reading: Reading) -> list[Column]:
    """The columns that a request's rows share, where each row is one candidate."""
    ids = roles["context"] + roles["user"]
    if times and not ids:
        return times
    finest = next((each for each in ids if all(_settles(each, other) for other in ids)), None)
    key = finest or _one("context", ids, table, roles, reading)
    return [key, *times] if reading.period and key in roles["user"] else [key]  # Users come back.


def _one(role: str, found: list[Column], table: Table, roles: Roles, reading: Reading) -> Column:
    advice = (
        f"Name {'one or several' if role == 'context' else 'it'} in {reading.advice(**{role: ...})}"
    )
    if not found and not {"item", "score"} & set(reading.columns):
        names = [column.name for column in roles["item"] + roles["score"]]
        advice += f"; or, if each column is an item, set {reading.advice(items=[*names, '*'])}"
    return only(role, found, table.columns, advice)


def _settles(ids: Column, other: Column) -> bool:
    """Whether the rows that share an id share their value in the other column too."""
    if ids is other:
        return True
    codes, values = (read_ids(each, allow_blank=True)[0] for each in (ids, other))
    return bool((values[first_rows(codes)][codes] == values).all())
