"""The best ranking at given prices: the one that maximises `utility + prices . exposure`.

Items that cannot reach the page are dropped first. The rest go to the quickest exact method that
applies: `select_page`, a `merge` of sorted lists, or the general `assignment` solver.
"""

import numpy as np

from rankgym._core.jit import compiled, inlined, linked, unlocked
from rankgym.solvers.assignment import solve_assignment
from rankgym.solvers.lists import Candidates, row_of
from rankgym.solvers.merge import merge_if_cheap
from rankgym.solvers.objective import ProblemSpec, fill, item_prices, utility_scale
from rankgym.solvers.sorting import select_top, sort_descending

_MOST_CELLS = 20_000_000


@linked
def best_ranking(
    spec: ProblemSpec, candidates: Candidates, prices: np.ndarray, ranking: np.ndarray
) -> None:
    """Write the best `ranking`. Items past the cutoff follow in no order, unavailable ones last."""
    relevance = candidates.relevance
    size = len(relevance)
    floats, integers = np.empty((5, size)), np.empty((2, size), np.int64)
    gain, bonus, rate, keys, spare = floats[0], floats[1], floats[2], floats[3], floats[4]
    items, order = integers[0], integers[1]
    scale, impact = utility_scale(spec, relevance), spec.impact
    even = is_even(spec, size)
    low, high = tilts = page_tilts(spec) if even else spec.tilts
    # The keys give a nearly right order. Below 1, so that relevance always breaks ties.
    middle = 0.499 * (low + high)

    item_prices(candidates, prices, rate)
    available, flawed, inverted = 0, 0, 0
    for item in range(size):
        score, price = relevance[item], rate[item]
        gain[item], bonus[item] = scale * score, price * score if impact else price
        key = _tilted(middle, gain[item], bonus[item])
        keys[item] = key if score > -np.inf else -np.inf
        available += score > -np.inf
        flawed += not ((score < np.inf) & (abs(price) < np.inf))
        # Under so negative a price on impact, the less relevant of two like items may go first.
        inverted += impact & (_tilted(high, scale, price) < 0)
    if flawed:
        raise ValueError("relevance or prices hold NaN or an infinite value")

    count = _shortlist(spec, tilts, gain, bonus, keys, available, order, items, ranking)
    if even:
        select_page(spec, gain, bonus, items[:count], ranking)
        return
    for index in range(count):
        spare[index] = keys[items[index]]
    sort_descending(spare[:count], order[:count])
    for index in range(count):
        ranking[index] = items[order[index]]
    if 4 * count > 5 * spec.depth:
        count = _drop_dominated(spec, gain, bonus, keys, spare, ranking[:count])
    if inverted or not merge_if_cheap(spec, gain, bonus, rate, ranking[:count]):
        solve_assignment(spec, gain, bonus, ranking[:count])


@inlined
def _tilted(tilt: float, gain: float, bonus: float) -> float:
    return (1 - tilt) * gain + tilt * bonus


@linked
def _shortlist(
    spec: ProblemSpec,
    tilts: tuple[float, float],
    gain: np.ndarray,
    bonus: np.ndarray,
    keys: np.ndarray,
    available: int,
    order: np.ndarray,
    items: np.ndarray,
    ranking: np.ndarray,
) -> int:
    """Write to `items` those that may be shown, and the others to the end of `ranking`.

    An item is out if a full page of good ones beats it at both tilts. Returns how many are in.
    """
    low, high = tilts
    low_bar, high_bar = -np.inf, -np.inf
    if available > 2 * spec.depth:
        good = order[: spec.depth]
        select_top(keys, good)
        low_bar, high_bar = np.inf, np.inf
        for item in good:
            low_bar = min(low_bar, _tilted(low, gain[item], bonus[item]))
            high_bar = min(high_bar, _tilted(high, gain[item], bonus[item]))
        for item in range(len(keys)):
            at_low = _tilted(low, gain[item], bonus[item])
            at_high = _tilted(high, gain[item], bonus[item])
            items[item] = (at_low > low_bar) | (at_high > high_bar)
        for item in good:
            items[item] = True
    count, beaten, absent = 0, available, available
    for item in range(len(keys)):
        if keys[item] == -np.inf:
            ranking[np.uint64(absent)] = item
            absent += 1
        elif low_bar == -np.inf or items[item]:
            items[np.uint64(count)] = item
            count += 1
        else:
            beaten -= 1
            ranking[np.uint64(beaten)] = item
    return count


@linked
def _drop_dominated(
    spec: ProblemSpec,
    gain: np.ndarray,
    bonus: np.ndarray,
    lows: np.ndarray,
    highs: np.ndarray,
    items: np.ndarray,
) -> int:
    """Move to the back each item that a page of earlier ones beats. Returns how many are left."""
    low, high = spec.tilts
    kept = 0
    for place in range(len(items)):
        item = items[place]
        at_low = _tilted(low, gain[item], bonus[item])
        at_high = _tilted(high, gain[item], bonus[item])
        betters = 0
        for other in range(min(kept, 4 * spec.depth) if kept >= spec.depth else 0):
            betters += (lows[other] >= at_low) & (highs[other] >= at_high)
        if betters < spec.depth:
            lows[kept], highs[kept] = at_low, at_high
            items[kept], items[place] = item, items[kept]
            kept += 1
    return kept


@compiled
def rank_one(
    spec: ProblemSpec,
    relevance: np.ndarray,
    groups: np.ndarray,
    weights: np.ndarray,
    prices: np.ndarray,
    ranking: np.ndarray,
) -> None:
    """`best_rankings` for one request, whose own arrays need no batch axis."""
    best_ranking(spec, Candidates(relevance, groups, weights), prices, ranking)


@unlocked
def best_rankings(
    spec: ProblemSpec,
    relevance: np.ndarray,
    groups: np.ndarray,
    weights: np.ndarray,
    prices: np.ndarray,
    rankings: np.ndarray,
) -> None:
    """`best_ranking` for each request of a batch, at its own row of `prices` or the only one."""
    for row in range(len(relevance)):
        candidates = row_of(relevance, groups, weights, row)
        best_ranking(spec, candidates, prices[min(row, len(prices) - 1)], rankings[row])


@inlined
def is_even(spec: ProblemSpec, size: int) -> bool:
    """Whether `select_page` is for a request of this `size`."""
    views, depth = spec.exposure_weights, spec.depth
    return depth > 1 and views[0] == views[depth - 1] and size * depth <= _MOST_CELLS


@inlined
def page_tilts(spec: ProblemSpec) -> tuple[float, float]:
    """An item that beats another at both of these tilts earns more at any place on the page."""
    reads, view = spec.utility_weights, spec.exposure_weights[0]
    return view / (reads[0] + view), view / (reads[spec.depth - 1] + view)


@linked
def select_page(
    spec: ProblemSpec, gain: np.ndarray, bonus: np.ndarray, items: np.ndarray, ranking: np.ndarray
) -> None:
    """Write the `items` to the start of `ranking`: the best page, then the others.

    Where every position gives the same exposure, as with impressions, the page is in order of
    relevance. Only the choice of its items is open, and a dynamic programme makes it exactly.
    """
    count, reads, view = len(items), spec.utility_weights, spec.exposure_weights[0]
    slots = min(count, spec.depth)
    gains, order = np.empty(count), np.empty(count, np.int64)
    for index in range(count):
        gains[index] = gain[items[index]]
    sort_descending(gains, order)

    # `values[i, k]`: the most that k of the first i items earn.
    values = np.empty((count + 1, slots + 1))
    fill(values[0], -np.inf)
    values[0, 0] = 0.0
    for index in range(count):
        item = items[order[index]]
        own_gain, own_bonus = gain[item], bonus[item] * view
        values[index + 1, 0] = 0.0
        for k in range(slots):
            shown = values[index, k] + (own_gain * reads[k] + own_bonus)
            values[index + 1, k + 1] = max(values[index, k + 1], shown)

    left, unshown = slots, count
    for index in range(count - 1, -1, -1):
        taken = left > index or values[index + 1, left] > values[index, left]
        left, unshown = left - taken, unshown - (not taken)
        ranking[left if taken else unshown] = items[order[index]]
