"""Targets: given outright, as a boost, as a share, or a named task's own."""

from dataclasses import replace

import numpy as np

from rankgym.catalog import NamedTask
from rankgym.checks import listing
from rankgym.problem import Problem
from rankgym.solvers.natural import add_natural_exposure, write_sorted_exposure
from rankgym.tasks.constraints import per_constraint
from rankgym.tasks.settings import GOALS, Settings
from rankgym.tasks.task import Task


def natural_exposure(task: Task, split: str) -> np.ndarray:
    """Each constraint's mean exposure in a period when ranking by the scores, over all ties."""
    exposure, truth = np.zeros(task.problem.n_constraints), task.lists(split, truth=True)
    add_natural_exposure(task.problem.rules, task.lists(split), truth, exposure)
    return exposure / task.length_in_periods(split)


def usual_supply(task: Task, split: str) -> float:
    """All the exposure that a period hands out, on average."""
    return task.supply[split].sum() / task.length_in_periods(split)


def with_given_targets(task: Task, settings: Settings) -> Problem:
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
        exposure = np.empty((len(task.requests[named.boost_split]), problem.n_constraints))
        # These were released with ties going to the lower index.
        write_sorted_exposure(problem.rules, task.lists(named.boost_split), exposure)
        natural = exposure.mean(axis=0) * problem.horizon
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
