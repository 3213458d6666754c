"""A good plan under fatigue, and a bound that no plan can pass.

Let a be one item's utility weights over time, and r = 1 - recovery. Its wear costs

    recovery f x the sum over s < t of r^(t - s - 1) a_s a_t  =  (a'Qa - d a'a) / 2

where Q has d = 2 recovery f / (1 + r) on its diagonal: the least that makes it positive
semidefinite. So for any z, `a'Qa >= 2 z'Qa - z'Qz`. That leaves an assignment problem for each
request, whose values bound the optimum. Frank and Wolfe's method, one request at a time, finds a z
that makes the bound tight. From there the plan changes one ranking at a time while that pays.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rankgym._core.jit import compiled, inlined, record, unlocked
from rankgym.solvers.column_generation import row_units
from rankgym.solvers.lists import UNPADDED, Candidates, Lists, request_at
from rankgym.solvers.objective import ProblemSpec, credit, write_by_slot
from rankgym.solvers.plan import Plan
from rankgym.solvers.planning import best_plan
from rankgym.solvers.ranking import best_ranking

_RELAXED_SWEEPS, _WHOLE_SWEEPS = 60, 12
_RELAXED, _ROUNDING, _WHOLE = range(3)  # how a sweep treats each request
_FORWARDS, _BACKWARDS = np.array([1, -1])  # For a plain number, numba would compile once more.


class _Schedule(NamedTuple):
    """What T requests, with C candidates in all, give each candidate."""

    lists: Lists  # whose requests follow each other in `scores`
    items: np.ndarray  # (C,), counted from 0
    n_items: int
    rates: np.ndarray  # (C,), recovery x f
    diagonal: np.ndarray  # (C,), d
    fading: np.ndarray  # (T + 1,), the powers of r
    reads: np.ndarray  # (C,), the expected utility weight: a or z
    views: np.ndarray  # (C,), the expected exposure weight


class _Penalty(NamedTuple):
    """The hinge as an augmented Lagrangian: prices rise from multipliers with the shortfall."""

    unmet: np.ndarray  # (m,), the need less the schedule's exposure
    cost: np.ndarray
    multipliers: np.ndarray
    stiffness: np.ndarray  # the rise for each unit


@dataclass(frozen=True)
class FatiguePlan(Plan):
    """Its `lists` hold the scores that it ranks by: the relevance less the wear felt and caused."""

    unworn: Plan  # the plan on those scores, as if nothing wore
    utility: np.ndarray  # (T,), expected, on the worn relevance
    ceilings: np.ndarray  # (T,), each request's term of the bound

    def outcome(
        self, bins: np.ndarray | None = None, n_bins: int | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        return self.utility, self.unworn.outcome(bins, n_bins)[1]

    def lottery(self, index: int, width: int) -> tuple[np.ndarray, np.ndarray]:
        return self.unworn.lottery(index, width)

    @cached_property
    def bound(self) -> float:
        return float(self.ceilings.sum() - self.prices @ self.need)

    @cached_property
    def earnings(self) -> np.ndarray:
        return self.ceilings


def best_fatigue_plan(
    spec: ProblemSpec,
    lists: Lists,
    items: np.ndarray,
    fatigue: np.ndarray,
    recovery: float,
    need: np.ndarray,
    cost: np.ndarray,
) -> Plan:
    """The best plan found for `utility - cost . unmet need`, with its `gap` to the bound.

    Args:
        spec: The problem.
        lists: The requests, which follow each other in its `scores`.
        items: Each candidate's item.
        fatigue: Each candidate's f, which is the same for all candidates of one item.
        recovery: The share of its wear that an item loses with each request.
        need: The exposure to gather.
        cost: For each unit of it that is unmet.
    """
    count, rates, weights = len(lists.begins), recovery * fatigue, spec.utility_weights
    distinct, items = np.unique(items, return_inverse=True)
    law = rates, 2 * rates / (2 - recovery), (1 - recovery) ** np.arange(count + 1.0)
    schedule = record(_Schedule(lists, items, len(distinct), *law, *np.zeros((2, len(items)))))
    reads, diagonal = schedule.reads, schedule.diagonal

    known = lists.scores[lists.scores > -np.inf]
    spread = (known.std() if known.size else 0.0) + rates.mean() * weights[0] or 1.0
    stiffness = spread * weights[0] / row_units(spec, lists, len(need)) ** 2 / np.sqrt(count)
    blind = best_plan(spec, lists, need, cost).prices
    penalty = record(_Penalty(need.copy(), cost.copy(), blind.copy(), stiffness))

    # While z is sought, `d a'a / 2` counts as a bonus on a, so that `best_ranking` applies.
    scores = lists.scores + diagonal / 2 * (weights @ weights) / weights.sum()
    _sweeps(spec, schedule, penalty, scores, _ROUNDING, 1)
    _sweeps(spec, schedule, penalty, scores, _RELAXED, _RELAXED_SWEEPS)
    slopes = _wear_of(schedule, _FORWARDS) + _wear_of(schedule, _BACKWARDS) + diagonal * reads  # Qz
    prices = best_plan(spec, lists._replace(scores=scores - slopes), need, cost).prices
    ceilings = _assignment_values(
        spec, lists._replace(scores=lists.scores - slopes), diagonal, prices
    )
    ceilings += _by_request(lists, reads * slopes / 2)

    _sweeps(spec, schedule, penalty, lists.scores.copy(), _ROUNDING, 1)
    _sweeps(spec, schedule, penalty, lists.scores.copy(), _WHOLE, _WHOLE_SWEEPS)
    # A few lotteries then meet the need exactly.
    net = lists.scores - _wear_of(schedule, _FORWARDS) - _wear_of(schedule, _BACKWARDS)
    plan = best_plan(spec, lists._replace(scores=net), need, cost)
    reads[:] = plan.reads()
    utility = _by_request(
        lists, reads * np.where(reads > 0, lists.scores - _wear_of(schedule, _FORWARDS), 0)
    )
    gap = ceilings.sum() - prices @ need - utility.sum() + plan.cost @ plan.shortfall
    return FatiguePlan(
        spec, plan.lists, need, plan.cost, prices, max(gap, 0.0), plan, utility, ceilings
    )


def _by_request(lists: Lists, values: np.ndarray) -> np.ndarray:
    return np.add.reduceat(values, lists.begins)


def _assignment_values(
    spec: ProblemSpec, lists: Lists, diagonal: np.ndarray, prices: np.ndarray
) -> np.ndarray:
    """The most that each request earns of `utility + prices . exposure + d a'a / 2`."""
    from scipy.optimize import linear_sum_assignment  # It is slow to import.

    rates = (np.append(prices, 0.0)[lists.groups] * lists.weights).sum(axis=1)
    rates = rates[lists.kinds] if len(lists.kinds) else np.tile(rates, len(lists.begins))
    by_candidate = np.column_stack([lists.scores, rates, diagonal / 2])
    by_position = np.stack([spec.utility_weights, spec.exposure_weights, spec.utility_weights**2])
    values = np.empty(len(lists.begins))
    for t, own in enumerate(np.split(by_candidate, lists.begins[1:])):
        own = own[own[:, 0] > -np.inf]
        earnings = own @ by_position[:, : min(spec.depth, len(own))]
        values[t] = earnings[linear_sum_assignment(earnings, maximize=True)].sum()
    return values


@compiled
def _wear_of(schedule: _Schedule, direction: int) -> np.ndarray:
    """Each candidate's wear; against time, the later wear that a unit of its weight would cost."""
    wear, count = np.empty(len(schedule.items)), len(schedule.lists.begins)
    levels, since = np.zeros(schedule.n_items), np.zeros(schedule.n_items, np.int64)
    for now in range(count):
        t = now if direction > 0 else count - 1 - now
        _write_wear(schedule, t, now, levels, since, wear)
        _add_wear(schedule, t, now, levels, since)
    return wear


@inlined
def _write_wear(
    schedule: _Schedule, t: int, now: int, levels: np.ndarray, since: np.ndarray, wear: np.ndarray
) -> None:
    """An item's wear had its level at the step `since`, and has faded until `now`."""
    for cell in range(schedule.lists.begins[t], schedule.lists.ends[t]):
        item = schedule.items[cell]
        wear[cell] = levels[item] * schedule.fading[now - since[item]]


@inlined
def _add_wear(schedule: _Schedule, t: int, now: int, levels: np.ndarray, since: np.ndarray) -> None:
    for cell in range(schedule.lists.begins[t], schedule.lists.ends[t]):
        if schedule.reads[cell] > 0:
            item = schedule.items[cell]
            levels[item] *= schedule.fading[now + 1 - since[item]]
            levels[item] += schedule.rates[cell] * schedule.reads[cell]
            since[item] = now + 1


@unlocked
def _sweeps(
    spec: ProblemSpec,
    schedule: _Schedule,
    penalty: _Penalty,
    scores: np.ndarray,
    mode: int,
    count: int,
) -> None:
    """Improve each request in turn with the others held, then the multipliers; `count` times."""
    lists, wear = schedule.lists, np.empty(len(scores))
    for _ in range(count):
        later = _wear_of(schedule, _BACKWARDS)
        levels, since = np.zeros(schedule.n_items), np.zeros(schedule.n_items, np.int64)
        for t in range(len(lists.begins)):
            _write_wear(schedule, t, t, levels, since, wear)
            _, groups, weights = request_at(lists, t, UNPADDED)
            first, net = lists.begins[t], np.empty(len(groups))
            for cell in range(first, lists.ends[t]):
                own = schedule.diagonal[cell] * schedule.reads[cell] if mode == _RELAXED else 0.0
                net[cell - first] = scores[cell] - wear[cell] - later[cell] - own
            _improve(spec, schedule, penalty, Candidates(net, groups, weights), first, mode)
            _add_wear(schedule, t, t, levels, since)
        for j in range(len(penalty.unmet) if mode != _ROUNDING else 0):
            penalty.multipliers[j] = _price(penalty, j, penalty.unmet[j])


@inlined
def _improve(
    spec: ProblemSpec,
    schedule: _Schedule,
    penalty: _Penalty,
    candidates: Candidates,
    first: int,
    mode: int,
) -> None:
    """Move one request towards its best ranking: as far as pays, or all the way or not at all."""
    net, unmet = candidates.relevance, penalty.unmet
    by_slot, by_group = np.empty((2, len(net))), np.empty((2, len(unmet)))
    reads, views, prices, gained = by_slot[0], by_slot[1], by_group[0], by_group[1]
    for j in range(len(unmet)):
        prices[j], gained[j] = _price(penalty, j, unmet[j]), 0.0
    _write_weights(spec, candidates, prices, reads, views)
    gain, curvature = 0.0, 1e-300
    for slot in range(len(net)):
        reads[slot] -= schedule.reads[first + slot]
        views[slot] -= schedule.views[first + slot]
        if reads[slot] or views[slot]:
            gain += net[slot] * reads[slot]
            curvature += schedule.diagonal[first + slot] * reads[slot] ** 2
            credit(candidates.groups, candidates.weights, slot, views[slot], gained)
    for j in range(len(unmet)):
        after = _price(penalty, j, unmet[j] - gained[j]) if mode == _WHOLE else prices[j]
        gain += gained[j] * (prices[j] + after) / 2
        curvature += penalty.stiffness[j] * gained[j] ** 2
    way = min(max(gain / curvature, 0.0), 1.0) if mode == _RELAXED else 1.0 * (gain > 0)
    way = 1.0 if mode == _ROUNDING else way
    for slot in range(len(net)):
        schedule.reads[first + slot] += way * reads[slot]
        schedule.views[first + slot] += way * views[slot]
    for j in range(len(unmet)):
        unmet[j] -= way * gained[j]


@inlined
def _price(penalty: _Penalty, j: int, unmet: float) -> float:
    return min(max(penalty.multipliers[j] + penalty.stiffness[j] * unmet, 0.0), penalty.cost[j])


@inlined
def _write_weights(
    spec: ProblemSpec,
    candidates: Candidates,
    prices: np.ndarray,
    reads: np.ndarray,
    views: np.ndarray,
) -> None:
    """Write each slot's utility weight and exposure weight in the best ranking at the `prices`."""
    ranking = np.empty(len(reads), np.int64)
    best_ranking(spec, candidates, prices, ranking)
    write_by_slot(spec.utility_weights, candidates.relevance, ranking, reads)
    write_by_slot(spec.exposure_weights, candidates.relevance, ranking, views)
