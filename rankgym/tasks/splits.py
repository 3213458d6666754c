"""Checking a data set, and cutting it into the splits and periods that episodes are drawn from."""

from dataclasses import replace

import numpy as np

from rankgym._core.calendars import Calendar
from rankgym._core.checks import check_limit
from rankgym.datasets.requests import (
    UNAVAILABLE_BELOW,
    Dataset,
    Requests,
    seeded_split,
    split_in_order,
    split_label,
)
from rankgym.tasks.coverage import empty_note, empty_periods, whole_periods
from rankgym.tasks.settings import TaskSettings

Splits = dict[str, Requests]
_LARGEST = 1e30
_MOST_ROUNDING = 0.01  # of the spread of a request's scores
_SAMPLED_REQUESTS, _SAMPLED_CELLS = 500, 50_000


def arrange(
    dataset: Dataset, settings: TaskSettings, as_defined: bool = False
) -> tuple[Dataset, int]:
    """The data set as train, dev and test, and the horizon. Only temporal splits have `periods`.

    Args:
        dataset: As it was read.
        settings: The task's.
        as_defined: Whether its calendar periods are a named task's own, which all count as whole.
    """
    dataset = _first_items(dataset, settings.n_items)
    splits = {name: finite_scores(name, split) for name, split in dataset.splits.items()}
    temporal, horizon, notes = settings.temporal, settings.horizon, list[str]()
    if temporal is None:
        temporal = any(split.periods is not None for split in splits.values())

    if calendar := settings.calendar:
        splits = logs = {
            name: _by_calendar(name, split, calendar) for name, split in splits.items()
        }
        if not as_defined:
            splits, notes = whole_periods(logs, calendar)
    elif temporal:
        horizon = horizon or _own_horizon(splits)
        if extra := sum(len(split) % horizon for split in splits.values()):
            notes.append(f"{extra:,} contexts after the last whole period were left out")
        splits = {name: _by_count(name, split, horizon) for name, split in splits.items()}
    else:
        splits = {name: replace(split, periods=None) for name, split in splits.items()}

    if "all" in splits:
        by_time = dataset.in_time_order and settings.split_seed is None
        if by_time and splits["all"].periods is None:
            notes.append("split by time, with the latest contexts for test")
        splits = _divide(splits["all"], by_time, settings.split_seed or 0)
    if calendar and not as_defined:
        dataset = replace(dataset, empty_periods=empty_periods(logs, splits, calendar))
        for name, starts in dataset.empty_periods.items():
            notes += [f"{name}: {empty_note(starts, calendar)}"] if len(starts) else []
    if (periods := splits["train"].periods) is not None:
        horizon = round(len(splits["train"]) / (len(periods) - 1))
    horizon = horizon or len(splits["test"])
    check_limit("steps", horizon, "horizon")
    dataset = replace(dataset, splits=splits)
    notes.append(check_scores(dataset, settings))
    return replace(dataset, notes=(*dataset.notes, *notes)), int(horizon)


def _first_items(dataset: Dataset, n_items: int | None) -> Dataset:
    if not dataset.has_lists:
        widths = {name: split.width for name, split in dataset.splits.items()}
        if len(set(widths.values())) > 1:
            raise ValueError(f"the splits must have the same items, but their counts are {widths}")
    n_items = n_items or dataset.n_items
    check_limit("items", n_items, "the data's items")
    if n_items == dataset.n_items:
        return dataset
    if dataset.has_lists:
        raise ValueError("n_items keeps a matrix's first columns; this data is candidate lists")
    if n_items > dataset.n_items:
        raise ValueError(f"n_items is {n_items}, but the data has only {dataset.n_items} items")
    kept = np.arange(dataset.n_items) < n_items
    splits = {name: split.keep(np.tile(kept, len(split))) for name, split in dataset.splits.items()}
    if dataset.items is None:
        return replace(dataset, splits=splits)
    left_out = (*dataset.left_out, *dataset.items[n_items:])
    return replace(dataset, splits=splits, items=dataset.items[:n_items], left_out=left_out)


def _by_calendar(split: str, requests: Requests, calendar: Calendar) -> Requests:
    if (times := requests.times) is None:
        raise ValueError(
            f"period={calendar.period!r} needs each request's time, but {split_label(split)} has "
            "none; give a table with a time column, and name it in columns if it is not found"
        )
    if (times[1:] < times[:-1]).any():
        requests = requests.take(np.argsort(times, kind="stable"))
    periods = calendar.cut(np.sort(times))
    check_limit("steps", np.diff(periods).max(), f"the requests in one {calendar.period}")
    return replace(requests, periods=periods)


def _own_horizon(splits: Splits) -> int:
    last = splits["all" if "all" in splits else "test"]
    if last.periods is not None:
        return int(last.periods[1])
    if "all" in splits:
        raise ValueError("temporal data in one table needs horizon (a period's length) or period")
    return len(last)


def _by_count(split: str, requests: Requests, horizon: int) -> Requests:
    steps = len(requests) if requests.periods is None else requests.periods[1]
    if steps < horizon or (requests.periods is not None and steps != horizon):
        raise ValueError(
            f"horizon is {horizon}, but {split_label(split)} has periods of {steps} steps"
        )
    periods = np.arange(0, len(requests) + 1, horizon)
    return replace(requests.between(0, periods[-1]), periods=periods)


def _divide(requests: Requests, by_time: bool, seed: int) -> Splits:
    periods = requests.periods
    count = len(requests) if periods is None else len(periods) - 1
    if count < 3:
        unit = "contexts" if periods is None else "whole periods"
        raise ValueError(f"train, dev and test need 3 {unit} or more; the data has {count}")
    if periods is None and not by_time:
        drawn = seeded_split(np.arange(count), seed)
        return {name: requests.take(rows) for name, rows in drawn.items()}
    cut = requests.between if periods is None else requests.whole_periods
    return {name: cut(part.start, part.stop) for name, part in split_in_order(count).items()}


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
