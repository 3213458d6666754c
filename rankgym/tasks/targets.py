"""Targets: given outright, as a boost, as a share, or a named task's own."""

from dataclasses import replace

import numpy as np

from rankgym._core.checks import listing
from rankgym.catalog import NamedTask
from rankgym.problem import Problem
from rankgym.solvers.response import add_natural_exposure
from rankgym.tasks.constraints import per_constraint
from rankgym.tasks.settings import GOALS, TaskSettings
from rankgym.tasks.task import Task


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
