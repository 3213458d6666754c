"""A wide table: a row for each context, and a column for each item."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd

from rankgym.checks import listing
from rankgym.datasets.names import Names
from rankgym.datasets.reading import Part, Reading
from rankgym.datasets.requests import Requests
from rankgym.datasets.tables.clocks import time_columns
from rankgym.datasets.tables.contexts import context_times, describe
from rankgym.datasets.tables.ids import first_rows, joint_codes, read_ids
from rankgym.datasets.tables.items import read_items
from rankgym.datasets.tables.roles import Roles, plain, usual_role
from rankgym.datasets.tables.table import Table
from rankgym.ids import spell_id


def read_wide(table: Table, roles: Roles, reading: Reading) -> Part:
    times = time_columns(roles, reading)
    ids = roles["context"] + ([] if "context" in reading.columns else roles["user"])
    items, matrix, words = read_items(table, roles, times, reading)
    named = [column for column in table.columns if column not in roles["index"] + times]
    if not ids and words[:1] == named[:1]:
        ids, words = words[:1], words[1:]
    for column in ids + times + roles["index"] + words[:1]:
        if (last := str(column.cells[-1].as_py())) and usual_role(last) == "summary":
            raise ValueError(f"line {column.lines[-1]} is a summary ({last!r}); remove it")
    names = [spell_id(column.name) for column in items]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"more than one column is named {listing(repeated)}")

    contexts = np.arange(len(matrix))
    if ids:
        contexts = joint_codes([read_ids(each, each is not ids[0])[0] for each in ids + times])
    firsts = first_rows(contexts)
    repeats = len(matrix) - len(firsts)
    if words and (repeats or len(items) == 1):
        raise ValueError(
            f"column {words[0]} holds text; if the table has a row for each context and item, "
            "name them in columns={'context': ..., 'item': ..., 'score': ...}; "
            f"if not, set {reading.advice(ignore=[word.name for word in words])}"
        )
    if repeats and reading.duplicates is None:
        line = ids[0].lines[pd.Series(contexts).duplicated().argmax()]
        raise ValueError(
            f"{repeats:,} duplicate rows repeat a context, first on line {line}; set "
            f"duplicates='mean' to average them, or {reading.advice(ignore=[c.name for c in ids])} "
            "to make each row a context"
        )
    if repeats:
        matrix = pd.DataFrame(matrix).groupby(contexts).mean().to_numpy()
    moments, order, used_times = context_times(contexts, times, reading)
    index = [column for column in roles["index"] if column not in times]
    used = {"context": ids, "time": used_times, "index": index, "text, ignored": words}
    return Part(
        replace(Requests.from_matrix(matrix), times=moments),
        Names(names) if table.has_header else None,
        describe("wide", table, used, repeats, reading),
        order,
        {plain(column.name): column.take(firsts) for column in ids + times + index},
    )
