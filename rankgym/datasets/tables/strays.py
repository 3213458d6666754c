"""Guessing which of a wide table's columns of numbers are not scores: those unlike the rest."""

import numpy as np
import pandas as pd

_ENOUGH_ROWS, _SAMPLED_ROWS = 8, 250


def find_strays(matrix: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """For each column, whether it differs from the `usual` ones in grain, in range or in order."""
    sample = matrix[:: max(1, len(matrix) // _SAMPLED_ROWS)]
    sample = np.where(np.isfinite(sample), sample, np.nan)
    # An item may have few scores, but what describes a row is there on most rows.
    full = np.isnan(sample).mean(axis=0) < 0.5
    judged = ~usual | (full & (len(sample) >= _ENOUGH_ROWS))
    peers = usual & full if (usual & full).sum() > 1 else usual

    def typical(values: np.ndarray) -> float:
        return np.sort(values[peers])[(peers.sum() - 1) // 2]

    # Grain: whole numbers among fractions, or the reverse. A 0 is at home in both.
    variety = 1 + (np.diff(np.sort(sample, axis=0), axis=0) > 0).sum(axis=0)
    fractions = (sample % 1 > 0).sum(axis=0) / np.maximum((np.abs(sample) > 0).sum(axis=0), 1)
    whole, usual_fractions = fractions == 0, -typical(-fractions)
    grain = whole & (usual_fractions > 0.9) & ((variety > 1) | ~usual)
    grain |= (fractions > 0.3) & (usual_fractions == 0) & (variety > 3)
    # Range: off a scale whose ends most columns share, or far above all smaller columns.
    low, high = np.fmin.reduce(sample), np.fmax.reduce(sample)
    floor, ceiling = -typical(-low), typical(high)
    shared = np.mean((low[peers] == floor) & (high[peers] == ceiling)) > 0.6 and floor < ceiling
    off_scale = shared & (((sample < floor) | (sample > ceiling)).mean(axis=0) > 0.2)
    sizes = np.nan_to_num(np.maximum(high, -low))
    below = np.sort(sizes)[np.maximum(np.searchsorted(np.sort(sizes), sizes) - 1, 0)]
    leaps = ((np.abs(sample) > np.maximum(5 * below, 1)).mean(axis=0) > 0.5) & (below > 0)
    far_above = sizes >= sizes[leaps & (below >= typical(sizes))].min(initial=np.inf)
    # Order: counting up, or never repeating where the others do.
    rises = np.array((np.diff(sample, axis=0) >= 0).all(axis=0))
    counts = whole & rises & (variety >= _ENOUGH_ROWS) & ~rises[peers].all()
    unique = whole & (variety == len(sample)) & (variety > 2 * typical(variety))
    return far_above | (judged & (grain | off_scale | counts | unique)) | (rises & ~usual)


def find_summaries(matrix: np.ndarray) -> np.ndarray:
    """For each column, whether it is the sum, mean or extreme of all the columns on one side."""
    found = np.zeros(matrix.shape[1], bool)
    for side in (slice(None), slice(None, None, -1)) if len(matrix) >= _ENOUGH_ROWS else ():
        known = np.isfinite(matrix[:50, side])
        sample = np.where(known, matrix[:50, side], 0)
        sums, *ends = (each.accumulate(sample, 1) for each in (np.add, np.minimum, np.maximum))
        for running in (sums, sums / np.maximum(np.cumsum(known, axis=1), 1), *ends):
            summary = running[:, 1:-1]
            error = np.abs(sample[:, 2:] - summary).mean(axis=0)
            apart = np.abs(sample[:, :1] - summary).mean(axis=0)
            spread = np.abs(summary - np.median(summary, axis=0)).mean(axis=0)
            found[side][2:] |= error < 0.1 * np.minimum(spread, apart)
    return found


def runs_through_pairs(matrix: np.ndarray) -> bool:
    """Whether a narrow table's first two columns are a long table's: each repeats, no pair does."""
    if not 3 <= matrix.shape[1] <= 6 or (np.nan_to_num(matrix[:, :2], nan=0.5) % 1).any():
        return False
    pairs = pd.DataFrame(matrix[:, :2])
    counts = pairs.nunique()
    many = len(pairs) >= 20 and len(pairs) > 1.5 * counts.max()
    return (many or len(pairs) == counts.prod() > 4) and not pairs.duplicated().any()
