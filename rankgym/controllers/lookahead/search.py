"""The ranking with the most utility less future loss.

While many requests are left the loss is nearly linear, and the best ranking at the planned prices
is provably close enough. Near the end it bends, so other prices are tried, and then single moves.
"""

from typing import NamedTuple

import numpy as np

from rankgym._core.jit import inlined, linked
from rankgym.controllers.lookahead.loss import loss_at
from rankgym.solvers.lists import NO_GROUP, Candidates
from rankgym.solvers.objective import ProblemSpec, assign, fill, measure, utility_scale
from rankgym.solvers.ranking import best_ranking
from rankgym.solvers.sorting import sort_descending

_PRICE_ROUNDS, _PASSES = 6, 4
_POSITIONS = 64  # how far down the ranking a move may go


class Stakes(NamedTuple):
    """What one request's ranking means to the c constraints in play."""

    bands: np.ndarray  # (c, K, 3), see `loss`
    need: np.ndarray  # (c,)
    cost: np.ndarray  # (c,)
    # Whatever the exposure, each loss is at least `intercepts - prices * exposure`. These lines
    # start as the tangents at the expected exposure, and the search moves them.
    prices: np.ndarray  # (c,)
    intercepts: np.ndarray  # (c,)
    tolerance: float  # a ranking within this of the best will do


@inlined
def search(spec: ProblemSpec, candidates: Candidates, stakes: Stakes, ranking: np.ndarray) -> None:
    """Write the `ranking`."""
    bands, need, count = stakes.bands, stakes.need, len(stakes.need)
    trial, scratch = np.empty(len(ranking), np.int64), np.empty((3, count))
    prices, intercepts = stakes.prices, stakes.intercepts
    exposure, low, high = scratch[0], scratch[1], scratch[2]
    fill(low, 0.0)
    assign(high, stakes.cost)
    best, bound = -np.inf, np.inf
    for attempt in range(_PRICE_ROUNDS):
        best_ranking(spec, candidates, prices, trial)
        value = ceiling = measure(spec, candidates, trial, exposure)
        for j in range(count):
            loss, wanted = loss_at(bands, j, need[j] - exposure[j])
            value -= loss
            ceiling += prices[j] * exposure[j] - intercepts[j]
            if wanted != prices[j]:
                # Go to the slope found, or bisect. A mix of two lines below the loss is below it.
                if wanted > prices[j]:
                    low[j] = prices[j]
                else:
                    high[j] = prices[j]
                way = min(((low[j] + high[j]) / 2 - prices[j]) / (wanted - prices[j]), 1.0)
                prices[j] += way * (wanted - prices[j])
                intercepts[j] += way * (loss + wanted * exposure[j] - intercepts[j])
        bound = min(bound, ceiling)
        if attempt == 0 or value > best:
            best = value
            assign(ranking, trial)
        if bound - best <= stakes.tolerance:
            return
    _sort_unshown(spec, candidates.relevance, ranking)
    _move_items(spec, candidates, stakes, ranking)


@linked
def _sort_unshown(spec: ProblemSpec, relevance: np.ndarray, ranking: np.ndarray) -> None:
    unshown = ranking[spec.depth :]
    keys, scratch = np.empty(len(unshown)), np.empty((2, len(unshown)), np.int64)
    slots, order = scratch[0], scratch[1]
    for index in range(len(unshown)):
        slots[index], keys[index] = unshown[index], relevance[unshown[index]]
    sort_descending(keys, order)
    for index in range(len(unshown)):
        unshown[index] = slots[order[index]]


@linked
def _move_items(
    spec: ProblemSpec, candidates: Candidates, stakes: Stakes, ranking: np.ndarray
) -> None:
    """Move the groups' items to their best places: those near the top, and each group's next."""
    relevance, groups, _ = candidates
    bands, scale, available = stakes.bands, utility_scale(spec, relevance), 0
    for score in relevance:
        available += score > -np.inf
    reach = min(available, spec.depth + 1, _POSITIONS)
    scratch = np.empty((2, len(stakes.need)))
    unmet, tried = scratch[0], scratch[1]
    measure(spec, candidates, ranking, unmet)
    for j in range(len(unmet)):
        unmet[j] = stakes.need[j] - unmet[j]

    for _ in range(_PASSES):
        moved = False
        fill(tried, 0.0)
        for origin in range(available):
            slot, movable = ranking[origin], False
            for entry in range(groups.shape[1]):
                if groups[slot, entry] != NO_GROUP:
                    movable |= not tried[groups[slot, entry]]
                    tried[groups[slot, entry]] = origin >= reach
            if not movable:
                continue
            # Carry it to the top, down past every place, and back up to the best one.
            start = min(origin, reach - 1)
            gain = _swap(spec, candidates, scale, bands, unmet, ranking, start, origin)
            for place in range(start, 0, -1):
                gain += _swap(spec, candidates, scale, bands, unmet, ranking, place - 1, place)
            best, best_place = gain, 0
            for place in range(1, reach):
                gain += _swap(spec, candidates, scale, bands, unmet, ranking, place - 1, place)
                if gain > best:
                    best, best_place = gain, place
            pays = best > 1e-6 * stakes.tolerance
            for place in range(reach - 1, best_place if pays else start, -1):
                _swap(spec, candidates, scale, bands, unmet, ranking, place - 1, place)
            if not pays:
                _swap(spec, candidates, scale, bands, unmet, ranking, start, origin)
            moved |= pays
        if not moved:
            return


@linked
def _swap(
    spec: ProblemSpec,
    candidates: Candidates,
    scale: float,
    bands: np.ndarray,
    unmet: np.ndarray,
    ranking: np.ndarray,
    upper: int,
    lower: int,
) -> float:
    """Exchange the items at two places, and update the `unmet` need. Returns what that gains."""
    relevance, groups, weights = candidates
    reads = spec.utility_weights[upper] - spec.utility_weights[lower]
    views = spec.exposure_weights[upper] - spec.exposure_weights[lower]
    gain = 0.0
    for slot, sign in ((ranking[lower], 1.0), (ranking[upper], -1.0)):
        gain += sign * scale * relevance[slot] * reads
        seen = sign * views * (relevance[slot] if spec.impact else 1.0)
        for entry in range(groups.shape[1]):
            j = int(groups[slot, entry])
            if j == NO_GROUP or seen == 0:
                break
            gain += loss_at(bands, j, unmet[j])[0]
            unmet[j] -= seen * weights[slot, entry]
            gain -= loss_at(bands, j, unmet[j])[0]
    ranking[upper], ranking[lower] = ranking[lower], ranking[upper]
    return gain
