"""Other people's policies: giving them one `predict`, their own normalisation, and a seed."""

import random
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from typing import Any

import gymnasium as gym
import numpy as np

from rankgym.envs.features import FEATURES, ITEM_FEATURES, LARGEST_FEATURE, NEVER_NEGATIVE


def is_from_sb3(policy: Any) -> bool:
    return any(cls.__module__.startswith("stable_baselines3") for cls in type(policy).__mro__)


def as_model(policy: Any, space: gym.Space[Any] | None = None, wrapped: bool = False) -> Any:
    """Something with SB3's `predict`, which takes an env's observations in `space` as they come.

    If the env's observations are `wrapped`, it may be that they are normalised already.
    """
    if not hasattr(policy, "predict"):
        if not callable(policy):
            raise ValueError(
                f"a policy needs a predict method or must be a function, not {policy!r}"
            )
        return SimpleNamespace(predict=lambda observation, **_: (policy(observation), None))
    if not hasattr(policy, "get_vec_normalize_env"):
        return policy
    check_same_observations(policy, policy.observation_space if space is None else space, wrapped)
    if (normaliser := policy.get_vec_normalize_env()) is None:
        return policy
    return SimpleNamespace(
        predict=lambda observation, **rest: policy.predict(
            normaliser.normalize_obs(observation), **rest
        )
    )


def check_same_observations(model: Any, space: gym.Space[Any], wrapped: bool = False) -> None:
    """Refuse an SB3 model that would not get the observations that it learned on."""
    # The bounds differ from task to task, but a wrapper that rescales makes them all alike.
    boxes: Any = map(gym.spaces.flatten_space, (model.observation_space, space))
    is_rescaled = any(len({*box.low}) == len({*box.high}) == 1 for box in boxes)
    if is_rescaled and model.observation_space != space:
        raise ValueError(
            "this model was trained on other observations than these; put the env in the same "
            "wrappers. Only VecNormalize carries over by itself"
        )
    if (normaliser := model.get_vec_normalize_env()) is None:
        if not wrapped:
            _check_saw_raw_observations(model)
    elif normaliser.norm_obs and model.num_timesteps:
        statistics = normaliser.obs_rms
        statistics = statistics.values() if isinstance(statistics, dict) else [statistics]
        if any(each.count < 1 for each in statistics):
            raise ValueError(
                "this model's VecNormalize is new; load it with env=VecNormalize.load(...)"
            )


def _check_saw_raw_observations(model: Any) -> None:
    """A model's file does not say whether it learned under `VecNormalize`.

    But it holds the last observation that the model saw, and about half of the entries that are
    never negative are so once they have been normalised.
    """
    if (seen := model._last_obs) is None:
        if model._last_original_obs is not None:  # Set by VecNormalize, or any replay buffer.
            raise ValueError(
                "loading this model with an env erased the sign of whether it was trained under "
                "VecNormalize; load it with no env, or with env=VecNormalize.load(...)"
            )
        return
    space: Any = gym.spaces.flatten_space(model.observation_space)
    if isinstance(seen, dict):
        seen = np.hstack([seen[key].reshape(len(seen[key]), -1) for key in model.observation_space])
    seen = seen.reshape(len(seen), -1)
    if not ((seen >= _least(space)) & (seen <= space.high)).all():
        raise ValueError(
            "this model was trained under VecNormalize, which normalises its observations, and "
            "has been loaded without it; load it with env=VecNormalize.load(...)"
        )


def _least(space: gym.spaces.Box) -> np.ndarray:
    """The least that each entry can be. The features' space is wider than some of them."""
    if not (space.low == -LARGEST_FEATURE).all():
        return space.low
    names = FEATURES if space.low.size % len(ITEM_FEATURES) else ITEM_FEATURES
    least = [0 if name in NEVER_NEGATIVE else -LARGEST_FEATURE for name in names]
    return np.resize(least, space.shape)


@contextmanager
def seeded(seed: int, policy: Any, env: Any) -> Iterator[None]:
    """Seed the generators that a policy may draw from, and give the caller's states back after."""
    with ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
        random.seed(seed)
        np.random.seed(seed % 2**32)  # noqa: NPY002
        for space in (env.action_space, getattr(policy, "action_space", None)):
            if space is not None and hasattr(space, "np_random"):
                bits = space.np_random.bit_generator
                stack.callback(setattr, bits, "state", bits.state)
                bits.state = type(bits)([seed, 2]).state
        if torch := sys.modules.get("torch"):
            # Left to themselves, `fork_rng` and `manual_seed` would touch every GPU.
            device = getattr(policy, "device", None)
            gpus = [device.index or 0] if device and getattr(device, "type", "") == "cuda" else []
            stack.enter_context(torch.random.fork_rng(gpus))
            torch.default_generator.manual_seed(seed)
            for gpu in gpus:
                torch.cuda.default_generators[gpu].manual_seed(seed)
        if getattr(policy, "use_sde", False):  # Its noise is drawn ahead of time.
            getattr(policy, "actor", policy.policy).reset_noise()
        yield
