"""`evaluate`: one policy's results, a row for each episode or for each step."""

import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from rankgym._core.checks import check_count, check_limit
from rankgym.envs.episodes import (
    Episode,
    dev_episodes,
    distinct_episodes,
    draw_episodes,
    nearby_steps,
)
from rankgym.envs.single import RankingConstraintEnv
from rankgym.evaluation.playing import has_wrappers, roll_out, roll_out_wrapped, single_env
from rankgym.evaluation.tables import episode_table, trace_table, with_empty_periods
from rankgym.tasks.task import Task

_DEV_EPISODES, _DEV_SEED = 32, 2**31
REPLICATED = ["objective", "utility", "ndcg", "violation", "regret"]
_MOST_IF_LONG = 5
# Past this a miss is no rare event, and a replicate's repeated requests slow its oracle greatly.
_MOST_CONSTRAINTS_FOR_PERIODS = 200


def evaluate(
    policy: Any,
    env: Any,
    episodes: int = 20,
    seed: int = 0,
    deterministic: bool = True,
    trace: bool = False,
    batched: bool = False,
) -> pd.DataFrame:
    """Score a policy on the true objective, whatever the env's reward, and against the oracle.

    Args:
        policy: A controller, an SB3 model, anything with SB3's `predict`, or a function from an
            observation to an action.
        env: A single env. Its wrappers apply.
        episodes: How many. Calendar periods are never repeated, so there may be fewer.
        seed: The episodes are those of `env.reset(seed=seed)`, `env.reset()`, and so on. It also
            seeds the policy's draws.
        deterministic: Passed to `predict`.
        trace: Give a row for each step, and not for each episode.
        batched: Hand your own policy a batch of observations at a time, one for each episode, which
            is much quicker. A policy may also ask for that, with the attribute `batched = True`.

    Returns:
        For each episode its `objective`, `utility`, `ndcg`, `violation`, `regret`, `targets_met`
        and each group's shortfall. Under calendar periods, `period` holds its start, and a period
        of your log in which no request came has a row too, with `requests` of 0.
    """
    inner = single_env(env)
    if inner.options.goals:
        raise ValueError(
            "evaluate scores a task's own goals; use env.unwrapped.variant(goals=None)"
        )
    task, split, drawn = inner.task, inner.options.split, seeded_episodes(inner, episodes, seed)
    if trace:
        size = sum(len(episode.rows) for episode in drawn) * 3 * task.problem.n_constraints
        check_limit("cells", size, f"the traces of {len(drawn):,} episodes")
    traced = len(drawn) if trace else 0
    if has_wrappers(env):
        if batched or getattr(policy, "batched", False) is True:
            raise ValueError("wrappers play one episode at a time, so batches need env.unwrapped")
        drawn, played = roll_out_wrapped(policy, env, drawn, seed, deterministic, traced)
    else:
        played = roll_out(policy, inner, drawn, seed, deterministic, traced, batched)
    if trace:
        return trace_table(task, split, drawn, played)
    return with_empty_periods(task, split, drawn, episode_table(task, split, drawn, played))


def seeded_episodes(env: RankingConstraintEnv, count: int, seed: int) -> list[Episode]:
    check_count("episodes", count)
    check_count("seed", seed, least=0)
    task, split, resample = env.task, env.options.split, env.options.resample
    if task.problem.calendar:
        count = distinct_episodes(task, split, resample, count)
    size = count * max(task.problem.horizon * (task.problem.season or 1), len(task.problem.names))
    check_limit("cells", size, f"the results of {count:,} episodes")
    return draw_episodes(task, split, resample, count, seed)


def scored_dev_episodes(task: Task, count: int = _DEV_EPISODES) -> list[Episode]:
    """They are the same for every policy, and not those of its tuning."""
    return dev_episodes(task, count // 16 if task.is_long else count, seed=_DEV_SEED)


def dev_scores(policy: Any, env: Any, count: int = _DEV_EPISODES) -> dict[str, float]:
    """Means on the `scored_dev_episodes`."""
    dev = single_env(env).variant(split="dev")
    episodes = scored_dev_episodes(dev.task, count)
    table = episode_table(dev.task, "dev", episodes, roll_out(policy, dev, episodes, 0))
    table = with_empty_periods(dev.task, "dev", episodes, table)
    return table[["objective", "regret", "targets_met"]].mean().to_dict()


def replicate_table(
    policy: Any, env: RankingConstraintEnv, episodes: Sequence[Episode], seed: int
) -> pd.DataFrame:
    """The columns that an interval needs, with a row for each of the `episodes`."""
    task, split = env.task, env.options.split
    table = pd.DataFrame(columns=REPLICATED, dtype=float)
    if replicates := replicates_of(task, split, episodes):
        played = roll_out(policy, env, replicates, seed)
        table = episode_table(task, split, replicates, played)[REPLICATED]
    size = len(task.requests[split])
    share = 0.0 if task.temporal else min(1.0, len(episodes[0].rows) / size)
    table = table.add_prefix("twin_").reindex(range(len(episodes)))
    return table.assign(split_share=share, split_size=size)


def replicates_of(task: Task, split: str, episodes: Sequence[Episode]) -> list[Episode]:
    """Those of the first `episodes`, as many as an interval needs."""
    needless = task.temporal and task.problem.n_constraints > _MOST_CONSTRAINTS_FOR_PERIODS
    if len(episodes) == 1 or needless:
        return []
    replicated = episodes[:_MOST_IF_LONG] if task.is_long else episodes
    return [replicate_of(task, split, episode) for episode in replicated]


def replicate_of(task: Task, split: str, episode: Episode) -> Episode:
    """It depends on the episode alone, so that all policies and seeds meet the same one."""
    rng = np.random.default_rng([zlib.crc32(episode.rows.astype(np.int64).data), episode.key])
    if task.problem.churn:
        episode = episode._replace(key=int(rng.integers(2**63)))
    if task.temporal:
        periods = [rows[nearby_steps(task, len(rows), rng)] for rows in episode.periods()]
        return episode._replace(rows=np.concatenate(periods))
    distinct, places = np.unique(episode.rows, return_inverse=True)
    stand_ins = rng.integers(len(task.requests[split]), size=len(distinct))
    return episode._replace(rows=stand_ins[places])
