"""The ranking with the most utility less future loss.

While many steps are left the loss is nearly linear, and the best ranking at the planned prices is
provably close enough. Near the end it bends, so other prices are tried, and then single moves.
"""

import numpy as np

from rankgym.compiled import compiled
from rankgym.controllers.lookahead.loss import loss_at, need_at, price_at
from rankgym.solvers.lists import NO_GROUP, Candidates
from rankgym.solvers.ranking import best_ranking
from rankgym.solvers.rules import Rules, assign, dot, measure
from rankgym.solvers.sorting import sort_descending

_PRICE_ROUNDS = 6
_POSITIONS = 64  # how far down the ranking a move may go


@compiled
def search(
    rules: Rules,
    candidates: Candidates,
    loss: np.ndarray,
    need: np.ndarray,
    planned: np.ndarray,
    tolerance: float,
    ranking: np.ndarray,
    planned_exposure: np.ndarray,
) -> None:
    """Write the `ranking`, and the exposure that the best one at the `planned` prices has."""
    m = len(need)
    trial, scratch = np.empty(len(ranking), np.int64), np.zeros((4, m))
    prices, exposure, low, high = scratch[0], scratch[1], scratch[2], scratch[3]
    assign(prices, planned)
    assign(high, rules.cost)
    best, bound = -np.inf, np.inf
    for attempt in range(_PRICE_ROUNDS):
        best_ranking(rules, candidates, prices, trial)
        utility = measure(rules, candidates, trial, exposure)
        if attempt == 0:
            assign(planned_exposure, exposure)
        value, ceiling = utility, utility + dot(prices, exposure)
        for j in range(m):
            value -= loss_at(loss[j], need[j] - exposure[j])
            touching = need_at(loss[j], prices[j])
            ceiling += prices[j] * (touching - need[j]) - loss_at(loss[j], touching)
        if value > best:
            best = value
            assign(ranking, trial)
        bound = min(bound, ceiling)
        if bound - best <= tolerance:
            return
        for j in range(m):
            wanted = price_at(loss[j], need[j] - exposure[j])
            if wanted > prices[j]:
                low[j] = prices[j]
            else:
                high[j] = prices[j]
            halfway = 0.5 * (low[j] + high[j])
            prices[j] = min(wanted, halfway) if wanted > prices[j] else max(wanted, halfway)
    _sort_unshown(rules, candidates.relevance, ranking)
    for _ in range(2 * m + 2):
        improved = _make_best_move(rules, candidates, loss, need, best, ranking, trial)
        if improved <= best:
            return
        best = improved


@compiled
def _sort_unshown(rules: Rules, relevance: np.ndarray, ranking: np.ndarray) -> None:
    items = ranking[rules.depth :].copy()
    keys, order = np.empty(len(items)), np.empty(len(items), np.int64)
    for index in range(len(items)):
        keys[index] = relevance[items[index]]
    sort_descending(keys, order)
    for index in range(len(items)):
        ranking[rules.depth + index] = items[order[index]]


@compiled
def _make_best_move(
    rules: Rules,
    candidates: Candidates,
    loss: np.ndarray,
    need: np.ndarray,
    best: float,
    ranking: np.ndarray,
    trial: np.ndarray,
) -> float:
    """Move the one item that gains most, if any beats `best`. Returns the value reached.

    The items that may move count towards a constraint, and are near the top or its next in line.
    """
    reach = min(len(ranking), rules.depth + 1, _POSITIONS)
    exposure, tried = np.empty(len(need)), np.zeros(len(need), np.bool_)
    best_origin, best_place = 0, 0
    for origin in range(len(ranking)):
        item, movable = ranking[origin], False
        for j in candidates.groups[item]:
            if j != NO_GROUP:
                movable |= not tried[j]
                tried[j] = origin >= reach
        if not movable or candidates.relevance[item] == -np.inf:
            continue
        assign(trial, ranking)
        _move(trial, origin, 0)
        for place in range(reach):
            _move(trial, max(place - 1, 0), place)
            value = measure(rules, candidates, trial, exposure)
            for j in range(len(need)):
                value -= loss_at(loss[j], need[j] - exposure[j])
            if value > best:
                best, best_origin, best_place = value, origin, place
    _move(ranking, best_origin, best_place)
    return best


@compiled
def _move(ranking: np.ndarray, origin: int, place: int) -> None:
    item, step = ranking[origin], 1 if place > origin else -1
    for position in range(origin, place, step):
        ranking[position] = ranking[position + step]
    ranking[place] = item
