"""What a world that reacts keeps track of: which users have left, and how worn each item is."""

from typing import NamedTuple

import numpy as np

from rankgym._core.checks import check_limit
from rankgym._core.jit import inlined, linked, record
from rankgym.solvers.churn import LAST
from rankgym.solvers.lists import Candidates
from rankgym.tasks.task import Task

_FADED = 1e-100


class Departures(NamedTuple):
    """For B episodes of at most T steps, over a split's N requests. Without churn, N = T = 0."""

    churn: np.ndarray  # (N,), c
    ideal: np.ndarray  # (N,), the utility of ranking by the truth
    following: np.ndarray  # (B, T), the step of the visit's next request, or LAST
    visit_steps: np.ndarray  # (B, T), the visit's requests before this one
    lost: np.ndarray  # (B, T), the requests of users who have left


class Wear(NamedTuple):
    """For B episodes, with n slots, over a split's C candidates. Without fatigue, C = n = 0.

    An item's wear is `stored x faded`, so that all items recover by one multiplication.
    """

    fatigue: np.ndarray  # (C,), f
    recovery: float
    stored: np.ndarray  # (B, items)
    faded: np.ndarray  # (B,)
    by_slot: np.ndarray  # (B, n), the wear of the current request's candidates
    reads: np.ndarray  # (B, n), the utility weight of the position that each last had


def new_departures(task: Task, split: str, count: int, longest: int) -> Departures:
    churn = task.requests[split].churn
    shape = count, 0 if churn is None else longest
    churn, ideal = (np.empty(0),) * 2 if churn is None else (churn, task.ideal_utility[split])
    following, visit_steps = np.zeros((2, *shape), np.int32)
    return record(Departures(churn, ideal, following, visit_steps, np.zeros(shape, bool)))


def new_wear(task: Task, split: str, count: int) -> Wear:
    problem, fatigue = task.problem, task.requests[split].fatigue
    n_items = len(problem.items or ()) if problem.listed else problem.n_items
    n_items, n_slots = (0, 0) if fatigue is None else (n_items, problem.n_items)
    check_limit("cells", count * n_items, f"the wear of {n_items:,} items in {count:,} envs")
    law = np.empty(0) if fatigue is None else fatigue, float(task.recovery)
    by_slot = np.zeros((2, count, n_slots))
    return record(Wear(*law, np.zeros((count, n_items)), np.ones(count), *by_slot))


def restart(
    departures: Departures, wear: Wear, env: int, task: Task, split: str, rows: np.ndarray
) -> None:
    """Put one env at the start of the episode of these `rows`: no one has left, nothing is worn."""
    if task.problem.churn:
        following, visit_steps = task.visits(split, rows)
        departures.following[env, : len(rows)] = following
        departures.visit_steps[env, : len(rows)], departures.lost[env] = visit_steps, False
    else:
        wear.stored[env], wear.faded[env], wear.by_slot[env] = 0.0, 1.0, 0.0


@inlined
def leave(departures: Departures, env: int, step: int) -> None:
    """The user of this `step` leaves, so the rest of the visit never comes."""
    while departures.following[env, step] != LAST:
        step = departures.following[env, step]
        departures.lost[env, step] = True


@inlined
def wear_out(wear: Wear, env: int, items: np.ndarray, first: int, stop: int) -> None:
    """The law, `w = (1 - recovery) w + recovery f u`, after the candidates `first` to `stop`."""
    stored = wear.stored[env]
    wear.faded[env] *= 1 - wear.recovery
    if wear.faded[env] < _FADED:
        for item in range(len(stored)):
            stored[item] *= wear.faded[env]
        wear.faded[env] = 1.0
    rate = wear.recovery / wear.faded[env]
    for slot in range(stop - first):
        item = items[first + slot] if len(items) else slot
        stored[item] += rate * wear.fatigue[first + slot] * wear.reads[env, slot]


@inlined
def look_up_wear(wear: Wear, env: int, items: np.ndarray, first: int, stop: int) -> None:
    """Write `by_slot` for the request of the candidates `first` to `stop`."""
    for slot in range(wear.by_slot.shape[1]):
        listed = slot < stop - first
        item = items[first + slot] if len(items) and listed else slot
        wear.by_slot[env, slot] = wear.stored[env, item] * wear.faded[env] if listed else 0.0


@linked
def worn(candidates: Candidates, wear: np.ndarray) -> Candidates:
    """The candidates, each with its relevance less its `wear`."""
    relevance = np.empty(len(wear))
    for slot in range(len(wear)):
        relevance[slot] = candidates.relevance[slot] - wear[slot]
    return Candidates(relevance, candidates.groups, candidates.weights)
