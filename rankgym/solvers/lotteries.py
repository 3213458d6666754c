"""The best lottery for one request: the one that maximises `utility - cost . unmet need`."""

from typing import Any

import numpy as np

from rankgym._core.jit import formula, linked, unlocked
from rankgym.solvers.column_generation import solve_hinge
from rankgym.solvers.lists import NO_GROUP, Candidates, Lists, row_of
from rankgym.solvers.objective import ProblemSpec, measure, total_hinge
from rankgym.solvers.plan import MANY_CONSTRAINTS, write_members
from rankgym.solvers.planning import best_plan


def best_lotteries(
    spec: ProblemSpec, requests: Any, needs: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rankings `(B, members, n)`, their chances, and the prices that clear the `needs`.

    Args:
        spec: The problem.
        requests: A record with the `relevance`, `groups`, `weights` and `cost` of B requests.
        needs: `(B, m)`, the exposure that each should give.
    """
    shape = len(needs), min(needs.shape[1], MANY_CONSTRAINTS) + 1
    rankings = np.empty((*shape, requests.relevance.shape[1]), np.int64)
    chances, prices = np.zeros(shape), np.zeros(needs.shape)
    if not _solve_small(spec, requests, needs, rankings, chances, prices):
        return rankings, chances, prices
    for row in np.flatnonzero(~chances.any(axis=1)).tolist():
        candidates, at_stake, need, cost = _narrowed(spec, requests, needs[row], row)
        plan = best_plan(spec, _alone(candidates), need, cost)
        (members, found), prices[row, at_stake] = plan.lottery(0, rankings.shape[2]), plan.prices
        put_best_first(spec, candidates, need, cost, members, found)
        more = 0, max(0, len(found) - chances.shape[1])
        rankings = np.pad(rankings, [(0, 0), more, (0, 0)])
        chances = np.pad(chances, [(0, 0), more])
        rankings[row, : len(found)], chances[row, : len(found)] = members, found
    return rankings, chances, prices


@unlocked
def _solve_small(
    spec: ProblemSpec,
    requests: Any,
    needs: np.ndarray,
    rankings: np.ndarray,
    chances: np.ndarray,
    prices: np.ndarray,
) -> int:
    """Solve the requests that have few constraints at stake. Returns how many are left."""
    left = 0
    for row in range(len(prices)):
        candidates, at_stake, need, cost = _narrowed(spec, requests, needs[row], row)
        if len(at_stake) > MANY_CONSTRAINTS:
            left += 1
            continue
        request, found = _alone(candidates), np.empty(len(need))
        member_prices, probabilities, _ = solve_hinge(spec, request, need, cost, found)
        write_members(spec, candidates, member_prices, probabilities, rankings[row], chances[row])
        put_best_first(spec, candidates, need, cost, rankings[row], chances[row])
        for place in range(len(at_stake)):
            prices[row, at_stake[place]] = found[place]
    return left


@formula
def _alone(candidates: Candidates) -> Lists:
    relevance, groups, weights = candidates
    begins, ends = np.zeros(1, np.int64), np.full(1, len(relevance))
    return Lists(begins, ends, relevance, np.empty(0, np.int32), groups, weights)


@linked
def put_best_first(
    spec: ProblemSpec,
    candidates: Candidates,
    need: np.ndarray,
    cost: np.ndarray,
    rankings: np.ndarray,
    chances: np.ndarray,
) -> None:
    """Lead with the member that does best alone on `need`: it is played where none is drawn."""
    exposure = np.empty(len(need))
    best, best_value = 0, -np.inf
    for member in range(len(chances)):
        if chances[member] > 0:
            value = measure(spec, candidates, rankings[member], exposure)
            value -= total_hinge(cost, need, exposure)
            if value > best_value:
                best, best_value = member, value
    chances[0], chances[best] = chances[best], chances[0]
    for position in range(rankings.shape[1]):
        first = rankings[0, position]
        rankings[0, position], rankings[best, position] = rankings[best, position], first


@linked
def _narrowed(
    spec: ProblemSpec, requests: Any, needs: np.ndarray, row: int
) -> tuple[Candidates, np.ndarray, np.ndarray, np.ndarray]:
    """The request with only the constraints that it can leave unmet; their indices, need, cost."""
    relevance, groups, weights = row_of(requests.relevance, requests.groups, requests.weights, row)
    places = np.full(len(needs), NO_GROUP)
    for slot in range(len(relevance)):
        for entry in range(groups.shape[1] if relevance[slot] > -np.inf else 0):
            j, size = groups[slot, entry], relevance[slot] if spec.impact else 1.0
            if j != NO_GROUP and (needs[j] > 0 or size * weights[slot, entry] < 0):
                places[j] = 0
    at_stake, goals, count = np.empty(len(needs), np.int64), np.empty((2, len(needs))), 0
    need, cost = goals[0], goals[1]
    for j in range(len(needs)):
        if places[j] != NO_GROUP:
            places[j], at_stake[count] = count, j
            need[count], cost[count] = needs[j], requests.cost[row, j]
            count += 1
    own_groups, own_weights = np.full(groups.shape, NO_GROUP, np.int32), np.empty(groups.shape)
    own_relevance = np.empty(len(relevance))
    for slot in range(len(relevance)):
        own_relevance[slot], kept = relevance[slot], 0
        for entry in range(groups.shape[1]):
            if groups[slot, entry] != NO_GROUP and places[groups[slot, entry]] != NO_GROUP:
                own_groups[slot, kept] = places[groups[slot, entry]]
                own_weights[slot, kept] = weights[slot, entry]
                kept += 1
    narrowed = Candidates(own_relevance, own_groups, own_weights)
    return narrowed, at_stake[:count], need[:count], cost[:count]
