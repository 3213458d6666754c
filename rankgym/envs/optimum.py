"""The best that an episode allows in hindsight, by its true relevance and over lotteries."""

import hashlib
from dataclasses import replace
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from rankgym.envs.episodes import Episode
from rankgym.envs.options import Goals
from rankgym.solvers.churn import Visits, best_churn_plan
from rankgym.solvers.fatigue import best_fatigue_plan
from rankgym.solvers.lists import select
from rankgym.solvers.plan import Plan
from rankgym.solvers.planning import best_plan, best_season
from rankgym.tasks.task import Task

_EXACT_WITHIN, _ROUNDING = 1e-6, 1e-14
_MOST_KEPT, _MOST_BYTES_KEPT = 5_000, 500_000_000
# By task, then by split and set of requests: every policy's regret needs the same optimum.
_SOLVED: WeakKeyDictionary[Task, dict[tuple[str, bytes], list[Plan]]] = WeakKeyDictionary()
_GIVEN: "WeakKeyDictionary[Task, Optima]" = WeakKeyDictionary()


class Played(NamedTuple):
    """What came of one episode of T steps and K periods."""

    utility: np.ndarray  # (T,)
    gathered: np.ndarray  # (K, m), each period's exposure
    exposure: np.ndarray | None = None  # (T, m), in a trace
    prices: np.ndarray | None = None  # (T, m), in a trace; NaN where the policy has none
    gap: float = 0.0  # of an optimum that is not exact: how much more might be possible
    came: np.ndarray | None = None  # (T,), under churn: 1 or 0, or for the oracle the chance


Optima = dict[tuple[str, bytes], Played]


def episode_key(split: str, episode: Episode) -> tuple[str, bytes]:
    """It names the requests and their order."""
    marks = np.concatenate([episode.rows, episode.ends], dtype=np.int64)
    return split, hashlib.sha256(marks.data).digest()


def use_optima(task: Task, optima: Optima) -> None:
    """Let `optimum` answer from these, which another process has found, by `episode_key`."""
    _GIVEN[task] = optima


def plans_for(
    task: Task, split: str, episode: Episode, goals: Goals | None = None
) -> list[tuple[Plan, np.ndarray]]:
    """Each period's plan, and where each of the period's steps stands in it.

    Unless the world reacts, the order of a period's requests does not change its plan, so
    reorderings share one. Each copy of a repeated request has a place of its own, since the plan
    may treat the copies differently.
    """
    periods, keeps_order = episode.periods(), task.problem.reacts
    ordered = periods if keeps_order else [np.sort(rows) for rows in periods]
    key = episode_key(split, episode._replace(rows=np.concatenate(ordered)))
    solved, spec = _SOLVED.setdefault(task, {}), task.problem.spec
    amounts, cost = goals or (spec.amounts, spec.cost)
    if goals and ((amounts != spec.amounts).any() or (cost != spec.cost).any()):
        solved = {}  # One episode's own goals will not come again.
    elif key not in solved and _is_full(solved, task):
        solved.clear()  # Training draws new episodes without end.
    if key not in solved:
        needs = [task.targets_for(split, rows) + (amounts - spec.amounts) for rows in ordered]
        if task.problem.season:
            lists = (select(task.lists(split, truth=True), rows) for rows in ordered)
            solved[key] = best_season(spec, list(zip(lists, needs, strict=True)))
        else:
            solved[key] = [period_plan(task, split, ordered[0], needs[0], cost.copy())]
    if keeps_order:
        return [(solved[key][0], np.arange(len(episode.rows)))]
    places = [rows.argsort(kind="stable").argsort() for rows in periods]
    return list(zip(solved[key], places, strict=True))


def _is_full(solved: dict[Any, list[Plan]], task: Task) -> bool:
    """Judged by the latest plans. In a season or under fatigue, each holds scores of its own."""
    plans = next(reversed(solved.values()), [])
    arrays = [each for plan in plans for each in vars(plan).values() if type(each) is np.ndarray]
    if task.problem.season or task.problem.fatigue:
        arrays += [plan.lists.scores for plan in plans]
    size = sum(array.nbytes for array in arrays)
    return len(solved) > _MOST_KEPT or len(solved) * size > _MOST_BYTES_KEPT


def period_plan(
    task: Task, split: str, rows: np.ndarray, need: np.ndarray, cost: np.ndarray
) -> Plan:
    """The best plan for one period's requests `rows`, under the task's law if it has one."""
    spec, requests = task.problem.spec, task.requests[split]
    lists = select(task.lists(split, truth=True), rows)
    if not task.problem.reacts:
        return best_plan(spec, lists, need, cost)
    if requests.churn is not None:
        following, ideal = task.visits(split, rows)[0], task.ideal_utility[split][rows]
        visits = Visits(following, requests.churn[rows], ideal)
        return best_churn_plan(spec, lists, visits, need, cost)
    own = requests.take(rows)
    lists = replace(task, requests={split: own}).lists(split, truth=True)
    assert own.fatigue is not None
    return best_fatigue_plan(
        spec, lists, own.codes("items"), own.fatigue, task.recovery, need, cost
    )


def optimum(task: Task, split: str, episode: Episode, trace: bool = False) -> Played:
    """The oracle's expected result. Under clicks or churn, the hinge is on expected totals."""
    given = _GIVEN.get(task, {}).get(episode_key(split, episode)) if _GIVEN else None
    if given and not (trace and given.exposure is None):
        return given if trace else given._replace(exposure=None, prices=None)
    parts, gap = [], 0.0
    for (plan, places), rows in zip(
        plans_for(task, split, episode), episode.periods(), strict=True
    ):
        utility, gathered = plan.totals[0][places], plan.totals[1]
        # A shortfall that is only rounding must not be charged at a huge cost.
        gathered = np.where(plan.shortfall > 0, gathered, np.maximum(gathered, plan.need))
        _check_against_bound(plan, utility.sum() - plan.cost @ plan.shortfall)
        parts.append([utility, gathered[None]])
        if trace:
            parts[-1] += [plan.outcome()[1][places], np.tile(plan.prices, (len(rows), 1))]
        gap += plan.gap if plan.gap > _EXACT_WITHIN * plan.size else 0.0
    joined: Any = map(np.concatenate, zip(*parts, strict=True))
    return Played(*joined)._replace(gap=gap, came=plan.came)


def _check_against_bound(plan: Plan, objective: float) -> None:
    """An optimum lies between its dual bound and the certified gap below that."""
    rounding = _EXACT_WITHIN * plan.size + _ROUNDING * (plan.cost @ np.abs(plan.need))
    if not plan.bound - plan.gap - rounding <= objective <= plan.bound + rounding:
        raise ArithmeticError(
            f"the oracle's objective {objective:.9g} does not agree with its dual bound "
            f"{plan.bound:.9g} and its gap {plan.gap:.3g}; this is a fault in rankgym"
        )
