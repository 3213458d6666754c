"""The best plan in hindsight: which solver to use, and how to keep huge costs from its numbers."""

import numpy as np

from rankgym._core.jit import kernel_input
from rankgym.solvers.column_generation import row_units, solve_hinge
from rankgym.solvers.lists import Lists, select
from rankgym.solvers.objective import ProblemSpec
from rankgym.solvers.plan import MANY_CONSTRAINTS, Plan
from rankgym.solvers.response import respond_in_total

EXACT = 1e-9  # The gap to aim for, as a share of the utility.
_FEW_CONSTRAINTS, _FEW_REQUESTS = 4, 48
_LARGE_COST = 1e4  # in utility per step, for a typical step's exposure
_RISE = 1e3


def best_plan(
    spec: ProblemSpec, lists: Lists, need: np.ndarray, cost: np.ndarray, tolerance: float = EXACT
) -> Plan:
    """The plan for one pass over `lists` that maximises `utility - cost . unmet need`.

    A cost far above the utility would drown it in rounding. So such costs start lower, and rise
    only while their targets are missed: a plan that meets a target is best at any higher cost.
    """
    need, cost = kernel_input(need), kernel_input(cost)
    ceiling = _large_cost(spec, lists, len(need))
    while (cost > ceiling).any():
        lowered = np.minimum(cost, ceiling)
        plan = _solve(spec, lists, need, lowered, tolerance)
        if not plan.shortfall[cost > ceiling].any():
            return plan
        ceiling = _RISE * ceiling
    return _solve(spec, lists, need, cost, tolerance)


def prohibitive_cost(spec: ProblemSpec, lists: Lists, m: int) -> np.ndarray:
    """Costs so high that a plan gives up any utility before it misses a target."""
    return _RISE * _large_cost(spec, lists, m)


def _large_cost(spec: ProblemSpec, lists: Lists, m: int) -> np.ndarray:
    some = select(lists, slice(None, None, 1 + len(lists.begins) // 8))
    _, magnitude = respond_in_total(spec, some, np.zeros(m), np.empty(m))
    return _LARGE_COST * (magnitude / len(some.begins) or 1.0) / row_units(spec, some, m)


def plan_jointly(spec: ProblemSpec, lists: Lists, need: np.ndarray, cost: np.ndarray) -> Plan:
    """The best plan for a few constraints, in which all requests share one lottery of prices."""
    prices, block = np.empty(len(need)), np.zeros(len(lists.begins), np.int64)
    member_prices, chances, gap = solve_hinge(spec, lists, need, cost, prices)
    return Plan(spec, lists, need, cost, member_prices, chances[:, None], block, prices, gap)


def _solve(
    spec: ProblemSpec, lists: Lists, need: np.ndarray, cost: np.ndarray, tolerance: float
) -> Plan:
    m, plan = len(need), None
    if m <= _FEW_CONSTRAINTS or (len(lists.begins) < _FEW_REQUESTS and m <= MANY_CONSTRAINTS):
        plan = plan_jointly(spec, lists, need, cost)
        if plan.gap <= 100 * tolerance * plan.size:
            return plan
    from rankgym.solvers.blocks import plan_in_blocks  # HiGHS is slow to import.

    other = plan_in_blocks(spec, lists, need, cost, tolerance)
    return other if plan is None or other.gap < plan.gap else plan
