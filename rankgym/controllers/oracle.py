"""`oracle`: sees the whole episode, and solves it exactly over lotteries."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rankgym.policies.hindsight import Hindsight
from rankgym.policies.protocol import Lottery
from rankgym.progress import progress
from rankgym.situations.situation import Situation
from rankgym.solvers.lists import request_at
from rankgym.solvers.members import put_best_first, write_members
from rankgym.solvers.plan import Plan
from rankgym.tasks.task import Task
from rankgym.world.episodes import Episode
from rankgym.world.goals import Goals
from rankgym.world.optimum import Played, optimum, plans_for
from rankgym.world.options import Options


class _Course(NamedTuple):
    """The plan for the period that is being played."""

    episode: Episode
    period: int
    plan: Plan
    places: np.ndarray  # (T,), each step's request in the plan
    due: (
        np.ndarray
    )  # (T, m), the exposure to have after each step, for the rest to meet the targets


class Oracle(Hindsight):
    """The best lottery for each request, knowing all of the episode's and their true relevance."""

    _course: _Course | None = None

    def results(
        self, task: Task, options: Options, episodes: Sequence[Episode], traced: int
    ) -> list[Played]:
        listed = progress(list(enumerate(episodes)), "the oracle", "episode")
        return [optimum(task, options.split, each, index < traced) for index, each in listed]

    def decide(self, situation: Situation, memory: np.ndarray) -> Lottery:
        self.running_step(situation)
        rules, step = self.problem.rules, situation.step[0]
        _, _, plan, places, due = self._follow(int(situation.period[0]))
        prices, probabilities = plan.lottery(places[step])
        rankings = np.empty((len(prices), self.problem.n_items), np.int64)
        chances, need = np.empty(len(prices)), due[step] - situation.exposure[0]
        candidates = request_at(plan.lists, places[step], self.problem.n_items)
        write_members(rules, candidates, prices, probabilities, rankings, chances)
        put_best_first(rules, candidates, need, self.env.dynamics.world.cost[0], rankings, chances)
        # In a season, other groups than planned may have left.
        last = np.argsort(situation.relevance[0, rankings] == -np.inf, kind="stable")
        return Lottery(
            np.take_along_axis(rankings, last, 1)[None], chances[None], plan.prices[None]
        )

    def _follow(self, period: int) -> _Course:
        world, task, split = self.env.dynamics.world, self.env.task, self.env.options.split
        course, episode = self._course, self.env.dynamics.episodes[0]
        if course and course.episode is episode and course.period == period:
            return course
        plan, places = plans_for(task, split, episode, Goals(world.amounts[0], world.cost[0]))[
            period
        ]
        exposure = plan.outcome()[1][places]
        to_go = exposure.sum(axis=0) - exposure.cumsum(axis=0)
        targets = task.targets_for(split, episode.periods()[period])
        targets += world.amounts[0] - task.problem.rules.amounts
        self._course = _Course(episode, period, plan, places, targets - to_go)
        return self._course
