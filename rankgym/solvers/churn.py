"""The best plan under churn, exact in expectation.

A request whose ranking has the utility u keeps its user with the chance `1 - c (1 - u / ideal)`,
or 0. If the rest of the visit is worth V at some prices, a unit of u is therefore worth
`1 + c V / ideal`, and the best ranking is the one at the prices divided by that. Or it is the one
at the prices themselves, if giving the user up earns more. So one backward pass plans every visit,
and column generation mixes such plans.

This needs V >= 0, and so relevance and weights of at least 0.
"""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np

from rankgym._core.checks import read_only
from rankgym._core.jit import formula, kernel_input, linked, only_read, unlocked
from rankgym.solvers.column_generation import row_units
from rankgym.solvers.descent import descend
from rankgym.solvers.lists import UNPADDED, Candidates, Lists, request_at
from rankgym.solvers.objective import ProblemSpec, dot, measure
from rankgym.solvers.plan import MANY_CONSTRAINTS, Plan, PricedPlan
from rankgym.solvers.planning import EXACT, at_any_cost
from rankgym.solvers.ranking import best_ranking
from rankgym.solvers.response import respond, utility_size

LAST = -1  # in `following`
_KEPT_OF_THE_DESCENT = 40, 80


@only_read
class Visits(NamedTuple):
    """How T requests form visits."""

    following: np.ndarray  # (T,), the next request of the same visit, or LAST
    churn: np.ndarray  # (T,), c
    ideal: np.ndarray  # (T,), the utility of ranking by relevance


class _Course(NamedTuple):
    """What the best plan at some prices does with each request."""

    worth: np.ndarray  # of a unit of utility
    reach: np.ndarray  # the chance that it comes


@formula
def leaving_chance(churn: float, utility: float, ideal: float) -> float:
    """The law: `min(1, c (1 - nDCG))`. Where nothing is relevant, every page is ideal."""
    return min(1.0, churn * max(1 - utility / ideal, 0.0)) if ideal > 0 else 0.0


@dataclass(frozen=True)
class ChurnPlan(PricedPlan):
    """Each block of visits draws one member, and plays the best plan at that member's prices."""

    visits: Visits = field(kw_only=True)

    def respond_at(
        self, prices: np.ndarray, bins: np.ndarray | None, n_bins: int | None, chances: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        return _respond(self.spec, self.lists, self.visits, prices, bins, n_bins, chances)

    @cached_property
    def came(self) -> np.ndarray:
        return read_only(self._members[1].sum(axis=0))

    @cached_property
    def earnings(self) -> np.ndarray:
        utility, exposure = self.respond_at(self.prices, None, None, np.ones(len(self.block)))
        return read_only(utility + exposure @ self.prices)

    def members_of(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        """Given that the request has come. If none of the members lets it, any will do."""
        worth, reach = (each[:, index] for each in self._members)
        chances = reach if reach.any() else self.chances[:, self.block[index]]
        played = chances > 0
        return self.member_prices[played] / worth[played, None], chances[played] / chances.sum()

    @cached_property
    def _members(self) -> tuple[np.ndarray, np.ndarray]:
        """Each member's worth of utility, and the chance that it is drawn and the request comes."""
        courses = [_course(self.spec, self.lists, self.visits, each) for each in self.member_prices]
        worth, reach = np.stack(courses, axis=1)
        return worth, reach * self.chances[:, self.block]


def best_churn_plan(
    spec: ProblemSpec, lists: Lists, visits: Visits, need: np.ndarray, cost: np.ndarray
) -> Plan:
    """The plan that maximises `expected utility - cost . max(0, need - expected exposure)`."""
    from rankgym.solvers.blocks import count_blocks, mix_blocks  # HiGHS is slow to import.

    visit = _visit_of(visits.following)
    count = int(visit.max()) + 1
    n_blocks = count_blocks(count, len(need))
    block = visit * n_blocks // count

    def totals(prices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        utility, exposure = _respond(spec, lists, visits, prices, block, n_blocks, 1.0)
        return np.bincount(block, utility), exposure

    def solve(cost: np.ndarray) -> Plan:
        m, units, guesses = len(need), row_units(spec, lists, len(need)), [0 * need]
        if m > MANY_CONSTRAINTS:
            unit = utility_size(spec, lists, m) / spec.depth / units
            rough = descend(lambda prices: totals(prices)[1].sum(axis=0), need, cost, unit)
            guesses = list(islice(rough, *_KEPT_OF_THE_DESCENT))[::-1]
        members, prices, gap = mix_blocks(totals, guesses, need, cost, units, len(block), EXACT)
        return ChurnPlan(spec, lists, need, cost, prices, gap, *members, block, visits=visits)

    return at_any_cost(solve, spec, lists, cost)


def _visit_of(following: np.ndarray) -> np.ndarray:
    """Each request's visit, counted from 0 in the order in which they end."""
    last = np.where(following == LAST, np.arange(len(following)), following)
    while (last != last[last]).any():
        last = last[last]
    return np.unique(last, return_inverse=True)[1]


def _respond(
    spec: ProblemSpec,
    lists: Lists,
    visits: Visits,
    prices: np.ndarray,
    bins: np.ndarray | None,
    n_bins: int | None,
    chances: np.ndarray | float,
) -> tuple[np.ndarray, np.ndarray]:
    worth, reach = _course(spec, lists, visits, prices)
    return respond(spec, lists, prices / worth[:, None], bins, n_bins, chances * reach)


def _course(spec: ProblemSpec, lists: Lists, visits: Visits, prices: np.ndarray) -> _Course:
    course = _Course(*np.ones((2, len(visits.following))))
    _plan_backwards(spec, lists, visits, kernel_input(prices), *course)
    return course


@unlocked
def _plan_backwards(
    spec: ProblemSpec,
    lists: Lists,
    visits: Visits,
    prices: np.ndarray,
    worth: np.ndarray,
    reach: np.ndarray,
) -> None:
    following = visits.following
    values, stays = np.empty(len(following)), np.empty(len(following))
    for t in range(len(following) - 1, -1, -1):
        rest = 0.0 if following[t] == LAST else values[following[t]]
        worth[t], values[t], stays[t] = best_worth(
            spec, request_at(lists, t, UNPADDED), prices, visits.churn[t], visits.ideal[t], rest
        )
    for t in range(len(following)):
        if following[t] != LAST:
            reach[following[t]] = reach[t] * stays[t]


@linked
def best_worth(
    spec: ProblemSpec,
    candidates: Candidates,
    prices: np.ndarray,
    churn: float,
    ideal: float,
    rest: float,
) -> tuple[float, float, float]:
    """What a unit of this request's utility is worth, if the `rest` of its visit earns so much.

    Also the value of the visit from here on, and the chance that the user stays.
    """
    ranking = np.empty(len(candidates.relevance), np.int64)
    lowered, exposure = np.empty(len(prices)), np.empty(len(prices))
    keeping = 1 + churn * rest / ideal if ideal > 0 else 1.0
    best = 1.0, -np.inf, 1.0
    # At c <= 1 no page is sure to lose the user, so there is no giving up to consider.
    for gives_up in range(2 if churn > 1 and keeping > 1 else 1):
        worth = 1.0 if gives_up else keeping
        for j in range(len(prices)):
            lowered[j] = prices[j] / worth
        best_ranking(spec, candidates, lowered, ranking)
        utility = measure(spec, candidates, ranking, exposure)
        stays = 1 - leaving_chance(churn, utility, ideal)
        value = utility + dot(prices, exposure) + stays * rest
        if value > best[1]:
            best = worth, value, stays
    return best
