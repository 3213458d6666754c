"""Correcting an estimate of relevance by the clicks: an env's aid, and a controller's setting."""

from typing import NamedTuple

import numpy as np

from rankgym._core.jit import compiled
from rankgym.envs.tokens import MOST_REMEMBERED
from rankgym.problem import Problem
from rankgym.situation import Situation
from rankgym.solvers.objective import ProblemSpec

PRIOR, OPTIMISM = 4.0, 0.5  # for the env's `correction=True`
_ITEM, _CLICKS, _EXPECTED = range(3)


class ClickCorrection(NamedTuple):
    """Multiplies each item's estimate by `(prior + clicks) / (prior + expected clicks)`.

    An item's expected clicks are its estimate times the exposure weight of each position that it
    has had. The factor is raised by `optimism` times its standard deviation, so as to explore.
    """

    prior: float
    optimism: float
    capacity: int  # An item takes the place of any other that has the same index modulo this.

    def first_memory(self) -> np.ndarray:
        return np.zeros(3 * self.capacity)

    def adapt(self, spec: ProblemSpec, situation: Situation, memory: np.ndarray) -> None:
        self.correct(situation, memory, is_news=True)

    def correct(self, situation: Situation, memory: np.ndarray, is_news: bool) -> None:
        """Correct the `situation`'s relevance; if its clicks are news, after noting them."""
        _correct(self.prior, self.optimism, situation, memory, is_news)

    def note_clicks(self, memory: np.ndarray, item: int, clicks: float, expected: float) -> None:
        """Add to one `item`'s counts in a row of `memory`, where no situation tells of them."""
        _note_clicks(memory, item, clicks, expected)


def click_correction(
    problem: Problem, prior: float = PRIOR, optimism: float = OPTIMISM
) -> ClickCorrection:
    """With room for the `problem`'s items."""
    capacity = MOST_REMEMBERED if problem.listed else 2 * problem.n_items
    return ClickCorrection(float(prior), float(optimism), capacity)


@compiled
def _note_clicks(table: np.ndarray, item: int, clicks: float, expected: float) -> None:
    """Add to one item's entry in a correction's memory."""
    entry = 3 * (item % (len(table) // 3))
    if table[entry + _ITEM] != item:
        table[entry + _ITEM], table[entry + _CLICKS], table[entry + _EXPECTED] = item, 0.0, 0.0
    table[entry + _CLICKS] += clicks
    table[entry + _EXPECTED] += expected


@compiled
def _correct(
    prior: float, optimism: float, situation: Situation, memory: np.ndarray, is_news: bool
) -> None:
    relevance, views, clicks = situation.relevance, situation.views, situation.clicks
    for row in range(len(memory)):
        table, listing = memory[row], min(row, len(situation.items) - 1)
        for slot in range(views.shape[1] if is_news else 0):
            if views[row, slot] > 0:
                expected = views[row, slot] * max(situation.last_relevance[row, slot], 0.0)
                _note_clicks(
                    table, situation.last_items[listing, slot], clicks[row, slot], expected
                )
        for slot in range(relevance.shape[1]):
            item, seen, expected = situation.items[listing, slot], prior, prior
            entry = 3 * (item % (len(table) // 3))
            if table[entry + _ITEM] == item:
                seen, expected = prior + table[entry + _CLICKS], prior + table[entry + _EXPECTED]
            if relevance[row, slot] > 0:
                relevance[row, slot] *= (seen + optimism * np.sqrt(seen)) / expected
