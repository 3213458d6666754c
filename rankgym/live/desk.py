"""Where a live request meets the controller: in the same situation as an env would show."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from rankgym.compiled import compiled, record
from rankgym.live.books import Books
from rankgym.live.requests import Request
from rankgym.policies.actions import RANKINGS, as_action
from rankgym.policies.controller import Controller
from rankgym.policies.protocol import ask
from rankgym.situations.flat import pack
from rankgym.situations.guarded import guarded
from rankgym.situations.situation import Situation
from rankgym.solvers.lists import NO_GROUP, Candidates
from rankgym.solvers.natural import supply_of
from rankgym.solvers.rules import Rules, assign, measure


def desk_shape(controller: Controller, request: Request) -> tuple[int, int]:
    """The slots, and the groups for each, that `request` needs; 0 groups for the problem's own."""
    slots = controller.problem.n_items
    while slots < len(request.relevance):
        slots *= 2
    return slots, 0 if request.groups is None else request.groups.shape[1]


class _Papers(NamedTuple):
    """What a desk's kernels work on. The situation has the numbers rounded, and these have not."""

    rules: Rules
    situation: Situation
    scores: np.ndarray  # (1, slots)
    weights: np.ndarray  # (1, slots, G)
    rounds_weights: bool
    observation: np.ndarray  # Scratch.


class Desk:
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
        self.controller, self.rules = controller.with_problem(problem), problem.rules
        self.situation, self.scores = layout.blank(1), np.empty((1, slots))
        self._shown = guarded(self.situation)
        observation = np.empty((1, 2 * slots + problem.n_constraints + 1), np.float32)
        weights, rounds = self.situation.weights.copy(), controller.problem.listed
        self._papers = record(
            _Papers(self.rules, self.situation, self.scores, weights, rounds, observation)
        )

    def lay_out(self, request: Request) -> None:
        """Put the request's candidates in their slots."""
        relevance, _, items, groups, weights = request
        if groups is None:
            self.scores[0] = relevance
        else:
            _lay_out(self._papers, relevance, items, groups, weights)

    def supply(self) -> float:
        """All the exposure that the request hands out, if any target follows that."""
        return (
            0.0 if self.controller.problem.shares is None else supply_of(self.rules, self.scores[0])
        )

    def decide(
        self, books: Books, memory: np.ndarray, rng: np.random.Generator | None
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """The available slots in order, and the prices behind that. `books` count the supply."""
        situation, problem = self.situation, self.controller.problem
        if problem.season:
            stays = np.append(books.present, True)[situation.groups].all(axis=2)
            self.scores[~stays] = -np.inf
            situation.period[0], situation.present[0] = books.period, books.present
        elapsed = books.step / problem.horizon
        if problem.calendar and books.start and books.end and books.last:
            local = problem.calendar.local(books.last)
            elapsed = (books.last - books.start) / (books.end - books.start)
            situation.weekday[0], situation.hour[0] = local.weekday(), local.hour
        situation.step[0], situation.elapsed[0] = books.step, elapsed
        _show(self._papers, books.amounts, books.shares, books.exposure, float(books.supply))
        decision = ask(self.controller, self._shown, memory, rng is None)
        ranking = as_action(decision, RANKINGS, self.rules, situation, rng)[0].copy()
        return ranking[: _keep_available(self._papers, ranking)], getattr(decision, "prices", None)

    def add_exposure(self, slots: np.ndarray, sign: int, exposure: np.ndarray) -> None:
        """Add `sign` times the exposure of showing these `slots`, in this order."""
        _add_exposure(self._papers, slots, sign, exposure)


@compiled
def _lay_out(papers: _Papers, relevance: Any, items: Any, groups: Any, weights: Any) -> None:
    situation = papers.situation
    for slot in range(papers.scores.shape[1]):
        listed = slot < len(relevance)
        papers.scores[0, slot] = relevance[slot] if listed else -np.inf
        situation.items[0, slot] = items[slot] if listed else -1
        for entry in range(groups.shape[1]):
            weight = papers.weights[0, slot, entry] = weights[slot, entry] if listed else 1.0
            situation.weights[0, slot, entry] = (
                np.float32(weight) if papers.rounds_weights else weight
            )
            situation.groups[0, slot, entry] = groups[slot, entry] if listed else NO_GROUP


@compiled
def _show(
    papers: _Papers, amounts: np.ndarray, shares: np.ndarray, exposure: np.ndarray, supply: float
) -> None:
    """Put the scores and the books into the situation, rounded as an observation has them."""
    rules, situation = papers.rules, papers.situation
    assign(situation.relevance[0], papers.scores[0])
    situation.supply[0] = np.float32(supply)
    for j in range(len(amounts)):
        situation.targets[0, j] = amounts[j] + shares[j] * situation.supply[0]
        situation.exposure[0, j], situation.cost[0, j] = exposure[j], rules.cost[j]
    pack(rules, situation, False, papers.observation)


@compiled
def _keep_available(papers: _Papers, ranking: np.ndarray) -> int:
    """Move the available slots to the front of `ranking`. Returns how many they are."""
    count = 0
    for slot in ranking:
        ranking[count] = slot
        count += papers.scores[0, slot] > -np.inf
    return count


@compiled
def _add_exposure(papers: _Papers, slots: np.ndarray, sign: int, exposure: np.ndarray) -> None:
    candidates = Candidates(papers.scores[0], papers.situation.groups[0], papers.weights[0])
    gained = np.empty(len(exposure))
    measure(papers.rules, candidates, slots, gained)
    for j in range(len(exposure)):
        exposure[j] += sign * gained[j]
