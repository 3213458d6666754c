"""The ranking with the most utility less future loss.

While many requests are left the loss is nearly linear, and the best ranking at the planned prices
is provably close enough. Near the end it bends, so other prices are tried, and then single `moves`.
"""

from typing import NamedTuple

import numpy as np

from rankgym._core.jit import inlined, linked
from rankgym.controllers.lookahead.loss import loss_at
from rankgym.controllers.lookahead.moves import move_items
from rankgym.solvers.lists import Candidates
from rankgym.solvers.objective import ProblemSpec, assign, fill, measure
from rankgym.solvers.ranking import best_ranking
from rankgym.solvers.sorting import sort_descending

_PRICE_ROUNDS = 6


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
    move_items(spec, candidates, bands, need, stakes.tolerance, ranking)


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
