"""A long table: a row for each context and item."""

import re

import numpy as np
import pandas as pd

from rankgym.datasets.dataset import Scores
from rankgym.datasets.tables.cells import read_ids, read_numbers
from rankgym.datasets.tables.contexts import (
    Reading,
    check_repeats,
    context_codes,
    describe,
    in_time_order,
)
from rankgym.datasets.tables.files import Table
from rankgym.datasets.tables.roles import only
from rankgym.limits import check_limit


def read_long(
    table: Table, header: list[str], roles: dict[str, list[int]], reading: Reading
) -> Scores:
    frame = table.frame
    item, score = only("item", roles, header), only("score", roles, header)
    key = roles["context"]
    if "context" not in reading.columns:
        key = [only("time" if roles["time"] and not key else "context", roles, header)]
    contexts = context_codes(frame, header, key)
    items, names = read_ids(frame[item], header[item])
    shape = int(contexts.max()) + 1, len(names)
    check_limit("items", len(names), "the table's items")
    check_limit("cells", shape[0] * shape[1], f"{shape[0]:,} contexts x {shape[1]:,} items")
    by_name = sorted(range(len(names)), key=lambda code: _natural_key(names[code]))
    contexts = in_time_order(contexts, frame, header, roles, reading)
    cells = contexts * shape[1] + np.argsort(by_name)[items]
    repeats = pd.Series(cells, frame.index).duplicated()
    check_repeats(repeats, "a pair of context and item", header, roles, reading)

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
    note = describe("long", frame, header, used | {"time": roles["time"]}, repeats, reading)
    return Scores(pivot(score), tuple(names[code] for code in by_name), note, positions)


def _natural_key(name: str) -> list[str | int]:
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", name))]
