"""A lottery's members as rankings."""

import numpy as np

from rankgym.compiled import compiled, linked
from rankgym.solvers.lists import Candidates
from rankgym.solvers.ranking import best_ranking
from rankgym.solvers.rules import Rules, hinge, measure


@compiled
def write_members(
    rules: Rules,
    candidates: Candidates,
    member_prices: np.ndarray,
    probabilities: np.ndarray,
    rankings: np.ndarray,
    chances: np.ndarray,
) -> None:
    """Write the `rankings` at the members' prices, and their `chances`. Any spare ones get 0."""
    for member in range(len(chances)):
        chances[member] = probabilities[member] if member < len(probabilities) else 0.0
        if chances[member] > 0:
            best_ranking(rules, candidates, member_prices[member], rankings[member])
        else:
            for position in range(rankings.shape[1]):
                rankings[member, position] = position


@linked
def put_best_first(
    rules: Rules,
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
            value = measure(rules, candidates, rankings[member], exposure)
            value -= hinge(cost, need, exposure)
            if value > best_value:
                best, best_value = member, value
    chances[0], chances[best] = chances[best], chances[0]
    for position in range(rankings.shape[1]):
        first = rankings[0, position]
        rankings[0, position], rankings[best, position] = rankings[best, position], first
