"""Twins: episodes played again on a bootstrap resample of their data, for `intervals`."""

import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from rankgym.envs.single import RankingConstraintEnv
from rankgym.evaluation.playing import roll_out
from rankgym.evaluation.tables import episode_table
from rankgym.tasks.task import Task
from rankgym.world.episodes import Episode, nearby_steps

TWINNED = ["objective", "utility", "ndcg", "violation", "regret"]
_MOST_IF_LONG = 5
# Past this a miss is no rare event, and a twin's repeated requests make its oracle very slow.
_MOST_CONSTRAINTS_FOR_PERIODS = 200


def twin_table(
    policy: Any, env: RankingConstraintEnv, episodes: Sequence[Episode], seed: int
) -> pd.DataFrame:
    """The columns that an interval needs, with a row for each of the `episodes`."""
    task, split = env.task, env.options.split
    twinned = episodes[:_MOST_IF_LONG] if task.is_long else episodes
    table = pd.DataFrame(columns=TWINNED, dtype=float)
    needless = task.temporal and task.problem.n_constraints > _MOST_CONSTRAINTS_FOR_PERIODS
    if len(episodes) > 1 and not needless:
        twins = [twin_of(task, split, episode) for episode in twinned]
        table = episode_table(task, split, twins, roll_out(policy, env, twins, seed))[TWINNED]
    size = len(task.requests[split])
    share = 0.0 if task.temporal else min(1.0, len(episodes[0].rows) / size)
    table = table.add_prefix("twin_").reindex(range(len(episodes)))
    return table.assign(split_share=share, split_size=size)


def twin_of(task: Task, split: str, episode: Episode) -> Episode:
    """It depends on the episode alone, so that all policies and seeds meet the same one."""
    rng = np.random.default_rng([zlib.crc32(episode.rows.astype(np.int64).data), episode.key])
    if task.temporal:
        periods = [rows[nearby_steps(task, len(rows), rng)] for rows in episode.periods()]
        return episode._replace(rows=np.concatenate(periods))
    distinct, places = np.unique(episode.rows, return_inverse=True)
    stand_ins = rng.integers(len(task.requests[split]), size=len(distinct))
    return episode._replace(rows=stand_ins[places])
