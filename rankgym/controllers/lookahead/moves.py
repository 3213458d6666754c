"""Improving a ranking one item at a time, where the loss bends too much for prices to find it."""

import numpy as np

from rankgym._core.jit import inlined, linked
from rankgym.controllers.lookahead.loss import loss_at
from rankgym.solvers.lists import NO_GROUP, Candidates
from rankgym.solvers.objective import ProblemSpec, assign, fill, measure, utility_scale

_PASSES = 4
_POSITIONS = 64  # how far down the ranking a move may go


@linked
def move_items(
    spec: ProblemSpec,
    candidates: Candidates,
    bands: np.ndarray,
    need: np.ndarray,
    tolerance: float,
    ranking: np.ndarray,
) -> None:
    """Move the groups' items to their best places: those near the top, and each group's next."""
    relevance, groups, _ = candidates
    scale, available = utility_scale(spec, relevance), 0
    for score in relevance:
        available += score > -np.inf
    reach = min(available, spec.depth + 1, _POSITIONS)
    scratch, room = np.empty((3, len(need))), np.empty(spec.depth)
    unmet, tried, pushed = scratch[0], scratch[1], scratch[2]
    measure(spec, candidates, ranking, unmet)
    for j in range(len(unmet)):
        unmet[j] = need[j] - unmet[j]

    def swap(upper: int, lower: int) -> float:
        """Exchange the items at two places. Returns what that gains."""
        rising, falling = ranking[lower], ranking[upper]
        ranking[upper], ranking[lower] = rising, falling
        reads = spec.utility_weights[upper] - spec.utility_weights[lower]
        gain = scale * (relevance[rising] - relevance[falling]) * reads
        views = spec.exposure_weights[upper] - spec.exposure_weights[lower]
        if views != 0:
            gain += _expose(spec, candidates, bands, unmet, rising, views)
            gain += _expose(spec, candidates, bands, unmet, falling, -views)
        return gain

    knows_room = False
    for _ in range(_PASSES):
        moved = False
        fill(tried, 0.0)
        for origin in range(available):
            slot, movable = ranking[origin], False
            for entry in range(groups.shape[1]):
                if groups[slot, entry] != NO_GROUP:
                    movable |= not tried[groups[slot, entry]]
                    tried[groups[slot, entry]] = origin >= reach
            if movable and origin >= reach > spec.depth:
                if not knows_room:
                    assign(pushed, unmet)
                    _write_room(spec, candidates, scale, bands, pushed, ranking, room)
                most = _most_from_entering(
                    spec, candidates, scale, bands, unmet, pushed, room, slot
                )
                movable, knows_room = most > 0, True
            if not movable:
                continue
            # Carry it to the top, down past every place, and back up to the best one.
            start = min(origin, reach - 1)
            gain = swap(start, origin)
            for place in range(start, 0, -1):
                gain += swap(place - 1, place)
            best, best_place = gain, 0
            for place in range(1, reach):
                gain += swap(place - 1, place)
                if gain > best:
                    best, best_place = gain, place
            pays = best > 1e-6 * tolerance
            for place in range(reach - 1, best_place if pays else start, -1):
                swap(place - 1, place)
            if pays:
                moved, knows_room = True, False
            else:
                swap(start, origin)
        if not moved:
            return


@linked
def _expose(
    spec: ProblemSpec,
    candidates: Candidates,
    bands: np.ndarray,
    unmet: np.ndarray,
    slot: int,
    views: float,
) -> float:
    """Give an item so many more `views`, and update the `unmet` need. Returns the loss saved."""
    relevance, groups, weights = candidates
    saved, seen = 0.0, views * (relevance[slot] if spec.impact else 1.0)
    for entry in range(groups.shape[1]):
        j = int(groups[slot, entry])
        if j == NO_GROUP:
            break
        saved += loss_at(bands, j, unmet[j])[0]
        unmet[j] -= seen * weights[slot, entry]
        saved -= loss_at(bands, j, unmet[j])[0]
    return saved


@linked
def _write_room(
    spec: ProblemSpec,
    candidates: Candidates,
    scale: float,
    bands: np.ndarray,
    unmet: np.ndarray,
    ranking: np.ndarray,
    room: np.ndarray,
) -> None:
    """The gain from making `room` at each place, by pushing the rest of the page down."""
    gain = 0.0
    for place in range(spec.depth - 1, -1, -1):
        reads = spec.utility_weights[place + 1] - spec.utility_weights[place]
        gain += scale * candidates.relevance[ranking[place]] * reads
        views = spec.exposure_weights[place + 1] - spec.exposure_weights[place]
        if views != 0:
            gain += _expose(spec, candidates, bands, unmet, ranking[place], views)
        room[place] = gain


@inlined
def _most_from_entering(
    spec: ProblemSpec,
    candidates: Candidates,
    scale: float,
    bands: np.ndarray,
    unmet: np.ndarray,
    pushed: np.ndarray,
    room: np.ndarray,
    slot: int,
) -> float:
    """A bound on what an unshown item gains at any place, which spares most of them a trial.

    A loss is convex, so an item saves at most by its slope, and at most what it would at the top.
    `pushed` is the unmet need with the whole page pushed down.
    """
    relevance, groups, weights = candidates
    slope, most_saved, best = 0.0, 0.0, -np.inf
    for entry in range(groups.shape[1]):
        j = int(groups[slot, entry])
        if j == NO_GROUP:
            break
        if pushed[j] != unmet[j]:  # Making room changes this group's own need.
            return np.inf
        seen = weights[slot, entry] * (relevance[slot] if spec.impact else 1.0)
        loss, price = loss_at(bands, j, unmet[j])
        slope += price * seen
        at_the_top = loss_at(bands, j, unmet[j] - seen * spec.exposure_weights[0])[0]
        most_saved += max(loss - at_the_top, 0.0)
    for place in range(spec.depth):
        saved = min(slope * spec.exposure_weights[place], most_saved)
        utility = scale * relevance[slot] * spec.utility_weights[place]
        best = max(best, room[place] + utility + saved)
    return best
