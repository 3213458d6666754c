"""The leaderboard: regret with its interval, and paired differences from the leader."""

import math

import pandas as pd

from rankgym.evaluation.intervals import Scores, margin
from rankgym.evaluation.summary import share_text


def leaderboard(episodes: pd.DataFrame) -> pd.DataFrame:
    """A row for each task, cost and policy, by rising regret."""
    rows = []
    for (task, cost), table in episodes.groupby(["task", "cost"], sort=False):
        by_policy = dict(list(table.groupby("policy", sort=False)))
        regrets = {policy: Scores.of(runs, "regret") for policy, runs in by_policy.items()}
        ranked = sorted(by_policy, key=lambda policy: regrets[policy].mean)
        oracles = set(table.loc[table["is_oracle"], "policy"])
        leader = next((policy for policy in ranked if policy not in oracles), ranked[0])
        for policy in ranked:
            runs, regret = by_policy[policy], regrets[policy]
            mean, half, by_seed = regret.mean, margin(regret), regret.values.mean(axis=1)
            # No policy can expect a regret below 0.
            low = max(mean - half, min(mean, 0.0))
            row = {"task": task, "cost": cost, "policy": policy}
            row |= {"regret": mean, "regret_low": low, "regret_high": mean + half}
            row["median_of_seeds"] = by_seed.median()
            row |= {"leader": leader, **_paired(regret, regrets[leader], policy == leader)}
            averaged = ["objective", "utility", "violation", "targets_met", "seconds_per_decision"]
            row |= runs.reindex(columns=averaged).mean().to_dict()
            row |= runs[["action", "aids", "training_steps"]].iloc[0].to_dict()
            row |= {"seeds": len(by_seed), "distinct_episodes": regret.values.shape[1]}
            row |= {"best_seed": by_seed.min(), "worst_seed": by_seed.max()}
            rows.append(row | {"is_oracle": policy in oracles})
    return pd.DataFrame(rows)


def readable(board: pd.DataFrame) -> pd.DataFrame:
    """The leaderboard as text."""

    def spread(row: pd.Series, column: str) -> str:
        low, high = _number(row[f"{column}_low"]), _number(row[f"{column}_high"])
        return _number(row[column]) + (f" ({low} to {high})" if low != high else "")

    def regret(row: pd.Series) -> str:
        best, worst = _number(row["best_seed"]), _number(row["worst_seed"])
        only_seeds = pd.isna(row["regret_low"]) and best != worst
        return spread(row, "regret") + (f" [seeds: {best} to {worst}]" if only_seeds else "")

    rows = [
        {
            "task": row["task"],
            "cost": cost_text(row["cost"]),
            "policy": row["policy"],
            "action": row["action"],
            "aids": row["aids"],
            "regret": regret(row),
            "behind the leader": "leader"
            if row["policy"] == row["leader"]
            else spread(row, "behind"),
            "targets met": share_text(row["targets_met"]),
            "us per decision": _number(1e6 * row["seconds_per_decision"]),
            "training steps": _number(row["training_steps"] or math.nan),
            "seeds": str(row["seeds"]),
            "episodes": str(row["distinct_episodes"]),
        }
        for _, row in board.iterrows()
    ]
    return pd.DataFrame(rows)


def cost_text(cost: object) -> str:
    return cost if isinstance(cost, str) else f"{cost:g}"


def _paired(regret: Scores, leader: Scores, is_leader: bool) -> dict[str, float]:
    shared = regret.values.columns.intersection(leader.values.columns)
    behind, half = (0.0 if is_leader else math.nan), math.nan
    if len(shared) and not is_leader:
        regret, leader = regret.on(shared), leader.on(shared)
        behind, half = regret.mean - leader.mean, margin(regret, leader)
    return {"behind": behind, "behind_low": behind - half, "behind_high": behind + half}


def _number(value: float) -> str:
    if pd.isna(value):
        return "-"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:z#.3g}" if value else "0"
