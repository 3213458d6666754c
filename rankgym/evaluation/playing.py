"""Playing given episodes with any kind of policy."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from rankgym.envs.single import RankingConstraintEnv
from rankgym.policies.actions import ActionForm
from rankgym.policies.controller import Controller
from rankgym.policies.hindsight import Hindsight
from rankgym.policies.models import as_model, is_from_sb3, seeded
from rankgym.policies.rollout import Stepper, on_observations, on_situations, play, predicting
from rankgym.world.episodes import Episode
from rankgym.world.goals import Goals
from rankgym.world.optimum import Played

_MOST_TIMED_SECONDS = 2


def single_env(env: Any) -> RankingConstraintEnv:
    inner = getattr(env, "unwrapped", None)
    if not isinstance(inner, RankingConstraintEnv):
        raise ValueError(
            f"expected a single rankgym env, as gym.make gives, not {type(env).__name__}"
        )
    return inner


def roll_out(
    policy: Any,
    env: RankingConstraintEnv,
    episodes: Sequence[Episode],
    seed: int,
    deterministic: bool = True,
    traced: int = 0,
) -> list[Played]:
    """Play the `episodes` of a bare env's split, with a trace of the first `traced`."""
    task, options = env.task, replace(env.options, reward="objective")
    plain = replace(options, residual=False, observation="flat")  # These read no observation.
    if isinstance(policy, Hindsight):
        return policy.results(task, plain, episodes, traced)
    if isinstance(policy, Controller):
        rng = np.random.default_rng([seed, 1])
        form = ActionForm(options.action, env.dynamics.world.price_scale)
        controller = policy.on(env).changed(rng=rng, form=form)

        def player(batch: list[int]) -> Stepper:
            memory = np.tile(controller.blank_memory(), (len(batch), 1))
            return on_situations(controller, memory, None if deterministic else rng)

        # A flat observation does not show the cost, so a controller plays for its own.
        cost = (task if options.observation == "dict" else controller).problem.rules.cost
        goals = Goals(task.problem.rules.amounts, cost)
        return play(task, plain, episodes, player, traced, goals=goals)

    # Other policies get one observation at a time: they may keep an episode's state in self.
    model, alone = as_model(policy, wrapped=False), not is_from_sb3(policy)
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
        env = env.variant(action=action, pacing=False, residual=False, observation="flat")
        try:
            policy = type(policy)(env) if isinstance(policy, Hindsight) else policy.for_env(env)
            return _time(policy, env)
        except ValueError:  # A log with empty positions cannot be played as rankings.
            return float("nan")
    return _time(as_model(policy, wrapped=False), env)


def _time(model: Any, env: RankingConstraintEnv) -> float:
    for most_seconds in (0, _MOST_TIMED_SECONDS):  # The first call may load compiled code.
        predict, seconds, steps, done = predicting(model, True, 1), 0.0, 0, False
        observation, _ = env.reset(seed=0)
        while not done and seconds <= most_seconds:
            started = time.perf_counter()
            action = predict(observation)
            seconds, steps = seconds + time.perf_counter() - started, steps + 1
            observation, _, done, _, _ = env.step(action)
    return seconds / steps
