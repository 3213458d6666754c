"""Putting a task together from its settings."""

import inspect
import os
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from rankgym.catalog import TASKS, NamedTask, find_task
from rankgym.checks import check_known
from rankgym.datasets.dataset import Dataset
from rankgym.datasets.own import read_own
from rankgym.problem import Problem
from rankgym.tasks.constraints import group_weights, matrix_weights, numbers, per_constraint
from rankgym.tasks.settings import (
    DEFAULT_COST,
    GENERATOR_SIZES,
    KEYWORDS,
    READING,
    Settings,
    expand,
)
from rankgym.tasks.splits import arrange
from rankgym.tasks.targets import given_targets, named_targets
from rankgym.tasks.task import Task


def build_task(**keywords: Any) -> Task:
    """The task that `gym.make` would give for these keywords."""
    keywords = expand(keywords)
    check_known("keyword", keywords, KEYWORDS)
    settings = Settings(**keywords)
    named = None
    if settings.task is None:
        is_path = isinstance(settings.data, str | os.PathLike)
        name, source = Path(settings.data).name if is_path else "data", _read(settings)
    else:
        name = find_task(settings.task)
        named = TASKS[name]
        source = _load(name, named, settings)
        own: dict[str, Any] = {
            "temporal": named.temporal,
            "horizon": named.horizon,
            "cutoff": named.cutoff,
        }
        settings = replace(settings, **(own | settings.given(*own)))

    temporal = settings.temporal
    if temporal is None:
        temporal = any(array.ndim == 3 for array in source.splits.values())
    dataset, horizon = arrange(
        source, temporal, settings.horizon, settings.n_items, settings.split_seed
    )
    problem = _problem(settings, dataset, horizon, named)
    if named is None or settings.given("groups", "weights", "targets", "boost", "share"):
        targets = given_targets(problem, dataset.splits["train"], settings)
    else:
        targets = named_targets(problem, dataset.splits, named, source.splits["test"].shape[-2])
    problem = replace(problem, targets=targets)
    name = settings.name or name
    return Task(name, problem, dataset.splits, bool(temporal), dataset.logged, dataset.notes)


def _read(settings: Settings) -> Dataset:
    if settings.data is None:
        raise ValueError("give data (a path, an array, a DataFrame or a dict of splits) or a task")
    for keyword in settings.given(*GENERATOR_SIZES):
        raise ValueError(f"{keyword} sets a generator's size; it does not apply to your own data")
    return read_own(settings.data, bool(settings.temporal), **settings.given(*READING))


def _load(name: str, named: NamedTask, settings: Settings) -> Dataset:
    load = import_module(f"rankgym.datasets.{named.module}").load
    accepted = inspect.signature(load).parameters
    for keyword in settings.given("data", *READING, *GENERATOR_SIZES):
        if keyword not in accepted:
            raise ValueError(f"the task {name} takes no {keyword}")
    return load(**settings.given(*accepted))


def _problem(
    settings: Settings, dataset: Dataset, horizon: int, named: NamedTask | None
) -> Problem:
    """The problem, with targets of zero."""
    n_items = dataset.splits["train"].shape[1]
    groups = settings.groups
    if settings.weights is not None:
        names, weights = matrix_weights(settings.weights, n_items)
    elif groups is None and named is None:
        raise ValueError("give groups (lists of items, a dict or a table) or weights")
    else:
        if groups is None and named is not None:
            groups = named.groups or dataset.groups
        names, weights = group_weights(groups, dataset)

    cost = np.nan_to_num(per_constraint("cost", settings.cost, names), nan=DEFAULT_COST)
    if (cost < 0).any():
        raise ValueError(f"cost must not be negative, but it is {cost.min():g}")
    lowest = min(split.min() for split in dataset.splits.values())
    if settings.utility == "ndcg" and any(
        ((split < 0) & (split > -np.inf)).any() for split in dataset.splits.values()
    ):
        raise ValueError("utility='ndcg' is undefined for negative relevance; use 'dcg'")
    positions = np.arange(1, n_items + 1)
    return Problem(
        weights=weights,
        targets=np.zeros(len(names)),
        cost=cost,
        horizon=horizon,
        utility_weights=_by_position(settings, "utility_weights", 1 / np.log2(positions + 1)),
        exposure_weights=_by_position(settings, "exposure_weights", 1 / positions),
        names=names,
        items=dataset.items,
        normalised=settings.utility == "ndcg",
        impact=settings.progress == "impact",
        has_unavailable=bool(lowest == -np.inf),
    )


def _by_position(settings: Settings, keyword: str, default: np.ndarray) -> np.ndarray:
    given = getattr(settings, keyword)
    values = default if given is None else numbers(keyword, given)
    if values.ndim != 1 or not 0 < len(values) <= len(default):
        raise ValueError(f"{keyword} must list 1 to {len(default)} positions, not {values.shape}")
    if values[0] <= 0 or values[-1] < 0 or (np.diff(values) > 0).any():
        raise ValueError(f"{keyword} must be non-increasing, start above 0 and not be negative")
    values = values[: settings.cutoff]
    return np.pad(values, (0, len(default) - len(values)))
