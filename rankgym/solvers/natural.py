"""What requests give when they are ranked with no regard to targets, or to anything else."""

import numpy as np

from rankgym.compiled import compiled
from rankgym.solvers.lists import NO_GROUP, UNPADDED, Lists, request_at
from rankgym.solvers.rules import Rules, credit, measure, sorted_sum
from rankgym.solvers.sorting import sort_descending


@compiled
def add_natural_exposure(rules: Rules, lists: Lists, truth: Lists, exposure: np.ndarray) -> None:
    """Add up `exposure`. Tied candidates share their positions evenly, so no order favours one."""
    exposure_weights = rules.exposure_weights
    for row in range(len(lists.begins)):
        scores, groups, weights = request_at(lists, row, UNPADDED)
        order = np.empty(len(scores), np.int64)
        sort_descending(scores, order)
        first = 0
        while first < min(rules.depth, len(order)) and scores[order[first]] > -np.inf:
            stop, shared = first, 0.0
            while stop < len(order) and scores[order[stop]] == scores[order[first]]:
                shared += exposure_weights[stop]
                stop += 1
            for place in range(first, stop):
                size = truth.scores[lists.begins[row] + order[place]] if rules.impact else 1.0
                credit(groups, weights, order[place], size * shared / (stop - first), exposure)
            first = stop


@compiled
def write_sorted_exposure(rules: Rules, lists: Lists, exposure: np.ndarray) -> None:
    """Write each request's `exposure`, with ties going to the lower slot."""
    for row in range(len(exposure)):
        candidates = request_at(lists, row, UNPADDED)
        order = np.empty(len(candidates.relevance), np.int64)
        sort_descending(candidates.relevance, order)
        measure(rules, candidates, order, exposure[row])


@compiled
def supply_of(rules: Rules, scores: np.ndarray) -> float:
    """All the exposure that one request hands out; under impact, when ranked by its `scores`."""
    exposure_weights = rules.exposure_weights
    if rules.impact:
        return sorted_sum(scores, exposure_weights, rules.depth)
    shown, supply = 0, 0.0
    for slot in range(len(scores)):
        if scores[slot] > -np.inf and shown < rules.depth:
            supply += exposure_weights[shown]
            shown += 1
    return supply


@compiled
def supplies(rules: Rules, lists: Lists) -> np.ndarray:
    supply = np.empty(len(lists.begins))
    for row in range(len(supply)):
        supply[row] = supply_of(rules, lists.scores[lists.begins[row] : lists.ends[row]])
    return supply


@compiled
def ideal_dcgs(rules: Rules, lists: Lists) -> np.ndarray:
    ideal = np.empty(len(lists.begins))
    for row in range(len(ideal)):
        scores = lists.scores[lists.begins[row] : lists.ends[row]]
        ideal[row] = sorted_sum(scores, rules.utility_weights, rules.depth)
    return ideal


@compiled
def greatest_exposure(rules: Rules, lists: Lists, m: int) -> np.ndarray:
    """Each constraint's exposure if it alone decided every ranking."""
    total, done = np.zeros(m), np.full(m, -1)
    for row in range(len(lists.begins)):
        scores, groups, weights = request_at(lists, row, UNPADDED)
        counts = np.empty(len(scores))
        for j in groups.reshape(-1):
            if j != NO_GROUP and done[j] != row:
                done[j] = row
                for slot in range(len(scores)):
                    weight = 0.0
                    for entry in range(groups.shape[1]):
                        weight += weights[slot, entry] if groups[slot, entry] == j else 0.0
                    weight *= scores[slot] if rules.impact else 1.0
                    counts[slot] = weight if scores[slot] > -np.inf else -np.inf
                total[j] += sorted_sum(counts, rules.exposure_weights, rules.depth)
    return total
