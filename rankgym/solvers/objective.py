"""What a ranking earns: utility, exposure and the hinge, each defined once."""

from typing import Any, NamedTuple

import numpy as np

from rankgym._core.jit import compiled, formula, inlined, linked
from rankgym.solvers.lists import NO_GROUP, Candidates, row_of
from rankgym.solvers.sorting import sort_descending

_MET_WITHIN = 1e-6  # of a target: the rounding of a float32 observation


class ProblemSpec(NamedTuple):
    """A problem as kernels read it, for n positions and m constraints."""

    utility_weights: np.ndarray  # (n,), zero past the cutoff
    exposure_weights: np.ndarray  # (n,), likewise
    depth: int  # positions that earn anything
    tilts: tuple[float, float]  # see `find_tilts`
    normalised: bool  # nDCG in place of DCG
    impact: bool  # progress is relevance times exposure
    # The problem's own goals. An episode may have others, which its situation shows.
    amounts: np.ndarray  # (m,), the targets; 0 where one follows the traffic
    cost: np.ndarray  # (m,)
    shares: np.ndarray  # (m,), of all exposure, for the targets that follow the traffic; else 0
    usual_growth: np.ndarray  # (m,), what those targets come to in a usual period; else 0
    target_sizes: np.ndarray  # (m,), |the usual target|, or 1 where that is 0
    horizon: int  # requests in a period; under calendar periods, in a usual one
    traffic: np.ndarray  # see `Problem.traffic`; empty where a period is `horizon` requests
    has_unavailable: bool
    sample_rate: float  # see `Problem`


def find_tilts(utility_weights: np.ndarray, exposure_weights: np.ndarray) -> tuple[float, float]:
    """The least and greatest share of exposure in what an item loses by dropping one position.

    An item that beats another on `(1 - tilt) * relevance + tilt * bonus` at both tilts belongs
    above it wherever they stand.
    """
    utility_drops, exposure_drops = -np.diff(utility_weights), -np.diff(exposure_weights)
    drops = utility_drops + exposure_drops
    tilts = exposure_drops[drops > 0] / drops[drops > 0]
    return (float(tilts.min()), float(tilts.max())) if tilts.size else (0.0, 0.0)


@linked
def sorted_sum(relevance: np.ndarray, position_weights: np.ndarray, depth: int) -> float:
    """The sum of relevance times `position_weights`, when ranking by relevance."""
    order = np.empty(len(relevance), np.int64)
    sort_descending(relevance, order)
    total = 0.0
    for position in range(min(depth, len(order))):
        if relevance[order[position]] > -np.inf:
            total += relevance[order[position]] * position_weights[position]
    return total


@inlined
def utility_scale(spec: ProblemSpec, relevance: np.ndarray) -> float:
    """What turns this request's DCG into its utility."""
    if not spec.normalised:
        return 1.0
    ideal = sorted_sum(relevance, spec.utility_weights, spec.depth)
    return 1.0 / (ideal * spec.sample_rate) if ideal > 0 else 1.0


@inlined
def item_prices(candidates: Candidates, prices: np.ndarray, rates: np.ndarray) -> None:
    """Write what a unit of each candidate's exposure earns at `prices`."""
    groups, weights = candidates.groups, candidates.weights
    for slot in range(len(rates)):
        rate = 0.0
        for entry in range(groups.shape[1]):
            if groups[slot, entry] == NO_GROUP:
                break
            rate += prices[np.uint32(groups[slot, entry])] * weights[slot, entry]
        rates[slot] = rate


@inlined
def credit(
    groups: np.ndarray, weights: np.ndarray, slot: Any, amount: float, exposure: np.ndarray
) -> None:
    """Add to `exposure` what this `amount` of one candidate's exposure counts for its groups."""
    for entry in range(groups.shape[1]):
        if groups[slot, entry] == NO_GROUP:
            break
        exposure[np.uint32(groups[slot, entry])] += weights[slot, entry] * amount


@inlined
def accumulate(
    spec: ProblemSpec,
    candidates: Candidates,
    ranking: np.ndarray,
    chance: float,
    exposure: np.ndarray,
) -> float:
    """Return the ranking's utility, and add `chance` times its exposure to `exposure`.

    Unavailable items are skipped.
    """
    relevance, groups, weights = candidates
    scale = utility_scale(spec, relevance)
    utility_weights, exposure_weights = spec.utility_weights, spec.exposure_weights
    utility, position, depth, impact = 0.0, np.uint64(0), np.uint64(spec.depth), spec.impact
    for place in range(len(ranking)):
        slot = np.uint32(ranking[place])  # Unsigned, to spare the test for a negative index.
        score = relevance[slot]
        if score > -np.inf:
            utility += score * utility_weights[position]
            if groups[slot, 0] != NO_GROUP:
                seen = exposure_weights[position] * (score if impact else 1.0)
                credit(groups, weights, slot, chance * seen, exposure)
            position += np.uint64(1)
            if position == depth:
                break
    return utility * scale


@inlined
def measure(
    spec: ProblemSpec, candidates: Candidates, ranking: np.ndarray, exposure: np.ndarray
) -> float:
    """Return the ranking's utility, and write its `exposure`."""
    fill(exposure, 0.0)
    return accumulate(spec, candidates, ranking, 1.0, exposure)


@linked
def write_by_slot(
    by_position: np.ndarray, relevance: np.ndarray, ranking: np.ndarray, by_slot: np.ndarray
) -> None:
    """Write the weight of each slot's position. Unavailable items are skipped."""
    position = 0
    for slot in ranking:
        by_slot[slot] = by_position[position] if relevance[slot] > -np.inf else 0.0
        position += relevance[slot] > -np.inf


@formula
def target_so_far(amount: Any, share: Any, supply: Any) -> Any:
    """A target: a fixed amount, or a share of all the exposure that has been handed out."""
    return amount + share * supply


@formula
def shortfall(target: Any, exposure: Any) -> Any:
    """What `exposure` leaves unmet of a `target`."""
    return np.maximum(target - exposure, 0.0)


@formula
def is_met(target: Any, exposure: Any) -> Any:
    """Whether the shortfall is no more than rounding."""
    return shortfall(target, exposure) <= _MET_WITHIN * (abs(target) + (target == 0))


@formula
def hinge(cost: Any, target: Any, exposure: Any) -> Any:
    """The charge for one constraint: its `cost` for each unit of shortfall."""
    return cost * shortfall(target, exposure)


@inlined
def total_hinge(cost: np.ndarray, targets: np.ndarray, exposure: np.ndarray) -> float:
    """The `hinge` of all constraints together."""
    penalty = 0.0
    for j in range(len(cost)):
        penalty += hinge(cost[j], targets[j], exposure[j])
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


@inlined
def fill(target: np.ndarray, value: float) -> None:
    """`target[:] = value`, likewise."""
    for index in range(len(target)):
        target[index] = value


@compiled
def measure_each(
    spec: ProblemSpec,
    relevance: np.ndarray,
    groups: np.ndarray,
    weights: np.ndarray,
    rankings: np.ndarray,
    utility: np.ndarray,
    exposure: np.ndarray,
) -> None:
    for row in range(len(relevance)):
        candidates = row_of(relevance, groups, weights, row)
        utility[row] = measure(spec, candidates, rankings[row], exposure[row])
