"""`oracle`: sees the whole episode, and solves it exactly over lotteries."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rankgym._core.progress import progress
from rankgym.controllers.base import Hindsight
from rankgym.controllers.decisions import Lottery
from rankgym.envs.episodes import Episode
from rankgym.envs.optimum import Played, optimum, plans_for
from rankgym.envs.options import EnvOptions, Goals
from rankgym.situation import Situation
from rankgym.solvers.lists import request_at
from rankgym.solvers.lotteries import put_best_first
from rankgym.solvers.plan import Plan
from rankgym.tasks.task import Task


class _Course(NamedTuple):
    """The plan for the period that is being played."""

    episode: Episode
    period: int
    plan: Plan
    places: np.ndarray  # (T,), each step's request in the plan
    due: np.ndarray  # (T, m), the exposure after each step from which the plan meets the targets


class Oracle(Hindsight):
    """The best lottery for each request, knowing all of the episode's and their true relevance."""

    _course: _Course | None = None

    def results(
        self, task: Task, options: EnvOptions, episodes: Sequence[Episode], traced: int
    ) -> list[Played]:
        listed = progress(list(enumerate(episodes)), "the oracle", "episode")
        return [optimum(task, options.split, each, index < traced) for index, each in listed]

    def act(self, situation: Situation, memory: np.ndarray, deterministic: bool) -> Lottery:
        """Under churn it draws a ranking itself: the env would judge a matrix by its mean nDCG."""
        lottery = self.decide(situation, memory)
        if deterministic or not self.problem.churn:
            return lottery
        drawn = self.rng.choice(len(chances := lottery.probabilities[0]), p=chances)
        return Lottery(lottery.rankings[:, [drawn]], np.ones((1, 1)), lottery.prices)

    def decide(self, situation: Situation, memory: np.ndarray) -> Lottery:
        spec, done = self.problem.spec, self.running_step(situation)
        step = situation.step[0] if self.problem.season else done
        _, _, plan, places, due = self._follow(int(situation.period[0]))
        rankings, chances = plan.lottery(places[step], self.problem.n_items)
        candidates = request_at(plan.lists, places[step], self.problem.n_items)
        need = due[step] - situation.exposure[0]
        put_best_first(
            spec, candidates, need, self.env.dynamics.world.accounts.cost[0], rankings, chances
        )
        # In a season, other groups than planned may have left.
        last = np.argsort(situation.relevance[0, rankings] == -np.inf, kind="stable")
        return Lottery(
            np.take_along_axis(rankings, last, 1)[None], chances[None], plan.prices[None]
        )

    def _follow(self, period: int) -> _Course:
        task, split, dynamics = self.env.task, self.env.options.split, self.env.dynamics
        course, episode, accounts = self._course, dynamics.episodes[0], dynamics.world.accounts
        if course and course.episode is episode and course.period == period:
            return course
        goals = Goals(accounts.amounts[0], accounts.cost[0])
        plan, places = plans_for(task, split, episode, goals)[period]
        exposure = plan.outcome()[1][places]
        to_go = exposure.sum(axis=0) - exposure.cumsum(axis=0)
        targets = task.targets_for(split, episode.periods()[period])
        targets += goals.amounts - task.problem.spec.amounts
        self._course = _Course(episode, period, plan, places, targets - to_go)
        return self._course
