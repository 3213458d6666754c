"""A long table: a row for each request and candidate, or a row of lists for each request."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from rankgym._core.checks import listing
from rankgym.datasets.arrays import is_path
from rankgym.datasets.names import Names
from rankgym.datasets.reading import Part, Reading
from rankgym.datasets.requests import Requests
from rankgym.datasets.tables.columns import (
    Column,
    Table,
    first_rows,
    holds_lists,
    is_list,
    joint_codes,
    read_ids,
    unroll,
)
from rankgym.datasets.tables.groups import read_memberships
from rankgym.datasets.tables.numbers import check_no_marker, read_numbers, read_scores
from rankgym.datasets.tables.roles import (
    Roles,
    context_times,
    describe,
    find_column,
    only,
    plain,
    row_times,
    time_columns,
    usual_role,
)
from rankgym.datasets.tables.visits import VisitColumns, read_visits

_CODES = ("items", "memberships")


def read_long(table: Table, roles: Roles, visits: VisitColumns, reading: Reading) -> Part:
    columns = candidate_columns(table, roles, reading)
    times = request_times(columns, roles, reading)
    when = row_times(times, reading)
    times, key = when.columns if when else times, roles["context"]
    if "context" not in reading.columns:  # With lists in its cells, each row is a request.
        visit = visits.get("visits")
        by_row = holds_lists(columns["score"])
        key = [] if by_row else request_key(table, roles, visit, times, reading)
    used = {"context": key} | {role: [column] for role, column in columns.items()}
    contexts = np.arange(len(columns["item"].cells))
    if key:
        contexts = joint_codes([read_ids(each, each is not key[0])[0] for each in key])
    firsts = first_rows(contexts)
    moments, order = context_times(contexts, when, reading)
    by_request = {"times": moments} | read_visits(visits, contexts, table, reading)
    contexts, columns = _by_candidate(contexts, columns)
    cells, items, memberships = _read_cells(table, columns, reading)
    pairs, averaged = _repeated_pairs([contexts, *(cells[c] for c in _CODES if c in cells)]), 0
    if pairs is not None:
        if reading.duplicates is None:
            _refuse_repeats(pairs, columns["item"], key, times, reading)
        kept = first_rows(pairs)
        averaged, contexts = len(pairs) - len(kept), contexts[kept]
        cells = {name: _merged(values, pairs, kept) for name, values in cells.items()}
    requests = _gather(contexts, len(firsts), cells, by_request)
    is_guess = "context" not in reading.columns and reading.missing is None
    if is_guess and requests.width == 1 < len(items):
        raise ValueError(
            f"each {listing(key) or 'row'} has one candidate, so there is nothing to rank; "
            f"name what a request's rows share, as in {reading.advice(context=...)}"
        )
    note = describe("long", table, used | {"time": times if when else []}, averaged, reading)
    ids = key or roles["context"] + roles["user"]
    labels = {plain(column.name): column.take(firsts) for column in ids}
    zone = when.zone if when else None
    return _without_empty(Part(requests, items, note, order, labels, memberships, zone))


def _by_candidate(
    contexts: np.ndarray, columns: dict[str, Column]
) -> tuple[np.ndarray, dict[str, Column]]:
    """The same with a row for each candidate, if the cells hold lists."""
    item, score = columns["item"], columns["score"]
    if holds_lists(score) != holds_lists(item) and (holds_lists(score) or is_list(item.cells)):
        raise ValueError(f"of the columns {item} and {score}, only one holds lists")
    if not holds_lists(score):
        return contexts, columns
    rows, unrolled = unroll(list(columns.values()))
    return contexts[rows], dict(zip(columns, unrolled, strict=True))


def _read_cells(
    table: Table, columns: dict[str, Column], reading: Reading
) -> tuple[dict[str, np.ndarray], Names, Names | None]:
    """The arrays of `Requests`, and the names behind their codes for items and memberships."""
    cells, memberships = {}, None
    cells["items"], items = read_ids(columns["item"])
    if "groups" in columns:
        cells["memberships"], memberships = read_memberships(columns["groups"], reading.dialect)
    for role, name in (("groups", reading.groups), ("truth", reading.truth)):
        if isinstance(name, str) and role not in columns and not _is_file_or_item(name, items):
            raise ValueError(
                f"{role}={name!r} is neither a file nor one of its columns: "
                + listing(table.columns)
            )
    for role, field in (("score", "scores"), ("truth", "truth")):
        if role in columns:
            cells[field] = read_scores([columns[role]], table, reading)[:, 0]
            check_no_marker(cells[field], reading)
    if "position" in columns:
        decimal = reading.dialect.get("decimal")
        cells["positions"] = read_numbers([columns["position"]], decimal, table.sep)[:, 0]
    return cells, items, memberships


def _is_file_or_item(name: str, items: Names) -> bool:
    return is_path(name) or name.isdigit() or items.find_loosely(Names([name]))[0] >= 0


def _repeated_pairs(parts: list[np.ndarray]) -> np.ndarray | None:
    """A code for each row, the same for duplicates; or None if there are none."""
    pairs = parts[0].astype(np.int64) * (int(parts[1].max()) + 1) + parts[1]
    pairs.sort()  # Much quicker than coding every pair, which few logs need.
    if (pairs[1:] != pairs[:-1]).all():
        return None
    codes = joint_codes(parts)
    return None if codes[-1] == len(codes) - 1 else codes


def _refuse_repeats(
    pairs: np.ndarray, item: Column, key: list[Column], times: list[Column], reading: Reading
) -> None:
    repeats, advice = pd.Series(pairs).duplicated(), "set duplicates='mean' to average them"
    if key and (later := [column.name for column in times if column not in key]):
        apart = reading.advice(context=[*(column.name for column in key), *later])
        advice += f", or {apart} if each time is a request of its own"
    raise ValueError(
        f"{repeats.sum():,} duplicate rows repeat a pair of context and item, first on line "
        f"{item.lines[repeats.argmax()]}; {advice}"
    )


def _merged(values: np.ndarray, pairs: np.ndarray, kept: np.ndarray) -> np.ndarray:
    is_code = values.dtype.kind == "i"
    return values[kept] if is_code else pd.Series(values).groupby(pairs).mean().to_numpy()


def _gather(
    contexts: np.ndarray, count: int, cells: dict[str, np.ndarray], by_request: dict[str, Any]
) -> Requests:
    """Bring each request's rows together, in their order."""
    starts = np.concatenate([[0], np.cumsum(np.bincount(contexts, minlength=count))])
    if (contexts[1:] < contexts[:-1]).any():
        # One sort of plain numbers is several times quicker than a stable argsort.
        order = np.sort(contexts.astype(np.int64) * len(contexts) + np.arange(len(contexts)))
        order %= len(contexts)
        cells = {name: values[order] for name, values in cells.items()}
    cells = {name: np.ascontiguousarray(values) for name, values in cells.items()}
    return Requests(starts, **by_request, **cells)


def _without_empty(part: Part) -> Part:
    """A request that lists nothing asks for no decision."""
    listed = np.diff(part.requests.starts) > 0
    if listed.all():
        return part
    kept, order = np.flatnonzero(listed), part.time_order
    return replace(
        part,
        requests=part.requests.take(kept),
        note=f"{part.note}; {len(listed) - len(kept):,} requests with empty lists left out",
        time_order=None if order is None else np.searchsorted(kept, order[listed[order]]),
        labels={name: column.take(kept) for name, column in part.labels.items()},
    )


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
    ids = roles["context"] + roles["user"] + [each for each in times if usual_role(each.name)]
    doubted = [date for date in times if not any(_settles(each, date) for each in ids)]
    repeat = doubted and 2 * len(read_ids(item)[1]) <= len(item.cells)
    return [date for date in times if not (repeat and date in doubted and _settles(item, date))]


def request_key(
    table: Table, roles: Roles, visit: Column | None, times: list[Column], reading: Reading
) -> list[Column]:
    """The columns that a request's rows share, where each row is one candidate."""
    ids = roles["context"] + roles["user"]
    if visit and not roles["context"]:
        return [visit, *roles["user"], *times]
    if times and not ids:
        return times
    finest = next((each for each in ids if all(_settles(each, other) for other in ids)), None)
    key = finest or _one("context", ids, table, roles, reading)
    if visit and not _settles(key, visit):  # Each visit numbers its requests anew.
        return [visit, key]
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
