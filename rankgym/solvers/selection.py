"""The best ranking when every position on the page gives the same exposure, as impressions do.

The page is then in order of relevance, and only the choice of its items is open. A dynamic
programme over the items in that order makes it exactly.
"""

import numpy as np

from rankgym.compiled import inlined, linked
from rankgym.solvers.rules import Rules, fill
from rankgym.solvers.sorting import sort_descending

_MOST_CELLS = 20_000_000


@inlined
def is_even(rules: Rules, size: int) -> bool:
    """Whether `select_page` is for a request of this `size`."""
    views, depth = rules.exposure_weights, rules.depth
    return depth > 1 and views[0] == views[depth - 1] and size * depth <= _MOST_CELLS


@inlined
def page_tilts(rules: Rules) -> tuple[float, float]:
    """An item that beats another at both of these tilts earns more at any place on the page."""
    reads, view = rules.utility_weights, rules.exposure_weights[0]
    return view / (reads[0] + view), view / (reads[rules.depth - 1] + view)


@linked
def select_page(
    rules: Rules, gain: np.ndarray, bonus: np.ndarray, items: np.ndarray, ranking: np.ndarray
) -> None:
    """Write the `items` to the start of `ranking`: the best page, then the others."""
    count, reads, view = len(items), rules.utility_weights, rules.exposure_weights[0]
    slots = min(count, rules.depth)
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
