"""What a task's targets ask for: whether they can be met, and at what price."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from rankgym.tasks.targets import natural_exposure
from rankgym.tasks.task import Task

# In price units: so high that a plan gives up any utility before it misses a target.
_PROHIBITIVE = 1e5


class Inspection(NamedTuple):
    """Per episode, for the best plan in hindsight that meets the targets, or comes closest."""

    groups: pd.DataFrame
    feasible: bool
    free_utility: float  # of ranking by relevance
    utility: float


def inspect_targets(task: Task, split: str) -> Inspection:
    problem, contexts = task.problem, task.splits[split]
    m, per_episode = problem.n_constraints, problem.horizon / len(contexts)
    utility, shortfall, prices = _insist(task, contexts, problem.targets)
    alone = np.diag(1e3 * _PROHIBITIVE * task.price_unit)
    groups = {
        "group": problem.names,
        "items": np.count_nonzero(problem.weights, axis=1),
        "natural": natural_exposure(problem, contexts),
        "target": problem.targets,
        "greatest": [
            problem.respond(contexts, alone[j])[1][:, j].sum() * per_episode for j in range(m)
        ],
        "shortfall": shortfall,
        "price": np.where(shortfall.any(), np.nan, prices),
        "cost": problem.cost,
    }
    free_utility = problem.respond(contexts, np.zeros(m))[0].sum() * per_episode
    return Inspection(pd.DataFrame(groups), not shortfall.any(), free_utility, utility)


def utility_by_target_size(task: Task, split: str) -> pd.DataFrame:
    """The best utility with all targets scaled from 0 to 2, and whether they are met."""
    rows = []
    for scale in np.linspace(0, 2, 11 if task.is_long else 21):
        utility, shortfall, _ = _insist(task, task.splits[split], scale * task.problem.targets)
        rows.append({"scale": scale, "utility": utility, "feasible": not shortfall.any()})
    return pd.DataFrame(rows)


def _insist(
    task: Task, contexts: np.ndarray, targets: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray]:
    problem = replace(task.problem, targets=targets, cost=_PROHIBITIVE * task.price_unit)
    plan = replace(task, problem=problem).plan(contexts)
    utility, exposure = (part.mean(axis=0) * problem.horizon for part in plan.outcome)
    shortfall = problem.shortfall(exposure)
    return float(utility), shortfall * (shortfall > 1e-7 * problem.rules.target_sizes), plan.prices
