"""Putting a task together: from keywords to data, to its splits, its groups and its targets."""

import inspect
import os
from collections.abc import Mapping
from dataclasses import replace
from importlib import import_module
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csc_array

from rankgym._core.calendars import Calendar
from rankgym._core.checks import check_known, check_limit
from rankgym.catalog import TASKS, NamedTask, find_task
from rankgym.datasets.own import is_table, read_own, refuse_columns
from rankgym.datasets.requests import Dataset, Requests, with_churn
from rankgym.problem import Problem
from rankgym.solvers.lists import select
from rankgym.solvers.response import supplies
from rankgym.tasks.constraints import (
    group_weights,
    matrix_weights,
    numbers,
    per_constraint,
    with_given_targets,
    with_groups,
    with_named_targets,
    without_groups,
)
from rankgym.tasks.reactions import with_law, with_reactions
from rankgym.tasks.settings import (
    DEFAULT_COST,
    GENERATOR_SIZES,
    GOALS,
    KEYWORDS,
    READING,
    TaskSettings,
    expand,
    override,
)
from rankgym.tasks.splits import arrange
from rankgym.tasks.task import Task

_DENSE_CELLS = 50_000_000
_TRAFFIC_KNOTS = 673  # Every quarter of an hour in a week.
_SAMPLED = 200  # requests
MOST_GROUPS_IN_A_SEASON = 8


def build_task(**keywords: Any) -> Task:
    """The task that `gym.make` would give for these keywords."""
    settings, source, named = load_source(keywords)
    own_period = named and named.keywords.get("period")
    as_defined = bool(own_period) and settings.calendar == Calendar(str(own_period))
    dataset, horizon = arrange(source, settings, as_defined)
    dataset = with_reactions(dataset, settings)
    settings, dataset, names, weights = constrain(dataset, settings, named)
    problem = _problem(settings, dataset, horizon, names, weights)
    temporal = dataset.splits["train"].periods is not None
    empty = {split: tuple(starts) for split, starts in dataset.empty_periods.items()}
    about = dataset.notes, settings.cutoff, empty
    task = Task(str(settings.name), problem, dataset.splits, temporal, *about)
    task = replace(task, problem=_with_usual_sizes(task))
    if problem.reacts:
        task = with_law(task, settings)
    longest = max(map(task.longest_period, task.requests))
    check_limit("steps", longest * (problem.season or 1), "an episode")
    check_assumptions(task)
    if named is None or settings.given("groups", "weights", *GOALS):
        return replace(task, problem=with_given_targets(task, settings))
    test = source.splits["test"]
    steps = len(test) if test.periods is None else test.periods[1]
    return replace(task, problem=with_named_targets(task, named, test.width, steps))


def _problem(
    settings: TaskSettings,
    dataset: Dataset,
    horizon: int,
    names: tuple[str, ...],
    weights: csc_array,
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
        memberships=dataset.memberships or (),
        calendar=calendar,
        traffic=None if calendar is None else _traffic(calendar, dataset.splits["train"]),
        clicks=settings.progress == "clicks",
        season=settings.season or 0,
        churn=dataset.splits["train"].churn is not None,
        fatigue=dataset.splits["train"].fatigue is not None,
        sample_rate=settings.sample_rate,
        estimated=any(split.truth is not None for split in splits),
    )


def _with_usual_sizes(task: Task) -> Problem:
    """The problem with what a live ranker must know of the training requests."""
    train, problem = task.requests["train"], task.problem
    rows = np.linspace(0, len(train) - 1, min(len(train), _SAMPLED)).astype(int)
    sample = train.take(rows)
    scores = sample.as_matrix(sample.scores, -np.inf)
    largest = np.abs(scores, where=scores > -np.inf, out=np.zeros(scores.shape)).max(axis=1)
    supply = supplies(problem.spec, select(task.lists("train"), rows))
    sizes = tuple(np.quantile(largest, [0.02, 1]).tolist()) if largest.any() else ()
    return replace(problem, score_sizes=sizes, usual_supply=supply.mean() * problem.sample_rate)


def _by_position(
    settings: TaskSettings, keyword: str, default: np.ndarray, listed: bool
) -> np.ndarray:
    given = getattr(settings, keyword)
    values = default if given is None else numbers(keyword, given)
    if values.ndim != 1 or not len(values) or (len(values) > len(default) and not listed):
        raise ValueError(f"{keyword} must list 1 to {len(default)} positions, not {values.shape}")
    if values[0] <= 0 or values[-1] < 0 or (np.diff(values) > 0).any():
        raise ValueError(f"{keyword} must be non-increasing, start above 0 and not be negative")
    values = values[: settings.cutoff][: len(default)]
    return np.pad(values, (0, len(default) - len(values))) * (1 / settings.sample_rate)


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


def load_source(keywords: dict[str, Any]) -> tuple[TaskSettings, Dataset, NamedTask | None]:
    """The settings with their name and a named task's own filled in, and the data as it is read."""
    keywords = expand(keywords)
    check_known("keyword", keywords, KEYWORDS)
    if "task" not in keywords:
        settings = TaskSettings(**keywords)
        is_path = isinstance(settings.data, str | os.PathLike)
        name = Path(settings.data).name if is_path else "data"
        dataset = _read(settings)
        timezone = settings.timezone or dataset.timezone
        return replace(settings, name=settings.name or name, timezone=timezone), dataset, None
    name = find_task(keywords["task"])
    named = TASKS[name]
    settings = TaskSettings(**override(named.keywords, keywords))
    dataset = _load(name, named, settings)
    own: dict[str, Any] = {"name": name, "cutoff": named.cutoff}
    if settings.period is None:
        own |= {"temporal": named.temporal, "horizon": named.horizon}
    return replace(settings, **(own | settings.given(*own))), dataset, named


def constrain(
    dataset: Dataset, settings: TaskSettings, named: NamedTask | None
) -> tuple[TaskSettings, Dataset, tuple[str, ...], csc_array]:
    """The settings with any table of targets read, the grouped data, and the constraints."""
    from_table = is_table(settings.targets)
    if from_table:
        settings = _with_targets_table(settings)
    if settings.weights is not None:
        dataset = without_groups(dataset)
        return settings, dataset, *matrix_weights(settings.weights, dataset.n_items)
    groups = named.groups if named and settings.groups is None else settings.groups
    dataset = with_groups(dataset, groups, settings)
    if dataset.groups is None:
        raise ValueError("give groups (lists of items, a dict, a table or a column) or weights")
    only_named = from_table or dataset.has_lists
    return settings, dataset, *group_weights(dataset, settings.given(*GOALS), only_named)


def _with_targets_table(settings: TaskSettings) -> TaskSettings:
    """The table's costs come before one `cost` for all, and after a `cost` given by name."""
    from rankgym.datasets.tables.groups import read_targets

    targets, costs = read_targets(settings.targets, (settings.dialect or {}).get("decimal"))
    cost = settings.cost
    if costs:
        if not isinstance(cost, Mapping | Real):
            raise ValueError(
                "the table of targets has costs, so give cost as one number or by name"
            )
        cost = costs | (dict(cost) if isinstance(cost, Mapping) else {"*": cost})
    return replace(settings, targets=targets, cost=cost)


def _read(settings: TaskSettings) -> Dataset:
    if settings.data is None:
        raise ValueError("give data (a path, an array, a DataFrame or a dict of splits) or a task")
    for keyword in settings.given(*GENERATOR_SIZES):
        raise ValueError(f"{keyword} sets a generator's size; it does not apply to your own data")
    shared = ("groups", "period", "timezone", "temporal", "split_seed", "session", "churn")
    return read_own(settings.data, **settings.given(*READING, *shared))


def _load(name: str, named: NamedTask, settings: TaskSettings) -> Dataset:
    package = "real" if named.downloaded else "simulated"
    load = import_module(f"rankgym.datasets.{package}.{named.module}").load
    accepted = inspect.signature(load).parameters
    for keyword in settings.given("data", *READING, *GENERATOR_SIZES):
        if keyword not in accepted:
            raise ValueError(f"the task {name} takes no {keyword}")
    refuse_columns(settings, f"the task {name}")
    dataset = load(**settings.given(*accepted))
    if settings.churn is None:
        return dataset
    return replace(dataset, splits=with_churn(dataset.splits, settings.churn))


def check_assumptions(task: Task) -> None:
    problem = task.problem
    if problem.clicks and problem.exposure_weights[0] > 1 / problem.sample_rate:
        raise ValueError(
            "under progress='clicks', exposure_weights are the chances of a look, at most 1"
        )
    if problem.season:
        _check_season(task)


def _check_season(task: Task) -> None:
    problem = task.problem
    if problem.n_constraints > MOST_GROUPS_IN_A_SEASON:
        raise ValueError(
            f"a season takes at most {MOST_GROUPS_IN_A_SEASON} groups, not "
            f"{problem.n_constraints}: for m groups, its oracle weighs 3^m plans in each period"
        )
    if problem.clicks:
        raise ValueError(
            "season does not go with progress='clicks': luck would decide who stays, so the "
            "oracle would be no bound; use progress='impact', which counts expected clicks"
        )
    needs_more_to_help = "a season's oracle needs more items never to hurt, so it refuses"
    if problem.normalised:
        raise ValueError(f"{needs_more_to_help} utility='ndcg'")
    if (problem.layout.weights < 0).any():
        raise ValueError(f"{needs_more_to_help} negative weights")
    for split in task.requests:
        truth = task.lists(split, truth=True).scores
        if ((truth < 0) & (truth > -float("inf"))).any():
            raise ValueError(f"{needs_more_to_help} the negative relevance in the {split} split")
        if task.temporal and task.periods(split) < problem.season:
            raise ValueError(
                f"season is {problem.season}, but the {split} split has only "
                f"{task.periods(split)} periods"
            )
