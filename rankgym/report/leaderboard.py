"""The leaderboard: regret with bootstrap intervals, and paired differences from the leader."""

import math

import numpy as np
import pandas as pd
from scipy.stats import bootstrap

_RESAMPLES = 2000


def leaderboard(episodes: pd.DataFrame) -> pd.DataFrame:
    """A row for each task, cost and policy, by rising regret."""
    rows = []
    for (task, cost), table in episodes.groupby(["task", "cost"], sort=False):
        by_policy = dict(list(table.groupby("policy", sort=False)))
        regrets = {
            policy: runs.pivot_table("regret", "seed", "contexts")
            for policy, runs in by_policy.items()
        }
        means = {policy: _mean(regret) for policy, regret in regrets.items()}
        ranked = sorted(by_policy, key=means.__getitem__)
        leader = next((policy for policy in ranked if not _is_oracle(by_policy[policy])), ranked[0])
        for policy in ranked:
            runs, regret = by_policy[policy], regrets[policy]
            low, high = _interval(regret)
            row = {"task": task, "cost": cost, "policy": policy}
            row |= {"regret": means[policy], "regret_low": low, "regret_high": high}
            row["median_of_seeds"] = regret.mean(axis=1).median()
            row |= {"leader": leader, **_paired(regret, regrets[leader], policy == leader)}
            averaged = ["objective", "utility", "violation", "targets_met", "seconds_per_decision"]
            row |= runs.reindex(columns=averaged).mean().to_dict()
            row |= runs[["action", "aids", "training_steps"]].iloc[0].to_dict()
            rows.append(row | {"seeds": len(regret), "distinct_episodes": regret.shape[1]})
    return pd.DataFrame(rows)


def readable(board: pd.DataFrame) -> pd.DataFrame:
    """The leaderboard as text."""

    def spread(row: pd.Series, column: str) -> str:
        low, high = _number(row[f"{column}_low"]), _number(row[f"{column}_high"])
        return _number(row[column]) + (f" ({low} to {high})" if low != high else "")

    rows = [
        {
            "task": row["task"],
            "cost": cost_text(row["cost"]),
            "policy": row["policy"],
            "action": row["action"],
            "aids": row["aids"],
            "regret": spread(row, "regret"),
            "behind the leader": "leader"
            if row["policy"] == row["leader"]
            else spread(row, "behind"),
            "targets met": "-" if pd.isna(row["targets_met"]) else f"{row['targets_met']:.0%}",
            "us per decision": _number(1e6 * row["seconds_per_decision"]),
            "training steps": f"{row['training_steps']:,.0f}",
            "seeds": str(row["seeds"]),
            "episodes": str(row["distinct_episodes"]),
        }
        for _, row in board.iterrows()
    ]
    return pd.DataFrame(rows)


def cost_text(cost: object) -> str:
    return cost if isinstance(cost, str) else f"{cost:g}"


def _is_oracle(runs: pd.DataFrame) -> bool:
    return bool((runs["regret"] == 0).all() and "oracle" in str(runs["policy"].iloc[0]).lower())


def _mean(regret: pd.DataFrame) -> float:
    return float(np.nanmean(regret.to_numpy()))


def _paired(regret: pd.DataFrame, leader: pd.DataFrame, is_leader: bool) -> dict[str, float]:
    shared = regret.columns.intersection(leader.columns)
    behind, low, high = (0.0 if is_leader else math.nan), math.nan, math.nan
    if len(shared) and not is_leader:
        behind = _mean(regret[shared]) - _mean(leader[shared])
        low, high = _interval(regret[shared], leader[shared])
    return {"behind": behind, "behind_low": low, "behind_high": high}


def _interval(*regrets: pd.DataFrame) -> tuple[float, float]:
    """95% percentile bootstrap of the first mean less the second, if any.

    Episodes are resampled once for both, which pairs them; each one's seeds are resampled apart.
    """
    matrices = [regret.to_numpy() for regret in regrets]
    sizes = [matrices[0].shape[1], *map(len, matrices)]
    if max(sizes) == 1:
        return math.nan, math.nan

    def statistic(*samples: np.ndarray, axis: int) -> np.ndarray:
        drawn = iter(samples)
        episodes, *seeds = (next(drawn) if size > 1 else np.zeros(1, int) for size in sizes)
        means = [
            np.nanmean(
                matrix[rows[..., :, None].astype(int), episodes[..., None, :].astype(int)],
                axis=(-2, -1),
            )
            for matrix, rows in zip(matrices, seeds, strict=True)
        ]
        return means[0] - sum(means[1:]) + np.zeros(samples[0].shape[:-1])

    samples = [np.arange(size) for size in sizes if size > 1]
    result = bootstrap(
        samples, statistic, n_resamples=_RESAMPLES, batch=200, method="percentile", rng=0
    )
    return float(result.confidence_interval.low), float(result.confidence_interval.high)


def _number(value: float) -> str:
    if pd.isna(value):
        return "-"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:z#.3g}" if value else "0"
