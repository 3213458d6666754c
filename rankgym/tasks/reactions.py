"""The keywords of a world that reacts: putting them into its data, and what they do not go with."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from rankgym._core.checks import check_array, listing
from rankgym.datasets.requests import Dataset, Requests
from rankgym.tasks.constraints import find_items, known_items, numbers
from rankgym.tasks.settings import TaskSettings
from rankgym.tasks.task import Task

_RECOVERY, _LARGEST = 0.03, 1e6


def with_reactions(dataset: Dataset, settings: TaskSettings) -> Dataset:
    """The arranged data with its `fatigue`. A law that is 0 throughout is left out."""
    splits = dataset.splits
    if settings.fatigue is not None:
        fatigue = _by_item(dataset, settings.fatigue)
        splits = {name: replace(s, fatigue=fatigue[s.codes("items")]) for name, s in splits.items()}
    train = splits["train"]
    has_visits = train.visits is not None or settings.session is not None
    if train.churn is None and has_visits:
        raise ValueError("session says what a visit is under churn, so give churn too")
    if train.fatigue is None and settings.recovery is not None:
        raise ValueError("recovery says how items recover from fatigue, so give fatigue too")
    if _acts(splits, "fatigue") and settings.fatigue is None and train.periods is None:
        raise ValueError("this task's fatigue differs by period, so it needs temporal=True")
    if not _acts(splits, "fatigue") or settings.recovery == 0:
        splits = {name: replace(split, fatigue=None) for name, split in splits.items()}
    if not _acts(splits, "churn"):
        splits = {name: replace(split, churn=None, visits=None) for name, split in splits.items()}
    elif not has_visits:
        raise ValueError(
            "churn needs session: the requests in a visit, or the column that names it"
        )
    elif train.visits is not None and train.periods is None:
        raise ValueError(
            f"the visits in column {settings.session!r} need the requests in their order; "
            "give period, or temporal=True with a horizon"
        )
    return replace(dataset, splits=splits)


def _acts(splits: Mapping[str, Requests], law: str) -> bool:
    by_split = [values for split in splits.values() if (values := getattr(split, law)) is not None]
    for values in by_split:
        _check_range(law, values)
    return any(values.any() for values in by_split)


def _check_range(law: str, values: np.ndarray) -> None:
    if values.min() < 0:
        raise ValueError(f"{law} must not be negative, but it is {values.min():g}")
    if not values.max() <= _LARGEST:
        raise ValueError(f"{law} must be a number up to {_LARGEST:g}, but it is {values.max():g}")


def _by_item(dataset: Dataset, given: Any) -> np.ndarray:
    """From one number, one for each item, or a dict by item ("*": the rest, by default 0)."""
    if hasattr(given, "keys"):
        given = dict(given)
        fatigue = np.full(dataset.n_items, check_array("fatigue", given.pop("*", 0), ()))
        found = find_items(dataset, list(given))
        if unknown := [item for item, index in zip(given, found, strict=True) if index < 0]:
            raise ValueError(f"unknown item {listing(unknown)} in fatigue; {known_items(dataset)}")
        fatigue[found] = check_array("fatigue", numbers("fatigue", [*given.values()]), found.shape)
    elif (fatigue := numbers("fatigue", given)).ndim and dataset.has_lists:
        raise ValueError("on candidate lists, give fatigue as one number or as a dict by item")
    elif fatigue.shape not in ((), (dataset.n_items,)):
        raise ValueError(
            f"fatigue must be one number or {dataset.n_items}, one for each item, "
            f"but its shape is {fatigue.shape}"
        )
    _check_range("fatigue", fatigue)
    return np.broadcast_to(fatigue, dataset.n_items)


def with_law(task: Task, settings: TaskSettings) -> Task:
    """A task that reacts, with the rest of its law, and a note that says so."""
    _check_solvable(task)
    if task.problem.churn:
        session = 0 if isinstance(settings.session, str | None) else int(settings.session)
        named = (each.visits for each in task.requests.values() if each.visits is not None)
        if session == 1 or not (session or any(len(set(each)) < len(each) for each in named)):
            raise ValueError(
                "each visit has one request, so no user could leave; give a longer session, or "
                "if a visit's requests were read as one, name what tells them apart in columns"
            )
        note = "users leave after worse pages, by a simulated law"
        return replace(task, session=session, notes=(*task.notes, note))
    recovery = _RECOVERY if settings.recovery is None else float(settings.recovery)
    note = "items wear when they are shown, by a simulated law"
    return replace(task, recovery=recovery, notes=(*task.notes, note))


def _check_solvable(task: Task) -> None:
    """Refuse what the oracles for churn and for fatigue could not score."""
    problem = task.problem
    law = "churn" if problem.churn else "fatigue"
    negative = (
        ((s := task.lists(split, True).scores) < 0) & (s > -np.inf) for split in task.requests
    )
    obstacles = {
        "fatigue: no oracle solves the two together": problem.churn and problem.fatigue,
        "season: no oracle solves the two together": problem.season,
    }
    if problem.churn:
        obstacles |= {
            "negative weights: its oracle needs a user never to do harm by staying": (
                problem.layout.weights.min() < 0
            ),
            "negative relevance, for which nDCG is undefined": any(map(np.any, negative)),
        }
    else:
        obstacles |= {
            "utility='ndcg': its oracle needs utility to be linear in the wear": problem.normalised,
            "progress='impact' or 'clicks': its oracle needs exposure not to wear": problem.impact,
            "sample_rate: the requests outside the log wear items too": problem.sample_rate < 1,
            "a request that lists an item twice": any(map(_repeats_items, task.requests.values())),
        }
    for obstacle in (obstacle for obstacle, applies in obstacles.items() if applies):
        raise ValueError(f"{law} does not go with {obstacle}")


def _repeats_items(requests: Requests) -> bool:
    """A log may list an item once for each of its sellers."""
    if requests.items is None or requests.memberships is None:
        return False
    pairs = np.sort(requests.owners * (int(requests.items.max()) + 1) + requests.items)
    return bool((pairs[1:] == pairs[:-1]).any())
