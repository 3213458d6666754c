"""Training periods that differ more than the recorded ones do.

An agent that has only met the periods that it was told of learns to trust its forecast blindly.
"""

from dataclasses import replace

import numpy as np

from rankgym.envs.episodes import draw_episodes
from rankgym.tasks.task import Task

_FEW_PERIODS = 8
_CELLS, _FEWEST_PERIODS, _MOST_PERIODS = 8_000_000, 8, 256
_ROTATED = 0.3  # the share of drifting periods that also begin at another time
_DRIFTS = 0, 0, 0.1, 0.25, 0.5  # in standard deviations of the scores


def can_drift(task: Task) -> bool:
    return bool(task.problem.calendar) or not (task.problem.season or task.problem.reacts)


def needs_drift(task: Task) -> bool:
    """Whether its train split shows too little of how periods differ.

    Even many calendar periods seldom hold the quiet day on which a target is hard to meet.
    """
    is_short = task.temporal and task.periods("train") < _FEW_PERIODS
    return can_drift(task) and (is_short or bool(task.problem.calendar))


def drifting(task: Task, periods: int | None = None, seed: int = 0) -> Task:
    """The task with so many drifting `periods` as its train split; under a calendar, with lulls."""
    problem = task.problem
    if problem.calendar:
        return replace(task, has_lulls=True)
    affordable = _CELLS // (problem.horizon * problem.n_items)
    count = periods or int(np.clip(affordable, _FEWEST_PERIODS, _MOST_PERIODS))
    return _with_drift(task, count, np.random.default_rng(seed))


def _with_drift(task: Task, count: int, rng: np.random.Generator) -> Task:
    """In each resampled period, each group's relevance has its own level, and a jump or a trend."""
    problem, train = task.problem, task.requests["train"]
    horizon, layout = problem.horizon, problem.layout
    episodes = draw_episodes(task, "train", True, count, int(rng.integers(2**31)))
    # Some also begin at another time, so that the forecast by time of period is wrong.
    turns = rng.integers(horizon, size=count) * (rng.random(count) < _ROTATED)
    drawn = train.take(np.concatenate(list(map(np.roll, (each.rows for each in episodes), turns))))
    drawn = replace(drawn, periods=np.arange(count + 1) * horizon)

    time, shape = np.arange(horizon)[:, None] / horizon, (count, 1, problem.n_constraints)
    jumps = time >= rng.uniform(0.1, 0.9, (count, 1, 1))
    course = np.where(rng.random((count, 1, 1)) < 0.5, jumps, time)  # A jump, or a trend.
    changes = rng.normal(size=shape) + course * rng.normal(size=shape) * rng.integers(2, size=shape)
    changes *= task.score_scales[1] * rng.choice(_DRIFTS, (count, 1, 1))
    by_request = np.pad(changes.reshape(len(drawn), -1), [(0, 0), (0, 1)])  # Last: for no group.

    rows = np.repeat(np.arange(len(drawn)), np.diff(drawn.starts))
    kinds = drawn.items if drawn.memberships is None else drawn.memberships
    kinds = np.arange(len(rows)) % problem.n_items if kinds is None else kinds
    members = np.maximum((layout.groups >= 0).sum(axis=1), 1)[kinds]
    change = sum(by_request[rows, groups[kinds]] for groups in layout.groups.T) / np.sqrt(members)

    def moved(values: np.ndarray) -> np.ndarray:
        known = values[values > -np.inf]
        low, high = known.min(initial=np.inf), known.max(initial=-np.inf)
        return np.where(values > -np.inf, np.clip(values + change, low, high), -np.inf)

    truth = None if drawn.truth is None else moved(drawn.truth)
    drawn = replace(drawn, scores=moved(drawn.scores), truth=truth)
    return replace(task, requests=task.requests | {"train": drawn}, temporal=True)
