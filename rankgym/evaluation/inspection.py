"""What a task's targets ask for: whether they can be met in each period, and at what price."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from rankgym._core.progress import progress
from rankgym.envs.episodes import draw_episodes
from rankgym.envs.optimum import period_plan
from rankgym.solvers.lists import select
from rankgym.solvers.objective import is_met
from rankgym.solvers.plan import Plan
from rankgym.solvers.planning import prohibitive_cost
from rankgym.solvers.response import greatest_exposure
from rankgym.tasks.constraints import natural_exposure
from rankgym.tasks.task import Task

_DRAWN, _DRAWN_IF_LONG = 20, 3
_LAST_UNIT = 1e-4  # of a target


class Inspection(NamedTuple):
    """Means over periods, for each one's best plan that meets the targets, or comes closest."""

    groups: pd.DataFrame
    periods: int
    feasible_periods: int  # in which all targets can be met together
    free_utility: float  # with no targets
    utility: float


def inspect_targets(task: Task, split: str) -> Inspection:
    problem, periods = task.problem, _periods(task, split)
    spec, m = problem.spec, problem.n_constraints
    utility, shortfall = _insist(task, split, periods, 1.0)
    feasible = [each for each, short in zip(periods, shortfall, strict=True) if not short.any()]
    free = [_free_utility(task, split, rows) for rows in periods]
    # A period with no requests gathers nothing, and misses each amount.
    promised = np.tile(spec.amounts, (len(task.empty_periods.get(split, ())), 1))
    shortfall = np.vstack([shortfall, np.maximum(promised, 0.0)])
    busy, whole = len(periods) / len(shortfall), task.lists(split, truth=True)
    groups = {
        "group": problem.names,
        "items": _items_by_group(task),
        "natural": busy * natural_exposure(task, split),
        "target": np.mean(
            [*(task.targets_for(split, rows) for rows in periods), *promised], axis=0
        ),
        "greatest": busy * greatest_exposure(spec, whole, m) / task.length_in_periods(split),
        "periods_met": (shortfall == 0).mean(axis=0),
        "shortfall": shortfall.mean(axis=0),
        "price": _last_units_prices(task, split, feasible).mean(axis=0) if feasible else np.nan,
        "cost": problem.cost,
    }
    counts = len(shortfall), int((~shortfall.any(axis=1)).sum())
    return Inspection(pd.DataFrame(groups), *counts, busy * np.mean(free), busy * utility.mean())


def utility_by_target_size(task: Task, split: str) -> pd.DataFrame:
    """The best utility with all targets scaled from 0 to 2, and whether every period meets them."""
    rows, periods = [], _periods(task, split)
    count = 11 if task.is_long or task.problem.reacts else 21
    for scale in progress(np.linspace(0, 2, count), "target sizes", "size"):
        utility, shortfall = _insist(task, split, periods, scale)
        rows.append({"scale": scale, "utility": utility.mean(), "feasible": not shortfall.any()})
    return pd.DataFrame(rows)


def _periods(task: Task, split: str) -> list[np.ndarray]:
    """Each period's requests. Of stationary data, some distinct draws."""
    if task.temporal:
        starts = task.period_starts(split)
        return np.split(np.arange(starts[-1]), starts[1:-1])
    drawn = draw_episodes(task, split, False, _DRAWN_IF_LONG if task.is_long else _DRAWN, 0)
    firsts = (episode.periods()[0] for episode in drawn)
    ordered = firsts if task.problem.reacts else map(np.sort, firsts)
    return list({rows.tobytes(): rows for rows in ordered}.values())


def _insisting(task: Task, split: str, rows: np.ndarray, need: np.ndarray) -> Plan:
    """The plan in which the `need` comes before all else."""
    lists = select(task.lists(split, truth=True), rows)
    cost = prohibitive_cost(task.problem.spec, lists, len(need))
    return period_plan(task, split, rows, need, cost)


def _free_utility(task: Task, split: str, rows: np.ndarray) -> float:
    nothing = np.zeros(task.problem.n_constraints)
    return float(period_plan(task, split, rows, nothing, nothing.copy()).totals[0].sum())


def _insist(
    task: Task, split: str, periods: list[np.ndarray], scale: float
) -> tuple[np.ndarray, np.ndarray]:
    """Each period's utility and shortfall, when it insists on its targets times `scale`."""
    utility, shortfall = [], []
    for rows in progress(periods, "planning", "period"):
        need = scale * task.targets_for(split, rows)
        gains, gathered = _insisting(task, split, rows, need).totals
        utility.append(gains.sum())
        shortfall.append(np.where(is_met(need, gathered), 0, need - gathered))
    return np.array(utility), np.array(shortfall)


def _last_units_prices(task: Task, split: str, periods: list[np.ndarray]) -> np.ndarray:
    """What the last unit of each target costs, in periods that can meet them all.

    Where a target takes all that a group can get, any higher price clears it too. Just below, the
    price is that of a unit that is really bought.
    """
    prices = []
    for rows in progress(periods, "pricing", "period"):
        targets = task.targets_for(split, rows)
        need = targets - _LAST_UNIT * np.maximum(np.abs(targets), task.exposure_unit)
        prices.append(_insisting(task, split, rows, need).prices)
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
