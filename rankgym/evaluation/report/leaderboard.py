"""The leaderboard: regrets with their intervals, paired differences, and one score across tasks."""

import math

import numpy as np
import pandas as pd

from rankgym.evaluation.benchmark.published import published_name
from rankgym.evaluation.benchmark.suites import SUITES, read_suite
from rankgym.evaluation.intervals import Scores, across_seeds, margin, share_text
from rankgym.evaluation.policies import PRIVILEGED
from rankgym.tasks.settings import DEFAULT_COST

REFERENCE = "myopic"
LEAST_RATIO = 1e-4  # Else no regret on one task would hide all the others.


def leaderboard(episodes: pd.DataFrame) -> pd.DataFrame:
    """A row for each task, cost and policy, by rising regret."""
    rows = []
    for (task, cost), table in episodes.groupby(["task", "cost"], sort=False):
        by_policy = dict(list(table.groupby("policy", sort=False)))
        regrets = {policy: Scores.of(runs, "regret") for policy, runs in by_policy.items()}
        ranked = sorted(by_policy, key=lambda policy: regrets[policy].mean)
        oracles = set(table.loc[table["is_oracle"], "policy"])
        apart = oracles | set(table.loc[is_privileged(table), "policy"])
        leader = next((policy for policy in ranked if policy not in apart), ranked[0])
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
            row |= runs[["action", "aids"]].iloc[0].to_dict() | _steps(runs)
            row |= {"seeds": len(by_seed), "distinct_episodes": regret.values.shape[1]}
            row |= {"best_seed": by_seed.min(), "worst_seed": by_seed.max()}
            rows.append(row | {"is_oracle": policy in oracles})
    return pd.DataFrame(rows)


def is_privileged(table: pd.DataFrame) -> pd.Series:
    """Which rows are of a policy that was told the law."""
    return table["aids"].astype(str).str.startswith(PRIVILEGED)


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
            "policy": row["policy"],
            "regret": regret(row),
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


def scores(board: pd.DataFrame) -> pd.DataFrame:
    """A row for each set of tasks and each policy that played all of them, by rising score.

    Args:
        board: A leaderboard with one cost for each task.
    """
    names = set(board["policy"])
    reference = published_name(REFERENCE) if published_name(REFERENCE) in names else REFERENCE
    units = board[(board["policy"] == reference) & (board["regret"] > 0)].set_index("task")
    rows = []
    for label, tasks in _task_sets(list(units.index)).items():
        played = board[board["task"].isin(tasks) & ~board["is_oracle"]]
        found = [
            {"suite": label, "tasks": ", ".join(tasks), "policy": policy}
            | score_of(table.set_index("task"), units["regret"][tasks])
            for policy, table in played.groupby("policy", sort=False)
            if len(table) == len(tasks)
        ]
        rows += sorted(found, key=lambda row: row["score"])
    return pd.DataFrame(
        rows, columns=["suite", "tasks", "policy", "score", "score_low", "score_high"]
    )


def score_of(rows: pd.DataFrame, units: pd.Series) -> dict[str, float]:
    """One policy's score and its 95% interval, from its leaderboard `rows` by task.

    The reference's regrets, the `units`, count as constants. Tasks are independent, so the
    margins of the logarithms add in squares. A task with one episode adds only its seeds' margin.
    """
    regrets = np.maximum(rows["regret"], LEAST_RATIO * units)
    margins = (rows["regret_high"] - rows["regret"]).fillna(rows["seed_margin"])
    score = np.exp(np.log(regrets / units).mean())
    factor = np.exp(np.linalg.norm(margins / regrets) / len(units))
    return {"score": score, "score_low": score / factor, "score_high": score * factor}


def _task_sets(tasks: list[str]) -> dict[str, list[str]]:
    """Each suite's share of the `tasks`; or all of them, if that does not give two together."""
    sets: dict[str, list[str]] = {}
    for name in SUITES:
        whole = read_suite(name)["tasks"]
        part = [task for task in whole if task in tasks]
        if len(part) > 1 and not any(set(part) <= set(other) for other in sets.values()):
            sets[name if part == whole else f"{name}, {len(part)} of {len(whole)}"] = part
    return sets or ({f"{len(tasks)} tasks": tasks} if len(tasks) > 1 else {})
