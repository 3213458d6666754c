"""`myopic`: at step t, maximise `utility - cost . max(0, (t / T) targets - exposure)`."""

import numpy as np

from rankgym.compiled import compiled
from rankgym.policies.controller import Controller
from rankgym.policies.protocol import Lottery
from rankgym.situations.situation import Situation, candidates_of, share_done, write_need
from rankgym.solvers.hinge import solve_hinge
from rankgym.solvers.lists import NO_GROUP, Candidates, Lists
from rankgym.solvers.members import write_members
from rankgym.solvers.rules import Rules


class Myopic(Controller):
    """Treats each request as the last, with the share of the targets that is due by then."""

    remembers = False

    def decide(self, situation: Situation, memory: np.ndarray) -> Lottery:
        (count, m), (_, n, most) = situation.targets.shape, situation.groups.shape
        members = min(m, n * most) + 1
        rankings, chances = np.empty((count, members, n), np.int64), np.zeros((count, members))
        prices = np.zeros((count, m))
        _solve(self.problem.rules, situation, prices, rankings, chances)
        return Lottery(rankings, chances, prices)


@compiled
def _solve(
    rules: Rules,
    situation: Situation,
    prices: np.ndarray,
    rankings: np.ndarray,
    chances: np.ndarray,
) -> None:
    needs = np.empty(prices.shape[1])
    for row in range(len(prices)):
        write_need(rules, situation, row, share_done(rules, situation, row, 1.0), needs)
        candidates, at_stake = _narrowed(rules, candidates_of(situation, row), needs)
        need, cost, found = (
            np.empty(len(at_stake)),
            np.empty(len(at_stake)),
            np.empty(len(at_stake)),
        )
        for place in range(len(at_stake)):
            need[place], cost[place] = needs[at_stake[place]], situation.cost[row, at_stake[place]]
        relevance, groups, weights = candidates
        begins, ends = np.zeros(1, np.int64), np.full(1, len(relevance))
        request = Lists(begins, ends, relevance, np.empty(0, np.int32), groups, weights)
        member_prices, probabilities, _ = solve_hinge(rules, request, need, cost, found)
        write_members(
            rules, candidates, need, cost, member_prices, probabilities, rankings[row], chances[row]
        )
        for place in range(len(at_stake)):
            prices[row, at_stake[place]] = found[place]


@compiled
def _narrowed(
    rules: Rules, candidates: Candidates, needs: np.ndarray
) -> tuple[Candidates, np.ndarray]:
    """The request with only the constraints that it can leave unmet, and their indices."""
    relevance, groups, weights = candidates
    places = np.full(len(needs), NO_GROUP)
    for slot in range(len(relevance)):
        for entry in range(groups.shape[1] if relevance[slot] > -np.inf else 0):
            j, size = groups[slot, entry], relevance[slot] if rules.impact else 1.0
            if j != NO_GROUP and (needs[j] > 0 or size * weights[slot, entry] < 0):
                places[j] = 0
    at_stake, count = np.empty(len(needs), np.int64), 0
    for j in range(len(needs)):
        if places[j] != NO_GROUP:
            places[j], at_stake[count] = count, j
            count += 1
    own_groups, own_weights = np.full(groups.shape, NO_GROUP, np.int32), np.empty(groups.shape)
    for slot in range(len(relevance)):
        kept = 0
        for entry in range(groups.shape[1]):
            if groups[slot, entry] != NO_GROUP and places[groups[slot, entry]] != NO_GROUP:
                own_groups[slot, kept] = places[groups[slot, entry]]
                own_weights[slot, kept] = weights[slot, entry]
                kept += 1
    return Candidates(relevance, own_groups, own_weights), at_stake[:count]
