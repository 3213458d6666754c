"""A wide or long table as a matrix of contexts by items."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from rankgym.checks import listing
from rankgym.datasets.dataset import Scores
from rankgym.datasets.tables.cells import is_text, read_ids, read_numbers, read_time_order, spell_id
from rankgym.datasets.tables.files import Table
from rankgym.datasets.tables.roles import find_roles, only
from rankgym.limits import check_limit

_SUMMARY_ROW = r"(?i)\s*((grand|sub) ?)?(totals?|sum|mean|average)\W*"


@dataclass(frozen=True)
class Reading:
    """The user's answers about a table."""

    columns: dict[str, Any]
    decimal: str | None
    duplicates: str | None
    date_format: str | None
    temporal: bool


def read_scores(table: Table, reading: Reading) -> Scores:
    if table.frame.empty:
        raise ValueError("it has no rows of data")
    header = table.header or [str(column) for column in table.frame.columns]
    roles = find_roles(header, reading.columns)
    is_long = (
        roles["item"] or {"score", "position"} & set(reading.columns)
    ) and "items" not in roles
    return (_read_long if is_long else _read_wide)(table, header, roles, reading)


def _read_long(
    table: Table, header: list[str], roles: dict[str, list[int]], reading: Reading
) -> Scores:
    frame = table.frame
    item, score = only("item", roles, header), only("score", roles, header)
    key = roles["context"]
    if "context" not in reading.columns:
        key = [only("time" if roles["time"] and not key else "context", roles, header)]
    contexts = _context_codes(frame, header, key)
    items, names = read_ids(frame[item], header[item])
    shape = int(contexts.max()) + 1, len(names)
    check_limit("items", len(names), "the table's items")
    check_limit("cells", shape[0] * shape[1], f"{shape[0]:,} contexts x {shape[1]:,} items")
    by_name = sorted(range(len(names)), key=lambda code: _natural_key(names[code]))
    contexts = _in_time_order(contexts, frame, header, roles, reading)
    cells = contexts * shape[1] + np.argsort(by_name)[items]
    repeats = pd.Series(cells, frame.index).duplicated()
    _check_repeats(repeats, "a pair of context and item", header, roles, reading)

    def pivot(column: int) -> np.ndarray:
        values = read_numbers(frame[[column]], [header[column]], reading.decimal, table.sep)[:, 0]
        matrix = np.full(shape, np.nan)
        if repeats.any():
            means = pd.Series(values).groupby(cells).mean()
            matrix.reshape(-1)[means.index] = means
        else:
            matrix.reshape(-1)[cells] = values
        return matrix

    positions = pivot(only("position", roles, header)) if roles["position"] else None
    used = {"context": key, "item": [item], "score": [score], "position": roles["position"]}
    note = _describe("long", frame, header, used | {"time": roles["time"]}, repeats, reading)
    return Scores(pivot(score), tuple(names[code] for code in by_name), note, positions)


def _read_wide(
    table: Table, header: list[str], roles: dict[str, list[int]], reading: Reading
) -> Scores:
    frame = table.frame
    labels = {*roles["context"], *roles["time"], *roles["index"], *roles.get("ignore", [])}
    columns = roles.get("items") or [column for column in frame.columns if column not in labels]
    words = [] if "items" in roles else [column for column in columns if is_text(frame[column])]
    if words[:1] == columns[:1] and len(columns) > 1 and not roles["context"]:
        roles["context"], columns, words = words[:1], columns[1:], words[1:]
    columns = [column for column in columns if column not in words]
    if not columns:
        raise ValueError(f"none of its columns ({listing(header)}) holds an item's scores")
    for column in roles["index"]:
        if column > columns[0] and not header[column] and frame[column].notna().any():
            raise ValueError(f"column {column + 1} has values but no name")
    for column in {*roles["context"], *roles["time"], *roles["index"]}:
        if re.fullmatch(_SUMMARY_ROW, last := str(frame[column].iloc[-1])):
            raise ValueError(f"line {frame.index[-1]} is a summary ({last!r}); remove it")
    names = [spell_id(header[column]) for column in columns]
    check_limit("items", len(names), "the table's items")
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"more than one column is named {listing(repeated)}")
    matrix = read_numbers(frame[columns], names, reading.decimal, table.sep)
    if "items" not in roles:
        _refuse_ids(matrix, names)

    key = roles["context"] and roles["context"] + roles["time"]
    contexts = _context_codes(frame, header, key) if key else np.arange(len(frame))
    contexts = _in_time_order(contexts, frame, header, roles, reading)
    repeats = pd.Series(contexts, frame.index).duplicated()
    if words and (repeats.any() or len(columns) == 1):
        raise ValueError(
            f"column {header[words[0]]!r} holds text; name it in columns as the item or to ignore"
        )
    _check_repeats(repeats, "a context", header, roles, reading)
    if repeats.any():
        matrix = pd.DataFrame(matrix).groupby(contexts).mean().to_numpy()
    else:
        matrix = matrix[np.argsort(contexts)]
    used = {role: roles[role] for role in ("context", "time", "index")} | {"text, ignored": words}
    note = _describe("wide", frame, header, used, repeats, reading)
    return Scores(matrix, tuple(names) if table.header else None, note)


def _refuse_ids(matrix: np.ndarray, names: list[str]) -> None:
    """Stop at a column that looks more like ids or times than like the other columns' scores."""
    known = np.where(np.isfinite(matrix), matrix, 0)
    whole, size = (known == np.rint(known)).all(axis=0), np.abs(known).max(axis=0)
    typical = np.sort(size)[(len(size) - 1) // 2]
    steps = np.diff(known, axis=0)
    counts_up = (steps >= 0).all(axis=0) & ((steps > 0).sum(axis=0) >= min(len(steps), 8))
    counts_up &= len(steps) >= (7 if whole.all() else 2)
    stands_out = (size > max(2 * typical, 1)) & (not whole.all() or size.max() > 100 * typical)
    suspect = whole & (counts_up | stands_out) | counts_up & (size > 100 * typical)
    if len(names) > 1 and suspect.any():
        raise ValueError(
            f"column {names[suspect.argmax()]!r} looks like ids or times, not an item's scores; "
            "name it in columns as the context, time, item or ignore, or list the items there"
        )


def _context_codes(frame: pd.DataFrame, header: list[str], key: list[int]) -> np.ndarray:
    codes = np.zeros(len(frame), np.int64)
    for column in key:
        part, ids = read_ids(frame[column], header[column])
        codes = part if len(key) == 1 else pd.factorize(codes * len(ids) + part)[0]
    return codes


def _in_time_order(
    contexts: np.ndarray,
    frame: pd.DataFrame,
    header: list[str],
    roles: dict[str, list[int]],
    reading: Reading,
) -> np.ndarray:
    """Renumber the contexts by their earliest time, where order matters and a column gives it."""
    if not (reading.temporal and roles["time"]):
        return contexts
    columns = roles["time"] if "time" in reading.columns else [only("time", roles, header)]
    times = [read_time_order(frame[c], header[c], reading.date_format) for c in reversed(columns)]
    return np.argsort(pd.unique(contexts[np.lexsort(times)]))[contexts]


def _check_repeats(
    repeats: pd.Series, what: str, header: list[str], roles: dict[str, list[int]], reading: Reading
) -> None:
    if repeats.any() and reading.duplicates is None:
        both = [header[column] for column in roles["context"] + roles["time"][:1]]
        apart = f", or name {both} as the context in columns" * bool(
            roles["time"] and roles["item"]
        )
        raise ValueError(
            f"{repeats.sum():,} duplicate rows repeat {what}, first on line {repeats.idxmax()}; "
            f"set duplicates='mean' to average them{apart}"
        )


def _describe(
    form: str,
    frame: pd.DataFrame,
    header: list[str],
    used: dict[str, list[int]],
    repeats: pd.Series,
    reading: Reading,
) -> str:
    parts = [f"a {form} table of {len(frame):,} rows"]
    for role, columns in used.items():
        if columns:
            unused = " (not used for order: temporal is off)" * (
                role == "time" and not reading.temporal
            )
            parts.append(f"{role}: {listing(repr(header[column]) for column in columns)}{unused}")
    if repeats.any():
        parts.append(f"{repeats.sum():,} duplicates averaged")
    return "; ".join(parts)


def _natural_key(name: str) -> list[str | int]:
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", name))]
