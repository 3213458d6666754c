"""95% intervals for a policy's expected score on fresh data.

Episodes that reorder one split share its luck, so their own spread says too little. Each therefore
has a twin, which plays it on a bootstrap resample. `docs/benchmarking.md` gives the formulas.
"""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtri, stdtrit

_TAIL = 0.025


class Scores(NamedTuple):
    """One policy's values in one column of a table of episodes."""

    values: pd.DataFrame  # seeds by distinct episodes
    twins: pd.DataFrame  # likewise; NaN where no twin was played
    split_share: float  # of the split's contexts that an episode draws; 0 for recorded periods
    split_size: float

    @classmethod
    def of(cls, runs: pd.DataFrame, column: str) -> "Scores":
        """From one policy's rows. A table with no twins gives a mean, and no interval."""
        sizes, twin = ["split_share", "split_size"], f"twin_{column}"
        runs = runs.reindex(columns=["seed", "contexts", column, twin, *sizes])
        means = runs.groupby(["seed", "contexts"])[[column, twin]].mean().unstack()
        return cls(means[column], means[twin], *runs[sizes].max())

    @property
    def mean(self) -> float:
        return float(self.values.stack().mean())

    def on(self, episodes: pd.Index) -> "Scores":
        return self._replace(values=self.values[episodes], twins=self.twins[episodes])


def margin(scores: Scores, less: Scores | None = None) -> float:
    """Half the interval's width for the mean, or for its paired difference; NaN if unknown.

    Args:
        scores: A policy's.
        less: Another policy's on the same episodes, to subtract.
    """
    values, twins, margins = scores.values.mean(), scores.twins.mean(), [across_seeds(scores)]
    if less is not None:
        values, twins = values - less.values.mean(), twins - less.twins.mean()
        margins.append(across_seeds(less))
    if len(values) < 2 or (twins.isna().all() and scores.split_share != 0):
        return math.nan
    if scores.split_share == 0:
        return math.hypot(*margins, _across_periods(values, twins))
    return math.hypot(
        *margins,
        _student(values.var() / len(values), len(values) - 1),
        _across_splits(values, twins.dropna(), scores.split_share, scores.split_size),
    )


def across_seeds(scores: Scores) -> float:
    """The part of the margin that the seeds bring; 0 for one seed."""
    means = scores.values.mean(axis=1).dropna()
    return _student(means.var() / len(means), len(means) - 1) if len(means) > 1 else 0.0


def _across_periods(values: pd.Series, twins: pd.Series) -> float:
    """A few periods may all escape a rare, costly miss. Their twins are more chances to see it."""
    variance = np.fmax(values.var(), ((twins - values) ** 2).mean())
    return _student(variance / len(values), len(values) - 1)


def _across_splits(values: pd.Series, twins: pd.Series, share: float, size: float) -> float:
    """The luck of this split, which no number of its episodes averages away."""
    if size < 2:
        return math.nan
    whole = ((twins - values.mean()) ** 2).mean() * size / (size - 1)
    # It is at most `share` of one episode's whole variance (Hoeffding's bound for U-statistics),
    # and at most what is left of that by the variance that the episodes surely show themselves.
    shown = values.var() * (len(values) - 1) / chdtri(len(values) - 1, _TAIL)
    variance = np.clip(whole - shown, 0, share * whole)
    return _student(variance, 1 / (1 / len(twins) + 1 / (size - 1)))


def _student(variance: float, degrees: float) -> float:
    return float(stdtrit(degrees, 1 - _TAIL) * math.sqrt(variance))
