"""Training the network that `pretrained` ships, on generated problems and on no named task."""

from functools import cache
from typing import Any

import numpy as np

from rankgym._core.progress import progress
from rankgym.agents.agent import layers_of
from rankgym.agents.episodes import TrainingEpisodes
from rankgym.agents.evolution import Evolution, Population, Strategy
from rankgym.agents.generated import generated_task
from rankgym.agents.stages import finishing_population, finishing_scales, finishing_strategy
from rankgym.agents.training import new_model, one_thread
from rankgym.agents.vec_env import SubEnvs
from rankgym.controllers.finish import LONGEST_IN_TRAINING, first_finish
from rankgym.controllers.network import Layers, NetworkController
from rankgym.envs.correction import OPTIMISM, PRIOR
from rankgym.envs.features import FEATURES
from rankgym.envs.single import RankingConstraintEnv
from rankgym.envs.vector import RankingConstraintVectorEnv
from rankgym.recipes import Recipe
from rankgym.tasks.task import Task

_STEPS_PER_UPDATE, _NUM_ENVS, _EPISODES = 32, 12, 16
_REMEMBERED_STEPS, _USUAL_REWARD, _SMALLEST_SIZE = 500, 0.02, 2e-3
_LEARNING_RATE = 0.012  # It is small, as each generation plays one problem.
_PAIRS, _PAIRS_IF_LARGE, _LARGE = 16, 6, 4_000
_MORE_PROBLEMS = 4  # The finish solves nothing in hindsight, so it can afford so many times more.


def pretrain(problems: int, samples: int, generations: int, seed: int) -> tuple[Layers, np.ndarray]:
    """The default recipe on generated problems: its pricing network, and its finish.

    Args:
        problems: How many PPO plays at once.
        samples: For PPO.
        generations: Of evolution strategies.
        seed: For the networks and the episodes.
    """
    layers = _learn_prices(problems, samples, seed)
    return layers, _evolve_finish(layers, _MORE_PROBLEMS * problems, generations, seed)


def _learn_prices(problems: int, samples: int, seed: int) -> Layers:
    with one_thread():
        batches = map(generated_episodes, progress(range(problems), "generating", "problem"))
        envs = SubEnvs(list(batches))
        recipe = Recipe(hyperparameters={"n_steps": _STEPS_PER_UPDATE})
        model = new_model(envs, recipe, seed)
        steps = samples // envs.num_envs + _STEPS_PER_UPDATE + 1
        ticks = progress(range(steps), "training", "step")
        model.learn(samples, lambda *_: next(ticks, None) is not None)
    return layers_of(model)


def _evolve_finish(layers: Layers, problems: int, generations: int, seed: int) -> np.ndarray:
    """It plays each problem's held-out split, which its curves do not know, at the full cost."""

    @cache
    def contest(index: int) -> tuple[Population, RankingConstraintVectorEnv, np.ndarray]:
        task = generated_task(index)
        player, problem = _player(task), task.problem
        player = player.changed(learned=player.learned | {"layers": layers})
        pairs = _PAIRS_IF_LARGE if problem.horizon * problem.n_constraints > _LARGE else _PAIRS
        envs = RankingConstraintVectorEnv(
            2 * pairs, task=task, split="test", resample=not problem.calendar, action="ranking"
        )
        return finishing_population(player, task), envs, finishing_scales(player)

    (weights,) = first_finish(len(FEATURES), LONGEST_IN_TRAINING + 1, np.random.default_rng(seed))
    evolution = Evolution(weights, np.ones(len(weights)), Strategy(), seed)
    for generation in progress(range(generations), "evolving", "generation"):
        population, envs, evolution.scales = contest(generation % problems)
        clip = finishing_strategy(envs.problem).clip
        evolution.strategy = Strategy(learning_rate=_LEARNING_RATE, clip=clip)
        evolution.improve(population, envs, generation / generations)
    return evolution.weights[None].astype(np.float32)


class _EvenedEpisodes(TrainingEpisodes):
    """Scales its rewards by their running size, so that no problem drowns the others."""

    highest_cost = np.inf
    steps, mean_square = 0, 0.0

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, ...]:
        features, rewards, *ends = super().step(actions)
        self.steps = min(self.steps + 1, _REMEMBERED_STEPS)
        self.mean_square += (np.mean(rewards**2) - self.mean_square) / self.steps
        return features, rewards * _USUAL_REWARD / (self.mean_square**0.5 + _SMALLEST_SIZE), *ends


def generated_episodes(index: int) -> TrainingEpisodes:
    """The training episodes of one generated problem."""
    task = generated_task(index)
    many = task.problem.n_constraints > _NUM_ENVS
    episodes, drifts = _EPISODES // (1 + 3 * many), not task.problem.calendar
    return _EvenedEpisodes(task, _player(task), _NUM_ENVS, index, episodes, drifts)


def _player(task: Task) -> NetworkController:
    """With its settings for clicks and seasons given, since it has no network to tune them for."""
    given: dict[str, Any] = {"prior": PRIOR, "optimism": OPTIMISM} if task.problem.clicks else {}
    given |= {"cost": 30 * task.price_unit.max(), "spare": 0.0} if task.problem.season else {}
    return NetworkController(RankingConstraintEnv(task=task), **given)
