"""Where a live request meets the controller: in the same situation as an env would show."""

from dataclasses import replace

import numpy as np

from rankgym.live.books import Books
from rankgym.live.requests import Request
from rankgym.policies.actions import RANKINGS, as_action
from rankgym.policies.controller import Controller
from rankgym.situations.flat import pack
from rankgym.solvers.lists import NO_GROUP
from rankgym.solvers.natural import supply_of
from rankgym.solvers.rules import measure_each


def desk_shape(controller: Controller, request: Request) -> tuple[int, int]:
    """The slots, and the groups for each, that `request` needs; 0 groups for the problem's own."""
    slots = controller.problem.n_items
    while slots < len(request.relevance):
        slots *= 2
    return slots, 0 if request.groups is None else request.groups.shape[1]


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
        self._weights, self._rounds = self.situation.weights.copy(), controller.problem.listed
        self._observation = np.empty((1, 2 * slots + problem.n_constraints + 1), np.float32)

    def lay_out(self, request: Request) -> None:
        """Put the request's candidates in their slots."""
        situation, count = self.situation, len(request.relevance)
        self.scores[0, :count], self.scores[0, count:] = request.relevance, -np.inf
        if request.groups is not None:
            situation.groups[0, :count], situation.groups[0, count:] = request.groups, NO_GROUP
            situation.items[0, :count], self._weights[0, :count] = request.items, request.weights
            situation.weights[:] = (
                self._weights.astype(np.float32) if self._rounds else self._weights
            )

    def supply(self) -> float:
        """All the exposure that the request hands out, if any target follows that."""
        return (
            0.0 if self.controller.problem.shares is None else supply_of(self.rules, self.scores[0])
        )

    def decide(
        self, books: Books, memory: np.ndarray, rng: np.random.Generator | None
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """The ranking of the slots, and the prices behind it. `books` count its supply already."""
        situation, problem = self.situation, self.controller.problem
        if problem.season:
            stays = np.append(books.present, True)[situation.groups].all(axis=2)
            self.scores[~stays] = -np.inf
            situation.period[0], situation.present[0] = books.period, books.present
        situation.relevance[:], situation.exposure[0] = self.scores, books.exposure
        situation.targets[0], situation.cost[0] = books.amounts, problem.cost
        if problem.shares is not None:
            situation.supply[0] = np.float32(books.supply)
            situation.targets[0] += books.shares * situation.supply[0]
        situation.step[0], situation.elapsed[0] = books.step, books.step / problem.horizon
        if problem.calendar and books.start and books.end and books.last:
            local = problem.calendar.local(books.last)
            situation.elapsed[0] = (books.last - books.start) / (books.end - books.start)
            situation.weekday[0], situation.hour[0] = local.weekday(), local.hour
        pack(self.rules, situation, False, self._observation)  # For its rounding.
        decision = self.controller.act(situation, memory, rng is None)
        ranking = as_action(decision, RANKINGS, self.rules, situation, rng)[0]
        if not np.array_equal(np.sort(ranking), np.arange(len(ranking))):
            raise ValueError("decide returned a ranking that is not a permutation")
        return ranking.astype(np.int64), getattr(decision, "prices", None)

    def exposure_of(self, slots: np.ndarray) -> np.ndarray:
        """The exposure of showing these `slots`, in this order."""
        situation, exposure = self.situation, np.empty(self.situation.exposure.shape)
        candidates = self.scores, situation.groups, self._weights
        measure_each(self.rules, *candidates, slots[None], np.empty(1), exposure)
        return exposure[0]
