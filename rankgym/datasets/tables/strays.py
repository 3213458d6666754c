"""Guessing which of a wide table's columns of numbers are not scores: those unlike the rest."""

import numpy as np
import pandas as pd

from rankgym.datasets.dataset import UNAVAILABLE_BELOW

_ENOUGH_ROWS, _SAMPLED_ROWS = 8, 250
_ROWS_FOR_A_SCALE = 20  # With fewer, columns share their ends by chance.


def find_strays(matrix: np.ndarray, is_item: np.ndarray) -> np.ndarray:
    """For each column, whether it is odd in a way that the items, by and large, are not."""
    sample = matrix[:: max(1, len(matrix) // _SAMPLED_ROWS)]
    sample = np.where(np.abs(sample) < -UNAVAILABLE_BELOW, sample, np.nan)
    # An item may have few scores, but what describes a row is there on most rows.
    full = np.isfinite(sample).sum(axis=0) >= max(len(sample) / 2, _ENOUGH_ROWS)
    peers = is_item & full if (is_item & full).sum() > 1 else is_item
    variety = 1 + (np.diff(np.sort(sample, axis=0), axis=0) > 0).sum(axis=0)
    fractions = (sample > np.floor(sample)).sum(axis=0) / (np.abs(sample) > 0).sum(axis=0).clip(1)
    whole, rises = fractions == 0, np.array((np.diff(sample, axis=0) >= 0).all(axis=0))
    low, high = np.fmin.reduce(sample), np.fmax.reduce(sample)
    floor, ceiling = np.median(low[peers]), np.median(high[peers])
    shares_scale = np.mean((low == floor) & (high == ceiling) & (low < high), where=peers) > 0.6

    odd = shares_scale & (((sample < floor) | (sample > ceiling)).mean(axis=0) > 0.2)
    odd &= ~is_item | (len(sample) >= _ROWS_FOR_A_SCALE)
    for trait, usual in (
        (whole & (high > 0), fractions > 0.8),  # Whole among fractions.
        ((fractions > 0.3) & (variety > 3), whole),  # The reverse.
        (whole & rises & (variety >= _ENOUGH_ROWS), ~rises),  # Counting up.
        (whole & (variety == len(sample)), 2 * variety < len(sample)),  # Never repeating.
    ):
        odd |= trait & (usual[peers].mean() >= 0.5)
    return _far_above(np.abs(sample), peers) | np.where(is_item, odd & full, odd | whole & rises)


def _far_above(values: np.ndarray, peers: np.ndarray) -> np.ndarray:
    """For each column, whether a gap parts it from the smaller ones: a wider one if they vary."""
    sizes = np.fmax.reduce(values, initial=0)
    least, typical = np.quantile(sizes[peers], [0, 0.5], method="lower")
    below = np.sort(sizes)[(np.searchsorted(np.sort(sizes), sizes) - 1).clip(0)]
    gap = np.clip(below / least, 5, 20) if least else 5
    leaps = ((values > np.maximum(gap * below, 1)).mean(axis=0) > 0.5) & (below > 0)
    return sizes >= sizes[leaps & (below >= typical)].min(initial=np.inf)


def find_summaries(matrix: np.ndarray) -> np.ndarray:
    """For each column, whether it is the sum, mean or extreme of all the columns on one side."""
    found = np.zeros(matrix.shape[1], bool)
    for side in (slice(None), slice(None, None, -1)) if len(matrix) >= _ENOUGH_ROWS else ():
        known = np.abs(matrix[:50, side]) < -UNAVAILABLE_BELOW
        sample = np.where(known, matrix[:50, side], 0)
        sums, *ends = (each.accumulate(sample, 1) for each in (np.add, np.minimum, np.maximum))
        for running in (sums, sums / np.maximum(np.cumsum(known, axis=1), 1), *ends):
            summary = running[:, 1:-1]
            error = np.abs(sample[:, 2:] - summary).mean(axis=0)
            apart = np.abs(sample[:, :1] - summary).mean(axis=0)
            spread = np.abs(summary - summary.mean(axis=0)).mean(axis=0)
            found[side][2:] |= error < np.minimum(spread / 10, apart / 20)
    return found


def runs_through_pairs(matrix: np.ndarray) -> bool:
    """Whether a narrow table's first two columns are a long table's: each repeats, no pair does."""
    if not 3 <= matrix.shape[1] <= 6 or (np.nan_to_num(matrix[:, :2], nan=0.5) % 1).any():
        return False
    pairs = pd.DataFrame(matrix[:, :2])
    counts = pairs.nunique()
    many = len(pairs) >= 20 and len(pairs) > 1.5 * counts.max()
    return (many or len(pairs) == counts.prod() > 4) and not pairs.duplicated().any()
