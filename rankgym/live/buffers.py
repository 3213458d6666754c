"""The buffers in which a live request meets the controller, in the situation that an env shows."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from rankgym._core.jit import compiled, record
from rankgym.controllers.base import Controller
from rankgym.controllers.decisions import RANKINGS, as_action, ask
from rankgym.envs.accounting import Accounts, book, show_accounts
from rankgym.live.period import GROUPS, REQUESTS, SUPPLY, Period
from rankgym.live.requests import Request
from rankgym.observations import pack
from rankgym.situation import Situation, guarded
from rankgym.solvers.lists import NO_GROUP, Candidates
from rankgym.solvers.objective import ProblemSpec, assign, measure
from rankgym.solvers.response import supply_of

_FIRST_GROUP = GROUPS.start


def shape_for(controller: Controller, request: Request) -> tuple[int, int]:
    """The slots, and the groups for each, that `request` needs; 0 groups for the problem's own."""
    slots = controller.problem.n_items
    while slots < len(request.relevance):
        slots *= 2
    return slots, 0 if request.groups is None else request.groups.shape[1]


class _Arrays(NamedTuple):
    """The situation has the request's numbers as an observation rounds them; the rest are exact."""

    spec: ProblemSpec
    situation: Situation
    scores: np.ndarray  # (1, slots)
    groups: np.ndarray  # (1, slots, G), with the groups that the model does not know
    weights: np.ndarray  # (1, slots, G)
    rounds_weights: bool
    observation: np.ndarray  # only a by-product of the rounding


class RequestBuffers:
    """A controller and a situation, for requests of one shape. Extra positions earn nothing."""

    def __init__(self, controller: Controller, slots: int, most_groups: int) -> None:
        problem, layout = controller.problem, controller.problem.layout
        if most_groups:
            layout = replace(layout, n_slots=slots, listed=True, groups=np.empty((0, most_groups)))
        if layout.listed != problem.listed or slots != problem.n_items:
            extra = 0, slots - problem.n_items
            problem = replace(
                problem,
                listed=True,
                utility_weights=np.pad(problem.utility_weights, extra),
                exposure_weights=np.pad(problem.exposure_weights, extra),
            )
        self.controller, self.spec = controller.with_problem(problem), problem.spec
        self.situation, self.scores = layout.blank(1), np.empty((1, slots))
        self._shown = guarded(self.situation)
        observation = np.empty((1, 2 * slots + problem.n_constraints + 1), np.float32)
        weights, rounds = self.situation.weights.copy(), controller.problem.listed
        request = self.scores, self.situation.groups.copy(), weights
        self._arrays = record(_Arrays(self.spec, self.situation, *request, rounds, observation))

    def fill(self, request: Request) -> None:
        """Put the request's candidates in their slots."""
        relevance, _, items, groups, weights = request
        if groups is None:
            self.scores[0] = relevance
        else:
            _fill(self._arrays, relevance, items, groups, weights)

    def keep_only(self, slots: np.ndarray) -> None:
        """Make all other candidates unavailable."""
        self.scores[0, np.setdiff1d(np.arange(self.scores.shape[1]), slots)] = -np.inf

    def supply(self, period: Period) -> float:
        """All the exposure that the request hands out, if any target follows that."""
        follows_traffic = period.follows_traffic
        return supply_of(self.spec, self.scores[0]) if follows_traffic else 0.0

    def decide(
        self,
        period: Period,
        clock: tuple[float, int, int],
        supply: float,
        bonuses: np.ndarray | None,
        memory: np.ndarray,
        rng: np.random.Generator | None,
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """The available slots in order, and the prices behind that.

        Args:
            period: As it stands before this request.
            clock: The share of the period gone, the weekday and the hour.
            supply: This request's.
            bonuses: For the groups that the model does not know, if any.
            memory: The controller's, which is updated.
            rng: Draws from a lottery. Without it, the best member is shown.
        """
        situation, problem, groups = self.situation, self.controller.problem, self._arrays.groups
        if problem.season:
            self.scores[~np.append(period.accounts.present, True)[groups].all(axis=2)] = -np.inf
        situation.elapsed[0], situation.weekday[0], situation.hour[0] = clock
        _show(self._arrays, period.models_accounts, supply)
        if bonuses is not None:
            by_group = np.concatenate([np.zeros(problem.n_constraints), bonuses, [0.0]])
            situation.relevance[:] += by_group[groups].sum(axis=2)
        decision = ask(self.controller, self._shown, memory, rng is None)
        ranking = as_action(decision, RANKINGS, self.spec, situation, rng)[0].copy()
        return ranking[: _keep_available(self._arrays, ranking)], getattr(decision, "prices", None)

    def book(self, period: Period, slots: np.ndarray, supply: float) -> None:
        """Book a request that showed these `slots`. Under clicks, only `click` brings exposure."""
        counted = slots[:0] if period.problem.clicks else slots
        _book(self._arrays, period.accounts, period.own, counted, supply)

    def counts_of(self, period: Period, slots: np.ndarray) -> np.ndarray:
        """What showing these `slots` adds to a period's counts, apart from the request itself."""
        counts = np.zeros(len(period.own))
        counts[SUPPLY] = self.supply(period)
        if not period.problem.clicks:
            _write_exposure(self._arrays, slots, counts[GROUPS])
        return counts


@compiled
def _fill(arrays: _Arrays, relevance: Any, items: Any, groups: Any, weights: Any) -> None:
    situation = arrays.situation
    for slot in range(arrays.scores.shape[1]):
        listed = slot < len(relevance)
        arrays.scores[0, slot] = relevance[slot] if listed else -np.inf
        situation.items[0, slot] = items[slot] if listed else -1
        for entry in range(groups.shape[1]):
            weight = arrays.weights[0, slot, entry] = weights[slot, entry] if listed else 1.0
            rounded = np.float32(weight) if arrays.rounds_weights else weight
            situation.weights[0, slot, entry] = rounded
            j = arrays.groups[0, slot, entry] = groups[slot, entry] if listed else NO_GROUP
            situation.groups[0, slot, entry] = j if j < len(arrays.spec.cost) else NO_GROUP


@compiled
def _show(arrays: _Arrays, accounts: Accounts, supply: float) -> None:
    assign(arrays.situation.relevance[0], arrays.scores[0])
    show_accounts(accounts, 0, supply, arrays.situation)
    pack(arrays.spec, arrays.situation, arrays.observation, 0, 1)


@compiled
def _keep_available(arrays: _Arrays, ranking: np.ndarray) -> int:
    """Move the available slots to the front of `ranking`. Returns how many they are."""
    count = 0
    for slot in ranking:
        ranking[count] = slot
        count += arrays.scores[0, slot] > -np.inf
    return count


@compiled
def _write_exposure(arrays: _Arrays, slots: np.ndarray, exposure: np.ndarray) -> None:
    candidates = Candidates(arrays.scores[0], arrays.groups[0], arrays.weights[0])
    measure(arrays.spec, candidates, slots, exposure)


@compiled
def _book(
    arrays: _Arrays, accounts: Accounts, own: np.ndarray, slots: np.ndarray, supply: float
) -> None:
    gained = np.empty(len(accounts.shares))
    _write_exposure(arrays, slots, gained)
    book(accounts, 0, gained, supply, 1)
    own[REQUESTS], own[SUPPLY] = own[REQUESTS] + 1, own[SUPPLY] + supply
    for j in range(len(gained)):
        own[_FIRST_GROUP + j] += gained[j]
