"""The best plan in hindsight, for a period or a season. This chooses the solver."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from rankgym._core.jit import kernel_input
from rankgym.solvers.column_generation import row_units, solve_hinge
from rankgym.solvers.lists import Lists
from rankgym.solvers.objective import ProblemSpec, is_met
from rankgym.solvers.plan import MANY_CONSTRAINTS, Plan, PricedPlan
from rankgym.solvers.response import respond_in_total, utility_size

EXACT = 1e-9  # The gap to aim for, as a share of the utility.
_FEW_CONSTRAINTS, _SMALL = 4, 700  # the last in requests x constraints
_LARGE_COST = 1e4  # in utility per step, for a typical step's exposure
_RISE = 1e3


def best_plan(
    spec: ProblemSpec, lists: Lists, need: np.ndarray, cost: np.ndarray, tolerance: float = EXACT
) -> Plan:
    """The plan for one pass over `lists` that maximises `utility - cost . unmet need`."""
    need = kernel_input(need)
    return at_any_cost(lambda cost: _solve(spec, lists, need, cost, tolerance), spec, lists, cost)


def at_any_cost(
    solve: Callable[[np.ndarray], Plan], spec: ProblemSpec, lists: Lists, cost: np.ndarray
) -> Plan:
    """`solve(cost)`, even where the cost is so far above the utility as to drown it in rounding.

    Such costs start lower, and rise only while their targets are missed: a plan that meets a
    target is best at any higher cost.
    """
    cost = kernel_input(cost)
    ceiling = _large_cost(spec, lists, len(cost))
    while (cost > ceiling).any():
        plan = solve(np.minimum(cost, ceiling))
        if not plan.shortfall[cost > ceiling].any():
            return plan
        ceiling = _RISE * ceiling
    return solve(cost)


def prohibitive_cost(spec: ProblemSpec, lists: Lists, m: int) -> np.ndarray:
    """Costs so high that a plan gives up any utility before it misses a target."""
    return _RISE * _large_cost(spec, lists, m)


def _large_cost(spec: ProblemSpec, lists: Lists, m: int) -> np.ndarray:
    return _LARGE_COST * utility_size(spec, lists, m) / row_units(spec, lists, m)


def plan_jointly(spec: ProblemSpec, lists: Lists, need: np.ndarray, cost: np.ndarray) -> Plan:
    """The best plan for a few constraints, in which all requests share one lottery of prices."""
    prices, block = np.empty(len(need)), np.zeros(len(lists.begins), np.int64)
    member_prices, chances, gap = solve_hinge(spec, lists, need, cost, prices)
    return PricedPlan(spec, lists, need, cost, prices, gap, member_prices, chances[:, None], block)


def _solve(
    spec: ProblemSpec, lists: Lists, need: np.ndarray, cost: np.ndarray, tolerance: float
) -> Plan:
    m, plan = len(need), None
    if m <= _FEW_CONSTRAINTS or (len(lists.begins) * m <= _SMALL and m <= MANY_CONSTRAINTS):
        plan = plan_jointly(spec, lists, need, cost)
        if plan.gap <= 100 * tolerance * plan.size:
            return plan
    from rankgym.solvers.near_ties import plan_near_ties  # HiGHS is slow to import.

    other = plan_near_ties(spec, lists, need, cost, tolerance)
    return other if plan is None or other.gap < plan.gap else plan


def best_season(spec: ProblemSpec, periods: Sequence[tuple[Lists, np.ndarray]]) -> list[Plan]:
    """A plan for each of the `periods`, which are given as their requests and their targets.

    A move goes from the groups that are present to those that are kept, and is worth the most
    utility that meets the kept groups' targets. Dynamic programming finds the best chain of moves.
    Most of a period's 3^m moves need no plan: each starts at an upper bound, and only those on the
    best chain are looked at more closely, until that chain is exact.

    This needs relevance and weights of at least 0. Then a group that stays by luck does no harm, as
    its items can be ranked last.
    """
    m, last = len(periods[0][1]), len(periods) - 1
    sets, bits = np.arange(2**m), 2 ** np.arange(m)
    members = sets[:, None] & bits > 0
    within = (sets[None, :] & ~sets[:, None]) == 0  # [larger, smaller]
    cost = prohibitive_cost(spec, periods[0][0], m)
    guesses, exposure = np.zeros((len(periods), m)), np.empty(m)
    plans: dict[tuple[int, int, int], Plan] = {}
    guessed: set[tuple[int, int, int]] = set()

    @cache
    def requests(period: int, present: int) -> Lists:
        return _among(periods[period][0], members[present])

    def bound_at(period: int, present: int, prices: np.ndarray) -> float:
        utility, _ = respond_in_total(spec, requests(period, present), prices, exposure)
        return utility + prices @ (exposure - periods[period][1])

    def look_closer(period: int, present: int, kept: int) -> tuple[float, np.ndarray]:
        """A bound on the move's worth, and the groups whose targets that rests on.

        First it is the bound at the latest prices, which takes one pass; then the plan itself.
        """
        move, need = (period, present, kept), periods[period][1] * members[kept]
        if kept and move not in guessed:
            guessed.add(move)
            prices = guesses[period] * members[kept]
            return bound_at(period, present, prices), prices > 0
        plan = plans[move] = best_plan(spec, requests(period, present), need, cost * members[kept])
        utility, gathered = plan.totals
        if not is_met(need, gathered).all():
            return -np.inf, members[kept]
        guesses[period, members[kept]] = plan.prices[members[kept]]
        return float(utility.sum()), plan.prices > 0

    worth = np.empty((len(periods), 2**m, 2**m))  # [period, present, kept]
    for period in range(len(periods)):
        worth[period] = np.where(within, bound_at(period, 2**m - 1, np.zeros(m)), -np.inf)
    worth[last, :, 1:] = -np.inf  # After the last period, no one needs to stay.
    while unplanned := [move for move in _best_chain(worth) if move not in plans]:
        for period, present, kept in unplanned:
            bound, binding = look_closer(period, present, kept)
            # With fewer groups present, or more to keep, a move is worth no more.
            fewer, ceilings = within[present], np.where(within[:, binding @ bits], bound, np.inf)
            worth[period, fewer] = np.minimum(worth[period, fewer], ceilings)
    return [plans[move] for move in _best_chain(worth)]


def _best_chain(worth: np.ndarray) -> list[tuple[int, int, int]]:
    """The moves (period, present, kept) with the greatest total `worth`, from all present."""
    to_come, choices = np.zeros(worth.shape[1]), []
    for moves in worth[::-1]:
        totals = moves + to_come
        choices.append(totals.argmax(axis=1))
        to_come = totals[np.arange(len(totals)), choices[-1]]
    chain, present = [], worth.shape[1] - 1
    for period, kept in enumerate(reversed(choices)):
        chain.append((period, present, int(kept[present])))
        present = int(kept[present])
    return chain


def _among(lists: Lists, present: np.ndarray) -> Lists:
    """A copy of the requests in which the candidates of absent groups are unavailable."""
    sizes = lists.ends - lists.begins
    ends = np.cumsum(sizes)
    slots = np.arange(ends[-1]) - np.repeat(ends - sizes, sizes)
    cells = np.repeat(lists.begins, sizes) + slots
    kinds = lists.kinds[cells] if len(lists.kinds) else lists.kinds
    stays = np.append(present, True)[lists.groups[kinds if len(kinds) else slots]].all(axis=1)
    scores = np.where(stays, lists.scores[cells], -np.inf)
    return Lists(ends - sizes, ends, scores, kinds, lists.groups, lists.weights)
