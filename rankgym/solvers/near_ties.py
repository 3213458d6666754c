"""The best plan under many constraints, as an LP over the few choices that nearly tie.

An LP with a variable for each placement is exact, but huge. Near the right prices, nearly every
position has one clearly best candidate. So prices are found roughly first, and the LP gets only the
placements in which the best pages at nearby prices differ. Its duals then bring new pages, until
their bound meets its value.
"""

from collections import deque
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy import sparse

from rankgym._core.jit import unlocked
from rankgym._core.progress import progress
from rankgym.solvers.blocks import plan_in_blocks
from rankgym.solvers.column_generation import row_units
from rankgym.solvers.descent import descend, refine
from rankgym.solvers.linear_programme import LinearProgramme, is_solved
from rankgym.solvers.lists import UNPADDED, Lists, request_at
from rankgym.solvers.objective import ProblemSpec, accumulate, hinge
from rankgym.solvers.placements import PlacedPlan, worth_of
from rankgym.solvers.plan import MANY_CONSTRAINTS, Plan
from rankgym.solvers.ranking import best_ranking
from rankgym.solvers.response import utility_size

_EMPTY = -1  # in a page
_FEWEST_STEPS, _MORE_STEPS = 20, 25  # of the descent
_ROUGH_STEPS, _FINE_STEPS, _MOST_FINE_STEPS, _FIRST_DROP = 30, 60, 120, 16  # under many constraints
_MOST_ROUNDS, _RETREATS = 200, 8
# Numbers of placements, as a constant and so many for each constraint.
_IN_A_ROUND, _TOO_MANY = np.array([[200, 2], [4000, 100]])


class _Answer(NamedTuple):
    """Every request's best page at some prices."""

    prices: np.ndarray
    pages: np.ndarray  # (N, depth), the slot at each position
    utility: float
    exposure: np.ndarray
    bound: float  # no plan has a higher objective


class _Dual:
    """Answers prices, and keeps the answer with the least bound."""

    def __init__(self, spec: ProblemSpec, lists: Lists, need: np.ndarray) -> None:
        self.spec, self.lists, self.need = spec, lists, need
        self.best: _Answer | None = None

    def ask(self, prices: np.ndarray) -> _Answer:
        pages = np.empty((len(self.lists.begins), self.spec.depth), np.int32)
        exposure = np.zeros(len(prices))
        utility = _write_pages(self.spec, self.lists, prices, pages, exposure)
        answer = _Answer(
            prices, pages, utility, exposure, utility + prices @ (exposure - self.need)
        )
        if self.best is None or answer.bound < self.best.bound:
            self.best = answer
        return answer


def plan_near_ties(
    spec: ProblemSpec, lists: Lists, need: np.ndarray, cost: np.ndarray, tolerance: float
) -> Plan:
    """The plan for one pass over `lists`. Stops at a gap of `tolerance` times the utility.

    Where scores tie so often that the LP would be large, blocks of requests are mixed instead.
    """
    m, dual, units = len(need), _Dual(spec, lists, need), row_units(spec, lists, len(need))
    usual_gain = utility_size(spec, lists, m) / spec.depth
    nearby = _close_in(dual, cost, usual_gain / units)
    assert dual.best is not None
    size = usual_gain * dual.best.pages.size
    master = _Master(spec, lists, dual.best, need, cost, units, usual_gain)
    new, value = master.unknown(*nearby), -np.inf
    for _ in progress(iter(range(_MOST_ROUNDS)), "solving a plan", "round"):
        if len(master.keys) + len(new) > _TOO_MANY @ (1, m):
            break
        master.add(new)
        try:
            duals, value = master.solve()
        except ArithmeticError:
            break
        new = _next_placements(dual, master, duals)
        if is_solved(dual.best.bound - value, tolerance * size, dual.best.prices, need):
            return master.plan(dual.best.prices, dual.best.bound - value)
        if not len(new):
            break
    guesses = [dual.best.prices, *(answer.prices for answer in nearby)]
    other = plan_in_blocks(spec, lists, need, cost, tolerance, guesses)
    gap = dual.best.bound - value
    return other if other.gap <= gap else master.plan(dual.best.prices, gap)


def _close_in(dual: _Dual, cost: np.ndarray, price_unit: np.ndarray) -> deque[_Answer]:
    """The last answers of a descent, which runs until they differ in few placements.

    With many constraints an LP costs more, so a finer descent follows a rough one.
    """
    m, is_many = len(cost), len(cost) > MANY_CONSTRAINTS
    fewest = _ROUGH_STEPS + _FINE_STEPS if is_many else _FEWEST_STEPS + m // 5
    few = 200 + m if is_many else 1000 + 10 * m  # placements
    answers, bounds = deque[_Answer](maxlen=fewest // 4), []

    def exposure_at(prices: np.ndarray) -> np.ndarray:
        answers.append(dual.ask(prices))
        bounds.append(answers[-1].bound)
        return answers[-1].exposure

    def steps() -> Iterator[np.ndarray]:
        rough = descend(exposure_at, dual.need, cost, price_unit)
        yield from islice(rough, _ROUGH_STEPS if is_many else fewest + _MORE_STEPS)
        if is_many and dual.best:
            drop = _FIRST_DROP * (min(bounds[: 2 * _ROUGH_STEPS // 3]) - dual.best.bound)
            variance = np.mean([(dual.need - each.exposure) ** 2 for each in answers], axis=0)
            fine = refine(exposure_at, dual.need, cost, dual.best.prices, variance, drop)
            yield from islice(fine if drop > 0 else rough, _MOST_FINE_STEPS)

    for step, prices in enumerate(steps()):
        if not prices.any() and (answers[-1].exposure >= dual.need).all():
            break
        if step >= fewest and np.sum(answers[0].pages != answers[-1].pages) <= few:
            break
    return answers


def _next_placements(dual: _Dual, master: "_Master", duals: np.ndarray) -> np.ndarray:
    """Those at the `duals`. If these are so wild as to bring many, those at prices nearer home."""
    assert dual.best is not None
    home, new = dual.best.prices, master.unknown(dual.ask(duals))
    for retreat in range(1, _RETREATS):
        if len(new) <= _IN_A_ROUND @ (1, len(duals)):
            break
        if not len(fewer := master.unknown(dual.ask(home + (duals - home) / 4**retreat))):
            break
        new = fewer
    return new


class _Master:
    """The LP. Each variable puts a candidate in the place of the `base` answer's at one position.

    A placement's *key* is its index in an array of requests by positions by slots. After the
    constraints' rows there is one for each position and for each candidate that a variable names.
    """

    def __init__(
        self,
        spec: ProblemSpec,
        lists: Lists,
        base: _Answer,
        need: np.ndarray,
        cost: np.ndarray,
        units: np.ndarray,
        usual_gain: float,
    ) -> None:
        self.spec, self.lists, self.base, self.width = spec, lists, base, len(spec.utility_weights)
        self.need, self.cost, self.units = need, cost, units
        self.keys, self.row_keys = np.empty((2, 0), np.int64)
        self.gains, self.changes = np.empty(0), sparse.csr_array((0, len(need)))
        self.levels = np.empty(0)
        lower, upper = (need - base.exposure) / units, np.full(len(need), np.inf)
        self.programme = LinearProgramme(lower, upper, cost * units, usual_gain)

    def unknown(self, *answers: _Answer) -> np.ndarray:
        """The keys of the `answers`' placements that the LP lacks."""
        keys = []
        for pages in (answer.pages.ravel() for answer in answers):
            (places,) = np.nonzero(pages != self.base.pages.ravel())
            keys.append(places * self.width + pages[places])
        return np.setdiff1d(np.concatenate(keys), self.keys)

    def add(self, keys: np.ndarray) -> None:
        places, slots = np.divmod(keys, self.width)
        requests, positions = np.divmod(places, self.spec.depth)
        displaced, m = self.base.pages.ravel()[places], len(self.need)
        (gains, changes), (lost, given_up) = (
            worth_of(self.spec, self.lists, m, requests, positions, each)
            for each in (slots, displaced)
        )
        gains, changes = gains - lost, changes - given_up
        # A position takes one candidate. A candidate goes elsewhere only as far as it has left.
        by_candidate = (requests * self.width + each for each in (slots, displaced))
        rows = self._rows_for(np.concatenate([-1 - places, *by_candidate]))
        entries = np.repeat([1.0, 1.0, -1.0], len(keys)), (np.tile(np.arange(len(keys)), 3), rows)
        limits = sparse.csr_array(entries, (len(keys), len(self.row_keys)))
        columns = sparse.hstack([changes * (1 / self.units), limits], format="csr")
        self.programme.add_columns(gains, columns)
        self.keys, self.gains = np.append(self.keys, keys), np.append(self.gains, gains)
        self.changes = sparse.vstack([self.changes, changes], format="csr")

    def _rows_for(self, keys: np.ndarray) -> np.ndarray:
        """Add any row that is new. A position's key is negative, and a candidate's is not."""
        new = np.setdiff1d(keys, self.row_keys)
        requests, slots = np.divmod(np.maximum(new, 0), self.width)
        is_shown = (new >= 0) & (self.base.pages[requests] == slots[:, None]).any(axis=1)
        self.programme.add_rows(np.full(len(new), -np.inf), 1.0 - is_shown)
        self.row_keys = np.append(self.row_keys, new)
        order = np.argsort(self.row_keys)
        return order[np.searchsorted(self.row_keys, keys, sorter=order)]

    def solve(self) -> tuple[np.ndarray, float]:
        """The prices that clear the best mix, and its objective, from its own placements."""
        self.levels, duals = self.programme.solve()
        exposure = self.base.exposure + self.levels @ self.changes
        utility = self.base.utility + self.levels @ self.gains
        prices = np.clip(duals[: len(self.need)] / self.units, 0, self.cost)
        return prices, utility - hinge(self.cost, self.need, exposure).sum()

    def plan(self, prices: np.ndarray, gap: float) -> Plan:
        """The last mix."""
        pages, others = self.base.pages.ravel(), self.keys[: len(self.levels)]
        kept = (pages != _EMPTY) - np.bincount(others // self.width, self.levels, len(pages))
        keys = np.append(np.arange(len(pages)) * self.width + pages, others)
        chances = np.append(kept, self.levels)
        played = np.flatnonzero(chances > 0)
        played = played[np.argsort(keys[played], kind="stable")]
        goals = self.spec, self.lists, self.need, self.cost, prices, max(gap, 0.0)
        return PlacedPlan(*goals, keys[played], chances[played])


@unlocked
def _write_pages(
    spec: ProblemSpec, lists: Lists, prices: np.ndarray, pages: np.ndarray, exposure: np.ndarray
) -> float:
    """Write the best `pages`, and add their `exposure`. Returns their utility."""
    ranking, utility = np.empty(len(spec.utility_weights), np.int64), 0.0
    for row in range(len(pages)):
        candidates = request_at(lists, row, UNPADDED)
        listed = ranking[: len(candidates.relevance)]
        best_ranking(spec, candidates, prices, listed)
        utility += accumulate(spec, candidates, listed, 1.0, exposure)
        for position in range(pages.shape[1]):
            is_filled = position < len(listed) and candidates.relevance[listed[position]] > -np.inf
            pages[row, position] = listed[position] if is_filled else _EMPTY
    return utility
