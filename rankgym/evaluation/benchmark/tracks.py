"""The benchmark's two tracks, and the envs of the model-free one."""

from typing import Any, NoReturn

import gymnasium as gym

from rankgym.controllers.base import Controller
from rankgym.controllers.model_free import ModelFree
from rankgym.envs.options import EnvOptions
from rankgym.envs.single import RankingConstraintEnv
from rankgym.envs.vector import RankingConstraintVectorEnv
from rankgym.evaluation.benchmark.suites import MODEL_FREE

_AIDS_FROM_DATA: dict[str, tuple[Any, ...]] = {
    "reward": ("dense", "regret"),
    "observation": ("features",),
    "price_scale": ("log",),
    "residual": (True,),
    "resample": (True,),
    "drift": (True,),
}
_GIVEN = ("observation_space", "action_space", "problem", "reward_space", "reward_dim")
_GIVEN_IN_BATCHES = ("num_envs", "single_observation_space", "single_action_space")


def check_model_free_options(options: EnvOptions) -> None:
    """Refuse the aids that are worked out from a task's data."""
    for name, refused in _AIDS_FROM_DATA.items():
        if (value := getattr(options, name)) in refused:
            refuse_on_model_free_track(f"{name}={value}")


def check_model_free_policy(policy: Any) -> None:
    """Refuse a controller or its class, but for the model-free network."""
    kind = policy if isinstance(policy, type) else type(policy)
    if issubclass(kind, Controller) and not isinstance(policy, ModelFree):
        refuse_on_model_free_track(f"the controller {kind.__name__}")


def refuse_on_model_free_track(what: str) -> NoReturn:
    raise ValueError(f"{what} draws on the task's data, so it belongs on the open track")


class _Closed:
    """Passes on `reset`, `step`, the spaces and the `problem`, and nothing else."""

    def __init__(self, env: Any) -> None:
        self.__env = env
        given = (name for name in (*_GIVEN, *_GIVEN_IN_BATCHES) if hasattr(env, name))
        vars(self).update({name: getattr(env, name) for name in given})
        self.metadata: dict[str, Any] = env.metadata | {"render_modes": []}

    def reset(self, *, seed: Any = None, options: Any = None) -> Any:
        if isinstance(seed, int):
            super().reset(seed=seed)  # type: ignore[misc]
        return self.__env.reset(seed=seed, options=options)

    def step(self, action: Any) -> Any:
        return self.__env.step(action)

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(
            f"on the model-free track an env has no {name}: only reset, step, its spaces and "
            "its problem"
        )


class ModelFreeEnv(_Closed, gym.Env[Any, Any]):
    """A single env, as the model-free track gives it."""


class ModelFreeVectorEnv(_Closed, gym.vector.VectorEnv[Any, Any, Any]):
    """A vector env, as the model-free track gives it."""


def on_track(env: RankingConstraintEnv | RankingConstraintVectorEnv, track: str) -> Any:
    """What an entry on this `track` gets of the `env`."""
    if track != MODEL_FREE:
        return env
    return (ModelFreeEnv if isinstance(env, gym.Env) else ModelFreeVectorEnv)(env)
