"""Requests as kernels read them: one list of candidates, or many."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from rankgym._core.checks import check_limit, read_only
from rankgym._core.jit import compiled, inlined, linked, only_read

NO_GROUP = -1
UNPADDED: Any = np.int64(0)  # A width. For a plain 0, numba would compile a second version.


@only_read
class Candidates(NamedTuple):
    """One request's n slots. A candidate counts towards at most G constraints."""

    relevance: np.ndarray  # (n,), -inf where a slot is empty or its item unavailable
    groups: np.ndarray  # (n, G) int32: the constraints that it counts towards, then NO_GROUP
    weights: np.ndarray  # (n, G), what a unit of its exposure counts for each


@only_read
class Lists(NamedTuple):
    """N requests. Request i has the scores `scores[begins[i]:ends[i]]`."""

    begins: np.ndarray  # (N,)
    ends: np.ndarray  # (N,)
    scores: np.ndarray  # (C,)
    kinds: np.ndarray  # (C,) int32, each candidate's row in the tables; empty: its slot's row
    groups: np.ndarray  # (K, G) int32
    weights: np.ndarray  # (K, G)


def group_table(weights: Any) -> tuple[np.ndarray, np.ndarray]:
    """The tables of groups and of weights, `(K, G)`, for a dense or sparse `(m, K)` matrix."""
    kinds, constraints = weights.T.nonzero()  # In order of kind.
    counts = np.bincount(kinds, minlength=weights.shape[1])
    shape = len(counts), max(1, int(counts.max()))
    check_limit("cells", shape[0] * shape[1], f"{shape[0]:,} items x up to {shape[1]:,} groups")
    groups, values = np.full(shape, NO_GROUP, np.int32), np.ones(shape)
    entries = np.arange(len(kinds)) - (np.cumsum(counts) - counts)[kinds]
    if len(kinds):
        groups[kinds, entries], values[kinds, entries] = constraints, weights[constraints, kinds]
    return read_only(groups), read_only(values)


@compiled
def names_only(groups: np.ndarray, m: int) -> bool:
    """Whether a flattened table of `groups` names no constraint but the first m."""
    flawed = 0
    for group in groups:
        flawed += not NO_GROUP <= group < m
    return flawed == 0


def select(lists: Lists, rows: np.ndarray | slice) -> Lists:
    """The requests `rows`. No score is copied."""
    return lists._replace(begins=lists.begins[rows].copy(), ends=lists.ends[rows].copy())


def joined(parts: Sequence[Lists]) -> Lists:
    """The requests of several whole splits, one after another."""
    if len(parts) == 1:
        return parts[0]
    offsets = np.cumsum([0] + [len(part.scores) for part in parts])
    moved = [
        (p.begins + at, p.ends + at, p.scores, p.kinds)
        for p, at in zip(parts, offsets, strict=False)
    ]
    begins, ends, scores, kinds = map(np.concatenate, zip(*moved, strict=True))
    return parts[0]._replace(begins=begins, ends=ends, scores=scores, kinds=kinds)


@inlined
def request_at(lists: Lists, row: int, width: int) -> Candidates:
    """A request's candidates, followed by empty slots up to `width`."""
    scores = lists.scores[lists.begins[row] : lists.ends[row]]
    if len(lists.kinds) == 0:
        return Candidates(scores, lists.groups, lists.weights)
    return _gather(scores, lists.kinds[lists.begins[row] :], lists.groups, lists.weights, width)


@linked
def _gather(
    scores: np.ndarray, kinds: np.ndarray, groups: np.ndarray, weights: np.ndarray, width: int
) -> Candidates:
    count, most = len(scores), groups.shape[1]
    size = max(count, width)
    gathered = Candidates(np.empty(size), np.empty((size, most), np.int32), np.empty((size, most)))
    for slot in range(size):
        listed = slot < count
        gathered.relevance[slot] = scores[slot] if listed else -np.inf
        for entry in range(most):
            gathered.groups[slot, entry] = groups[kinds[slot], entry] if listed else NO_GROUP
            gathered.weights[slot, entry] = weights[kinds[slot], entry] if listed else 1.0
    return gathered


@inlined
def row_of(relevance: np.ndarray, groups: np.ndarray, weights: np.ndarray, row: int) -> Candidates:
    """One request of a batch, whose tables have a row for each request or one for all."""
    table = min(row, len(groups) - 1)
    return Candidates(relevance[row], groups[table], weights[table])


@linked
def without_groups(candidates: Candidates, present: np.ndarray) -> Candidates:
    """The candidates, with those of the groups that are not `present` unavailable."""
    relevance, groups = np.empty(len(candidates.relevance)), candidates.groups
    for slot in range(len(relevance)):
        relevance[slot] = candidates.relevance[slot]
        for entry in range(groups.shape[1]):
            if groups[slot, entry] != NO_GROUP and not present[groups[slot, entry]]:
                relevance[slot] = -np.inf
    return Candidates(relevance, groups, candidates.weights)
