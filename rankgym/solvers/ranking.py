"""The best ranking at given prices: the one that maximises `utility + prices . exposure`."""

import numpy as np

from rankgym.compiled import compiled
from rankgym.solvers.assignment import solve_assignment
from rankgym.solvers.merge import merge_if_cheap
from rankgym.solvers.rules import Rules, item_price, measure, utility_scale
from rankgym.solvers.sorting import select_top, sort_descending


@compiled
def best_ranking(
    rules: Rules, relevance: np.ndarray, prices: np.ndarray, ranking: np.ndarray
) -> None:
    """Write the best `ranking`. Items past the cutoff follow in no order, unavailable ones last."""
    size = len(relevance)
    floats, integers = np.empty((4, size)), np.empty((2, size), np.int64)
    gain, bonus, rate, keys = floats[0], floats[1], floats[2], floats[3]
    items, order = integers[0], integers[1]
    scale, impact = utility_scale(rules, relevance), rules.impact
    low, high = rules.tilts

    count, tail, mergeable = 0, size, True
    for item in range(size):
        if relevance[item] == -np.inf:
            continue
        price = item_price(rules, item, prices)
        gain[item], rate[item] = scale * relevance[item], price
        bonus[item] = price * relevance[item] if impact else price
        if not abs(relevance[item]) + abs(price) < np.inf:
            raise ValueError("relevance or prices hold NaN or an infinite value")
        if impact and (1 - high) * scale + high * price < 0:
            mergeable = False  # Under so negative a price, the less relevant item may go first.
        items[count] = item
        count += 1
    if count < size:
        for item in range(size - 1, -1, -1):
            if relevance[item] == -np.inf:
                tail -= 1
                ranking[tail] = item
    if count > 2 * rules.depth:
        count = _shortlist(rules, gain, bonus, keys, items[:count], order, ranking[:tail])

    shortlist, keys, order = ranking[:count], keys[:count], order[:count]
    _sort_at_tilt(0.0, gain, bonus, items, keys, order, shortlist)
    if not (mergeable and merge_if_cheap(rules, gain, bonus, rate, shortlist)):
        _sort_at_tilt(0.5 * (low + high), gain, bonus, items, keys, order, shortlist)
        solve_assignment(rules, gain, bonus, shortlist)


@compiled
def _sort_at_tilt(
    tilt: float,
    gain: np.ndarray,
    bonus: np.ndarray,
    items: np.ndarray,
    keys: np.ndarray,
    order: np.ndarray,
    ranking: np.ndarray,
) -> None:
    for index in range(len(keys)):
        keys[index] = (1 - tilt) * gain[items[index]] + tilt * bonus[items[index]]
    sort_descending(keys, order)
    for index in range(len(keys)):
        ranking[index] = items[order[index]]


@compiled
def _shortlist(
    rules: Rules,
    gain: np.ndarray,
    bonus: np.ndarray,
    keys: np.ndarray,
    items: np.ndarray,
    order: np.ndarray,
    ranking: np.ndarray,
) -> int:
    """Move to the end of `ranking` what a full page of good items beats at both tilts.

    The other items close up at the start of `items`. Returns their number.
    """
    low, high = rules.tilts
    middle = 0.5 * (low + high)
    keys, good = keys[: len(items)], order[: rules.depth]
    for index in range(len(items)):
        keys[index] = (1 - middle) * gain[items[index]] + middle * bonus[items[index]]
    select_top(keys, good)
    low_bar, high_bar = np.inf, np.inf
    for index in good:
        item = items[index]
        low_bar = min(low_bar, (1 - low) * gain[item] + low * bonus[item])
        high_bar = min(high_bar, (1 - high) * gain[item] + high * bonus[item])
        keys[index] = np.inf
    kept, tail = 0, len(ranking)
    for index in range(len(items)):
        item = items[index]
        if (
            (keys[index] == np.inf)
            | ((1 - low) * gain[item] + low * bonus[item] > low_bar)
            | ((1 - high) * gain[item] + high * bonus[item] > high_bar)
        ):
            items[kept] = item
            kept += 1
        else:
            tail -= 1
            ranking[tail] = item
    return kept


@compiled
def best_rankings(
    rules: Rules, contexts: np.ndarray, prices: np.ndarray, rankings: np.ndarray
) -> None:
    """`best_ranking` for each context, at its own row of `prices` or at the only one."""
    for row in range(len(contexts)):
        best_ranking(rules, contexts[row], prices[min(row, len(prices) - 1)], rankings[row])


@compiled
def respond(
    rules: Rules, contexts: np.ndarray, prices: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The utility and exposure of each of `best_rankings`."""
    utility, exposure = np.empty(len(contexts)), np.empty((len(contexts), prices.shape[1]))
    ranking = np.empty(contexts.shape[1], np.int64)
    for row in range(len(contexts)):
        best_ranking(rules, contexts[row], prices[min(row, len(prices) - 1)], ranking)
        utility[row] = measure(rules, contexts[row], ranking, exposure[row])
    return utility, exposure
