"""The recipe's training episodes, seen as one small sub-env for each constraint or item.

Their reward is the env's `reward="regret"`, which holds almost none of the requests' noise. Here it
is shared out among the constraints, and each part is charged at the step that caused it.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from rankgym._core.jit import compiled, record
from rankgym._core.progress import progress
from rankgym.controllers.decisions import RANKINGS, as_action
from rankgym.controllers.finish import LONGEST_IN_TRAINING
from rankgym.controllers.network import NetworkController
from rankgym.envs.accounting import target_of
from rankgym.envs.drift import drifting, needs_drift
from rankgym.envs.dynamics import Dynamics
from rankgym.envs.episodes import Episode, distinct_episodes, draw_episodes
from rankgym.envs.optimum import plans_for
from rankgym.envs.options import EnvOptions
from rankgym.envs.rewards import step_reward, taken_back
from rankgym.envs.state import World, current_request
from rankgym.situation import Situation
from rankgym.solvers.objective import hinge, measure
from rankgym.solvers.ranking import best_ranking
from rankgym.tasks.task import Task

_WORK, _FEWEST_EPISODES, _MOST_EPISODES = 1e8, 6, 384
_SHORTENED = 400
_REWARD_SCALE = 0.1  # Keeps an episode's return within reach of a new value function.


class TrainingEpisodes:
    """Plays episodes of the train split, each solved in hindsight once and then played many times.

    Args:
        task: In a season, each period is played on its own. Churn and fatigue are left out.
        player: Gives the features, and turns actions into rankings. Its network is not used.
        num_envs: About how many constraints, or items, to play at once.
        seed: For the episodes.
        episodes: How many to solve. By default as many as take a few seconds.
        drift: As for an env. By default, where the task `needs_drift`.
        early_blame: Whether falling behind the oracle is charged when it happens.
        shorten: Whether a long period is played as a shorter one.
    """

    # In units above the price. At the full cost one miss would drown all else; the finish pays it.
    highest_cost = 20.0

    def __init__(
        self,
        task: Task,
        player: NetworkController,
        num_envs: int,
        seed: int,
        episodes: int | None = None,
        drift: bool | None = None,
        early_blame: bool = True,
        shorten: bool = True,
    ) -> None:
        if task.problem.season:
            task = replace(task, problem=replace(task.problem, season=0))
        plain = task.without_reactions
        task = _shortened(plain) if shorten else plain
        drift = needs_drift(task) if drift is None else drift
        used = {"drift": drift, "early_blame": early_blame, "shorten": task is not plain}
        self.aids, self.early_blame = [f"{name}=True" for name in used if used[name]], early_blame
        self.rng, episodes = np.random.default_rng(seed), episodes or _affordable_episodes(task)
        task = drifting(task, episodes, seed) if drift else task
        self.task, self.seed = task, seed
        self.player, problem = player.changed(problem=task.problem), task.problem
        curves, self.by_item = player.pacer.curves, player.pacer.by_item
        self.members = np.arange(problem.n_items if self.by_item else problem.n_constraints)
        if self.by_item and not problem.listed:
            self.members = np.flatnonzero(problem.layout.groups[:, 0] >= 0)
        count = max(1, round(num_envs / len(self.members)))
        self.num_envs, self.scales = count * len(self.members), curves.units * curves.noises
        self.slack = curves.units * (0.3 if self.by_item else 0.0)
        self.dynamics = Dynamics(task, EnvOptions(action="ranking", reward="regret"), count)
        self.pool = _solved_episodes(task, episodes, seed)
        self.charged_early = np.zeros((count, problem.n_constraints))
        # The oracle's exposure before each step, and at the end.
        self.due = np.zeros((count, self.dynamics.world.rows.shape[1] + 1, problem.n_constraints))
        places = self.player.memory_places
        self.memories = [np.zeros((count, place.stop - place.start)) for place in places]

    def reset(self, seed: int | None = None) -> np.ndarray:
        """Each sub-env's features.

        The first episodes start at random steps, with the exposure that the oracle had by then.
        Otherwise every episode of a batch would be at the same point of its period.
        """
        if seed is not None:
            self.rng = np.random.default_rng([self.seed, seed])
        self._start(envs := np.arange(len(self.due)))
        steps = self.rng.integers(self.dynamics.world.ends[:, 0])
        self.dynamics.skip(steps, self.due[envs, steps])
        self.charged_early[:] = 0.0
        return self._look()

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, ...]:
        """Each sub-env's next features, reward and done flag; and the ended ones' last features."""
        world = self.dynamics.world
        chosen = np.zeros(self.view.features.shape[:2])
        chosen[:, self.members] = actions.reshape(len(chosen), -1)
        decision = self.player.decision_for(world.situation, self.memories[0], self.view, chosen)
        rankings = as_action(decision, RANKINGS, world.spec, world.situation, None)
        losses = np.zeros(self.charged_early.shape)
        _share_step_losses(world, decision.prices, self.slack, rankings, losses)
        self.dynamics.step(rankings, "ranking")
        ended, cost = world.over.copy(), self._capped_cost()
        early = self._cost_of_catching_up(cost) * ~ended[:, None] * self.early_blame
        losses, self.charged_early = losses + early - self.charged_early, early
        last = np.empty((0, self.view.features.shape[2]), np.float32)
        if len(envs := np.flatnonzero(ended)):
            last = self._last_features(envs)
            _add_closing_losses(world, cost, losses)
            self._start(envs)
        rewards = self._by_sub_env(-_REWARD_SCALE * losses / self.scales)
        return self._look(), rewards, ended.repeat(len(self.members)), last

    def _capped_cost(self) -> np.ndarray:
        world = self.dynamics.world
        highest = world.reward_prices[:, 0] + self.highest_cost * self.player.pacer.curves.units
        return np.minimum(world.accounts.cost, highest)

    def _cost_of_catching_up(self, cost: np.ndarray) -> np.ndarray:
        """What reaching the oracle's exposure will cost, if the curve is straight from here on.

        Charging the change in this at each step, and refunding it at the end, moves the penalty to
        the step that caused it.
        """
        world, curves = self.dynamics.world, self.player.pacer.curves
        hindsight = world.reward_prices[:, 0]
        left = np.maximum(world.ends - world.steps[:, None], 1)
        behind = self.due[np.arange(len(self.due)), world.steps] - world.accounts.exposure
        slope = curves.units / curves.noises / left  # The rise in price for each unit behind.
        extra = np.clip(slope * behind, -hindsight, cost - hindsight)
        return (hindsight > 0) * extra * (behind - extra / slope / 2)

    def _by_sub_env(self, rewards: np.ndarray) -> np.ndarray:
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
            adapter.adapt(world.spec, self.dynamics.situation, memory)
        self.view = self.player.pacer.look(world.spec, world.situation, own)
        return self.view.features[:, self.members].reshape(self.num_envs, -1)

    def _last_features(self, envs: np.ndarray) -> np.ndarray:
        world = self.dynamics.world
        parts = (getattr(world.situation, name) for name in Situation._fields)
        ended = record(Situation(*(each[envs % len(each)] for each in parts)))
        view = self.player.pacer.look(world.spec, ended, self.memories[0][envs])
        return view.features[:, self.members].reshape(-1, view.features.shape[2])

    def _start(self, envs: np.ndarray) -> None:
        episodes = []
        for env in envs:
            rows, exposure = self.pool[self.rng.integers(len(self.pool))]
            order = np.arange(len(rows)) if self.task.temporal else self.rng.permutation(len(rows))
            self.due[env, 1 : len(rows) + 1] = exposure[order].cumsum(axis=0)
            episodes.append(Episode(rows[order], (len(rows),), int(self.rng.integers(2**63))))
        for memory, place in zip(self.memories, self.player.memory_places, strict=True):
            memory[envs] = self.player.blank_memory()[place]
        self.dynamics.start(episodes, envs)


@compiled
def _share_step_losses(
    world: World, prices: Any, slack: np.ndarray, rankings: np.ndarray, losses: np.ndarray
) -> None:
    """Write each constraint's share of the regret that `rankings` are about to add.

    It is in proportion to its price's error, plus `slack`, times its exposure's error.
    """
    spec, m = world.spec, losses.shape[1]
    best, exposure, ideal = np.empty(rankings.shape[1], np.int64), np.empty(m), np.empty(m)
    for env in range(len(rankings)):
        truth, hindsight = current_request(world, world.truth, env), world.reward_prices[env, 0]
        best_ranking(spec, truth, hindsight, best)
        measure(spec, truth, best, ideal)
        loss = -step_reward(world, env, measure(spec, truth, rankings[env], exposure), exposure)
        blame = 1e-300
        for j in range(m):
            error = abs(prices[env, j] - hindsight[j]) + slack[j]
            losses[env, j] = error * abs(ideal[j] - exposure[j])
            blame += losses[env, j]
        for j in range(m):
            losses[env, j] *= loss / blame


@compiled
def _add_closing_losses(world: World, cost: np.ndarray, losses: np.ndarray) -> None:
    """Add each constraint's part of an ended episode's last reward, at this `cost`."""
    accounts = world.accounts
    for env in range(len(losses)):
        for j in range(losses.shape[1] if world.over[env] else 0):
            charge = hinge(cost[env, j], target_of(accounts, env, j), accounts.exposure[env, j])
            losses[env, j] += charge - taken_back(world, env, j)


def _shortened(task: Task) -> Task:
    """Long periods give few endings to learn from, and the features hold at any length."""
    problem, train = task.problem, task.requests["train"]
    if problem.calendar or problem.horizon <= LONGEST_IN_TRAINING:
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
    """The recorded periods, then resampled ones: each one's rows, and the oracle's exposure."""
    recorded = distinct_episodes(task, "train", False, count) if task.temporal else 0
    episodes = draw_episodes(task, "train", False, recorded, seed)
    episodes += draw_episodes(task, "train", True, count - recorded, seed)
    solved: list[tuple[np.ndarray, ...]] = []
    for episode in progress(episodes, "solving in hindsight", "episode"):
        ((plan, places),) = plans_for(task, "train", episode)
        solved.append((episode.rows, plan.outcome()[1][places]))
    return solved
