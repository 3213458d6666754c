"""The leaderboard: regrets with their intervals, paired differences, and each task's room."""

import math

import numpy as np
import pandas as pd

from rankgym.evaluation.benchmark.suites import MODEL_FREE, OPEN
from rankgym.evaluation.intervals import Scores, across_seeds, margin, share_text
from rankgym.evaluation.policies import PRIVILEGED
from rankgym.evaluation.report.breaches import breaches_of, marked
from rankgym.tasks.settings import DEFAULT_COST


def leaderboard(episodes: pd.DataFrame) -> pd.DataFrame:
    """A row for each task, cost and policy, by rising regret."""
    rows = []
    for (task, cost), table in episodes.groupby(["task", "cost"], sort=False):
        by_policy = dict(list(table.groupby("policy", sort=False)))
        regrets = {policy: Scores.of(runs, "regret") for policy, runs in by_policy.items()}
        ranked = sorted(by_policy, key=lambda policy: regrets[policy].mean)
        oracles = set(table.loc[table["is_oracle"], "policy"])
        apart = oracles | set(table.loc[is_privileged(table), "policy"])
        breaches = {policy: breaches_of(runs) for policy, runs in by_policy.items()}
        leader = min(ranked, key=lambda policy: (policy in apart, bool(breaches[policy])))
        for policy in ranked:
            runs, regret = by_policy[policy], regrets[policy]
            mean, half, by_seed = regret.mean, margin(regret), regret.values.mean(axis=1)
            # No policy can expect a regret below 0.
            low = max(mean - half, min(mean, 0.0))
            row = {"task": task, "cost": cost, "policy": policy}
            row |= {"regret": mean, "regret_low": low, "regret_high": mean + half}
            row["seed_margin"] = across_seeds(regret)
            row |= {"leader": leader, **paired(regret, regrets[leader], policy == leader)}
            averaged = ["objective", "utility", "violation", "targets_met", "seconds_per_decision"]
            row |= runs.reindex(columns=averaged).mean().to_dict()
            row["optimum"] = optimum = row["objective"] + mean
            row["regret_share"] = mean / abs(optimum) if optimum else math.nan
            row |= runs[["track", "action", "aids", "is_entrant"]].iloc[0].to_dict() | _steps(runs)
            row |= {"in_suite": runs["in_suite"].all(), "breaches": breaches[policy]}
            row |= {"seeds": len(by_seed), "distinct_episodes": regret.values.shape[1]}
            row |= {"best_seed": by_seed.min(), "worst_seed": by_seed.max()}
            rows.append(row | {"is_oracle": policy in oracles})
    return pd.DataFrame(rows)


def is_privileged(table: pd.DataFrame) -> pd.Series:
    """Which rows are of a policy that was told the law."""
    return table["aids"].astype(str).str.startswith(PRIVILEGED)


def track_of(rows: pd.DataFrame) -> str:
    """A policy's over several tasks: it is model-free only if it is so on all."""
    return MODEL_FREE if (rows["track"] == MODEL_FREE).all() else OPEN


def room(board: pd.DataFrame) -> pd.DataFrame:
    """For each task of a `board` with one cost each: how much its leader still loses, as text."""
    leaders = board[(board["policy"] == board["leader"]) & ~board["is_oracle"]]
    rows = [
        {
            "task": row["task"],
            "the oracle's objective": number_text(row["optimum"]),
            "the best online policy": marked(row),
            "its regret": number_text(row["regret"]),
            "of the objective": percent_text(row["regret_share"]),
        }
        for _, row in leaders.iterrows()
    ]
    return pd.DataFrame(rows)


def at_featured_costs(board: pd.DataFrame) -> pd.DataFrame:
    """Each task's rows at one cost: the default if it was run, or else its last."""
    parts = []
    for _, table in board.groupby("task", sort=False):
        costs = list(table["cost"].unique())
        parts.append(table[table["cost"] == (DEFAULT_COST if DEFAULT_COST in costs else costs[-1])])
    return pd.concat(parts)


def readable(board: pd.DataFrame) -> pd.DataFrame:
    """The leaderboard as text."""

    def regret(row: pd.Series) -> str:
        best, worst = number_text(row["best_seed"]), number_text(row["worst_seed"])
        only_seeds = pd.isna(row["regret_low"]) and best != worst
        return interval_text(row, "regret") + (f" [seeds: {best} to {worst}]" if only_seeds else "")

    def steps(*counts: float) -> str:
        return " to ".join(dict.fromkeys("-" if pd.isna(n) else f"{n:,.0f}" for n in counts))

    rows = [
        {
            "task": row["task"],
            "cost": cost_text(row["cost"]),
            "policy": marked(row),
            "track": row["track"],
            "regret": regret(row),
            "of the objective": percent_text(row["regret_share"]),
            "behind the leader": "leader"
            if row["policy"] == row["leader"]
            else interval_text(row, "behind"),
            "targets met": share_text(row["targets_met"]),
            "µs per decision": number_text(1e6 * row["seconds_per_decision"]),
            "training steps": steps(row["training_steps"]),
            "kept step": steps(row["earliest_kept_step"], row["latest_kept_step"]),
            "seeds": str(row["seeds"]),
            "episodes": str(row["distinct_episodes"]),
            "action": row["action"],
            "aids": row["aids"],
        }
        for _, row in board.iterrows()
    ]
    return pd.DataFrame(rows)


def interval_text(row: pd.Series, column: str) -> str:
    """The `row`'s value in `column`, then its interval if it has one."""
    low, high = number_text(row[f"{column}_low"]), number_text(row[f"{column}_high"])
    return number_text(row[column]) + (f" ({low} to {high})" if low != high else "")


def percent_text(share: float) -> str:
    if pd.isna(share):
        return "-"
    percent = round(100 * share, 6) + 0.0  # Adding 0 drops the sign of -0.
    return np.format_float_positional(percent, 2, unique=False, fractional=False, trim="-") + "%"


def cost_text(cost: object) -> str:
    return cost if isinstance(cost, str) else f"{cost:g}"


def _steps(runs: pd.DataFrame) -> dict[str, float]:
    """Release 0.1.0 wrote 0 training steps where it had counted none."""
    steps = runs.reindex(columns=["training_steps", "kept_step"]).astype(float)
    kept = steps["kept_step"]
    return {
        "training_steps": steps["training_steps"].replace(0, math.nan).mean(),
        "earliest_kept_step": kept.min(),
        "latest_kept_step": kept.max(),
    }


def paired(regret: Scores, leader: Scores, is_leader: bool = False) -> dict[str, float]:
    """How far a policy is behind another on the episodes that they share, with the interval."""
    shared = regret.values.columns.intersection(leader.values.columns)
    behind, half = (0.0 if is_leader else math.nan), math.nan
    if len(shared) and not is_leader:
        regret, leader = regret.on(shared), leader.on(shared)
        behind, half = regret.mean - leader.mean, margin(regret, leader)
    return {"behind": behind, "behind_low": behind - half, "behind_high": behind + half}


def number_text(value: float) -> str:
    if pd.isna(value):
        return "-"
    return f"{value:,.0f}" if abs(value) >= 99.95 else f"{value:z#.3g}" if value else "0"
