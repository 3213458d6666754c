"""`evaluate`: one policy's results, a row for each episode or for each step."""

import hashlib
from typing import Any

import numpy as np
import pandas as pd

from rankgym.checks import check_count
from rankgym.controllers.oracle import optimum
from rankgym.envs.episodes import dev_episodes, draw_episodes
from rankgym.envs.rollout import Rollout
from rankgym.envs.single import RankingConstraintEnv
from rankgym.evaluation.playing import roll_out, single_env
from rankgym.limits import check_limit
from rankgym.solvers.rules import ideal_dcgs
from rankgym.tasks.task import Task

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
    inner = single_env(env)
    task, split, rows = inner.task, inner.options.split, seeded_rows(inner, episodes, seed)
    rollout = roll_out(policy, env, rows, seed, deterministic, trace)
    return trace_table(task, rollout) if trace else episode_table(task, split, rows, rollout)


def seeded_rows(env: RankingConstraintEnv, episodes: int, seed: int) -> np.ndarray:
    check_count("episodes", episodes)
    check_count("seed", seed, least=0)
    size = episodes * env.problem.horizon * (2 * env.problem.n_constraints + 1)
    check_limit("cells", size, f"the traces of {episodes:,} episodes")
    return draw_episodes(env.task, env.options.split, env.options.resample, episodes, seed)


def dev_scores(policy: Any, env: Any) -> dict[str, float]:
    """The mean objective and regret on dev episodes that are the same for every policy."""
    dev = single_env(env).variant(split="dev")
    rows = dev_episodes(dev.task, 2 if dev.task.is_long else 32, seed=0)
    table = episode_table(dev.task, "dev", rows, roll_out(policy, dev, rows, 0, True, False))
    return {column: float(table[column].mean()) for column in ("objective", "regret")}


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
