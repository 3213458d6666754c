"""`evaluate`: one policy's results, a row for each episode or for each step."""

import hashlib
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import gymnasium as gym
import numpy as np
import pandas as pd

from rankgym.checks import check_count
from rankgym.controllers.base import Controller
from rankgym.controllers.oracle import optimum
from rankgym.controllers.replay import Replay
from rankgym.envs.episodes import draw_episodes
from rankgym.envs.game import UTILITY
from rankgym.envs.options import Options
from rankgym.envs.rollout import Rollout, acting, play
from rankgym.envs.single import RankingConstraintEnv
from rankgym.envs.unwrap import unwrap
from rankgym.limits import check_limit
from rankgym.solvers.rules import ideal_dcgs
from rankgym.tasks.task import Task

_BATCH_CELLS = 4_000_000
_HARMLESS_WRAPPERS = ("OrderEnforcing", "PassiveEnvChecker", "Monitor", "RecordEpisodeStatistics")
# A target counts as met within this share of it: the rounding of a float32 observation.
_MET_WITHIN = 1e-6


def evaluate(
    policy: Any,
    env: Any,
    episodes: int = 20,
    seed: int = 0,
    deterministic: bool = True,
    trace: bool = False,
) -> pd.DataFrame:
    """Score `policy` on the episodes that `env.reset(seed=seed)`, `env.reset()`, ... would give.

    `policy` is a controller, an SB3 model, anything with SB3's `predict`, or a function from an
    observation to an action. Scores are on the true objective, whatever the env's reward. The
    columns are described in `docs/benchmarking.md`; `trace=True` gives a row for each step.
    """
    check_count("episodes", episodes)
    check_count("seed", seed, least=0)
    inner = unwrap(env)
    task, split = inner.task, inner.options.split
    size = episodes * task.problem.horizon * (task.problem.n_constraints + 1)
    check_limit("cells", size, "episodes x steps x constraints")
    rows = draw_episodes(task, split, inner.options.resample, episodes, seed)
    rollout = roll_out(policy, env, rows, seed, deterministic, trace)
    return trace_table(task, rollout) if trace else episode_table(task, split, rows, rollout)


def roll_out(
    policy: Any, env: Any, rows: np.ndarray, seed: int, deterministic: bool, trace: bool
) -> Rollout:
    """Play the episodes `rows`, which `seed` gives: side by side where the policy takes batches."""
    inner = unwrap(env)
    task, m = inner.task, inner.problem.n_constraints
    options = replace(inner.options, reward="objective")
    if isinstance(policy, Replay):
        return policy.outcome(task, options.split, rows)
    if not hasattr(policy, "predict"):
        if not callable(policy):
            raise ValueError(
                f"a policy needs a predict method or must be a function, not {policy!r}"
            )
        function = policy
        policy = SimpleNamespace(predict=lambda observation, **_: (function(observation), None))
    wrapped = _changed_by_wrappers(env)
    if isinstance(policy, Controller):
        if (
            not wrapped
        ):  # A controller's rankings do not depend on the form they are handed over in.
            options = Options(options.split, "matrix" if options.action == "matrix" else "ranking")
        policy = policy.for_env(env if wrapped else inner.variant(**vars(options)))
        policy.rng = np.random.default_rng([seed, 1])
    is_sb3 = any(cls.__module__.startswith("stable_baselines3") for cls in type(policy).__mro__)
    if wrapped or not (is_sb3 or isinstance(policy, Controller)):
        single = env if wrapped else inner.variant(**vars(options))
        seeds = [seed] + [None] * (len(rows) - 1)
        parts = [_play_alone(acting(policy, deterministic, m), single, each) for each in seeds]
    else:
        width = task.problem.n_items ** (2 if options.action == "matrix" else 1)
        size = max(1, _BATCH_CELLS // max(width, task.problem.horizon))
        batches = np.split(rows, range(size, len(rows), size))
        parts = [
            play(task, options, each, acting(policy, deterministic, m), trace) for each in batches
        ]
    return Rollout(*map(np.concatenate, zip(*parts, strict=True)))


def _changed_by_wrappers(env: Any) -> bool:
    while isinstance(env, gym.Wrapper):
        if type(env).__name__ not in _HARMLESS_WRAPPERS:
            return True
        env = env.env
    if not isinstance(env, RankingConstraintEnv):
        raise ValueError(
            "evaluate takes a single env, as gym.make gives; it batches episodes itself"
        )
    return False


def _play_alone(act: Any, env: gym.Env, seed: int | None) -> Rollout:
    """One episode through the env's own `step`, and so through its wrappers."""
    inner = unwrap(env)
    game, horizon = inner.dynamics.game, inner.problem.horizon
    utility, exposure = np.empty((1, horizon)), np.empty((1, horizon, inner.problem.n_constraints))
    prices = np.full(exposure.shape, np.nan)
    observation, _ = env.reset(seed=seed)
    for step in range(horizon):
        action, step_prices = act(observation)
        observation, *_ = env.step(action)
        if game.steps[0] != step + 1:
            raise ValueError("evaluate needs wrappers that take one env step for each action")
        utility[0, step], exposure[0, step] = game.payments[UTILITY, 0], game.exposure[0]
        if inner.options.action == "prices" or step_prices is not None:
            prices[0, step] = game.prices[0] if inner.options.action == "prices" else step_prices
    return Rollout(utility, exposure, prices)


def episode_table(task: Task, split: str, rows: np.ndarray, rollout: Rollout) -> pd.DataFrame:
    problem = task.problem
    best = optimum(task, split, rows)
    utility, exposure = rollout.utility.sum(axis=1), rollout.exposure.sum(axis=1)
    objective, shortfall = problem.objective(utility, exposure), problem.shortfall(exposure)
    regret = problem.objective(best.utility.sum(axis=1), best.exposure.sum(axis=1)) - objective
    columns = {
        "episode": np.arange(len(rows)),
        "objective": objective,
        "utility": utility,
        "ndcg": _mean_ndcg(task, split, rows, rollout.utility),
        "violation": shortfall.sum(axis=1),
        "regret": regret,
        "targets_met": (shortfall <= _MET_WITHIN * problem.rules.target_sizes).mean(axis=1),
        **{f"shortfall_{name}": shortfall[:, j] for j, name in enumerate(problem.names)},
        "contexts": ["c" + hashlib.sha256(episode.data).hexdigest()[:10] for episode in rows],
    }
    return pd.DataFrame(columns)


def _mean_ndcg(task: Task, split: str, rows: np.ndarray, utility: np.ndarray) -> np.ndarray:
    """NaN for an episode in which some context's ideal DCG is negative."""
    if task.problem.normalised:
        return utility.mean(axis=1)
    shown = np.zeros(len(task.splits[split]), bool)
    shown[rows] = True
    ideal = np.zeros(len(shown))
    ideal[shown] = ideal_dcgs(task.problem.rules, task.splits[split][shown])
    ideal = ideal[rows]
    undefined = np.where(ideal < 0, np.nan, 0.0)
    return np.divide(utility, ideal, out=undefined, where=ideal > 0).mean(axis=1)


def trace_table(task: Task, rollout: Rollout) -> pd.DataFrame:
    problem, (count, horizon) = task.problem, rollout.utility.shape
    gathered, penalty = rollout.exposure.cumsum(axis=1), np.zeros((count, horizon))
    penalty[:, -1] = problem.shortfall(gathered[:, -1]) @ problem.cost
    columns = {
        "episode": np.repeat(np.arange(count), horizon),
        "step": np.tile(np.arange(1, horizon + 1), count),
        "reward": (rollout.utility - penalty).ravel(),
        "utility": rollout.utility.ravel(),
    }
    series = {"exposure": rollout.exposure, "gathered": gathered, "price": rollout.prices}
    for kind, values in series.items():
        columns |= {
            f"{kind}_{name}": values[..., j].ravel() for j, name in enumerate(problem.names)
        }
    return pd.DataFrame(columns)
