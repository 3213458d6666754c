"""What a ranking earns: utility, exposure and the hinge, each defined once."""

from typing import NamedTuple

import numpy as np

from rankgym.compiled import compiled, inlined
from rankgym.solvers.sorting import sort_descending


class Rules(NamedTuple):
    """A problem as kernels read it, for n items and m constraints."""

    utility_weights: np.ndarray  # (n,), zero past the cutoff
    exposure_weights: np.ndarray  # (n,), likewise
    depth: int  # positions that earn anything
    tilts: tuple[float, float]  # see `find_tilts`
    # The weights, sparse by item: entries starts[i]:starts[i + 1] belong to item i.
    starts: np.ndarray
    owners: np.ndarray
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


@inlined
def utility_scale(rules: Rules, relevance: np.ndarray) -> float:
    """What turns this context's DCG into its utility."""
    if not rules.normalised:
        return 1.0
    ideal = ideal_dcg(rules, relevance)
    return 1.0 / ideal if ideal > 0 else 1.0


@inlined
def item_prices(rules: Rules, prices: np.ndarray, rates: np.ndarray) -> None:
    """Write what a unit of each item's exposure earns at `prices`."""
    owners, constraints, weights = rules.owners, rules.constraints, rules.weights
    for item in range(len(rates)):
        rates[item] = 0.0
    for entry in range(len(weights)):
        rates[owners[entry]] += prices[constraints[entry]] * weights[entry]


@inlined
def measure(
    rules: Rules, relevance: np.ndarray, ranking: np.ndarray, exposure: np.ndarray
) -> float:
    """Return the ranking's utility and write its `exposure`. Unavailable items are skipped."""
    scale = utility_scale(rules, relevance)
    utility_weights, exposure_weights = rules.utility_weights, rules.exposure_weights
    starts, constraints, weights = rules.starts, rules.constraints, rules.weights
    for constraint in range(len(exposure)):
        exposure[constraint] = 0.0
    utility, position, depth, impact = 0.0, np.uint64(0), np.uint64(rules.depth), rules.impact
    for place in range(len(ranking)):
        item = np.uint32(ranking[place])  # Unsigned, to spare the test for a negative index.
        score = relevance[item]
        if score > -np.inf:
            utility += score * utility_weights[position]
            seen = exposure_weights[position] * (score if impact else 1.0)
            entry = starts[item]
            while entry < starts[item + 1]:
                exposure[constraints[entry]] += weights[entry] * seen
                entry = np.uint32(entry + 1)
            position += np.uint64(1)
            if position == depth:
                break
    return utility * scale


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
            seen *= relevance[item] if rules.impact else 1.0
            for entry in range(rules.starts[item], rules.starts[item + 1]):
                exposure[rules.constraints[entry]] += rules.weights[entry] * seen
    return utility * utility_scale(rules, relevance)


@inlined
def hinge(cost: np.ndarray, need: np.ndarray, exposure: np.ndarray) -> float:
    """The penalty for the part of `need` that `exposure` leaves unmet."""
    penalty = 0.0
    for constraint in range(len(cost)):
        penalty += cost[constraint] * max(0.0, need[constraint] - exposure[constraint])
    return penalty


@inlined
def dot(left: np.ndarray, right: np.ndarray) -> float:
    """`left @ right` for a few numbers, where a BLAS call costs more than the sum."""
    total = 0.0
    for index in range(len(left)):
        total += left[index] * right[index]
    return total


@inlined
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
