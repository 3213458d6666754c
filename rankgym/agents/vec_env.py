"""Stable-Baselines3 envs in which one network is shared by all constraints, or by all items."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn

from rankgym._core.checks import check_count
from rankgym.agents.agent import Agent, aids_on
from rankgym.agents.episodes import TrainingEpisodes
from rankgym.controllers.outside_policies import check_same_observations
from rankgym.envs.features import LARGEST_FEATURE
from rankgym.envs.sb3 import BatchedVecEnv
from rankgym.envs.single import RankingConstraintEnv
from rankgym.envs.vector import unwrap


class SubEnvs(BatchedVecEnv):
    """Batches of training episodes, in which each constraint or item has a one-number action."""

    def __init__(self, batches: Sequence[TrainingEpisodes]) -> None:
        self.batches, sizes = batches, [batch.num_envs for batch in batches]
        self._firsts, size = np.cumsum(sizes)[:-1], batches[0].player.pacer.n_features
        features = gym.spaces.Box(-LARGEST_FEATURE, LARGEST_FEATURE, (size,), np.float32)
        self.render_mode = None
        super().__init__(self, sum(sizes), features, gym.spaces.Box(-1, 1, (1,), np.float32))

    def reset(self) -> np.ndarray:
        if any(self._options):
            raise ValueError("these sub-envs share their episodes, so they take no reset options")
        seeds = [seed for seed in self._seeds if seed is not None]
        self._reset_seeds()
        self.reset_infos = [{} for _ in range(self.num_envs)]
        return np.concatenate([batch.reset(seeds[0] if seeds else None) for batch in self.batches])

    def step_wait(self) -> VecEnvStepReturn:
        batches = zip(self.batches, np.split(self._actions, self._firsts), strict=True)
        results = [batch.step(actions) for batch, actions in batches]
        features, rewards, ended, last = map(np.concatenate, zip(*results, strict=True))
        infos: list[dict[str, Any]] = [{"TimeLimit.truncated": False} for _ in range(self.num_envs)]
        for env, final in zip(np.flatnonzero(ended).tolist(), last, strict=True):
            infos[env]["terminal_observation"] = final
        return features, rewards.astype(np.float32), ended, infos


class SharedVecEnv(SubEnvs):
    """The env that `rankgym.train` learns on, for your own `MlpPolicy`.

    Each constraint of each episode is a sub-env, with its features as the observation, one number
    as the action, and its share of the regret as the reward.

    Args:
        task: A task's name or file, or an env.
        action: "prices"; or "scores", where each item that has a group is a sub-env, and the
            ranking is a plain sort.
        seats: About how many sub-envs.
        seed: Chooses the training episodes.
        drift: As for an env. By default under a calendar, and with fewer than eight periods.
        early_blame: Charge for falling behind the oracle at once, and refund that at the end.
        shorten: Play a period of over 600 requests as one of 400.
        **keywords: `gym.make`'s keywords that define a task.
    """

    def __init__(
        self,
        task: Any = None,
        action: str = "prices",
        seats: int = 512,
        seed: int = 0,
        *,
        drift: bool | None = None,
        early_blame: bool = True,
        shorten: bool = True,
        **keywords: Any,
    ) -> None:
        check_count("seats", seats)
        task = unwrap(task).task if hasattr(task, "unwrapped") else task
        self.dev = RankingConstraintEnv(task=task, split="dev", **keywords)
        self.player = Agent(self.dev, seed, action=action)
        aids = drift, early_blame, shorten
        super().__init__([TrainingEpisodes(self.dev.task, self.player, seats, seed, None, *aids)])
        self.members = len(self.batches[0].members)  # The sub-envs that share an episode.

    def as_agent(self, model: Any) -> Agent:
        """A `model` that was trained here, as a policy for the plain task and for any other."""
        check_same_observations(model, self.observation_space)
        aids = ["SharedVecEnv", "reward=regret", "observation=features", "resample=True"]
        record = {
            "algo": type(model).__name__.lower(),
            "options": {"action": self.player.params["action"]},
            "aids": aids + self.batches[0].aids + aids_on(self.player.problem),
            "steps": model.num_timesteps // self.members,
            "best_at": model.num_timesteps // self.members,
            "task": None,
        }
        return self.player.changed(model=model, params=self.player.params | record)
