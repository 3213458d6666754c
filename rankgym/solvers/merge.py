"""The best ranking as a merge of a few sorted lists.

Items that share a price stay in order of relevance among themselves, so a dynamic programme over
how many items of each list are placed is exact.
"""

import numpy as np

from rankgym._core.jit import linked
from rankgym.solvers.objective import ProblemSpec, fill

_MOST_LISTS = 8
_SIZE, _START, _STRIDE, _PLACED = range(4)


@linked
def merge_if_cheap(
    spec: ProblemSpec, gain: np.ndarray, bonus: np.ndarray, rate: np.ndarray, items: np.ndarray
) -> bool:
    """Reorder `items`, each list by falling gain, into the best ranking; or return False.

    `rate[item]` is the item's price per unit of progress, which names its list.
    """
    count = len(items)
    scratch = np.empty((2 + _MOST_LISTS, max(count, 4)), np.int64)
    homes, members, lists = scratch[0], scratch[1], scratch[2:]
    n_lists = 0
    for place in range(count):
        home = 0
        while home < n_lists and rate[members[home]] != rate[items[place]]:
            home += 1
        if home == _MOST_LISTS:
            return False
        if home == n_lists:
            members[home] = items[place]
            for column in range(4):
                lists[home, column] = 0
            n_lists += 1
        homes[place] = home
        lists[home, _SIZE] += 1
    if n_lists <= 1:
        return True

    main = 0
    for home in range(1, n_lists):
        lists[home, _START] = lists[home - 1, _START] + lists[home - 1, _SIZE]
        if lists[home, _SIZE] > lists[main, _SIZE]:
            main = home
    # The general solver passes over items x positions, more often the more items there are.
    affordable = min(count / 150 * count * min(count, spec.depth), 2e7)
    n_states = 1
    for home in range(n_lists):
        if home != main:
            lists[home, _STRIDE] = n_states
            n_states *= lists[home, _SIZE] + 1
            if n_states * (lists[main, _SIZE] + 1) * n_lists > affordable:
                return False

    for place in range(count):
        home = homes[place]
        members[lists[home, _START] + lists[home, _PLACED]] = items[place]
        lists[home, _PLACED] += 1
    lists = lists[:n_lists]
    values = np.empty((n_states + 2, lists[main, _SIZE] + 1))
    _fill(spec, gain, bonus, members, lists, main, values)
    _trace_back(spec, gain, bonus, members, lists, main, values[:n_states], items)
    return True


@linked
def _fill(
    spec: ProblemSpec,
    gain: np.ndarray,
    bonus: np.ndarray,
    members: np.ndarray,
    lists: np.ndarray,
    main: int,
    values: np.ndarray,
) -> None:
    """`values[state, k]`: the best start with k main items, and the others as `state` counts.

    Its last two rows are scratch.
    """
    utility_weights, exposure_weights = spec.utility_weights, spec.exposure_weights
    n_states, size = len(values) - 2, lists[main, _SIZE]
    main_gain, main_bonus = values[n_states], values[n_states + 1]
    for k in range(size):
        item = members[lists[main, _START] + k]
        main_gain[k], main_bonus[k] = gain[item], bonus[item]
    for home in range(len(lists)):
        lists[home, _PLACED] = 0
    others = 0
    for state in range(n_states):
        fill(values[state], -np.inf)
        values[0, 0], carry = 0.0, state > 0
        for home in range(len(lists)):
            if carry and home != main:
                carry = lists[home, _PLACED] == lists[home, _SIZE]
                change = -lists[home, _SIZE] if carry else 1
                lists[home, _PLACED] += change
                others += change
        for home in range(len(lists)):
            if lists[home, _PLACED] > 0:
                item = members[lists[home, _START] + lists[home, _PLACED] - 1]
                item_gain, item_bonus = gain[item], bonus[item]
                # Unsigned indices spare numba's test for negative ones, so the loop vectorises.
                before, here = np.uint64(state - lists[home, _STRIDE]), np.uint64(state)
                for k in range(size + 1):
                    at = np.uint64(others - 1 + k)
                    earned = item_gain * utility_weights[at] + item_bonus * exposure_weights[at]
                    values[here, k] = max(values[here, k], values[before, k] + earned)
        best = values[state, 0]
        for k in range(size):
            at = np.uint64(others + k)
            earned = main_gain[k] * utility_weights[at] + main_bonus[k] * exposure_weights[at]
            best = max(values[state, k + 1], best + earned)
            values[state, k + 1] = best


@linked
def _trace_back(
    spec: ProblemSpec,
    gain: np.ndarray,
    bonus: np.ndarray,
    members: np.ndarray,
    lists: np.ndarray,
    main: int,
    values: np.ndarray,
    items: np.ndarray,
) -> None:
    utility_weights, exposure_weights = spec.utility_weights, spec.exposure_weights
    for home in range(len(lists)):
        lists[home, _PLACED] = lists[home, _SIZE]
    state = len(values) - 1
    for position in range(len(items) - 1, -1, -1):
        best, best_home, best_item = -np.inf, 0, -1
        for home in range(len(lists)):
            if lists[home, _PLACED] > 0:
                item = members[lists[home, _START] + lists[home, _PLACED] - 1]
                value = values[state - lists[home, _STRIDE], lists[main, _PLACED] - (home == main)]
                value += (
                    gain[item] * utility_weights[position]
                    + bonus[item] * exposure_weights[position]
                )
                if value > best or (value == best and item > best_item):
                    best, best_home, best_item = value, home, item
        items[position] = best_item
        state -= lists[best_home, _STRIDE]
        lists[best_home, _PLACED] -= 1
