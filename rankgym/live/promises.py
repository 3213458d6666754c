"""What has been promised to each group, and from which period on."""

import uuid
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from rankgym._core.checks import check_array, listing
from rankgym.problem import Problem
from rankgym.tasks.constraints import per_constraint

ALWAYS = ""  # a period's key that sorts before all others
_FROM_A_MODEL = "model:"


class Promise(NamedTuple):
    """Of a group's promises that have begun, the one that was made last holds."""

    id: str
    group: str
    since: str  # the key of its first period
    target: float  # an amount; or for a share, what that comes to in a usual period
    share: float  # of all exposure; 0 for an amount
    cost: float
    is_cancelled: bool = False
    # Where the group began to count in mid-period: that period, and the share of its traffic gone.
    first_period: str = ALWAYS
    first_share: float = 0.0

    def changed(self, since: str, **terms: Any) -> "Promise":
        return self._replace(id=uuid.uuid4().hex, since=since, **terms)


def columns_of(promises: Sequence[Promise]) -> tuple[np.ndarray, ...]:
    """Their targets, shares and costs. A cancelled one asks for nothing, and costs nothing."""
    terms = np.array([(each.target, each.share, each.cost) for each in promises])
    terms[[each.is_cancelled for each in promises]] = 0.0
    return tuple(np.ascontiguousarray(terms.T))


def promises_of(problem: Problem) -> list[Promise]:
    """Those that a model was fitted for. Every worker gives them the same ids."""
    terms = np.column_stack([problem.targets, problem.spec.shares, problem.cost]).tolist()
    return [
        Promise(_FROM_A_MODEL + name, name, ALWAYS, *own)
        for name, own in zip(problem.names, terms, strict=True)
    ]


def in_force(promises: Iterable[Promise], period: str) -> dict[str, Promise]:
    """By group, of `promises` in the order in which they were made."""
    return {promise.group: promise for promise in promises if promise.since <= period}


def with_terms(problem: Problem, promises: Sequence[Promise]) -> Problem:
    """The model's `problem` under the `promises` to its groups.

    A target stays the kind that the model has learned. The accounts have the promises as they are.
    """
    targets, shares, cost = columns_of(promises)
    follows, own = problem.spec.shares != 0, problem.spec.shares
    shares = np.where(follows & (shares != 0), shares, own)
    grown = np.divide(shares, own, out=np.ones(len(own)), where=follows) * problem.targets
    terms = {"targets": np.where(follows, grown, targets), "cost": cost}
    terms |= {} if problem.shares is None else {"shares": shares}
    same = all(np.array_equal(values, getattr(problem, name)) for name, values in terms.items())
    return problem if same else replace(problem, **terms)  # type: ignore[arg-type]


def amended(
    promises: Sequence[Promise],
    problem: Problem,
    since: str,
    targets: Any,
    share: Any,
    cost: Any,
) -> list[Promise]:
    """New promises for the groups that `targets`, `share` or `cost` name.

    A target keeps its kind: an amount, or a share. For the model's groups, its `problem` has that.
    """
    follows = np.array([promise.share != 0 for promise in promises])
    follows[: problem.n_constraints] = problem.spec.shares != 0
    names = np.array([promise.group for promise in promises])
    given = {"targets": targets, "share": share, "cost": cost}
    amounts, shares, costs = (per_constraint(*each, tuple(names)) for each in given.items())
    if (wrong := ~np.isnan(amounts) & follows).any():
        raise ValueError(f"the targets of {listing(names[wrong])} follow the traffic; give a share")
    if (wrong := ~np.isnan(shares) & ~follows).any():
        raise ValueError(f"the targets of {listing(names[wrong])} are amounts; give targets")
    if (np.abs(shares) > 1).any() or (shares == 0).any():
        raise ValueError("share is a fraction of all exposure: at most 1, and not 0")
    if (costs < 0).any():
        raise ValueError("cost must not be negative")
    changes = []
    for promise, values in zip(promises, np.column_stack([amounts, shares, costs]), strict=True):
        pairs = zip(("target", "share", "cost"), values.tolist(), strict=True)
        if terms := {name: value for name, value in pairs if not np.isnan(value)}:
            if terms.keys() != {"cost"}:
                terms = {"share": 0.0, "is_cancelled": False} | terms
            changes.append(promise.changed(since, **terms))
    return changes


def checked_promise(stored: Sequence[Any]) -> Promise:
    """From a file's or a ledger's row."""
    name, group, since, *terms, is_cancelled, first_period, first_share = stored
    target, share, cost, first_share = check_array(
        "a promise", [*terms, first_share], (4,)
    ).tolist()
    rest = bool(is_cancelled), str(first_period), first_share
    return Promise(str(name), str(group), str(since), target, share, cost, *rest)
