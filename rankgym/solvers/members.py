"""A lottery's members as rankings."""

import numpy as np

from rankgym.compiled import compiled
from rankgym.solvers.ranking import best_ranking
from rankgym.solvers.rules import Rules, hinge, measure


@compiled
def write_members(
    rules: Rules,
    relevance: np.ndarray,
    need: np.ndarray,
    member_prices: np.ndarray,
    probabilities: np.ndarray,
    rankings: np.ndarray,
    chances: np.ndarray,
) -> None:
    """Write the `rankings` and their `chances`, led by the one that does best alone on `need`."""
    exposure = np.empty(len(need))
    best, best_value = 0, -np.inf
    for member in range(len(probabilities)):
        chances[member] = probabilities[member]
        for position in range(len(relevance)):
            rankings[member, position] = position
        if chances[member] > 0:
            best_ranking(rules, relevance, member_prices[member], rankings[member])
            value = measure(rules, relevance, rankings[member], exposure)
            value -= hinge(rules.cost, need, exposure)
            if value > best_value:
                best, best_value = member, value
    chances[0], chances[best] = chances[best], chances[0]
    for position in range(len(relevance)):
        first = rankings[0, position]
        rankings[0, position], rankings[best, position] = rankings[best, position], first
