"""How many requests respond to prices: the utility and the exposure of their best rankings."""

import numpy as np

from rankgym.compiled import kernel_input, unlocked
from rankgym.solvers.lists import UNPADDED, Lists, request_at, select
from rankgym.solvers.ranking import best_ranking
from rankgym.solvers.rules import Rules, accumulate, fill, measure


def respond(
    rules: Rules,
    lists: Lists,
    prices: np.ndarray,
    bins: np.ndarray | None = None,
    n_bins: int | None = None,
    chances: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Each request's utility `(N,)`, and the exposure summed by bin `(bins, m)`.

    Args:
        rules: The problem.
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
    _respond(rules, lists, prices, bins, chances, utility, exposure)
    return utility, exposure


@unlocked
def _respond(
    rules: Rules,
    lists: Lists,
    prices: np.ndarray,
    bins: np.ndarray,
    chances: np.ndarray,
    utility: np.ndarray,
    exposure: np.ndarray,
) -> None:
    ranking = np.empty(len(rules.utility_weights), np.int64)
    for row in range(len(bins)):
        if chances[row] > 0:
            candidates = request_at(lists, row, UNPADDED)
            listed = ranking[: len(candidates.relevance)]
            best_ranking(rules, candidates, prices[min(row, len(prices) - 1)], listed)
            earned = accumulate(rules, candidates, listed, chances[row], exposure[bins[row]])
            utility[row] = chances[row] * earned


@unlocked
def respond_in_total(
    rules: Rules, lists: Lists, prices: np.ndarray, exposure: np.ndarray
) -> tuple[float, float]:
    """The summed utility and the summed |utility|. Writes the summed `exposure`."""
    ranking, gained = np.empty(len(rules.utility_weights), np.int64), np.empty(len(exposure))
    utility, magnitude = 0.0, 0.0
    fill(exposure, 0.0)
    for row in range(len(lists.begins)):
        candidates = request_at(lists, row, UNPADDED)
        listed = ranking[: len(candidates.relevance)]
        best_ranking(rules, candidates, prices, listed)
        earned = measure(rules, candidates, listed, gained)
        utility, magnitude = utility + earned, magnitude + abs(earned)
        for j in range(len(exposure)):
            exposure[j] += gained[j]
    return utility, magnitude


def best_earnings(rules: Rules, lists: Lists, prices: np.ndarray) -> np.ndarray:
    """The most `utility + prices . exposure` that each request can earn."""
    count, size = len(lists.begins), 1 + 2_000_000 // len(prices)
    chunks = (select(lists, slice(first, first + size)) for first in range(0, count, size))
    results = (respond(rules, chunk, prices) for chunk in chunks)
    return np.concatenate([utility + exposure @ prices for utility, exposure in results])
