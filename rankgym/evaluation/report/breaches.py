"""The breaches of the protocol that show in a policy's results, and their mark in tables."""

import pandas as pd

from rankgym._core.checks import listing
from rankgym.evaluation.benchmark.suites import MOST_STEPS, SEEDS

MARK = "†"


def breaches_of(runs: pd.DataFrame) -> str:
    """For one policy's episodes of one task, with "; " between them."""
    if runs["is_oracle"].any():
        return ""
    known = runs.reindex(columns=["training_steps", "params"])
    steps = known["training_steps"].astype(float).max()
    # A policy that neither trains nor differs by seed may draw nothing, and then needs only one.
    draws = steps > 0 or runs.groupby("seed")["regret"].mean().nunique() > 1
    of_a_suite = {
        f"over {MOST_STEPS:,} training steps": steps > MOST_STEPS,
        f"lacks some of the {SEEDS} seeds": draws and not set(range(SEEDS)) <= set(runs["seed"]),
        "learned from dev": known["params"].astype(str).str.contains("use_dev=True").any(),
    }
    seen = {"scored on lotteries": (runs["action"] == "matrix").any()}
    seen |= of_a_suite if runs["in_suite"].all() else {}
    return "; ".join(breach for breach, is_seen in seen.items() if is_seen)


def all_breaches(rows: pd.DataFrame) -> str:
    """Those of any of these `rows` of a leaderboard, each once."""
    return "; ".join(dict.fromkeys(filter(None, "; ".join(rows["breaches"]).split("; "))))


def marked(row: pd.Series) -> str:
    """The name of a row's policy, with the mark if it has breaches."""
    return f"{row['policy']} {MARK}" if row["breaches"] else row["policy"]


def breach_notes(board: pd.DataFrame) -> list[str]:
    """What each mark in the leaderboard stands for."""
    return [
        f"{MARK} {policy} is outside the protocol on {listing(rows['task'].unique(), 20)}: "
        f"{all_breaches(rows)}."
        for policy, rows in board[board["breaches"] != ""].groupby("policy", sort=False)
    ]
