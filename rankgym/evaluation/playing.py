"""Playing given episodes with any kind of policy, on the bare env or through its wrappers."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import gymnasium as gym
import numpy as np

from rankgym.controllers.base import Controller, Hindsight
from rankgym.controllers.decisions import ActionForm
from rankgym.controllers.outside_policies import as_model, is_from_sb3, seeded
from rankgym.controllers.rollout import (
    Stepper,
    on_observations,
    on_situations,
    play,
    play_out,
    predicting,
)
from rankgym.envs.aids import Aids
from rankgym.envs.dynamics import pick
from rankgym.envs.episodes import Episode
from rankgym.envs.optimum import Played
from rankgym.envs.options import EnvOptions, Goals
from rankgym.envs.single import RankingConstraintEnv

_MOST_TIMED_SECONDS = 2
_TRUNCATED = (
    "a wrapper truncates or ends the episode after {} of its {} steps, and part of a period has "
    "no objective; remove the time limit, or shorten the task with horizon"
)


def single_env(env: Any) -> RankingConstraintEnv:
    inner = getattr(env, "unwrapped", None)
    if not isinstance(inner, RankingConstraintEnv):
        raise ValueError(
            f"expected a single rankgym env, as gym.make gives, not {type(inner or env).__name__}"
        )
    return inner


def roll_out(
    policy: Any,
    env: RankingConstraintEnv,
    episodes: Sequence[Episode],
    seed: int,
    deterministic: bool = True,
    traced: int = 0,
    batched: bool = False,
) -> list[Played]:
    """Play the `episodes` of a bare env's split, with a trace of the first `traced`."""
    task, options = env.task, replace(env.options, reward="objective")
    plain = options.for_controllers()
    if isinstance(policy, Hindsight):
        return policy.results(task, plain, episodes, traced)
    if isinstance(policy, Controller):
        rng = np.random.default_rng([seed, 1])
        form = ActionForm(options.action, env.aids.price_scale)
        controller = policy.on(env).changed(rng=rng, form=form)

        def player(batch: list[int]) -> Stepper:
            memory = np.tile(controller.blank_memory(), (len(batch), 1))
            return on_situations(controller, memory, None if deterministic else rng)

        # A flat observation does not show the cost, so a controller plays for its own.
        cost = (task if options.observation == "dict" else controller).problem.spec.cost
        goals = Goals(task.problem.spec.amounts, cost)
        return play(task, plain, episodes, player, traced, goals=goals)

    # Others get one observation at a time unless they ask: they may keep an episode's state.
    alone = not (batched or is_from_sb3(policy) or getattr(policy, "batched", False) is True)
    model = as_model(policy, env.observation_space)
    with seeded(seed, policy, env):
        return play(
            task,
            options,
            episodes,
            lambda batch: on_observations(predicting(model, deterministic, len(batch)), alone),
            traced,
            most=1 if alone else None,
        )


def seconds_per_decision(policy: Any, env: RankingConstraintEnv) -> float:
    """The mean time of `predict` on one observation, over one episode or its first seconds."""
    if isinstance(policy, Controller):
        # In a form that every controller can give.
        action = "scores" if env.options.action == "prices" else env.options.action
        env = env.variant(**vars(EnvOptions(split=env.options.split, action=action)))
        try:
            policy = type(policy)(env) if isinstance(policy, Hindsight) else policy.for_env(env)
            return _time(policy, env)
        except ValueError:  # A log with empty positions cannot be played as rankings.
            return float("nan")
    return _time(as_model(policy, env.observation_space), env, getattr(policy, "batched", False))


def _time(model: Any, env: RankingConstraintEnv, batched: bool = False) -> float:
    for most_seconds in (0, _MOST_TIMED_SECONDS):  # The first call may load compiled code.
        predict, seconds, steps, done = predicting(model, True, 1), 0.0, 0, False
        observation, _ = env.reset(seed=0)
        while not done and seconds <= most_seconds:
            observation = pick(observation, None) if batched else observation
            started = time.perf_counter()
            action = predict(observation)
            seconds, steps = seconds + time.perf_counter() - started, steps + 1
            observation, _, done, _, _ = env.step(action[0] if batched else action)
    return seconds / steps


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
    model = as_model(policy, env.observation_space, any(map(_changes_observations, _wrappers(env))))
    with seeded(seed, policy, env):
        results = [
            _play(predicting(model, deterministic, 1), env, None if index else seed, index < traced)
            for index in range(len(episodes))
        ]
    return [episode for episode, _ in results], [played for _, played in results]


def _play(predict: Any, env: Any, seed: int | None, trace: bool) -> tuple[Episode, Played]:
    inner, (observation, _) = single_env(env), env.reset(seed=seed)
    episode, world, spec = inner.episode, inner.dynamics.world, inner.problem.spec
    assert episode is not None
    if (world.accounts.amounts != spec.amounts).any() or (world.accounts.cost != spec.cost).any():
        raise ValueError("a wrapper gives the episode other goals than the task's; make a new env")

    def step(aids: Aids) -> np.ndarray | None:
        nonlocal observation
        before = world.steps[0]
        observation, _, terminated, truncated, _ = env.step(predict(observation))
        if world.steps[0] != before + 1 + world.departures.lost[0, before : world.steps[0]].sum():
            raise ValueError("evaluate needs wrappers that take one env step for each action")
        if (terminated or truncated) and not world.over[0]:
            raise ValueError(_TRUNCATED.format(world.steps[0], len(episode.rows)))
        return world.prices if aids.options.action == "prices" else None

    return episode, play_out(inner.aids, step, trace)[0]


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
