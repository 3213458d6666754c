"""Playing through the user's wrappers, which may change, record or cut short what happens."""

from collections.abc import Iterator, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from rankgym.evaluation.playing import roll_out, single_env
from rankgym.policies.controller import Controller
from rankgym.policies.hindsight import Hindsight
from rankgym.policies.models import as_model, seeded
from rankgym.policies.rollout import predicting, record
from rankgym.world.dynamics import Dynamics
from rankgym.world.episodes import Episode
from rankgym.world.optimum import Played

_TRUNCATED = (
    "a wrapper truncates or ends the episode after {} of its {} steps, and part of a period has "
    "no objective; remove the time limit, or shorten the task with horizon"
)


def has_wrappers(env: Any) -> bool:
    """Whether `env` has any but those that `gym.make` adds to check it."""
    checks = gym.wrappers.OrderEnforcing, gym.wrappers.PassiveEnvChecker
    return any(type(wrapper) not in checks for wrapper in _wrappers(env))


def roll_out_wrapped(
    policy: Any, env: Any, episodes: Sequence[Episode], seed: int, deterministic: bool, traced: int
) -> tuple[list[Episode], list[Played]]:
    """As many episodes as `episodes`, as `env.reset` gives them, and what came of them."""
    inner = single_env(env)
    if isinstance(policy, Hindsight):
        _check_for_hindsight(policy, env, max(len(episode.rows) for episode in episodes))
        return list(episodes), roll_out(policy, inner, episodes, seed, deterministic, traced)
    if isinstance(policy, Controller):
        _check_for_controller(env)
        policy = policy.for_env(inner).changed(rng=np.random.default_rng([seed, 1]))
    model = as_model(policy, wrapped=any(map(_changes_observations, _wrappers(env))))
    with seeded(seed, policy, env):
        results = [
            _play(predicting(model, deterministic, 1), env, None if index else seed, index < traced)
            for index in range(len(episodes))
        ]
    return [episode for episode, _ in results], [played for _, played in results]


def _play(predict: Any, env: Any, seed: int | None, trace: bool) -> tuple[Episode, Played]:
    inner, (observation, _) = single_env(env), env.reset(seed=seed)
    episode, world, rules = inner.episode, inner.dynamics.world, inner.problem.rules
    assert episode is not None
    if (world.amounts != rules.amounts).any() or (world.cost != rules.cost).any():
        raise ValueError("a wrapper gives the episode other goals than the task's; make a new env")

    def step(dynamics: Dynamics) -> np.ndarray | None:
        nonlocal observation
        before = world.steps[0]
        observation, _, terminated, truncated, _ = env.step(predict(observation))
        if world.steps[0] != before + 1:
            raise ValueError("evaluate needs wrappers that take one env step for each action")
        if (terminated or truncated) and not world.over[0]:
            raise ValueError(_TRUNCATED.format(world.steps[0], len(episode.rows)))
        return world.prices if dynamics.action == "prices" else None

    return episode, record(inner.dynamics, step, trace)[0]


def _check_for_controller(env: Any) -> None:
    """A controller speaks the bare env's actions, and would be misread in any other terms."""
    for wrapper in _wrappers(env):
        bare = wrapper.env.action_space
        clips = isinstance(wrapper, gym.wrappers.ClipAction)
        if wrapper.action_space != bare and not clips:
            raise ValueError(
                f"{type(wrapper).__name__} changes the action space, and a controller gives the "
                "bare env's actions; evaluate it on env.unwrapped"
            )


def _check_for_hindsight(policy: Hindsight, env: Any, steps: int) -> None:
    limit = env.spec and env.spec.max_episode_steps
    for wrapper in _wrappers(env):
        limit = getattr(wrapper, "_max_episode_steps", limit)
        if limit and limit < steps:
            raise ValueError(_TRUNCATED.format(limit, steps))
        if isinstance(wrapper, gym.ActionWrapper):
            raise ValueError(
                f"{type(policy).__name__} is scored without playing actions, so "
                f"{type(wrapper).__name__} cannot apply; evaluate it on env.unwrapped"
            )


def _changes_observations(wrapper: gym.Wrapper) -> bool:
    same_values = gym.wrappers.FlattenObservation, gym.wrappers.DtypeObservation
    return isinstance(wrapper, gym.ObservationWrapper) and not isinstance(wrapper, same_values)


def _wrappers(env: Any) -> Iterator[gym.Wrapper]:
    while isinstance(env, gym.Wrapper):
        yield env
        env = env.env
