"""The utility and the exposure of many requests: at given prices, and when sorted by relevance."""

import numpy as np

from rankgym._core.jit import compiled, kernel_input, unlocked
from rankgym.solvers.lists import NO_GROUP, UNPADDED, Lists, request_at, select
from rankgym.solvers.objective import (
    ProblemSpec,
    accumulate,
    credit,
    fill,
    measure,
    sorted_sum,
    utility_scale,
)
from rankgym.solvers.ranking import best_ranking
from rankgym.solvers.sorting import sort_descending


def respond(
    spec: ProblemSpec,
    lists: Lists,
    prices: np.ndarray,
    bins: np.ndarray | None = None,
    n_bins: int | None = None,
    chances: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Each request's utility `(N,)`, and the exposure summed by bin `(bins, m)`.

    Args:
        spec: The problem.
        lists: The N requests.
        prices: `(m,)` for all of them, or `(N, m)`.
        bins: Each request's bin. By default each has its own.
        n_bins: By default as many as `bins` names.
        chances: What each request's results are multiplied by. A request at 0 costs no time.
    """
    count, prices = len(lists.begins), kernel_input(np.atleast_2d(prices))
    bins = np.arange(count) if bins is None else kernel_input(bins, np.int64)
    chances = np.ones(count) if chances is None else kernel_input(chances)
    utility = np.zeros(count)
    exposure = np.zeros((n_bins or int(bins.max(initial=-1)) + 1, prices.shape[1]))
    _respond(spec, lists, prices, bins, chances, utility, exposure)
    return utility, exposure


@unlocked
def _respond(
    spec: ProblemSpec,
    lists: Lists,
    prices: np.ndarray,
    bins: np.ndarray,
    chances: np.ndarray,
    utility: np.ndarray,
    exposure: np.ndarray,
) -> None:
    ranking = np.empty(len(spec.utility_weights), np.int64)
    for row in range(len(bins)):
        if chances[row] > 0:
            candidates = request_at(lists, row, UNPADDED)
            listed = ranking[: len(candidates.relevance)]
            best_ranking(spec, candidates, prices[min(row, len(prices) - 1)], listed)
            earned = accumulate(spec, candidates, listed, chances[row], exposure[bins[row]])
            utility[row] = chances[row] * earned


@unlocked
def respond_in_total(
    spec: ProblemSpec, lists: Lists, prices: np.ndarray, exposure: np.ndarray
) -> tuple[float, float]:
    """The summed utility and the summed |utility|. Writes the summed `exposure`."""
    ranking, gained = np.empty(len(spec.utility_weights), np.int64), np.empty(len(exposure))
    utility, magnitude = 0.0, 0.0
    fill(exposure, 0.0)
    for row in range(len(lists.begins)):
        candidates = request_at(lists, row, UNPADDED)
        listed = ranking[: len(candidates.relevance)]
        best_ranking(spec, candidates, prices, listed)
        earned = measure(spec, candidates, listed, gained)
        utility, magnitude = utility + earned, magnitude + abs(earned)
        for j in range(len(exposure)):
            exposure[j] += gained[j]
    return utility, magnitude


def utility_size(spec: ProblemSpec, lists: Lists, m: int) -> float:
    """The usual size of one request's utility, from a few of them. Never 0."""
    some = select(lists, slice(None, None, 1 + len(lists.begins) // 8))
    return respond_in_total(spec, some, np.zeros(m), np.empty(m))[1] / len(some.begins) or 1.0


def best_earnings(spec: ProblemSpec, lists: Lists, prices: np.ndarray) -> np.ndarray:
    """The most `utility + prices . exposure` that each request can earn."""
    count, size = len(lists.begins), 1 + 2_000_000 // len(prices)
    chunks = (select(lists, slice(first, first + size)) for first in range(0, count, size))
    results = (respond(spec, chunk, prices) for chunk in chunks)
    return np.concatenate([utility + exposure @ prices for utility, exposure in results])


@compiled
def add_natural_exposure(
    spec: ProblemSpec, lists: Lists, truth: Lists, share_ties: bool, exposure: np.ndarray
) -> None:
    """Add the exposure of sorting by relevance to each request's row of `exposure`, or to its one.

    If they `share_ties`, equal candidates share their positions evenly, so that no order favours
    one. Otherwise the lower slot comes first.
    """
    for row in range(len(lists.begins)):
        scores, groups, weights = request_at(lists, row, UNPADDED)
        order, gathered = np.empty(len(scores), np.int64), exposure[min(row, len(exposure) - 1)]
        sort_descending(scores, order)
        first = 0
        while first < min(spec.depth, len(order)) and scores[order[first]] > -np.inf:
            stop, shared = first + 1, spec.exposure_weights[first]
            while share_ties and stop < len(order) and scores[order[stop]] == scores[order[first]]:
                shared += spec.exposure_weights[stop]
                stop += 1
            for place in range(first, stop):
                size = truth.scores[lists.begins[row] + order[place]] if spec.impact else 1.0
                credit(groups, weights, order[place], size * shared / (stop - first), gathered)
            first = stop


@compiled
def supply_of(spec: ProblemSpec, scores: np.ndarray) -> float:
    """All the exposure that one request hands out; under impact, when ranked by its `scores`."""
    exposure_weights = spec.exposure_weights
    if spec.impact:
        return sorted_sum(scores, exposure_weights, spec.depth)
    shown, supply = 0, 0.0
    for slot in range(len(scores)):
        if scores[slot] > -np.inf and shown < spec.depth:
            supply += exposure_weights[shown]
            shown += 1
    return supply


@compiled
def supplies(spec: ProblemSpec, lists: Lists) -> np.ndarray:
    supply = np.empty(len(lists.begins))
    for row in range(len(supply)):
        supply[row] = supply_of(spec, lists.scores[lists.begins[row] : lists.ends[row]])
    return supply


@compiled
def ideal_dcgs(spec: ProblemSpec, lists: Lists) -> np.ndarray:
    ideal = np.empty(len(lists.begins))
    for row in range(len(ideal)):
        scores = lists.scores[lists.begins[row] : lists.ends[row]]
        ideal[row] = sorted_sum(scores, spec.utility_weights, spec.depth)
    return ideal


@compiled
def utility_scales(spec: ProblemSpec, lists: Lists) -> np.ndarray:
    scales = np.empty(len(lists.begins))
    for row in range(len(scales)):
        scales[row] = utility_scale(spec, lists.scores[lists.begins[row] : lists.ends[row]])
    return scales


@compiled
def greatest_exposure(spec: ProblemSpec, lists: Lists, m: int) -> np.ndarray:
    """Each constraint's exposure if it alone decided every ranking."""
    total, done = np.zeros(m), np.full(m, -1)
    for row in range(len(lists.begins)):
        scores, groups, weights = request_at(lists, row, UNPADDED)
        counts = np.empty(len(scores))
        for j in groups.reshape(-1):
            if j != NO_GROUP and done[j] != row:
                done[j] = row
                for slot in range(len(scores)):
                    weight = 0.0
                    for entry in range(groups.shape[1]):
                        weight += weights[slot, entry] if groups[slot, entry] == j else 0.0
                    weight *= scores[slot] if spec.impact else 1.0
                    counts[slot] = weight if scores[slot] > -np.inf else -np.inf
                total[j] += sorted_sum(counts, spec.exposure_weights, spec.depth)
    return total
