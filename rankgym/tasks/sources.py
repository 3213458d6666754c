"""From keywords to data: a named task's or the user's own, read, arranged and grouped."""

import inspect
import os
from collections.abc import Mapping
from dataclasses import replace
from importlib import import_module
from numbers import Real
from pathlib import Path
from typing import Any

from scipy.sparse import csc_array

from rankgym.catalog import TASKS, NamedTask, find_task
from rankgym.checks import check_known
from rankgym.datasets.dataset import Dataset
from rankgym.datasets.own import is_table, read_own
from rankgym.tasks.constraints import group_weights, matrix_weights
from rankgym.tasks.groups import with_groups, without_groups
from rankgym.tasks.settings import (
    GENERATOR_SIZES,
    GOALS,
    KEYWORDS,
    READING,
    Settings,
    expand,
    override,
)


def load_source(keywords: dict[str, Any]) -> tuple[Settings, Dataset, NamedTask | None]:
    """The settings with their name and a named task's own filled in, and the data as it is read."""
    keywords = expand(keywords)
    check_known("keyword", keywords, KEYWORDS)
    if "task" not in keywords:
        settings = Settings(**keywords)
        is_path = isinstance(settings.data, str | os.PathLike)
        name = Path(settings.data).name if is_path else "data"
        dataset = _read(settings)
        timezone = settings.timezone or dataset.timezone
        return replace(settings, name=settings.name or name, timezone=timezone), dataset, None
    name = find_task(keywords["task"])
    named = TASKS[name]
    settings = Settings(**override(named.keywords, keywords))
    dataset = _load(name, named, settings)
    own: dict[str, Any] = {"name": name, "cutoff": named.cutoff}
    if settings.period is None:
        own |= {"temporal": named.temporal, "horizon": named.horizon}
    return replace(settings, **(own | settings.given(*own))), dataset, named


def constrain(
    dataset: Dataset, settings: Settings, named: NamedTask | None
) -> tuple[Settings, Dataset, tuple[str, ...], csc_array]:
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


def _with_targets_table(settings: Settings) -> Settings:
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


def _read(settings: Settings) -> Dataset:
    if settings.data is None:
        raise ValueError("give data (a path, an array, a DataFrame or a dict of splits) or a task")
    for keyword in settings.given(*GENERATOR_SIZES):
        raise ValueError(f"{keyword} sets a generator's size; it does not apply to your own data")
    shared = ("groups", "period", "timezone", "temporal", "split_seed")
    return read_own(settings.data, **settings.given(*READING, *shared))


def _load(name: str, named: NamedTask, settings: Settings) -> Dataset:
    load = import_module(f"rankgym.datasets.{named.module}").load
    accepted = inspect.signature(load).parameters
    for keyword in settings.given("data", *READING, *GENERATOR_SIZES):
        if keyword not in accepted:
            raise ValueError(f"the task {name} takes no {keyword}")
    return load(**settings.given(*accepted))
