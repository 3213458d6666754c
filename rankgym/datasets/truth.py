"""Lining true relevance up with the scores that estimate it."""

from dataclasses import replace

import numpy as np

from rankgym.datasets.dataset import split_label
from rankgym.datasets.reading import Part
from rankgym.datasets.requests import Requests


def with_truth(split: str, data: Part, truth: Part) -> Requests:
    """The data's requests with `truth`: matched by name where both have names, else by place."""
    requests, given = data.requests, truth.requests
    mismatch = f"truth must have the shape of {split_label(split)}"
    by_place = data.items is None or truth.items is None
    if by_place and (requests.items is not None or given.items is not None):
        raise ValueError(f"{mismatch}: with a long table, give a column's name or a like table")
    if len(given) != len(requests) or (by_place and _shape(given) != _shape(requests)):
        raise ValueError(f"{mismatch}, {_shape(requests)}, but its shape is {_shape(given)}")
    if by_place:
        return replace(requests, truth=given.scores)

    from rankgym.datasets.names import Names
    from rankgym.datasets.tables.ids import joint_codes, match_rows

    items = Names(data.items).find(Names(truth.items))
    for name in (Names(truth.items)[index] for index in np.flatnonzero(items < 0)):
        raise ValueError(f"{mismatch}, which has no item {name!r}")
    rows = np.arange(len(given))
    if shared := [name for name in data.labels if name in truth.labels]:
        rows = match_rows([data.labels[n] for n in shared], [truth.labels[n] for n in shared])
        if (rows < 0).any():
            raise ValueError(f"{mismatch}, but their values of {', '.join(shared)} do not match")
    keys = [
        [requests.owners, rows[given.owners]],
        [requests.codes("items"), items[given.codes("items")]],
    ]
    if data.memberships is not None and truth.memberships is not None:
        known = Names(data.memberships).find(Names(truth.memberships)) + 1
        keys.append([requests.codes("memberships") + 1, known[given.codes("memberships")]])
    cells = joint_codes([np.concatenate(pair) for pair in keys])
    values = np.full(cells.max() + 1, np.nan)
    values[cells[len(requests.scores) :]] = given.scores
    values = values[cells[: len(requests.scores)]]
    if absent := (np.isnan(values) & (requests.scores > -np.inf)).sum():
        raise ValueError(f"{mismatch}, but it lacks {absent:,} of the pairs of context and item")
    return replace(requests, truth=values)


def _shape(requests: Requests) -> tuple[int, ...]:
    if requests.periods is None:
        return len(requests), requests.width
    return len(requests.periods) - 1, int(requests.periods[1]), requests.width
