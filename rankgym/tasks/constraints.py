"""Constraints' weights, and the numbers that users give for each: by position or by name.

Weights have a row for each constraint. A candidate's column is its `Requests.memberships` if the
data has those, else its `Requests.items`, else its position.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.sparse import csc_array, issparse

from rankgym.checks import check_known, listing
from rankgym.datasets.dataset import Dataset
from rankgym.limits import check_limit


def group_weights(
    dataset: Dataset, goals: Mapping[str, Any], only_named: bool
) -> tuple[tuple[str, ...], csc_array]:
    """The constraints' names and their 0/1 weights, from the data set's groups.

    Args:
        dataset: With its `groups` set.
        goals: The `targets`, `boost` and `share` that were given.
        only_named: Whether groups that no goal names are unconstrained, and so get no row.
    """
    groups = {name: members for name, members in (dataset.groups or {}).items() if len(members)}
    absent = [name for name in dataset.groups or {} if name not in groups]
    named = set()
    for keyword, given in goals.items():
        keys = [str(name) for name in given] if isinstance(given, Mapping) else ["*"]
        check_known(
            f"group in {keyword} (it never appears in the data):",
            (name for name in keys if name != "*"),
            groups,
        )
        named.update(keys)
        for_all = given.get("*", 0) if isinstance(given, Mapping) else given
        if absent and keyword != "boost" and numbers(keyword, for_all).any():
            raise ValueError(
                f"{keyword} for every group is a promise to {listing(absent)}, which never "
                f"appears in the data; give {keyword} by group name"
            )
    if only_named and named and "*" not in named:
        groups = {name: members for name, members in groups.items() if name in named}
    _check_count(len(groups))
    members = [np.unique(members) for members in groups.values()]
    rows = np.repeat(np.arange(len(members)), [len(each) for each in members])
    width = dataset.n_items if dataset.memberships is None else len(dataset.memberships)
    entries = np.ones(len(rows)), (rows, np.concatenate(members))
    return tuple(groups), csc_array(entries, (len(groups), width))


def matrix_weights(weights: Any, n_items: int) -> tuple[tuple[str, ...], csc_array]:
    """The constraints' names and `weights`: a dense or sparse matrix, or a dict of its rows."""
    named = isinstance(weights, Mapping)
    if issparse(weights):
        matrix = weights
        numbers("weights", weights.tocoo().data)
    else:
        matrix = np.atleast_2d(numbers("weights", list(weights.values()) if named else weights))
    if matrix.ndim != 2 or matrix.shape[1] != n_items:
        raise ValueError(f"weights must have shape (constraints, {n_items}), not {matrix.shape}")
    _check_count(matrix.shape[0])
    names = tuple(map(str, weights if named else range(matrix.shape[0])))
    matrix = csc_array(matrix, dtype=float, copy=True)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    for row in np.setdiff1d(np.arange(len(names)), matrix.indices):
        raise ValueError(f"constraint {names[row]!r} is empty: all its weights are 0")
    return names, matrix


def per_constraint(keyword: str, given: Any, names: tuple[str, ...]) -> np.ndarray:
    """One number for all, one for each, or a dict by name ("*": the rest). NaN if left out."""
    values = np.full(len(names), np.nan)
    if isinstance(given, Mapping):
        given = dict(given)
        if "*" in given:
            values[:] = numbers(keyword, given.pop("*"))
        rows = {name: row for row, name in enumerate(names)}
        check_known(f"group in {keyword}:", map(str, given), rows)
        values[[rows[str(name)] for name in given]] = numbers(keyword, [*given.values()])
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
    check_limit("cells", given.size if isinstance(given, np.ndarray) else 0, keyword)
    try:
        values = np.array(given, float, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{keyword} must hold numbers: {error}") from error
    if not np.isfinite(values).all():
        raise ValueError(f"{keyword} holds NaN or an infinite value")
    return values


def _check_count(n_constraints: int) -> None:
    if not n_constraints:
        raise ValueError("a task needs at least one constraint, but there are no groups")
    check_limit("constraints", n_constraints, "the number of groups")
