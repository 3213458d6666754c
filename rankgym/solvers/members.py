"""A lottery's members as rankings."""

import numpy as np

from rankgym.compiled import compiled
from rankgym.solvers.lists import Candidates
from rankgym.solvers.ranking import best_ranking
from rankgym.solvers.rules import Rules, hinge, measure


@compiled
def write_members(
    rules: Rules,
    candidates: Candidates,
    need: np.ndarray,
    cost: np.ndarray,
    member_prices: np.ndarray,
    probabilities: np.ndarray,
    rankings: np.ndarray,
    chances: np.ndarray,
) -> None:
    """Write the `rankings` and their `chances`, led by the one that does best alone on `need`."""
    exposure = np.empty(len(need))
    best, best_value = 0, -np.inf
    for member in range(len(chances)):
        chances[member] = probabilities[member] if member < len(probabilities) else 0.0
        for position in range(len(candidates.relevance)):
            rankings[member, position] = position
        if chances[member] > 0:
            best_ranking(rules, candidates, member_prices[member], rankings[member])
            value = measure(rules, candidates, rankings[member], exposure)
            value -= hinge(cost, need, exposure)
            if value > best_value:
                best, best_value = member, value
    chances[0], chances[best] = chances[best], chances[0]
    for position in range(len(candidates.relevance)):
        first = rankings[0, position]
        rankings[0, position], rankings[best, position] = rankings[best, position], first
