"""Cutting a data set into the splits, and the periods, that episodes are drawn from."""

from dataclasses import replace

import numpy as np

from rankgym._core.calendars import Calendar
from rankgym._core.checks import check_limit
from rankgym.datasets.requests import Dataset, Requests, seeded_split, split_in_order, split_label
from rankgym.tasks.coverage import empty_note, empty_periods, whole_periods
from rankgym.tasks.scores import check_scores, finite_scores
from rankgym.tasks.settings import TaskSettings

Splits = dict[str, Requests]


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
