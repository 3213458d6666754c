"""One episode's own targets and costs, from `reset(options=...)`."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from rankgym.checks import check_known, listing
from rankgym.problem import Problem
from rankgym.tasks.constraints import per_constraint


class Goals(NamedTuple):
    """Each is `(m,)`, or has a row for each env."""

    amounts: np.ndarray  # the targets; 0 where one follows the traffic
    cost: np.ndarray


def read_goals(problem: Problem, options: Any, count: int | None = None) -> Goals | None:
    """The goals that `options` set, if any. With a `count` of envs, each may have a row."""
    if options is None:
        return None
    if not isinstance(options, Mapping):
        raise ValueError(f"options must be a dict, not {options!r}")
    check_known("reset option", options, ("targets", "cost"))
    if not options:
        return None

    def read(name: str) -> np.ndarray:
        given: Any = options.get(name)
        by_env = count and np.ndim(given) == 2
        if by_env and len(given) != count:
            raise ValueError(f"{name} has {len(given)} rows for {count} envs")
        rows = [per_constraint(name, row, problem.names) for row in (given if by_env else [given])]
        return np.broadcast_to(rows, (count or 1, problem.n_constraints))

    rules, targets, cost = problem.rules, read("targets"), read("cost")
    if (cost < 0).any():
        raise ValueError(f"cost must not be negative, but it is {np.nanmin(cost):g}")
    if (following := (rules.shares != 0) & ~np.isnan(targets).all(axis=0)).any():
        raise ValueError(
            f"the targets of {listing(np.array(problem.names)[following])} follow the traffic, "
            "so an episode cannot set them"
        )
    return Goals(
        np.where(np.isnan(targets), rules.amounts, targets),
        np.where(np.isnan(cost), rules.cost, cost),
    )


def drawn_goals(problem: Problem, draw: Any, rngs: Sequence[np.random.Generator]) -> Goals | None:
    """A row for each of the `rngs`, from the env's `goals` function, if it has one."""
    if draw is None:
        return None
    own = Goals(problem.rules.amounts[None], problem.rules.cost[None])
    rows = [read_goals(problem, draw(rng)) or own for rng in rngs]
    return Goals(*map(np.concatenate, zip(*rows, strict=True)))
