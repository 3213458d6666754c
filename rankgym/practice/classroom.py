"""A batch of training episodes on one task, seen as one small env for each constraint or item."""

from dataclasses import replace

import numpy as np

from rankgym.compiled import record
from rankgym.controllers.network import NetworkController
from rankgym.policies.actions import RANKINGS, as_action
from rankgym.practice.credit import write_losses
from rankgym.practice.drift import with_drift
from rankgym.progress import progress
from rankgym.situations.situation import Situation
from rankgym.tasks.task import Task
from rankgym.world.dynamics import Dynamics
from rankgym.world.episodes import Episode, distinct_episodes, draw_episodes
from rankgym.world.optimum import plans_for
from rankgym.world.options import Options
from rankgym.world.state import observe

_WORK, _FEWEST_EPISODES, _MOST_EPISODES = 1e8, 6, 384
_FEW_PERIODS, _LONGEST, _SHORTENED = 8, 600, 400
_HIGHEST_COST = 20  # In units above the price. At the full cost, one miss would drown all else.
_REWARD_SCALE = 0.1  # Keeps an episode's return within reach of a new value function.


class Classroom:
    """Plays episodes of the train split, each solved in hindsight once and then dealt again.

    Args:
        task: In a season, each period is practised on its own.
        player: Gives the features, and turns actions into rankings. Its network is not used.
        seats: About how many constraints, or items, to play at once.
        seed: For the episodes.
        episodes: How many to solve. By default as many as take a few seconds.
        drift: Whether to let the groups' relevance drift. By default only where too few periods
            show how periods differ.
    """

    def __init__(
        self,
        task: Task,
        player: NetworkController,
        seats: int,
        seed: int,
        episodes: int | None = None,
        drift: bool | None = None,
    ) -> None:
        if task.problem.season:
            task = replace(task, problem=replace(task.problem, season=0))
        task = _shortened(task)
        self.rng, episodes = np.random.default_rng(seed), episodes or _affordable_episodes(task)
        if drift is None:
            drift = task.temporal and task.periods("train") < _FEW_PERIODS
        if drift and not task.problem.calendar:
            task = with_drift(task, episodes, self.rng)
        self.task, self.seed = task, seed
        self.player, problem = player.changed(problem=task.problem), task.problem
        curves, self.by_item = player.pacer.curves, player.pacer.by_item
        self.members = np.arange(problem.n_items if self.by_item else problem.n_constraints)
        if self.by_item and not problem.listed:
            self.members = np.flatnonzero(problem.layout.groups[:, 0] >= 0)
        count = max(1, round(seats / len(self.members)))
        self.seats, self.scales = count * len(self.members), curves.units * curves.noises
        self.slack = curves.units * (0.3 if self.by_item else 0.0)
        self.dynamics = Dynamics(task, Options(action="ranking"), count)
        self.pool = _solved_episodes(task, episodes, seed)
        self.hindsight = np.zeros((count, problem.n_constraints))
        self.foreseen = np.zeros(self.hindsight.shape)
        # The oracle's exposure before each step, and at the end.
        self.due = np.zeros((count, self.dynamics.world.rows.shape[1] + 1, problem.n_constraints))
        self.memories = [
            np.zeros((count, place.stop - place.start)) for place in self.player.memory_places
        ]

    def reset(self, seed: int | None = None) -> np.ndarray:
        """Begin at random steps, as the oracle stood. In lockstep, a batch would hold one phase."""
        world = self.dynamics.world
        if seed is not None:
            self.rng = np.random.default_rng([self.seed, seed])
        self._deal(np.arange(len(world.steps)))
        world.steps[:] = self.rng.integers(world.ends[:, 0])
        for env, steps in enumerate(world.steps if len(world.supply) else ()):
            world.supplied[env] = world.supply[world.rows[env, :steps]].sum()
        world.gathered[:, 0], self.foreseen[:] = self._due_now(), 0.0
        observe(world)
        return self._look()

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, ...]:
        """Each seat's next features, its reward, and whether it ended; then those seats' last."""
        world, count = self.dynamics.world, len(self.hindsight)
        chosen = np.zeros(self.view.features.shape[:2])
        chosen[:, self.members] = actions.reshape(count, -1)
        decision = self.player.decision_for(world.situation, self.memories[0], self.view, chosen)
        rankings = as_action(decision, RANKINGS, world.rules, world.situation, None)
        losses = np.empty(self.hindsight.shape)
        prices = decision.prices
        assert prices is not None
        write_losses(world, self.hindsight, prices, self.slack, rankings, losses)
        self.dynamics.step(rankings, (count,), "ranking")
        ended = world.over.copy()
        foreseen = self._foreseen_losses() * ~ended[:, None]
        losses, self.foreseen = losses + foreseen - self.foreseen, foreseen
        last = np.empty((0, self.view.features.shape[2]), np.float32)
        if len(envs := np.flatnonzero(ended)):
            last = self._last_features(envs)
            losses[envs] += self._closing_losses(envs)
            self._deal(envs)
        rewards = self._by_seat(-_REWARD_SCALE * losses / self.scales)
        return self._look(), rewards, ended.repeat(len(self.members)), last

    def _last_features(self, envs: np.ndarray) -> np.ndarray:
        world = self.dynamics.world
        parts = (getattr(world.situation, name) for name in Situation._fields)
        ended = record(Situation(*(each[envs % len(each)] for each in parts)))
        view = self.player.pacer.look(world.rules, ended, self.memories[0][envs])
        return view.features[:, self.members].reshape(-1, view.features.shape[2])

    def _foreseen_losses(self) -> np.ndarray:
        """What catching up with the oracle will cost, if the curve is straight from here on.

        Charging the change in this at each step, and refunding it at the end, moves the penalty to
        the step that caused it.
        """
        world, curves = self.dynamics.world, self.player.pacer.curves
        left = np.maximum(world.ends - world.steps[:, None], 1)
        stiffness, behind = (
            curves.units / curves.noises / left,
            self._due_now() - world.gathered[:, 0],
        )
        extra = np.clip(stiffness * behind, -self.hindsight, self._cost() - self.hindsight)
        return (self.hindsight > 0) * extra * (behind - extra / stiffness / 2)

    def _closing_losses(self, envs: np.ndarray) -> np.ndarray:
        world, prices = self.dynamics.world, self.hindsight[envs]
        targets = world.amounts[envs] + np.outer(world.supplied[envs], world.rules.shares)
        short = targets - world.gathered[envs, 0]
        return self._cost()[envs] * np.maximum(short, 0) - prices * short

    def _cost(self) -> np.ndarray:
        highest = self.hindsight + _HIGHEST_COST * self.player.pacer.curves.units
        return np.minimum(self.dynamics.world.cost, highest)

    def _due_now(self) -> np.ndarray:
        return self.due[np.arange(len(self.due)), self.dynamics.world.steps]

    def _by_seat(self, rewards: np.ndarray) -> np.ndarray:
        """An item has the rewards of its constraints; a slot of a list, the mean of all."""
        if not self.by_item:
            return rewards.ravel()
        if self.task.problem.listed:
            return rewards.mean(axis=1).repeat(len(self.members))
        groups = self.task.problem.layout.groups[self.members]
        return (rewards[:, groups] * (groups >= 0)).sum(axis=2).ravel()

    def _look(self) -> np.ndarray:
        world, (own, *others) = self.dynamics.world, self.memories
        for adapter, memory in zip(self.player.adapters, others, strict=True):
            adapter.adapt(world.rules, world.situation, memory)
        self.view = self.player.pacer.look(world.rules, world.situation, own)
        return self.view.features[:, self.members].reshape(self.seats, -1)

    def _deal(self, envs: np.ndarray) -> None:
        episodes = []
        for env in envs:
            rows, self.hindsight[env], exposure = self.pool[self.rng.integers(len(self.pool))]
            order = np.arange(len(rows)) if self.task.temporal else self.rng.permutation(len(rows))
            self.due[env, 1 : len(rows) + 1] = exposure[order].cumsum(axis=0)
            episodes.append(Episode(rows[order], (len(rows),), int(self.rng.integers(2**63))))
        for memory, place in zip(self.memories, self.player.memory_places, strict=True):
            memory[envs] = self.player.blank_memory()[place]
        self.dynamics.start(episodes, envs)


def _shortened(task: Task) -> Task:
    """Long periods give few endings to learn from, and the features hold at any length."""
    problem, train = task.problem, task.requests["train"]
    if problem.calendar or problem.horizon <= _LONGEST:
        return task
    if task.temporal:
        steps = np.arange(_SHORTENED) * problem.horizon // _SHORTENED
        rows = task.period_starts("train")[:-1, None] + steps
        train = replace(train.take(rows.ravel()), periods=np.arange(0, rows.size + 1, _SHORTENED))
    targets = problem.targets * _SHORTENED / problem.horizon
    problem = replace(problem, horizon=_SHORTENED, targets=targets)
    return replace(task, problem=problem, requests={"train": train})


def _affordable_episodes(task: Task) -> int:
    problem = task.problem
    effort = problem.horizon * (problem.n_items + 20) * (10 + 4 * problem.n_constraints)
    return int(np.clip(_WORK / effort, _FEWEST_EPISODES, _MOST_EPISODES))


def _solved_episodes(task: Task, count: int, seed: int) -> list[tuple[np.ndarray, ...]]:
    """The recorded periods, then resampled ones: the rows, the prices, the oracle's exposure."""
    recorded = distinct_episodes(task, "train", False, count) if task.temporal else 0
    episodes = draw_episodes(task, "train", False, recorded, seed)
    episodes += draw_episodes(task, "train", True, count - recorded, seed)
    solved: list[tuple[np.ndarray, ...]] = []
    for episode in progress(episodes, "solving in hindsight", "episode"):
        ((plan, places),) = plans_for(task, "train", episode)
        solved.append((episode.rows, plan.prices, plan.outcome()[1][places]))
    return solved
