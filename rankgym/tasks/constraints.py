"""Groups, and the numbers that users give for each: by position or by name."""

import os
import unicodedata
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np

from rankgym.checks import check_known, listing
from rankgym.datasets.dataset import Dataset
from rankgym.limits import check_limit


def group_weights(groups: Any, dataset: Dataset) -> tuple[tuple[str, ...], np.ndarray]:
    """The constraints' names and the 0/1 weights of `groups`: lists, a dict of them, or a table."""
    items, n_items = dataset.items, dataset.splits["train"].shape[1]
    from_table = isinstance(groups, str | os.PathLike) or hasattr(groups, "columns")
    if from_table:
        from rankgym.datasets.tables.groups import read_groups

        groups = read_groups(groups)
    if not isinstance(groups, Iterable):
        raise ValueError(f"groups must be lists of items, a dict or a table, not {groups!r}")
    if not isinstance(groups, Mapping):
        groups = dict(enumerate(groups))
    _check_size(len(groups), n_items)

    # A number is a position only where it cannot be an id.
    positions = {str(position): position for position in range(n_items)}
    index = {name: position for position, name in enumerate(items or ())}
    left_out = set(dataset.left_out)
    if items is None or not (from_table or left_out or any(name.isdigit() for name in items)):
        index = positions | index
    # Spreadsheets change a header's case. That counts only where it tells two items apart.
    fold: Any = str.casefold if len(set(map(str.casefold, index))) == len(index) else str
    index = {fold(name): position for name, position in index.items()}
    weights = np.zeros((len(groups), n_items))
    for row, (name, members) in zip(weights, groups.items(), strict=True):
        if isinstance(members, str) or not isinstance(members, Iterable):
            raise ValueError(f"group {name!r} must be a list of items, not {members!r}")
        for member in members:
            if from_table and _spelling(member) in left_out:
                continue
            if fold(_spelling(member)) not in index:
                known = f"are {listing(items)}" if items else f"run from 0 to {n_items - 1}"
                raise ValueError(f"unknown item {member!r} in group {name!r}; the items {known}")
            row[index[fold(_spelling(member))]] = 1.0
        if not row.any():
            raise ValueError(f"group {name!r} is empty")
    return tuple(map(str, groups)), weights


def matrix_weights(weights: Any, n_items: int) -> tuple[tuple[str, ...], np.ndarray]:
    """The constraints' names and `weights`: a matrix, or a dict of its rows."""
    named = isinstance(weights, Mapping)
    matrix = np.atleast_2d(numbers("weights", list(weights.values()) if named else weights))
    if matrix.ndim != 2 or matrix.shape[1] != n_items:
        raise ValueError(f"weights must have shape (constraints, {n_items}), not {matrix.shape}")
    _check_size(len(matrix), n_items)
    names = tuple(map(str, weights if named else range(len(matrix))))
    for name, row in zip(names, matrix, strict=True):
        if not row.any():
            raise ValueError(f"constraint {name!r} is empty: all its weights are 0")
    return names, matrix


def per_constraint(keyword: str, given: Any, names: tuple[str, ...]) -> np.ndarray:
    """One number for all, one for each, or a dict by name ("*": the rest). NaN if left out."""
    values = np.full(len(names), np.nan)
    if isinstance(given, Mapping):
        given = dict(given)
        if "*" in given:
            values[:] = numbers(keyword, given.pop("*"))
        check_known(f"group in {keyword}:", map(str, given), names)
        values[[names.index(str(name)) for name in given]] = numbers(keyword, [*given.values()])
    elif given is not None:
        listed = numbers(keyword, given)
        if listed.shape not in ((), values.shape):
            raise ValueError(
                f"{keyword} must be one number or {len(names)}, one for each constraint, "
                f"but its shape is {listed.shape}"
            )
        values[:] = listed
    return values


def numbers(keyword: str, given: Any) -> np.ndarray:
    try:
        values = np.array(given, float, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{keyword} must hold numbers: {error}") from error
    if not np.isfinite(values).all():
        raise ValueError(f"{keyword} holds NaN or an infinite value")
    return values


def _spelling(member: Any) -> str:
    whole = isinstance(member, Real) and not isinstance(member, bool) and member % 1 == 0
    return str(int(member)) if whole else unicodedata.normalize("NFC", str(member).strip())


def _check_size(n_constraints: int, n_items: int) -> None:
    if not n_constraints:
        raise ValueError("a task needs at least one constraint, but there are no groups")
    check_limit("constraints", n_constraints, "the number of groups")
    check_limit("cells", n_constraints * n_items, "groups x items")
