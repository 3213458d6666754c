"""Means over episodes with 95% intervals, for printing."""

import math

import pandas as pd

from rankgym.evaluation.intervals import Scores, margin

_SHOWN = {"objective": "objective", "utility": "utility", "ndcg": "nDCG"}
_SHOWN |= {"violation": "violation", "regret": "regret"}


def summarise(episodes: pd.DataFrame) -> pd.DataFrame:
    """A row of text for each policy: its means, with an interval where the data supports one."""
    # As many decimals as show the largest utility to six digits, whatever the scores' scale.
    size = episodes["utility"].abs().max() or 1.0
    decimals = max(0, 5 - math.floor(math.log10(size)))
    rows = []
    for policy, table in episodes.groupby("policy", sort=False):
        row = {"policy": policy}
        for column, title in _SHOWN.items():
            places = {"ndcg": 4, "violation": 3}.get(column, decimals)
            has_requests = table["requests"] > 0 if "requests" in table else slice(None)
            known = table[has_requests] if column == "ndcg" else table
            defined = known[column].notna().all()
            row[title] = _mean_and_interval(Scores.of(known, column), places) if defined else "-"
        rows.append(row | {"targets met": share_text(table["targets_met"].mean())})
    return pd.DataFrame(rows)


def share_text(share: float) -> str:
    """A percentage that reads 100% only if nothing was missed."""
    if math.isnan(share):
        return "-"
    return f"{share if share == 1 else min(share, 0.99):.0%}"


def _mean_and_interval(scores: Scores, places: int) -> str:
    text, half = f"{scores.mean:z.{places}f}", margin(scores)
    return f"{text} ± {half:.{places}f}" if round(half, places) > 0 else text
