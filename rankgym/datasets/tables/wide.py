"""A wide table: a row for each context, and a column for each item."""

import re
from collections import Counter

import numpy as np
import pandas as pd

from rankgym.checks import listing
from rankgym.datasets.dataset import Scores
from rankgym.datasets.tables.cells import is_text, read_numbers, spell_id
from rankgym.datasets.tables.contexts import (
    Reading,
    check_repeats,
    context_codes,
    describe,
    in_time_order,
)
from rankgym.datasets.tables.files import Table
from rankgym.limits import check_limit

_SUMMARY = r"(?i)\s*((grand|sub) ?)?(totals?|sum|mean|average|all)\W*"


def read_wide(
    table: Table, header: list[str], roles: dict[str, list[int]], reading: Reading
) -> Scores:
    frame = table.frame
    labels = {*roles["context"], *roles["time"], *roles["index"], *roles.get("ignore", [])}
    columns = roles.get("items") or [column for column in frame.columns if column not in labels]
    words = [] if "items" in roles else [column for column in columns if is_text(frame[column])]
    flags = [column for column in columns if frame[column].dtype == bool]
    if "items" not in roles and len(flags) < len(columns):
        words += flags
    if words[:1] == columns[:1] and not flags and len(columns) > 1 and not roles["context"]:
        roles["context"], columns, words = words[:1], columns[1:], words[1:]
    columns = [column for column in columns if column not in words]
    if not columns:
        raise ValueError(f"none of its columns ({listing(header)}) holds an item's scores")
    for column in roles["index"]:
        if column > columns[0] and not header[column] and frame[column].notna().any():
            raise ValueError(f"column {column + 1} has values but no name")
    for column in {*roles["context"], *roles["time"], *roles["index"]}:
        if re.fullmatch(_SUMMARY, last := str(frame[column].iloc[-1])):
            raise ValueError(f"line {frame.index[-1]} is a summary ({last!r}); remove it")
    names = [spell_id(header[column]) for column in columns]
    check_limit("items", len(names), "the table's items")
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"more than one column is named {listing(repeated)}")
    matrix = read_numbers(frame[columns], names, reading.decimal, table.sep)
    if "items" not in roles:
        _refuse_long(matrix, names)
        _refuse_ids(matrix, names)

    key = roles["context"] and roles["context"] + roles["time"]
    contexts = context_codes(frame, header, key) if key else np.arange(len(frame))
    contexts = in_time_order(contexts, frame, header, roles, reading)
    repeats = pd.Series(contexts, frame.index).duplicated()
    if words and (repeats.any() or len(columns) == 1):
        raise ValueError(
            f"column {header[words[0]]!r} holds text; name it in columns as the item or to ignore"
        )
    check_repeats(repeats, "a context", header, roles, reading)
    if repeats.any():
        matrix = pd.DataFrame(matrix).groupby(contexts).mean().to_numpy()
    else:
        matrix = matrix[np.argsort(contexts)]
    used = {role: roles[role] for role in ("context", "time", "index")} | {"text, ignored": words}
    note = describe("wide", frame, header, used, repeats, reading)
    return Scores(matrix, tuple(names) if table.header else None, note)


def _refuse_ids(matrix: np.ndarray, names: list[str]) -> None:
    """Stop at a column that looks more like ids, times or totals than like the others' scores."""
    known = np.where(np.isfinite(matrix), matrix, 0)
    whole, size = (known == np.rint(known)).all(axis=0), np.abs(known).max(axis=0)
    typical = np.sort(size)[(len(size) - 1) // 2]
    steps = np.diff(known, axis=0)
    counts_up = (steps >= 0).all(axis=0) & ((steps > 0).sum(axis=0) >= min(len(steps), 8))
    counts_up &= len(steps) >= (7 if whole.all() else 2)
    stands_out = size > max(2 * typical, 1)
    if whole.all():  # Among ratings or counts, ids show by never repeating, or by their size.
        variety = 1 + np.count_nonzero(np.diff(np.sort(known, axis=0), axis=0), axis=0)
        unique = (variety == len(known)) & (variety > 2 * np.sort(variety)[(len(size) - 1) // 2])
        stands_out &= unique | (size > 100 * typical)
    suspect = whole & (counts_up | stands_out) | counts_up & (size > 100 * typical)
    suspect[-1] |= bool(re.fullmatch(_SUMMARY, names[-1]))
    if len(names) > 1 and suspect.any():
        raise ValueError(
            f"column {names[suspect.argmax()]!r} looks like ids, times or totals, not scores; "
            "name it in columns as the context, time, item or ignore, or list the items there"
        )


def _refuse_long(matrix: np.ndarray, names: list[str]) -> None:
    """Stop at a narrow table whose first two columns run through pairs of ids."""
    if not 3 <= len(names) <= 5 or (np.nan_to_num(matrix[:, :2], nan=0.5) % 1).any():
        return
    pairs = pd.DataFrame(matrix[:, :2])
    counts = pairs.nunique()
    many = len(pairs) >= 20 and len(pairs) > 1.5 * counts.max()
    if (
        counts.min() > 1
        and (many or len(pairs) == counts.prod() > 4)
        and not pairs.duplicated().any()
    ):
        raise ValueError(
            f"columns {names[0]!r} and {names[1]!r} look like a long table's context and item; "
            "name the context, item and score in columns, or list the items there"
        )
