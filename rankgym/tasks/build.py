"""Putting a task together from its settings."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import csc_array

from rankgym.calendars import Calendar
from rankgym.datasets.dataset import Dataset
from rankgym.datasets.requests import Requests
from rankgym.limits import check_limit
from rankgym.problem import Problem
from rankgym.tasks.assumptions import check_assumptions
from rankgym.tasks.constraints import numbers, per_constraint
from rankgym.tasks.settings import DEFAULT_COST, GOALS, Settings
from rankgym.tasks.sources import constrain, load_source
from rankgym.tasks.splits import arrange
from rankgym.tasks.targets import with_given_targets, with_named_targets
from rankgym.tasks.task import Task

_DENSE_CELLS = 50_000_000
_TRAFFIC_KNOTS = 673  # Every quarter of an hour in a week.


def build_task(**keywords: Any) -> Task:
    """The task that `gym.make` would give for these keywords."""
    settings, source, named = load_source(keywords)
    own_period = named and named.keywords.get("period")
    as_defined = bool(own_period) and settings.calendar == Calendar(str(own_period))
    dataset, horizon = arrange(source, settings, as_defined)
    settings, dataset, names, weights = constrain(dataset, settings, named)
    problem = _problem(settings, dataset, horizon, names, weights)
    temporal = dataset.splits["train"].periods is not None
    empty = {split: tuple(starts) for split, starts in dataset.empty_periods.items()}
    about = dataset.notes, settings.cutoff, empty
    task = Task(str(settings.name), problem, dataset.splits, temporal, *about)
    longest = max(map(task.longest_period, task.requests))
    check_limit("steps", longest * (problem.season or 1), "an episode")
    check_assumptions(task)
    if named is None or settings.given("groups", "weights", *GOALS):
        return replace(task, problem=with_given_targets(task, settings))
    test = source.splits["test"]
    steps = len(test) if test.periods is None else test.periods[1]
    return replace(task, problem=with_named_targets(task, named, test.width, steps))


def _problem(
    settings: Settings, dataset: Dataset, horizon: int, names: tuple[str, ...], weights: csc_array
) -> Problem:
    """The problem, with targets of zero."""
    cost = np.nan_to_num(per_constraint("cost", settings.cost, names), nan=DEFAULT_COST)
    if (cost < 0).any():
        raise ValueError(f"cost must not be negative, but it is {cost.min():g}")
    splits, listed, calendar = dataset.splits.values(), dataset.has_lists, settings.calendar
    positions = np.arange(1, max(split.width for split in splits) + 1)
    discounts = 1 / np.log2(positions + 1)
    exposures = {"reciprocal": 1 / positions, "impressions": np.ones(len(positions))}
    exposure = (exposures | {"log": discounts})[settings.exposure or "reciprocal"]
    dense = not listed and len(names) * len(positions) <= _DENSE_CELLS
    ever_unavailable = listed or settings.season or any(s.scores.min() == -np.inf for s in splits)
    return Problem(
        weights=weights.toarray(order="C") if dense else weights,
        targets=np.zeros(len(names)),
        cost=cost,
        horizon=horizon,
        utility_weights=_by_position(settings, "utility_weights", discounts, listed),
        exposure_weights=_by_position(settings, "exposure_weights", exposure, listed),
        names=names,
        items=dataset.items if listed or dataset.items is None else tuple(dataset.items),
        normalised=settings.utility == "ndcg",
        impact=settings.progress != "exposure",
        has_unavailable=bool(ever_unavailable),
        listed=listed,
        item_memberships=None if dataset.memberships is None else _item_memberships(dataset),
        calendar=calendar,
        traffic=None if calendar is None else _traffic(calendar, dataset.splits["train"]),
        clicks=settings.progress == "clicks",
        season=settings.season or 0,
        estimated=any(split.truth is not None for split in splits),
    )


def _by_position(settings: Settings, keyword: str, default: np.ndarray, listed: bool) -> np.ndarray:
    given = getattr(settings, keyword)
    values = default if given is None else numbers(keyword, given)
    if values.ndim != 1 or not len(values) or (len(values) > len(default) and not listed):
        raise ValueError(f"{keyword} must list 1 to {len(default)} positions, not {values.shape}")
    if values[0] <= 0 or values[-1] < 0 or (np.diff(values) > 0).any():
        raise ValueError(f"{keyword} must be non-increasing, start above 0 and not be negative")
    values = values[: settings.cutoff][: len(default)]
    return np.pad(values, (0, len(default) - len(values)))


def _item_memberships(dataset: Dataset) -> np.ndarray:
    """The value that the groups' column has for each item; -1 where it has several."""
    some = np.full(dataset.n_items, -1, np.int32)
    for split in dataset.splits.values():
        assert split.memberships is not None
        some[split.items] = split.memberships
    only = some.copy()
    for split in dataset.splits.values():
        assert split.items is not None
        only[split.items[some[split.items] != split.memberships]] = -1
    return only


def _traffic(calendar: Calendar, train: Requests) -> np.ndarray:
    """The share of the training requests that came before evenly spaced times of their period."""
    assert train.times is not None
    elapsed = np.sort(calendar.clock(train.times).elapsed)
    return np.searchsorted(elapsed, np.linspace(0, 1, _TRAFFIC_KNOTS)) / len(elapsed)
