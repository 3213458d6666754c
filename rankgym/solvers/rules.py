"""What a ranking earns: utility, exposure and the hinge, each defined once."""

from typing import NamedTuple

import numpy as np

from rankgym.compiled import compiled
from rankgym.solvers.sorting import sort_descending


class Rules(NamedTuple):
    """A problem as kernels read it, for n items and m constraints."""

    utility_weights: np.ndarray  # (n,), zero past the cutoff
    exposure_weights: np.ndarray  # (n,), likewise
    depth: int  # positions that earn anything
    tilts: tuple[float, float]  # see `find_tilts`
    # The weights, sparse by item: entries starts[i]:starts[i + 1] belong to item i.
    starts: np.ndarray
    constraints: np.ndarray
    weights: np.ndarray
    targets: np.ndarray  # (m,)
    cost: np.ndarray  # (m,)
    target_sizes: np.ndarray  # (m,), |target|, or 1 where that is 0
    horizon: int
    normalised: bool  # nDCG in place of DCG
    impact: bool  # progress is relevance times exposure
    has_unavailable: bool


def find_tilts(utility_weights: np.ndarray, exposure_weights: np.ndarray) -> tuple[float, float]:
    """The least and greatest share of exposure in what an item loses by dropping one position.

    An item that beats another on `(1 - tilt) * relevance + tilt * bonus` at both tilts belongs
    above it wherever they stand.
    """
    utility_drops, exposure_drops = -np.diff(utility_weights), -np.diff(exposure_weights)
    drops = utility_drops + exposure_drops
    tilts = exposure_drops[drops > 0] / drops[drops > 0]
    return (float(tilts.min()), float(tilts.max())) if tilts.size else (0.0, 0.0)


@compiled
def ideal_dcg(rules: Rules, relevance: np.ndarray) -> float:
    order = np.empty(len(relevance), np.int64)
    sort_descending(relevance, order)
    total = 0.0
    for position in range(rules.depth):
        if relevance[order[position]] > -np.inf:
            total += relevance[order[position]] * rules.utility_weights[position]
    return total


@compiled
def utility_scale(rules: Rules, relevance: np.ndarray) -> float:
    """What turns this context's DCG into its utility."""
    if not rules.normalised:
        return 1.0
    ideal = ideal_dcg(rules, relevance)
    return 1.0 / ideal if ideal > 0 else 1.0


@compiled
def item_price(rules: Rules, item: int, prices: np.ndarray) -> float:
    """What a unit of this item's exposure earns at `prices`."""
    price = 0.0
    for entry in range(rules.starts[item], rules.starts[item + 1]):
        price += prices[rules.constraints[entry]] * rules.weights[entry]
    return price


@compiled
def credit(rules: Rules, item: int, relevance: float, seen: float, exposure: np.ndarray) -> None:
    """Add to `exposure` what the constraints gain when `item` is `seen` that much."""
    if rules.impact:
        seen *= relevance
    for entry in range(rules.starts[item], rules.starts[item + 1]):
        exposure[rules.constraints[entry]] += rules.weights[entry] * seen


@compiled
def measure(
    rules: Rules, relevance: np.ndarray, ranking: np.ndarray, exposure: np.ndarray
) -> float:
    """Return the ranking's utility and write its `exposure`. Unavailable items are skipped."""
    utility_weights, exposure_weights = rules.utility_weights, rules.exposure_weights
    starts, depth = rules.starts, rules.depth
    for constraint in range(len(exposure)):
        exposure[constraint] = 0.0
    utility, position = 0.0, 0
    for place in range(len(ranking)):
        item = ranking[place]
        if relevance[item] > -np.inf:
            utility += relevance[item] * utility_weights[position]
            if starts[item] < starts[item + 1]:
                credit(rules, item, relevance[item], exposure_weights[position], exposure)
            position += 1
            if position == depth:
                break
    return utility * utility_scale(rules, relevance)


@compiled
def measure_lottery(
    rules: Rules, relevance: np.ndarray, lottery: np.ndarray, exposure: np.ndarray
) -> float:
    """`measure` in expectation, for a matrix `[item, position]` with unavailable items last."""
    utility_weights, exposure_weights = rules.utility_weights, rules.exposure_weights
    for constraint in range(len(exposure)):
        exposure[constraint] = 0.0
    utility = 0.0
    for item in range(len(relevance)):
        if relevance[item] > -np.inf:
            read, seen = 0.0, 0.0
            for position in range(rules.depth):
                read += lottery[item, position] * utility_weights[position]
                seen += lottery[item, position] * exposure_weights[position]
            utility += relevance[item] * read
            credit(rules, item, relevance[item], seen, exposure)
    return utility * utility_scale(rules, relevance)


@compiled
def hinge(cost: np.ndarray, need: np.ndarray, exposure: np.ndarray) -> float:
    """The penalty for the part of `need` that `exposure` leaves unmet."""
    penalty = 0.0
    for constraint in range(len(cost)):
        penalty += cost[constraint] * max(0.0, need[constraint] - exposure[constraint])
    return penalty


@compiled
def dot(left: np.ndarray, right: np.ndarray) -> float:
    """`left @ right` for a few numbers, where a BLAS call costs more than the sum."""
    total = 0.0
    for index in range(len(left)):
        total += left[index] * right[index]
    return total


@compiled
def assign(target: np.ndarray, source: np.ndarray) -> None:
    """`target[:] = source`, without the seconds that numba takes to compile that."""
    for index in range(len(source)):
        target[index] = source[index]


@compiled
def measure_each(
    rules: Rules, contexts: np.ndarray, rankings: np.ndarray, exposure: np.ndarray
) -> np.ndarray:
    utility = np.empty(len(contexts))
    for row in range(len(contexts)):
        utility[row] = measure(rules, contexts[row], rankings[row], exposure[row])
    return utility


@compiled
def ideal_dcgs(rules: Rules, contexts: np.ndarray) -> np.ndarray:
    ideal = np.empty(len(contexts))
    for row in range(len(contexts)):
        ideal[row] = ideal_dcg(rules, contexts[row])
    return ideal
