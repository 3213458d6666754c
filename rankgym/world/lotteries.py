"""Matrix actions: lotteries `[item, position]`, which are scored by their expectation."""

import numpy as np

from rankgym.compiled import compiled, linked
from rankgym.solvers.rules import Rules

_SUM_TOLERANCE = 1e-6


@compiled
def check_lottery(lottery: np.ndarray, relevance: np.ndarray, heights: np.ndarray) -> bool:
    """Write minus each item's expected position. Returns whether the lottery is one ranking."""
    size = len(relevance)
    column_sums = np.zeros(size)
    shown, certain, misplaced = 0, 0, 0.0
    for item in range(size):
        shown += relevance[item] > -np.inf
    for item in range(size):
        row_sum, lowest, highest, height = 0.0, 0.0, 0.0, 0.0
        for position in range(size):
            chance = lottery[item, position]
            row_sum += chance
            column_sums[position] += chance
            height -= chance * position
            lowest, highest = min(lowest, chance), max(highest, chance)
        if np.isnan(row_sum):
            raise ValueError("the matrix holds NaN")
        if lowest < -_SUM_TOLERANCE:
            raise ValueError("the matrix is not doubly stochastic: it has a negative entry")
        if abs(row_sum - 1) > _SUM_TOLERANCE:
            raise ValueError("the matrix is not doubly stochastic: a row does not sum to 1")
        heights[item] = height
        certain += highest == 1
        if relevance[item] == -np.inf:
            for position in range(shown):
                misplaced += lottery[item, position]
    for position in range(size):
        if abs(column_sums[position] - 1) > _SUM_TOLERANCE:
            raise ValueError("the matrix is not doubly stochastic: a column does not sum to 1")
    # One ranking can skip its unavailable items. For a mix, that has no single meaning.
    if certain < size and misplaced > _SUM_TOLERANCE:
        raise ValueError("a lottery must place unavailable items last")
    return certain == size


@linked
def write_expected(rules: Rules, lottery: np.ndarray, reads: np.ndarray, views: np.ndarray) -> None:
    """Write each slot's expected utility weight and exposure weight."""
    utility_weights, exposure_weights = rules.utility_weights, rules.exposure_weights
    for slot in range(len(lottery)):
        read, seen = 0.0, 0.0
        for position in range(rules.depth):
            read += lottery[slot, position] * utility_weights[position]
            seen += lottery[slot, position] * exposure_weights[position]
        reads[slot], views[slot] = read, seen
