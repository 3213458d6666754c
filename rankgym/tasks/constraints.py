"""The constraints: their weights, and their targets as amounts, boosts, shares or a task's own.

Weights have a row for each constraint. A candidate's column is its `Requests.memberships` if the
data has those, else its `Requests.items`, else its position.
"""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
from scipy.sparse import csc_array, issparse

from rankgym._core.checks import check_known, check_limit, listing
from rankgym.catalog import NamedTask
from rankgym.datasets.arrays import is_path
from rankgym.datasets.own import is_table
from rankgym.datasets.requests import Dataset
from rankgym.problem import Problem
from rankgym.solvers.response import add_natural_exposure
from rankgym.tasks.settings import GOALS, TaskSettings
from rankgym.tasks.task import Task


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


def with_groups(dataset: Dataset, groups: Any, settings: TaskSettings) -> Dataset:
    """The data set with `groups` as its own. The `settings` say how to read a table of them."""
    if groups is None or (isinstance(groups, str) and groups == dataset.group_column):
        return dataset
    dataset = without_groups(dataset)
    if isinstance(groups, str) and not is_path(groups):
        if _find(dataset, [groups], inline=True)[0] < 0:
            raise ValueError(
                f"groups={groups!r} is not a file, a long table's column or an item; "
                + known_items(dataset)
            )
        groups = [[groups]]
    if is_table(groups):
        return _from_table(dataset, groups, settings)
    if not isinstance(groups, Iterable):
        raise ValueError(f"groups must be lists of items, a dict or a table, not {groups!r}")
    listed = {}
    for name, members in groups.items() if isinstance(groups, Mapping) else enumerate(groups):
        if isinstance(members, str) or not isinstance(members, Iterable):
            raise ValueError(f"group {name!r} must be a list of items, not {members!r}")
        listed[name] = list(members)
        if not listed[name]:
            raise ValueError(f"group {name!r} is empty")
    pairs = [(name, member) for name, members in listed.items() for member in members]
    found = find_items(dataset, [member for _, member in pairs])
    for name, member in (pairs[index] for index in np.flatnonzero(found < 0)):
        raise ValueError(f"unknown item {member!r} in group {name!r}; {known_items(dataset)}")
    ends = np.cumsum([len(members) for members in listed.values()], dtype=int)
    return replace(dataset, groups=dict(zip(map(str, listed), np.split(found, ends), strict=False)))


def without_groups(dataset: Dataset) -> Dataset:
    """The data set with no groups of its own, so that weights go by item."""
    splits = {name: replace(split, memberships=None) for name, split in dataset.splits.items()}
    return replace(dataset, splits=splits, groups=None, group_column=None, memberships=None)


def _from_table(dataset: Dataset, table: Any, settings: TaskSettings) -> Dataset:
    """A catalogue may list items that the data lacks, so a group may be left with none."""
    from rankgym.datasets.tables.groups import read_groups

    ids, groups = read_groups(table, settings.columns or {}, settings.dialect or {})
    found = _find(dataset, ids, inline=False)
    if groups and (found < 0).all():
        name, members = next(iter(groups.items()))
        raise ValueError(
            f"unknown item {ids[members[0]]!r} in group {name!r}, and no item of the groups table "
            f"is in the data; {known_items(dataset)}"
        )
    notes = dataset.notes
    if len(absent := np.flatnonzero(found < 0)):
        notes += (
            f"{len(absent):,} of the {len(ids):,} items of the groups table are not in the data, "
            f"such as {listing(ids[index] for index in absent[:3])}",
        )
    groups = {name: found[members][found[members] >= 0] for name, members in groups.items()}
    return replace(dataset, groups=groups, notes=notes)


def find_items(dataset: Dataset, items: Sequence[Any]) -> np.ndarray:
    """The index of each item that a user gives by name or by position, or -1."""
    return _find(dataset, list(map(_spelling, items)), inline=True)


def _find(dataset: Dataset, members: Sequence[str], inline: bool) -> np.ndarray:
    """Each member's index in the catalogue, or -1."""
    found = np.full(len(members), -1)
    if dataset.items is not None:
        from rankgym.datasets.names import Names

        items = Names(dataset.items)
        found = items.find_loosely(Names(members))
        # A number is a position only where it cannot be an id.
        if not inline or dataset.left_out or dataset.has_lists or items.has_numbers():
            return found
    for index, member in enumerate(members):
        if member.isdecimal() and int(member) < dataset.n_items:
            found[index] = int(member)
    return found


def known_items(dataset: Dataset) -> str:
    """For a message about an unknown item."""
    if dataset.items is None:
        return f"the items run from 0 to {dataset.n_items - 1}"
    return f"the items are {listing(dataset.items)}"


def _spelling(member: Any) -> str:
    whole = isinstance(member, Real) and not isinstance(member, bool) and member % 1 == 0
    return str(int(member)) if whole else unicodedata.normalize("NFC", str(member).strip())


def natural_exposure(task: Task, split: str, share_ties: bool = True) -> np.ndarray:
    """Each constraint's mean exposure in a period when sorting by the scores.

    Args:
        task: Gives the requests.
        split: The one to sort.
        share_ties: Average over all orders of tied items. The named tasks' targets are defined
            without this, so that a tie goes to the lower index, as in the paper's code.
    """
    problem, lists = task.problem, (task.lists(split), task.lists(split, truth=True))
    # Released targets keep their last digits, which depend on the order of the sums.
    exposure = np.zeros((1 if share_ties else len(task.requests[split]), problem.n_constraints))
    add_natural_exposure(problem.spec, *lists, share_ties, exposure)
    if share_ties:
        return exposure[0] / task.length_in_periods(split)
    return exposure.mean(axis=0) * problem.horizon


def usual_supply(task: Task, split: str) -> float:
    """All the exposure that a period hands out, on average."""
    return task.supply[split].sum() / task.length_in_periods(split)


def with_given_targets(task: Task, settings: TaskSettings) -> Problem:
    """Under a calendar, a boost or a share follows the traffic."""
    problem = task.problem
    given = {
        keyword: per_constraint(keyword, value, problem.names)
        for keyword, value in settings.given(*GOALS).items()
    }
    if not given:
        raise ValueError("give targets, boost or share for the groups")
    counts = np.sum([~np.isnan(values) for values in given.values()], axis=0)
    names = np.array(problem.names)
    if (counts > 1).any():
        raise ValueError(
            f"give targets, boost or share, not several, for {listing(names[counts > 1])}"
        )
    if (counts == 0).any():
        raise ValueError(f"no targets, boost or share for {listing(names[counts == 0])}; 0 is none")
    amounts, boost, share = (np.nan_to_num(given.get(goal, 0 * counts)) for goal in GOALS)
    if (boost < 0).any():
        raise ValueError("boost must not be negative")
    if (np.abs(share) > 1).any():
        raise ValueError("share is a fraction of all exposure, at most 1")
    relative = np.zeros(len(names))
    if boost.any():
        relative += boost * natural_exposure(task, "train")
    if share.any():
        relative += share * usual_supply(task, "train")
    follows = problem.calendar is not None and relative.any()
    shares = relative / usual_supply(task, "train") if follows else None
    return replace(problem, targets=amounts + relative, shares=shares)


def with_named_targets(task: Task, named: NamedTask, width: int, horizon: int) -> Problem:
    """A named task's own. `width` and `horizon` are the sizes of its whole data."""
    problem = task.problem
    if named.targets is None or problem.impact:
        natural = natural_exposure(task, named.boost_split, share_ties=False)
        supply = usual_supply(task, named.boost_split) if named.equal_share else 0.0
        equal = named.equal_share * supply / problem.n_constraints
        return replace(problem, targets=np.array(named.boost) * natural + equal)
    positions = np.arange(1, width + 1)
    papers_weights = np.where(positions <= (named.cutoff or width), 1 / positions, 0)
    if np.array_equal(problem.exposure_weights, papers_weights):
        return replace(problem, targets=np.array(named.targets) * (problem.horizon / horizon))
    # The paper's numbers would now ask for more or less. Its multiples still ask for the same.
    natural = natural_exposure(task, named.boost_split)
    if not natural.all():
        raise ValueError(
            f"this task's targets are multiples of what ranking by relevance gives, and with this "
            f"cutoff, n_items or these weights it gives group {problem.names[natural.argmin()]} "
            "nothing; give targets or share"
        )
    return replace(problem, targets=np.array(named.boost) * natural)
