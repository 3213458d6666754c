"""95% intervals for a policy's expected score on fresh data.

Episodes that reorder one split share its luck, so their own spread says too little. Each therefore
has a bootstrap replicate, in the `twin_` columns. `docs/benchmarking.md` gives the formulas.
"""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtri, stdtrit

_TAIL = 0.025
_SHOWN = {"objective": "objective", "utility": "utility", "ndcg": "nDCG"}
_SHOWN |= {"violation": "violation", "regret": "regret"}


class Scores(NamedTuple):
    """One policy's values in one column of a table of episodes."""

    values: pd.DataFrame  # seeds by distinct episodes
    replicates: pd.DataFrame  # likewise; NaN where none was played
    split_share: float  # of the split's contexts that an episode draws; 0 for recorded periods
    split_size: float

    @classmethod
    def of(cls, runs: pd.DataFrame, column: str) -> "Scores":
        """From one policy's rows. A table with no replicates gives a mean, and no interval."""
        sizes, replicate = ["split_share", "split_size"], f"twin_{column}"
        runs = runs.reindex(columns=["seed", "contexts", column, replicate, *sizes])
        means = runs.groupby(["seed", "contexts"])[[column, replicate]].mean().unstack()
        return cls(means[column], means[replicate], *runs[sizes].max())

    @property
    def mean(self) -> float:
        return float(self.values.stack().mean())

    def on(self, episodes: pd.Index) -> "Scores":
        return self._replace(values=self.values[episodes], replicates=self.replicates[episodes])


def margin(scores: Scores, less: Scores | None = None) -> float:
    """Half the interval's width for the mean, or for its paired difference; NaN if unknown.

    Args:
        scores: A policy's.
        less: Another policy's on the same episodes, to subtract.
    """
    values, replicates = scores.values.mean(), scores.replicates.mean()
    margins = [across_seeds(scores)]
    if less is not None:
        values, replicates = values - less.values.mean(), replicates - less.replicates.mean()
        margins.append(across_seeds(less))
    if len(values) < 2 or (replicates.isna().all() and scores.split_share != 0):
        return math.nan
    if scores.split_share == 0:
        return math.hypot(*margins, _across_periods(values, replicates))
    return math.hypot(
        *margins,
        _student(values.var() / len(values), len(values) - 1),
        _across_splits(values, replicates.dropna(), scores.split_share, scores.split_size),
    )


def across_seeds(scores: Scores) -> float:
    """The part of the margin that the seeds bring; 0 for one seed."""
    means = scores.values.mean(axis=1).dropna()
    return _student(means.var() / len(means), len(means) - 1) if len(means) > 1 else 0.0


def _across_periods(values: pd.Series, replicates: pd.Series) -> float:
    """A few periods may all escape a rare, costly miss. Replicates are more chances to see it."""
    variance = np.fmax(values.var(), ((replicates - values) ** 2).mean())
    return _student(variance / len(values), len(values) - 1)


def _across_splits(values: pd.Series, replicates: pd.Series, share: float, size: float) -> float:
    """The luck of this split, which no number of its episodes averages away."""
    if size < 2:
        return math.nan
    whole = ((replicates - values.mean()) ** 2).mean() * size / (size - 1)
    # It is at most `share` of one episode's whole variance (Hoeffding's bound for U-statistics),
    # and at most what is left of that by the variance that the episodes surely show themselves.
    shown = values.var() * (len(values) - 1) / chdtri(len(values) - 1, _TAIL)
    variance = np.clip(whole - shown, 0, share * whole)
    return _student(variance, 1 / (1 / len(replicates) + 1 / (size - 1)))


def _student(variance: float, degrees: float) -> float:
    return float(stdtrit(degrees, 1 - _TAIL) * math.sqrt(variance))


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
