"""The best plan under many constraints, as an LP over the few choices that nearly tie.

An LP with a variable for each placement is exact, but huge. Near the right prices, nearly every
position has one clearly best candidate. So prices are found roughly first, and the LP gets only the
placements in which the best pages at nearby prices differ. Column generation then adds those
at the LP's duals, until their bound meets its value.
"""

import numpy as np
from scipy import sparse

from rankgym._core.progress import progress
from rankgym.solvers.blocks import plan_in_blocks
from rankgym.solvers.column_generation import row_units
from rankgym.solvers.dual import EMPTY, Answer, Dual
from rankgym.solvers.linear_programme import LinearProgramme, is_solved
from rankgym.solvers.lists import Lists, request_at
from rankgym.solvers.objective import ProblemSpec, hinge
from rankgym.solvers.placements import PlacedPlan, worth_of
from rankgym.solvers.plan import Plan
from rankgym.solvers.response import utility_size

_MOST_ROUNDS, _RETREATS = 200, 8
_FEW_PLACEMENTS = 4000  # An LP over all of these takes less time than the rounds that choose some.


def plan_near_ties(
    spec: ProblemSpec, lists: Lists, need: np.ndarray, cost: np.ndarray, tolerance: float
) -> Plan:
    """The plan for one pass over `lists`. Stops at a gap of `tolerance` times the utility.

    Where scores tie so often that the LP would be large, blocks of requests are mixed instead.
    """
    m, dual, units = len(need), Dual(spec, lists, need, cost), row_units(spec, lists, len(need))
    usual_gain = utility_size(spec, lists, m) / spec.depth
    is_small = len(dual.repeats) * spec.depth * len(spec.utility_weights) <= _FEW_PLACEMENTS
    if not is_small:
        dual.close_in(usual_gain / units)
    nearby, size = list(dual.recent), usual_gain * len(lists.begins) * spec.depth
    master = _Master(dual, units, usual_gain)
    new, value = master.every_other() if is_small else master.unknown(*nearby), -np.inf
    for _ in progress(iter(range(_MOST_ROUNDS)), "solving a plan", "round"):
        if len(master.keys) + len(new) > _most_placements(m):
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


def _most_placements(m: int) -> int:
    """Past so many, the LP is slower than mixing blocks."""
    return 4000 + 100 * m


def _next_placements(dual: Dual, master: "_Master", duals: np.ndarray) -> np.ndarray:
    """Those at the `duals`; or if they are many, nearer the best prices so far (stabilisation)."""
    centre, new = dual.best.prices, master.unknown(dual.ask(duals))
    for retreat in range(1, _RETREATS):
        if len(new) <= 200 + 2 * len(duals):
            break
        if not len(fewer := master.unknown(dual.ask(centre + (duals - centre) / 4**retreat))):
            break
        new = fewer
    return new


class _Master:
    """The LP. Each variable puts a candidate in the place of the `base` answer's at one position.

    A placement's *key* is its index in an array of requests by positions by slots. After the
    constraints' rows there is one for each position and for each candidate that a variable names.
    """

    def __init__(self, dual: Dual, units: np.ndarray, usual_gain: float) -> None:
        spec, need, cost, base = dual.spec, dual.need, dual.cost, dual.best
        self.spec, self.lists, self.base = spec, dual.lists, base
        self.repeats, self.original = dual.repeats, dual.original
        self.need, self.cost, self.units, self.width = need, cost, units, len(spec.utility_weights)
        self.keys, self.row_keys = np.empty((2, 0), np.int64)
        self.gains, self.changes = np.empty(0), sparse.csr_array((0, len(need)))
        self.levels = np.empty(0)
        lower, upper = (need - base.exposure) / units, np.full(len(need), np.inf)
        self.programme = LinearProgramme(lower, upper, cost * units, usual_gain)

    def unknown(self, *answers: Answer) -> np.ndarray:
        """The keys of the `answers`' placements that the LP lacks."""
        keys = []
        for pages in (answer.pages.ravel() for answer in answers):
            (places,) = np.nonzero(pages != self.base.pages.ravel())
            keys.append(places * self.width + pages[places])
        return np.setdiff1d(np.concatenate(keys), self.keys)

    def every_other(self) -> np.ndarray:
        """The keys of all placements of an available candidate, but for the `base` answer's."""
        requests = (request_at(self.lists, row, self.width) for row in range(len(self.repeats)))
        available = np.array([each.relevance > -np.inf for each in requests])
        pages, slots = self.base.pages[..., None], np.arange(self.width)
        return np.flatnonzero(available[:, None] & (pages != EMPTY) & (pages != slots))

    def add(self, keys: np.ndarray) -> None:
        places, slots = np.divmod(keys, self.width)
        requests, positions = np.divmod(places, self.spec.depth)
        displaced, m = self.base.pages.ravel()[places], len(self.need)
        (gains, changes), (lost, given_up) = (
            worth_of(self.spec, self.lists, m, requests, positions, each)
            for each in (slots, displaced)
        )
        repeats = self.repeats[requests]
        gains, changes = repeats * (gains - lost), (changes - given_up) * repeats[:, None]
        # A position takes one candidate.
        # A shown candidate may take another position only if it is displaced.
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
        kept = (pages != EMPTY) - np.bincount(others // self.width, self.levels, len(pages))
        keys = np.append(np.arange(len(pages)) * self.width + pages, others)
        chances = np.append(kept, self.levels)
        played = np.flatnonzero(chances > 0)
        played = played[np.argsort(keys[played], kind="stable")]
        goals = self.spec, self.lists, self.need, self.cost, prices, max(gap, 0.0)
        return PlacedPlan(*goals, keys[played], chances[played]).of(self.original)
