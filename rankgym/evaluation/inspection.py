"""What a task's targets ask for: whether they can be met in each period, and at what price."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from rankgym._core.progress import progress
from rankgym.envs.episodes import draw_episodes
from rankgym.solvers.lists import Lists, select
from rankgym.solvers.objective import is_met
from rankgym.solvers.planning import best_plan, prohibitive_cost
from rankgym.solvers.response import greatest_exposure, respond_in_total
from rankgym.tasks.constraints import natural_exposure
from rankgym.tasks.task import Task

_DRAWN, _DRAWN_IF_LONG = 20, 3
_LAST_UNIT = 1e-4  # of a target


class Inspection(NamedTuple):
    """Means over periods, for each one's best plan that meets the targets, or comes closest."""

    groups: pd.DataFrame
    periods: int
    feasible_periods: int  # in which all targets can be met together
    free_utility: float  # of ranking by relevance
    utility: float


def inspect_targets(task: Task, split: str) -> Inspection:
    problem, periods = task.problem, _periods(task, split)
    spec, m = problem.spec, problem.n_constraints
    utility, shortfall = _insist(task, periods, 1.0)
    feasible = [each for each, short in zip(periods, shortfall, strict=True) if not short.any()]
    free = [respond_in_total(spec, lists, np.zeros(m), np.empty(m))[0] for lists, _ in periods]
    # A period with no requests gathers nothing, and misses each amount.
    promised = np.tile(spec.amounts, (len(task.empty_periods.get(split, ())), 1))
    shortfall = np.vstack([shortfall, np.maximum(promised, 0.0)])
    busy, whole = len(periods) / len(shortfall), task.lists(split, truth=True)
    groups = {
        "group": problem.names,
        "items": _items_by_group(task),
        "natural": busy * natural_exposure(task, split),
        "target": np.mean([*(targets for _, targets in periods), *promised], axis=0),
        "greatest": busy * greatest_exposure(spec, whole, m) / task.length_in_periods(split),
        "periods_met": (shortfall == 0).mean(axis=0),
        "shortfall": shortfall.mean(axis=0),
        "price": _last_units_prices(task, feasible).mean(axis=0) if feasible else np.nan,
        "cost": problem.cost,
    }
    counts = len(shortfall), int((~shortfall.any(axis=1)).sum())
    return Inspection(pd.DataFrame(groups), *counts, busy * np.mean(free), busy * utility.mean())


def utility_by_target_size(task: Task, split: str) -> pd.DataFrame:
    """The best utility with all targets scaled from 0 to 2, and whether every period meets them."""
    rows, periods = [], _periods(task, split)
    for scale in progress(np.linspace(0, 2, 11 if task.is_long else 21), "target sizes", "size"):
        utility, shortfall = _insist(task, periods, scale)
        rows.append({"scale": scale, "utility": utility.mean(), "feasible": not shortfall.any()})
    return pd.DataFrame(rows)


def _periods(task: Task, split: str) -> list[tuple[Lists, np.ndarray]]:
    """Each period's requests and targets. Of stationary data, some distinct draws."""
    if task.temporal:
        starts = task.period_starts(split)
        periods = np.split(np.arange(starts[-1]), starts[1:-1])
    else:
        drawn = draw_episodes(task, split, False, _DRAWN_IF_LONG if task.is_long else _DRAWN, 0)
        ordered = (np.sort(episode.periods()[0]) for episode in drawn)
        periods = list({rows.tobytes(): rows for rows in ordered}.values())
    lists = task.lists(split, truth=True)
    return [(select(lists, rows), task.targets_for(split, rows)) for rows in periods]


def _insist(
    task: Task, periods: list[tuple[Lists, np.ndarray]], scale: float
) -> tuple[np.ndarray, np.ndarray]:
    """Each period's utility and shortfall, when its targets times `scale` come before all else."""
    spec, utility, shortfall = task.problem.spec, [], []
    for lists, targets in progress(periods, "planning", "period"):
        cost, need = prohibitive_cost(spec, lists, len(targets)), scale * targets
        gains, gathered = best_plan(spec, lists, need, cost).totals
        utility.append(gains.sum())
        shortfall.append(np.where(is_met(need, gathered), 0, need - gathered))
    return np.array(utility), np.array(shortfall)


def _last_units_prices(task: Task, periods: list[tuple[Lists, np.ndarray]]) -> np.ndarray:
    """What the last unit of each target costs, in periods that can meet them all.

    Where a target takes all that a group can get, any higher price clears it too. Just below, the
    price is that of a unit that is really bought.
    """
    spec, prices = task.problem.spec, []
    for lists, targets in progress(periods, "pricing", "period"):
        need = targets - _LAST_UNIT * np.maximum(np.abs(targets), task.exposure_unit)
        prices.append(best_plan(spec, lists, need, prohibitive_cost(spec, lists, len(need))).prices)
    return np.array(prices)


def _items_by_group(task: Task) -> np.ndarray:
    groups, pairs = task.problem.layout.groups, []
    for requests in task.requests.values():
        if requests.items is not None and requests.memberships is not None:
            pairs.append(
                np.unique(requests.items.astype(np.int64) * len(groups) + requests.memberships)
            )
    if pairs:
        groups = groups[np.unique(np.concatenate(pairs)) % len(groups)]
    return np.bincount(groups[groups >= 0], minlength=task.problem.n_constraints)
