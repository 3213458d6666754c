"""Putting a task together from its settings."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import csc_array

from rankgym.datasets.dataset import Dataset
from rankgym.problem import Problem
from rankgym.tasks.constraints import numbers, per_constraint
from rankgym.tasks.settings import DEFAULT_COST, GOALS, Settings
from rankgym.tasks.sources import constrain, load_source
from rankgym.tasks.splits import arrange
from rankgym.tasks.targets import given_targets, named_targets
from rankgym.tasks.task import Task


def build_task(**keywords: Any) -> Task:
    """The task that `gym.make` would give for these keywords."""
    settings, source, named = load_source(keywords)
    dataset, horizon = arrange(source, settings)
    settings, dataset, names, weights = constrain(dataset, settings, named)
    _refuse_what_a_task_cannot_hold(settings, dataset)
    splits, logged = _matrices(dataset, "scores"), _matrices(dataset, "positions")

    problem = _problem(settings, dataset, horizon, names, weights)
    if named is None or settings.given("groups", "weights", *GOALS):
        targets = given_targets(problem, splits["train"], settings)
    else:
        test = source.splits["test"]
        full_horizon = len(test) if test.periods is None else test.periods[1]
        targets = named_targets(problem, splits, named, full_horizon)
    problem = replace(problem, targets=targets)
    temporal = dataset.splits["train"].periods is not None
    return Task(str(settings.name), problem, splits, temporal, logged, dataset.notes)


def _refuse_what_a_task_cannot_hold(settings: Settings, dataset: Dataset) -> None:
    if dataset.has_lists:
        raise ValueError("candidate lists cannot be played yet; set missing")
    if settings.given("period", "season", "truth") or settings.progress == "clicks":
        raise ValueError("period, season, truth and clicks cannot be played yet")


def _matrices(dataset: Dataset, field: str) -> dict[str, np.ndarray]:
    return {
        name: np.require(split.as_matrix(values, np.nan), float, ["C", "W"])
        for name, split in dataset.splits.items()
        if (values := getattr(split, field)) is not None
    }


def _problem(
    settings: Settings, dataset: Dataset, horizon: int, names: tuple[str, ...], weights: csc_array
) -> Problem:
    """The problem, with targets of zero."""
    cost = np.nan_to_num(per_constraint("cost", settings.cost, names), nan=DEFAULT_COST)
    if (cost < 0).any():
        raise ValueError(f"cost must not be negative, but it is {cost.min():g}")
    splits = dataset.splits.values()
    positions = np.arange(1, max(split.width for split in splits) + 1)
    discounts = 1 / np.log2(positions + 1)
    exposures = {"reciprocal": 1 / positions, "impressions": np.ones(len(positions))}
    exposure = (exposures | {"log": discounts})[settings.exposure or "reciprocal"]
    return Problem(
        weights=weights.toarray(order="C"),
        targets=np.zeros(len(names)),
        cost=cost,
        horizon=horizon,
        utility_weights=_by_position(settings, "utility_weights", discounts),
        exposure_weights=_by_position(settings, "exposure_weights", exposure),
        names=names,
        items=None if dataset.items is None else tuple(dataset.items),
        normalised=settings.utility == "ndcg",
        impact=settings.progress == "impact",
        has_unavailable=any(split.scores.min() == -np.inf for split in splits),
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
