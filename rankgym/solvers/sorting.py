"""Sorting, highest first, with ties going to the lower index."""

import numpy as np

from rankgym._core.jit import compiled, inlined, linked

_SHORT = 64
_CROWDED_BUCKET = 24


@inlined
def sort_descending(keys: np.ndarray, order: np.ndarray) -> None:
    """Write to `order` the indices of `keys`, which may be infinite but not NaN."""
    if len(keys) <= _SHORT:
        _sort_by_counting(keys, order)
    else:
        wide = np.empty(len(keys))  # So that float32 keys need no second kernel.
        for index in range(len(keys)):
            wide[index] = keys[index]
        _sort_by_buckets(wide, order)


@linked
def select_top(keys: np.ndarray, top: np.ndarray) -> None:
    """Write to `top` the first indices of the sorted order, without sorting the rest."""
    last = len(top) - 1
    for index in range(len(top)):
        _insert(keys, top, index, index)
    threshold = keys[top[last]]
    for index in range(len(top), len(keys)):
        if keys[index] > threshold:
            _insert(keys, top, index, last)
            threshold = keys[top[last]]


@inlined
def _insert(keys: np.ndarray, order: np.ndarray, index: int, place: int) -> None:
    """Put `index` into the sorted `order[:place]`, overwriting `order[place]`."""
    key = keys[index]
    while place > 0 and keys[order[place - 1]] < key:
        order[place] = order[place - 1]
        place -= 1
    order[place] = index


@linked
def _sort_by_counting(keys: np.ndarray, order: np.ndarray) -> None:
    """A key's place is the number of higher keys: quadratic, but vectorised and branch-free."""
    size = len(keys)
    for place in range(size):
        order[place] = -1
    # Unsigned indices spare numba's test for negative ones.
    for first in range(0, size, 4):
        last = min(first + 3, size - 1)
        a, b = keys[np.uint64(first)], keys[np.uint64(min(first + 1, last))]
        c, d = keys[np.uint64(min(first + 2, last))], keys[np.uint64(last)]
        counts = np.int32(0)  # One byte for each of the four keys.
        for other in range(size):
            key = keys[other]
            higher = (key > a) + ((key > b) << 8) + ((key > c) << 16) + ((key > d) << 24)
            counts = np.int32(counts + np.int32(higher))
        for index in range(first, last + 1):
            slot, counts = np.uint64(counts & 255), np.int32(counts >> 8)
            while order[slot] >= 0:
                slot += np.uint64(1)
            order[slot] = index


@linked
def _sort_by_buckets(keys: np.ndarray, order: np.ndarray) -> None:
    """Spread the keys over buckets of equal width, split crowded ones again, then tidy up."""
    size = len(keys)
    members, buckets = np.empty(size, np.uint32), np.empty(size, np.uint32)
    ends, pending = np.empty(2 * size + 3, np.uint32), np.empty(size, np.uint32)
    for index in range(size):
        order[index] = index
    pending[0], pending[1], waiting = 0, size, 2  # A stack of starts and stops.
    while waiting:
        waiting -= 2
        start, stop = pending[waiting], pending[waiting + 1]
        span = order[start:stop]
        count = len(span)
        low, high = np.inf, -np.inf
        for place in range(count):
            members[place] = span[place]
            half = 0.5 * keys[members[place]]  # Halves, so that high - low cannot overflow.
            if np.isfinite(half):
                low, high = min(low, half), max(high, half)
        if not low < high:
            low, high = -1.0, 1.0
        last = 2 * count + 1  # The first and last buckets are for infinite keys.
        for bucket in range(last + 2):
            ends[bucket] = 0
        for place in range(count):
            key = keys[members[place]]
            share = min(max((high - 0.5 * key) / (high - low), 0.0), 1.0)
            buckets[place] = np.int64(share * (last - 2)) + (key < np.inf) + (key == -np.inf)
            ends[buckets[place] + 1] += 1
        filled = np.int64(0)
        for bucket in range(last + 1):
            crowd = np.int64(ends[bucket + 1])
            if _CROWDED_BUCKET < crowd < count:
                pending[waiting], pending[waiting + 1] = start + filled, start + filled + crowd
                waiting += 2
            ends[bucket] = filled
            filled += crowd
        for place in range(count):
            span[ends[buckets[place]]] = members[place]
            ends[buckets[place]] += 1
    for place in range(1, size):
        _insert(keys, order, order[place], place)


@compiled
def sort_rows(keys: np.ndarray) -> np.ndarray:
    orders = np.empty(keys.shape, np.int64)
    for row in range(len(keys)):
        sort_descending(keys[row], orders[row])
    return orders
