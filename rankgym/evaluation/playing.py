"""Playing given episodes with any kind of policy."""

import time
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import gymnasium as gym
import numpy as np

from rankgym.controllers.base import Controller
from rankgym.controllers.replay import Replay
from rankgym.envs.game import UTILITY
from rankgym.envs.options import Options
from rankgym.envs.rollout import Act, Rollout, acting, play
from rankgym.envs.single import RankingConstraintEnv

_BATCH_CELLS = 4_000_000
_HARMLESS_WRAPPERS = ("OrderEnforcing", "PassiveEnvChecker", "Monitor", "RecordEpisodeStatistics")


def single_env(env: Any) -> RankingConstraintEnv:
    inner = getattr(env, "unwrapped", None)
    if not isinstance(inner, RankingConstraintEnv):
        raise ValueError(
            f"expected a single rankgym env, as gym.make gives, not {type(env).__name__}"
        )
    return inner


def roll_out(
    policy: Any, env: Any, rows: np.ndarray, seed: int, deterministic: bool, trace: bool
) -> Rollout:
    """Play the episodes `rows`. If wrappers change `env`, those must be the ones `seed` gives."""
    inner = single_env(env)
    task, options = inner.task, replace(inner.options, reward="objective")
    if isinstance(policy, Replay):
        return policy.outcome(task, options.split, rows)
    wrapped = _changed_by_wrappers(env)
    if isinstance(policy, Controller):
        options = options if wrapped else _quickest_form(policy, options)
        policy = policy.for_env(env if wrapped else inner.variant(**vars(options)))
        policy.rng = np.random.default_rng([seed, 1])

    def act() -> Act:
        return acting(_with_predict(policy), deterministic, task.problem.n_constraints)

    if wrapped:
        parts = [_play_wrapped(act(), env, None if index else seed) for index in range(len(rows))]
    elif _takes_batches(policy):
        width = task.problem.n_items ** (2 if options.action == "matrix" else 1)
        size = max(1, _BATCH_CELLS // max(width, task.problem.horizon))
        batches = np.split(rows, range(size, len(rows), size))
        parts = [play(task, options, batch, act(), trace) for batch in batches]
    else:
        parts = [play(task, options, row[None], act(), trace, alone=True) for row in rows]
    return Rollout(*map(np.concatenate, zip(*parts, strict=True)))


def seconds_per_decision(policy: Any, env: RankingConstraintEnv) -> float:
    """The mean time of `predict` on one observation, over one episode."""
    if isinstance(policy, Controller) and not isinstance(policy, Replay):
        policy = policy.for_env(env)
    for steps in (1, env.problem.horizon):  # The first call may load compiled code.
        act, total = acting(_with_predict(policy), True, env.problem.n_constraints), 0.0
        observation, _ = env.reset(seed=0)
        for _ in range(steps):
            started = time.perf_counter()
            action, _prices = act(observation)
            total += time.perf_counter() - started
            observation, *_ = env.step(action)
    return total / env.problem.horizon


def _quickest_form(controller: Controller, options: Options) -> Options:
    """A ranking is the same in any form. Lotteries are not, and prices may meet a ceiling."""
    kept = ("matrix", "prices") if controller.plays_prices else ("matrix",)
    action = options.action if options.action in kept else "ranking"
    return replace(options, action=action, pacing=False, residual=False)


def _with_predict(policy: Any) -> Any:
    if hasattr(policy, "predict"):
        return policy
    if not callable(policy):
        raise ValueError(f"a policy needs a predict method or must be a function, not {policy!r}")
    return SimpleNamespace(predict=lambda observation, **_: (policy(observation), None))


def _takes_batches(policy: Any) -> bool:
    """Other policies get one observation at a time: they may keep an episode's state in self."""
    from_sb3 = any(cls.__module__.startswith("stable_baselines3") for cls in type(policy).__mro__)
    return from_sb3 or isinstance(policy, Controller)


def _changed_by_wrappers(env: Any) -> bool:
    while isinstance(env, gym.Wrapper) and type(env).__name__ in _HARMLESS_WRAPPERS:
        env = env.env
    return isinstance(env, gym.Wrapper)


def _play_wrapped(act: Act, env: gym.Env, seed: int | None) -> Rollout:
    inner = single_env(env)
    game, horizon = inner.dynamics.game, inner.problem.horizon
    utility, exposure = np.empty((1, horizon)), np.empty((1, horizon, inner.problem.n_constraints))
    observation, _ = env.reset(seed=seed)
    for step in range(horizon):
        observation, *_ = env.step(act(observation)[0])
        if game.steps[0] != step + 1:
            raise ValueError("evaluate needs wrappers that take one env step for each action")
        utility[0, step], exposure[0, step] = game.payments[UTILITY, 0], game.exposure[0]
    return Rollout(utility, exposure, np.full(exposure.shape, np.nan))
