"""The best ranking for any bonuses: shortest augmenting paths from a nearly right start.

Each position has a rent. A ranking is optimal when every item stands where its earnings less the
rent are greatest. All positions past the cutoff count as one, which holds many items.
"""

import numpy as np

from rankgym._core.jit import linked
from rankgym.solvers.objective import ProblemSpec

_FREE = -1
_ROUNDING = 1e-14
_LONG_PAGE = 64


@linked
def solve_assignment(
    spec: ProblemSpec, gain: np.ndarray, bonus: np.ndarray, items: np.ndarray
) -> None:
    """Reorder `items` into the best ranking. The closer they start, the less there is to do."""
    count = len(items)
    slots = min(count, spec.depth)
    width = min(count, slots + 1)
    reads, views = spec.utility_weights[:width], spec.exposure_weights[:width]
    # On a long page a pass costs far less than the paths that it saves.
    for _ in range(width if width > _LONG_PAGE else 1):
        if not _swap_neighbours(reads, views, gain, bonus, items):
            break

    floats, integers = np.empty((6, count)), np.empty((4, count), np.int64)
    gains, bonuses, rent = floats[0], floats[1], floats[2, :width]
    originals, homes, tenants = integers[0], integers[1], integers[2]
    largest = 0.0
    for index in range(count):
        item = originals[index] = items[index]
        gains[index], bonuses[index], floats[2, index] = gain[item], bonus[item], 0.0
        largest = max(largest, abs(gain[item]) * reads[0] + abs(bonus[item]) * views[0])
    for at in range(width - 2, -1, -1):
        rent[at] = rent[at + 1] + 0.5 * (
            (gains[at] + gains[at + 1]) * (reads[at] - reads[at + 1])
            + (bonuses[at] + bonuses[at + 1]) * (views[at] - views[at + 1])
        )

    # `tenants[position]` is the item there; for the shared position, a count of its items.
    for at in range(width):
        tenants[at] = _FREE if at < slots else 0
    for index in range(count):
        home = min(index, width - 1)
        own_gain, own_bonus = gains[index], bonuses[index]
        profit = own_gain * reads[home] + own_bonus * views[home] - rent[home] + _ROUNDING * largest
        better = 0
        for at in range(width):
            better += own_gain * reads[at] + own_bonus * views[at] - rent[at] > profit
        homes[index] = _FREE if better else home
        if not better:
            tenants[home] = index if home < slots else tenants[home] + 1
    for index in range(count):
        if homes[index] == _FREE:
            _augment(reads, views, floats, integers, slots, index)

    unshown = slots
    for index in range(count):
        if homes[index] < slots:
            items[homes[index]] = originals[index]
        else:
            items[unshown] = originals[index]
            unshown += 1


@linked
def _swap_neighbours(
    reads: np.ndarray, views: np.ndarray, gain: np.ndarray, bonus: np.ndarray, items: np.ndarray
) -> bool:
    """Move each item up for as long as passing its neighbour pays. Returns whether any moved."""
    moved = False
    for start in range(1, len(items)):
        item, place = items[start], start
        while place > 0:
            above = min(place, len(reads) - 1) - 1
            other = items[above]
            earned = (gain[item] - gain[other]) * (reads[above] - reads[above + 1])
            earned += (bonus[item] - bonus[other]) * (views[above] - views[above + 1])
            if earned <= 0:
                break
            items[place], place, moved = other, above, True
        items[place] = item
    return moved


@linked
def _augment(
    reads: np.ndarray,
    views: np.ndarray,
    floats: np.ndarray,
    integers: np.ndarray,
    slots: int,
    root: int,
) -> None:
    """House item `root` along the cheapest chain of moves (Dijkstra), and raise rents to match."""
    width, count = len(reads), floats.shape[1]
    gains, bonuses, rent = floats[0], floats[1], floats[2]
    distance, open_rent, reached = floats[3], floats[4], floats[5]
    homes, tenants, movers = integers[1], integers[2], integers[3]
    for at in range(width):
        distance[at] = rent[at] - gains[root] * reads[at] - bonuses[root] * views[at]
        open_rent[at], movers[at] = rent[at], root
    while True:
        nearest, least = 0, np.inf
        for at in range(width):
            if distance[at] < least:
                nearest, least = at, distance[at]
        shared = nearest == slots
        if tenants[nearest] < (count - slots if shared else 0):
            break
        reached[nearest], distance[nearest], open_rent[nearest] = least, np.inf, np.inf
        first, stop = (0, count) if shared else (tenants[nearest], tenants[nearest] + 1)
        for tenant in range(first, stop):
            if homes[tenant] == nearest:
                gain, bonus = gains[tenant], bonuses[tenant]
                base = least + gain * reads[nearest] + bonus * views[nearest] - rent[nearest]
                for at in range(width):
                    through = base + open_rent[at] - gain * reads[at] - bonus * views[at]
                    shorter = through < distance[at]
                    distance[at] = through if shorter else distance[at]
                    movers[at] = tenant if shorter else movers[at]
    for at in range(width):
        if open_rent[at] == np.inf:
            rent[at] += least - reached[at]
    if shared:
        tenants[slots] += 1
    while nearest != _FREE:
        mover = movers[nearest]
        if nearest < slots:
            tenants[nearest] = mover
        homes[mover], nearest = nearest, homes[mover]
