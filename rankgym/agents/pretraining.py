"""Training the network that `pretrained` ships, on generated problems and on no named task."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from rankgym._core.progress import progress
from rankgym.agents.agent import layers_of
from rankgym.agents.episodes import TrainingEpisodes
from rankgym.agents.training import new_model, one_thread
from rankgym.agents.vec_env import SubEnvs
from rankgym.controllers.network import Layers, NetworkController
from rankgym.envs.single import RankingConstraintEnv
from rankgym.recipes import Recipe
from rankgym.tasks.build import build_task
from rankgym.tasks.random_problems import random_problem

_STEPS_PER_UPDATE = 32
_FIRST_SEED = 1_000_000  # Far from the problems that controllers are tested on.
_NUM_ENVS, _EPISODES = 12, 16
_REMEMBERED_STEPS, _USUAL_REWARD, _SMALLEST_SIZE = 500, 0.02, 2e-3


def pretrain(problems: int, samples: int, seed: int) -> Layers:
    """PPO's default recipe, on so many generated `problems` at once, for so many `samples`."""
    with one_thread():
        batches = map(generated_episodes, progress(range(problems), "generating", "problem"))
        envs = SubEnvs(list(batches))
        recipe = Recipe(hyperparameters={"n_steps": _STEPS_PER_UPDATE, "batch_size": envs.num_envs})
        model = new_model(envs, recipe, seed)
        ticks = progress(
            range(samples // envs.num_envs + _STEPS_PER_UPDATE + 1), "training", "step"
        )
        model.learn(samples, lambda *_: next(ticks, None) is not None)
    return layers_of(model)


class _EvenedEpisodes(TrainingEpisodes):
    """Scales its rewards by their running size, so that no problem drowns the others."""

    steps, mean_square = 0, 0.0

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, ...]:
        features, rewards, *ends = super().step(actions)
        self.steps = min(self.steps + 1, _REMEMBERED_STEPS)
        self.mean_square += (np.mean(rewards**2) - self.mean_square) / self.steps
        return features, rewards * _USUAL_REWARD / (self.mean_square**0.5 + _SMALLEST_SIZE), *ends


def generated_episodes(index: int) -> TrainingEpisodes:
    """One in five problems is a log of calendar days; the others are matrices that drift."""
    seed = _FIRST_SEED + index
    rng = np.random.default_rng([seed, 1])
    keywords = random_problem(seed) if index % 5 else _random_log(rng)
    task = build_task(**keywords)
    if index % 8:  # Mostly, the targets are meant to be met.
        task = task.with_cost(task.price_unit * 10 ** rng.uniform(0.7, 2.5))
    player = NetworkController(RankingConstraintEnv(task=task))
    return _EvenedEpisodes(task, player, _NUM_ENVS, seed, _EPISODES, drift=True)


def _random_log(rng: np.random.Generator) -> dict[str, Any]:
    """Days of unequal traffic, on which each user may make several requests in a row."""
    days, sellers, listed, burst = 30, rng.integers(4, 12), rng.integers(8, 25), rng.choice([1, 6])
    usual = np.exp(rng.uniform(np.log(40), np.log(300)))
    users = 1 + rng.poisson(usual / burst * rng.lognormal(0, rng.uniform(0.1, 0.5), days))
    peak = rng.uniform(1, 3, 2)
    arrivals = np.repeat(np.arange(days), users) + 0.99 * rng.beta(peak[0], peak[1], users.sum())
    user = np.repeat(np.arange(len(arrivals)), rng.geometric(1 / burst, len(arrivals)))
    seconds = 86_400 * arrivals[user] + rng.uniform(0, 600, len(user))
    seller = rng.integers(sellers, size=(len(user), listed))
    liking = rng.normal(0, 0.3, sellers) + rng.normal(0, 0.5, (len(arrivals), sellers))
    log = {
        "request": np.arange(len(user)).repeat(listed),
        "time": pd.Timestamp("2024-01-01") + pd.to_timedelta(seconds.repeat(listed), "s"),
        "item": np.tile(np.arange(listed), len(user)),
        "seller": seller.ravel(),
        "score": expit(liking[user[:, None], seller] + rng.normal(-1, 0.6, seller.shape)).ravel(),
    }
    keywords = {"data": pd.DataFrame(log), "groups": "seller", "period": "day"}
    keywords |= {"cutoff": int(listed // rng.integers(3, 7) + 1)}
    keywords |= {"exposure": str(rng.choice(["reciprocal", "impressions"]))}
    boost = {str(name): rng.uniform(1.1, 1.7) for name in range(rng.integers(1, sellers // 3 + 1))}
    if rng.random() < 0.4:
        return keywords | {"boost": boost}
    usual_day = build_task(**keywords, boost=boost).problem
    return keywords | {"targets": dict(zip(usual_day.names, usual_day.targets, strict=True))}
