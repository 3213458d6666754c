"""Checking that a data set's scores can be played, and mean what the settings take them to."""

from dataclasses import replace

import numpy as np

from rankgym.datasets.requests import UNAVAILABLE_BELOW, Dataset, Requests, split_label
from rankgym.tasks.settings import TaskSettings

_LARGEST = 1e30
_MOST_ROUNDING = 0.01  # of the spread of a request's scores
_SAMPLED_REQUESTS, _SAMPLED_CELLS = 500, 50_000


def finite_scores(split: str, requests: Requests) -> Requests:
    """The requests with -inf for each unavailable item, in the truth too, and all else finite."""
    scores = _finite(requests, requests.scores, split_label(split))
    if requests.truth is None:
        return replace(requests, scores=scores)
    label, unavailable = f"the truth of {split_label(split)}", scores == -np.inf
    truth = _finite(requests, np.where(unavailable, -np.inf, requests.truth), label)
    if (truth[~unavailable] == -np.inf).any():
        raise ValueError(f"{label} marks an item as unavailable that has a score")
    return replace(requests, scores=scores, truth=truth)


def check_scores(dataset: Dataset, settings: TaskSettings) -> str:
    """Refuse scores that do not suit the settings. Returns a note of their range."""
    splits = dataset.splits.values()
    for name, split in dataset.splits.items():
        _check_precision(name, split)
    low, high = _range([split.scores for split in splits])
    note, subject, lowest = f"scores run from {low:.6g} to {high:.6g}", "the scores", low
    if truths := [split.truth for split in splits if split.truth is not None]:
        subject, (low, high) = "the truth", _range(truths)
        note += f", and the truth from {low:.6g} to {high:.6g}"
    if settings.utility == "ndcg" and min(low, lowest) < 0:
        raise ValueError("utility='ndcg' is undefined for negative relevance; use 'dcg'")
    if settings.progress == "clicks" and (low < 0 or high > 1):
        raise ValueError(
            "progress='clicks' takes true relevance as the chance of a click, so it must lie in "
            f"[0, 1]; the range of {subject} is {low:.9g} to {high:.9g}"
        )
    return note


def _finite(requests: Requests, values: np.ndarray, label: str) -> np.ndarray:
    if -_LARGEST < values.min() <= values.max() < _LARGEST:
        return values
    values = np.where(values <= UNAVAILABLE_BELOW, -np.inf, values)
    for cell in np.flatnonzero(~(np.abs(values) < _LARGEST) & (values != -np.inf)):
        row = int(np.searchsorted(requests.starts, cell, "right")) - 1
        raise ValueError(
            f"{label} holds {'NaN' if np.isnan(values[cell]) else values[cell]} at index "
            f"[{row}, {cell - requests.starts[row]}]; relevance must be finite and below "
            f"{_LARGEST:g} in size, or -inf for an unavailable item"
        )
    return values


def _range(arrays: list[np.ndarray]) -> tuple[float, float]:
    low = min(array.min() for array in arrays)
    if low == -np.inf:
        low = min(array.min(where=array > -np.inf, initial=np.inf) for array in arrays)
    return float(low), float(max(array.max() for array in arrays))


def _check_precision(split: str, requests: Requests) -> None:
    """Observations are float32. On a typical request, that must hardly move the scores."""
    count = min(len(requests), _SAMPLED_REQUESTS, 9 + _SAMPLED_CELLS // requests.width)
    sample = requests.take(np.linspace(0, len(requests) - 1, count).astype(int))
    scores = sample.as_matrix(sample.scores, -np.inf)
    known = scores > -np.inf
    scores = np.where(known, scores, 0)
    rounding = np.abs(scores.astype(np.float32) - scores).max(axis=1)
    spread = scores.max(axis=1, where=known, initial=-np.inf)
    spread -= scores.min(axis=1, where=known, initial=np.inf)
    blurred = (rounding > _MOST_ROUNDING * spread)[spread > 0]
    if 2 * blurred.sum() > len(blurred):
        raise ValueError(
            f"the scores of {split_label(split)} are about {np.median(scores[known]):.3g} and "
            f"differ by about {np.median(spread[spread > 0]):.3g} within a request, which "
            "float32 observations cannot tell apart; subtract their offset, or scale tiny "
            "scores up, and the cost with them"
        )
