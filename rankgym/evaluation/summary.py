"""Means over episodes with 95% intervals, for printing."""

import math

import pandas as pd
from scipy.special import stdtrit

_SHOWN = {"objective": "objective", "utility": "utility", "ndcg": "nDCG"}
_SHOWN |= {"violation": "violation", "regret": "regret"}


def summarise(episodes: pd.DataFrame) -> pd.DataFrame:
    """A row of text for each policy: the mean, and Student's interval where episodes differ."""
    # As many decimals as show the largest utility to six digits, whatever the scores' scale.
    size = episodes["utility"].abs().max() or 1.0
    decimals = max(0, 5 - math.floor(math.log10(size)))
    rows = []
    for policy, table in episodes.groupby("policy", sort=False):
        table = table.drop_duplicates(["contexts", "objective"])
        row = {"policy": policy}
        for column, title in _SHOWN.items():
            places = {"ndcg": 4, "violation": 3}.get(column, decimals)
            row[title] = _mean_and_interval(table[column], places)
        rows.append(row)
    return pd.DataFrame(rows)


def _mean_and_interval(values: pd.Series, places: int) -> str:
    if values.isna().any():
        return "-"
    text = f"{values.mean():z.{places}f}"
    half = stdtrit(len(values) - 1, 0.975) * values.sem() if len(values) > 1 else 0.0
    return f"{text} ± {half:.{places}f}" if round(half, places) else text
