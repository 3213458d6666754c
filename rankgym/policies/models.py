"""Other people's policies: giving them one `predict`, their own normalisation, and a seed."""

import random
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from typing import Any

import numpy as np


def is_from_sb3(policy: Any) -> bool:
    return any(cls.__module__.startswith("stable_baselines3") for cls in type(policy).__mro__)


def as_model(policy: Any, wrapped: bool) -> Any:
    """Something with SB3's `predict`, which takes the env's observations as they come.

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
    if (normaliser := policy.get_vec_normalize_env()) is not None:
        return SimpleNamespace(
            predict=lambda observation, **rest: policy.predict(
                normaliser.normalize_obs(observation), **rest
            )
        )
    if not wrapped and _was_normalised(policy):
        raise ValueError(
            "this model was trained under VecNormalize, and has been loaded without it; load it "
            "with env=VecNormalize.load(...)"
        )
    return policy


def _was_normalised(model: Any) -> bool:
    """An on-policy model keeps the raw observation only under VecNormalize, in its file too."""
    on_policy = hasattr(model, "rollout_buffer_class")
    return on_policy and getattr(model, "_last_original_obs", None) is not None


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
            stack.enter_context(torch.random.fork_rng())
            torch.manual_seed(seed)
        if getattr(policy, "use_sde", False):  # Its noise is drawn ahead of time.
            getattr(policy, "actor", policy.policy).reset_noise()
        yield
