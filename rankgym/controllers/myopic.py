"""`myopic`: at step t, maximise `utility - cost . max(0, (t / T) targets - exposure)`."""

from typing import Any

import numpy as np

from rankgym.compiled import linked, unlocked
from rankgym.policies.controller import Controller
from rankgym.policies.protocol import Lottery
from rankgym.situations.situation import Situation, candidates_of, share_done, write_need
from rankgym.solvers.hinge import solve_hinge
from rankgym.solvers.lists import NO_GROUP, Candidates, Lists
from rankgym.solvers.members import put_best_first, write_members
from rankgym.solvers.plan import MANY_CONSTRAINTS
from rankgym.solvers.rules import Rules


class Myopic(Controller):
    """Treats each request as the last, with the share of the targets that is due by then."""

    remembers = False

    def decide(self, situation: Situation, memory: np.ndarray) -> Lottery:
        situation = self.checked(situation, memory)
        rules, (count, m) = self.problem.rules, situation.targets.shape
        shape = count, min(m, MANY_CONSTRAINTS) + 1
        rankings = np.empty((*shape, situation.relevance.shape[1]), np.int64)
        chances, prices = np.zeros(shape), np.zeros((count, m))
        lottery = Lottery(rankings, chances, prices)
        if _solve(rules, situation, rankings, chances, prices):
            for row in np.flatnonzero(~chances.any(axis=1)).tolist():
                lottery = _solve_as_one_lp(rules, situation, row, lottery)
        return lottery


@unlocked
def _solve(
    rules: Rules,
    situation: Situation,
    rankings: np.ndarray,
    chances: np.ndarray,
    prices: np.ndarray,
) -> int:
    """Solve the requests that have few constraints at stake. Returns how many are left."""
    left = 0
    for row in range(len(prices)):
        candidates, at_stake, need, cost = _narrowed(rules, situation, row)
        if len(at_stake) > MANY_CONSTRAINTS:
            left += 1
            continue
        relevance, groups, weights = candidates
        begins, ends, found = np.zeros(1, np.int64), np.full(1, len(relevance)), np.empty(len(need))
        request = Lists(begins, ends, relevance, np.empty(0, np.int32), groups, weights)
        member_prices, probabilities, _ = solve_hinge(rules, request, need, cost, found)
        write_members(rules, candidates, member_prices, probabilities, rankings[row], chances[row])
        put_best_first(rules, candidates, need, cost, rankings[row], chances[row])
        for place in range(len(at_stake)):
            prices[row, at_stake[place]] = found[place]
    return left


def _solve_as_one_lp(rules: Rules, situation: Situation, row: int, lottery: Any) -> Lottery:
    """The `lottery` with this row filled in, and with more members if it needs them."""
    from rankgym.solvers.one_request import best_lottery  # HiGHS is slow to import.

    candidates, at_stake, need, cost = _narrowed(rules, situation, row)
    members, chances, lottery.prices[row, at_stake] = best_lottery(rules, candidates, need, cost)
    put_best_first(rules, candidates, need, cost, members, chances)
    more = 0, max(0, len(chances) - lottery.probabilities.shape[1])
    rankings = np.pad(lottery.rankings, [(0, 0), more, (0, 0)], "edge")
    probabilities = np.pad(lottery.probabilities, [(0, 0), more])
    rankings[row] = members[0]
    rankings[row, : len(chances)], probabilities[row, : len(chances)] = members, chances
    return Lottery(rankings, probabilities, lottery.prices)


@linked
def _narrowed(
    rules: Rules, situation: Situation, row: int
) -> tuple[Candidates, np.ndarray, np.ndarray, np.ndarray]:
    """The request with only the constraints that it can leave unmet; their indices, need, cost."""
    relevance, groups, weights = candidates_of(situation, row)
    needs = np.empty(situation.targets.shape[1])
    write_need(rules, situation, row, share_done(rules, situation, row, 1.0), needs)
    places = np.full(len(needs), NO_GROUP)
    for slot in range(len(relevance)):
        for entry in range(groups.shape[1] if relevance[slot] > -np.inf else 0):
            j, size = groups[slot, entry], relevance[slot] if rules.impact else 1.0
            if j != NO_GROUP and (needs[j] > 0 or size * weights[slot, entry] < 0):
                places[j] = 0
    at_stake, cost, count = np.empty(len(needs), np.int64), np.empty(len(needs)), 0
    for j in range(len(needs)):
        if places[j] != NO_GROUP:
            places[j], at_stake[count] = count, j
            needs[count], cost[count] = needs[j], situation.cost[row, j]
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
    return narrowed, at_stake[:count], needs[:count], cost[:count]
