"""Forecasts of the exposure to come, from plans for the train split.

`predictive` and `cost-aware` steer by them. A forecast is a table by *slot*: an equal share of a
period's requests, and as far as memory allows a single step.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from rankgym._core.checks import check_array
from rankgym._core.jit import inlined, record
from rankgym._core.progress import progress
from rankgym.controllers.ascent import PriceAscent
from rankgym.solvers.lists import select
from rankgym.solvers.plan import Plan
from rankgym.tasks.response import from_each_slot_on
from rankgym.tasks.task import Task

_CLOCK_SLOTS, _TABLE_CELLS = 96, 4_000_000
# The plan's certified gap, as a share of its utility: looser past so many forecasts x constraints.
_GAP, _GAP_IF_LARGE, _LARGE = 1e-6, 1e-3, 100
_JOINT_CELLS = 3_000_000  # requests x constraints


class Forecasts(NamedTuple):
    """B forecasts for m constraints, over S slots."""

    to_come: np.ndarray  # (S + 1, B, m), from each slot on, less what the targets will grow by
    planned_for: np.ndarray  # (m,), the fixed targets that the plan had


@inlined
def exposure_to_come(forecasts: Forecasts, b: int, j: int, target: float, done: float) -> float:
    """F_b(t) for constraint j, when this share of the period is `done`."""
    table, planned_for = forecasts.to_come, forecasts.planned_for[j]
    n_slots = len(table) - 1
    slot = min(int(done * n_slots), n_slots - 1)
    into = done * n_slots - slot
    to_come = (1 - into) * table[slot, b, j] + into * table[slot + 1, b, j]
    # A plan for another target is scaled to this one.
    return to_come * (target / planned_for) if planned_for else to_come


class Forecasting(PriceAscent):
    """A price controller that has learned forecasts, and keeps prices for each."""

    @cached_property
    def forecasts(self) -> Forecasts:
        return record(Forecasts(self.learned["to_come"], self.learned["planned_for"]))

    def first_memory(self) -> np.ndarray:
        return np.tile(super().first_memory(), self.learned["to_come"].shape[1])

    def requests_per_gradient(self) -> int:
        return self.problem.horizon

    def check_learned(self) -> None:
        super().check_learned()
        learned, m = self.learned, self.problem.n_constraints
        count = None if "forecasts" in self.defaults else 1
        learned["to_come"] = check_array("to_come", learned["to_come"], (None, count, m))
        learned["planned_for"] = check_array("planned_for", learned["planned_for"], (m,))
        if len(learned["to_come"]) < 2 or not learned["to_come"].size:
            raise ValueError("the forecast is empty")
        if not isinstance(learned["plan_gap"], float):
            raise ValueError("plan_gap must be a number")


def forecast_from_train(task: Task) -> dict[str, Any]:
    """One forecast: what the train split's best plan gathers in a mean period."""
    n_slots = _count_slots(task, 1) if task.temporal else 1
    exposure = _net_by_slot(task, task.train_plan, slice(None), n_slots)
    return _learned(task, exposure[None] / task.length_in_periods("train"), 0.0)


def forecasts_from_draws(task: Task, count: int, rng: np.random.Generator) -> dict[str, Any]:
    """A forecast for each of `count` sequences that are drawn from the train split."""
    if task.temporal and task.periods("train") == 1:
        return forecast_from_train(task)  # Every sequence is the one training period.
    # Calendar periods differ in length, so they cannot be mixed step by step.
    draw = _for_drawn_periods if task.problem.calendar else _for_drawn_requests
    return _learned(task, *draw(task, count, rng))


def _learned(task: Task, by_slot: np.ndarray, gap: float) -> dict[str, Any]:
    """What a controller keeps of B forecasts' exposure `(B, S, m)`, and of their plan's `gap`."""
    to_come = from_each_slot_on(by_slot.swapaxes(0, 1))
    return {"to_come": to_come, "planned_for": task.problem.spec.amounts, "plan_gap": float(gap)}


def _count_slots(task: Task, forecasts: int) -> int:
    finest = _CLOCK_SLOTS if task.problem.calendar else task.problem.horizon
    return max(1, min(finest, _TABLE_CELLS // (forecasts * task.problem.n_constraints)))


def _net_by_slot(task: Task, plan: Plan, rows: np.ndarray | slice, n_slots: int) -> np.ndarray:
    """The exposure `(n_slots, m)` of a `plan` for the train `rows`, less what targets grow by."""
    slots = np.minimum(task.shares_done("train")[rows] * n_slots + 1e-9, n_slots - 1).astype(int)
    _, exposure = plan.outcome(slots, n_slots)
    if task.problem.shares is not None:
        supply = np.bincount(slots, task.supply["train"][rows], n_slots)
        exposure -= np.outer(supply, task.problem.shares)
    return exposure


def _for_drawn_periods(
    task: Task, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, float]:
    """Periods share no requests, so the best joint plan is each period's own."""
    drawn = rng.integers(task.periods("train"), size=count).tolist()
    starts, exposure, gaps = task.period_starts("train"), {}, {}
    for period in progress(set(drawn), "planning", "period"):
        rows = slice(starts[period], starts[period + 1])
        plan = task.plan("train", rows)
        exposure[period] = _net_by_slot(task, plan, rows, _count_slots(task, count))
        gaps[period] = plan.gap
    return np.array([exposure[each] for each in drawn]), sum(gaps[each] for each in drawn) / count


def _for_drawn_requests(
    task: Task, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, float]:
    from rankgym.solvers.blocks import plan_scenarios, plan_softly  # HiGHS is slow to import.

    problem, pooled, n_slots = task.problem, task.train_plan, _count_slots(task, count)
    shape = count, problem.horizon
    if task.temporal:  # Each step is that same step of any training period.
        periods = rng.integers(task.periods("train"), size=shape)
        rows = periods * problem.horizon + np.arange(problem.horizon)
    else:
        rows = rng.integers(len(task.requests["train"]), size=shape)
    drawn, sequences = np.unique(rows, return_inverse=True)
    slots = np.arange(problem.horizon) * n_slots // problem.horizon
    if len(drawn) * problem.n_constraints > _JOINT_CELLS:
        # Too large for a joint plan: each follows the train plan, with no bound on the loss.
        return np.array([pooled.of(each).outcome(slots, n_slots)[1] for each in rows]), np.inf
    lists = select(task.lists("train"), drawn)
    case = problem.spec, lists, sequences, problem.spec.amounts, problem.spec.cost
    if count * problem.n_constraints <= _LARGE:
        plan = plan_scenarios(*case, _GAP, pooled.prices)
        exposure, gap = plan.outcome()[1], plan.gap
    else:
        _, exposure, gap = plan_softly(*case, _GAP_IF_LARGE, pooled.prices, task.price_unit)
    firsts = np.searchsorted(slots, np.arange(n_slots))
    return np.array([np.add.reduceat(exposure[each], firsts) for each in sequences]), gap
