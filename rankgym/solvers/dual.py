"""The Lagrangian dual of a plan: prices near the best ones, and every request's page at each.

For any prices, the best pages give a bound on the objective. The best prices minimise it.
"""

from collections import deque
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar

from rankgym._core.jit import unlocked
from rankgym.solvers.descent import descend, refine
from rankgym.solvers.lists import UNPADDED, Lists, request_at, select
from rankgym.solvers.objective import ProblemSpec, accumulate
from rankgym.solvers.plan import MANY_CONSTRAINTS
from rankgym.solvers.ranking import best_ranking

EMPTY = -1  # in a page
_ROUGH_STEPS, _LEVEL_STEPS, _FINE_STEPS = 30, 10, 60
_FIRST_DROP = 16  # times what the last third of the rough descent took off the bound
# A second drop's shares: of what a change of level took off, and of the first drop.
_OF_THE_LEVEL, _OF_THE_FIRST = 0.25, 0.001


class Answer(NamedTuple):
    """Every request's best page at some prices."""

    prices: np.ndarray
    pages: np.ndarray  # (N, depth), the slot at each position
    utility: float
    exposure: np.ndarray
    bound: float  # no plan has a higher objective


class Dual:
    """Answers prices, and keeps the `best` answer and the `recent` ones.

    Its `lists` hold each distinct request once, which counts as often as it `repeats`.
    """

    def __init__(self, spec: ProblemSpec, lists: Lists, need: np.ndarray, cost: np.ndarray) -> None:
        _, first, self.original, self.repeats = np.unique(
            lists.begins + lists.ends, return_index=True, return_inverse=True, return_counts=True
        )
        self.spec, self.lists, self.need, self.cost = spec, select(lists, first), need, cost
        self.recent: deque[Answer] = deque(maxlen=22 if len(need) > MANY_CONSTRAINTS else 6)
        self.best = self._unpriced = self._answer(np.zeros(len(need)))

    def ask(self, prices: np.ndarray) -> Answer:
        answer = self._answer(prices) if prices.any() else self._unpriced
        self.best = min(self.best, answer, key=lambda each: each.bound)
        self.recent.append(answer)
        return answer

    def close_in(self, price_unit: np.ndarray) -> None:
        """Descend until the `recent` answers differ in few placements."""
        m = len(self.need)
        if (self.ask(self.best.prices).exposure >= self.need).all():
            return
        rough = descend(self._exposure_at, self.need, self.cost, price_unit)
        if m <= MANY_CONSTRAINTS:
            self._settles(rough, fewest=20 + m // 5, most=45 + m // 5, placements=1000 + 10 * m)
            return
        # The LP that follows now costs far more than a pass, so better prices are worth more steps.
        bounds = [self.best.bound for _ in islice(rough, _ROUGH_STEPS)]
        drop = _FIRST_DROP * (bounds[2 * _ROUGH_STEPS // 3] - bounds[-1])
        variance = self._variance()

        def settles(drop: float) -> bool:
            fine = refine(self._exposure_at, self.need, self.cost, self.best.prices, variance, drop)
            return self._settles(fine if drop else rough, _FINE_STEPS, 2 * _FINE_STEPS, 200 + m)

        if not settles(drop):
            settles(_OF_THE_LEVEL * self._find_level() + _OF_THE_FIRST * drop)

    def _settles(
        self, steps: Iterator[np.ndarray], fewest: int, most: int, placements: int
    ) -> bool:
        for step, _ in enumerate(islice(steps, most)):
            if (
                step >= fewest
                and (self.recent[0].pages != self.recent[-1].pages).sum() <= placements
            ):
                return True
        return False

    def _find_level(self) -> float:
        """Move all positive prices by one amount. Returns what that takes off the bound.

        Where nearly every group has a price, steps of each on its own hardly change their level.
        """
        start = self.best
        if not (priced := (start.prices > 0) & (start.prices < self.cost)).any():
            return 0.0

        def bound(change: float) -> float:
            return self.ask(np.clip(start.prices + change * priced, 0, self.cost)).bound

        reach = np.median(start.prices[priced]) / 2
        options = {"maxiter": _LEVEL_STEPS, "xatol": reach / 1000}
        minimize_scalar(bound, bounds=(-reach, reach), options=options)
        return start.bound - self.best.bound

    def _variance(self) -> np.ndarray:
        """Of each recent unmet need, with a floor for a constraint that has not stirred."""
        squares = np.mean([(self.need - each.exposure) ** 2 for each in self.recent], axis=0)
        return squares + (0.1 * squares.mean() or 1.0)

    def _exposure_at(self, prices: np.ndarray) -> np.ndarray:
        return self.ask(prices).exposure

    def _answer(self, prices: np.ndarray) -> Answer:
        pages = np.empty((len(self.repeats), self.spec.depth), np.int32)
        exposure = np.zeros(len(prices))
        utility = _write_pages(self.spec, self.lists, self.repeats, prices, pages, exposure)
        return Answer(prices, pages, utility, exposure, utility + prices @ (exposure - self.need))


@unlocked
def _write_pages(
    spec: ProblemSpec,
    lists: Lists,
    repeats: np.ndarray,
    prices: np.ndarray,
    pages: np.ndarray,
    exposure: np.ndarray,
) -> float:
    """Write the best `pages`, and add their `exposure`. Returns their utility."""
    ranking, utility = np.empty(len(spec.utility_weights), np.int64), 0.0
    for row in range(len(pages)):
        candidates = request_at(lists, row, UNPADDED)
        listed = ranking[: len(candidates.relevance)]
        best_ranking(spec, candidates, prices, listed)
        count = float(repeats[row])
        utility += count * accumulate(spec, candidates, listed, count, exposure)
        for position in range(pages.shape[1]):
            is_filled = position < len(listed) and candidates.relevance[listed[position]] > -np.inf
            pages[row, position] = listed[position] if is_filled else EMPTY
    return utility
