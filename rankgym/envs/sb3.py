"""The native Stable-Baselines3 vector env. Importing this imports torch."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices, VecEnvStepReturn

from rankgym.envs.vector import RankingConstraintVectorEnv


class BatchedVecEnv(VecEnv):
    """A `VecEnv` whose sub-envs are the rows of one batch, and share the attributes of `shared`."""

    def __init__(self, shared: Any, num_envs: int, *spaces: gym.Space[Any]) -> None:
        self.shared, self.num_envs = shared, num_envs
        super().__init__(num_envs, *spaces)

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def close(self) -> None:
        pass

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        holder = self if attr_name in ("observation_space", "action_space") else self.shared
        return [getattr(holder, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        if len(set(self._get_indices(indices))) != self.num_envs:
            raise ValueError("the envs share their attributes, so set them on all at once")
        setattr(self.shared, attr_name, value)

    def env_method(self, method_name: str, *args: Any, **kwargs: Any) -> list[Any]:
        raise AttributeError(f"there are no separate envs to call {method_name} on")

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]


class RankingVecEnv(BatchedVecEnv):
    """The vector env as a Stable-Baselines3 `VecEnv`.

    Args:
        task: A task's name, id or TOML file. None if the keywords give the data.
        num_envs: How many sub-envs.
        **keywords: Those of `RankingConstraintEnv`, such as `action="prices"`.
    """

    def __init__(self, task: Any = None, num_envs: int = 1, **keywords: Any) -> None:
        if keywords.get("reward") == "vector":
            raise ValueError("Stable-Baselines3 needs one number as a reward, not reward='vector'")
        self.vector = vector = RankingConstraintVectorEnv(
            num_envs, AutoresetMode.SAME_STEP, task=task, **keywords
        )
        self.problem = vector.problem
        spaces = vector.single_observation_space, vector.single_action_space
        super().__init__(vector, num_envs, *spaces)

    def reset(self) -> np.ndarray:
        if any(self._options):  # Each sub-env has options of its own.
            for env, options in enumerate(self._options):
                mask = {"reset_mask": np.arange(self.num_envs) == env}
                observations, infos = self.vector.reset(seed=self._seeds, options=options | mask)
        else:
            observations, infos = self.vector.reset(seed=self._seeds)
        self.reset_infos = _by_env(infos)
        self._reset_seeds()
        self._reset_options()
        return observations

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, dones, _, batched = self.vector.step(self._actions)
        infos = _by_env(batched)
        if "final_info" in batched:
            finals = _by_env(batched["final_info"])
            for env in np.flatnonzero(dones):
                self.reset_infos[env] = infos[env]
                infos[env] = finals[env] | {"terminal_observation": batched["final_obs"][env]}
                infos[env]["targets_met"] = batched["final_info"]["targets_met"][env]
        return observations, rewards.astype(np.float32), dones, infos

    def get_images(self) -> tuple[Any, ...]:
        return self.vector.render()

    def env_method(
        self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any
    ) -> list[Any]:
        if method_name != "render":
            return super().env_method(method_name)
        frames = self.vector.render()
        return [frames[env] for env in self._get_indices(indices)]


def _by_env(infos: dict[str, np.ndarray]) -> list[dict[str, Any]]:
    columns = infos["utility"].tolist(), infos["exposure"], infos["costs"], infos["cost"].tolist()
    return [
        {
            "utility": utility,
            "exposure": exposure,
            "costs": costs,
            "cost": cost,
            "TimeLimit.truncated": False,
        }
        for utility, exposure, costs, cost in zip(*columns, strict=True)
    ]
