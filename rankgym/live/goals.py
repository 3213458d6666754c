"""New targets and costs for a live ranker."""

from dataclasses import replace
from typing import Any

import numpy as np

from rankgym.checks import listing
from rankgym.problem import Problem
from rankgym.tasks.constraints import per_constraint


def with_new_goals(problem: Problem, targets: Any, share: Any, cost: Any) -> Problem:
    """A target keeps its kind, an amount or a share: that is what the controller has learned."""
    names, shares = np.array(problem.names), problem.rules.shares
    amounts, new_shares, costs = (
        per_constraint(keyword, given, problem.names)
        for keyword, given in (("targets", targets), ("share", share), ("cost", cost))
    )
    if (wrong := ~np.isnan(amounts) & (shares != 0)).any():
        raise ValueError(f"the targets of {listing(names[wrong])} follow the traffic; give a share")
    if (wrong := ~np.isnan(new_shares) & (shares == 0)).any():
        raise ValueError(f"the targets of {listing(names[wrong])} are amounts; give targets")
    if (np.abs(new_shares) > 1).any() or (new_shares == 0).any():
        raise ValueError("share is a fraction of all exposure: at most 1, and not 0")
    if (costs < 0).any():
        raise ValueError("cost must not be negative")
    new_shares = np.where(np.isnan(new_shares), shares, new_shares)
    growth = np.divide(new_shares, shares, out=np.ones(len(shares)), where=shares != 0)
    return replace(
        problem,
        targets=np.where(np.isnan(amounts), growth * problem.targets, amounts),
        shares=None if problem.shares is None else new_shares,
        cost=np.where(np.isnan(costs), problem.cost, costs),
    )
