"""The env that a factory trains on, single or vector, which counts its steps."""

import inspect
from typing import Any

import gymnasium as gym
from gymnasium.vector import AutoresetMode

from rankgym._core.checks import check_choice, check_count, require
from rankgym.envs.single import RankingConstraintEnv
from rankgym.envs.vector import RankingConstraintVectorEnv
from rankgym.evaluation.benchmark.tracks import on_track
from rankgym.evaluation.policies import gets_dev_env
from rankgym.tasks.task import Task

_VECTOR_SETTINGS = {"num_envs", "vector", "autoreset_mode"}


class _CountedEnv(gym.Wrapper):
    steps = 0

    def step(self, action: Any) -> Any:
        self.steps += 1
        return self.env.step(action)

    def __getattr__(self, name: str) -> Any:
        """It stands for the bare env."""
        return getattr(object.__getattribute__(self, "env"), name)


class _CountedVectorEnv(gym.vector.VectorWrapper):
    steps = 0

    def step(self, actions: Any) -> Any:
        self.steps += self.num_envs
        return self.env.step(actions)


def vector_settings(found: Any, settings: dict[str, Any]) -> dict[str, Any]:
    """The settings that ask for a vector env. One that the factory itself names is its own."""
    if not gets_dev_env(found, settings):
        return {}
    own = inspect.signature(found).parameters
    asked = {name: settings[name] for name in _VECTOR_SETTINGS & set(settings) - set(own)}
    if asked and "num_envs" in settings:
        asked["num_envs"] = settings["num_envs"]
    check_count("num_envs", asked.get("num_envs", 1))
    check_choice("vector", asked.get("vector", "gymnasium"), ("gymnasium", "sb3"))
    if asked.get("vector") == "sb3":
        require("stable_baselines3", "rl")
    modes = ["SameStep"] if asked.get("vector") == "sb3" else [each.value for each in AutoresetMode]
    check_choice("autoreset_mode", asked.get("autoreset_mode", modes[0]), modes)
    return asked


def counted_env(
    task: Task, options: dict[str, Any], found: Any, settings: dict[str, Any], track: str
) -> tuple[Any, dict[str, Any]]:
    """The train env, whose `steps` counts every sub-env's, and the settings left for `found`."""
    asked = vector_settings(found, settings)
    if not asked:
        return _CountedEnv(on_track(RankingConstraintEnv(task=task, **options), track)), settings
    own, count = inspect.signature(found).parameters, asked.get("num_envs", 1)
    rest = {name: value for name, value in settings.items() if name not in asked or name in own}
    if asked.get("vector") == "sb3":
        return _counted_vec_env(task, count, options, track), rest
    mode = asked.get("autoreset_mode", AutoresetMode.NEXT_STEP)
    envs = RankingConstraintVectorEnv(count, mode, task=task, **options)
    return _CountedVectorEnv(on_track(envs, track)), rest


def _counted_vec_env(task: Task, count: int, options: dict[str, Any], track: str) -> Any:
    from rankgym.envs.sb3 import RankingVecEnv  # It imports torch.

    class CountedVecEnv(RankingVecEnv):
        steps = 0

        def step_wait(self) -> Any:
            self.steps += self.num_envs
            return super().step_wait()

    envs = CountedVecEnv(task, count, **options)
    envs.vector = envs.shared = on_track(envs.vector, track)
    return envs
