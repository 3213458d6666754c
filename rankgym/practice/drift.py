"""Made-up periods in which the groups are more or less relevant than in the training data.

An agent that has only met the period it was told of learns to trust its forecast blindly.
"""

from dataclasses import replace

import numpy as np

from rankgym.tasks.task import Task
from rankgym.world.episodes import draw_episodes

_TURNED = 0.3
_SIZES = 0, 0, 0.1, 0.25, 0.5  # in standard deviations of the scores


def with_drift(task: Task, count: int, rng: np.random.Generator) -> Task:
    """The task with `count` resampled periods as its train split, each drifting in its own way."""
    problem, train = task.problem, task.requests["train"]
    horizon, layout = problem.horizon, problem.layout
    episodes = draw_episodes(task, "train", True, count, int(rng.integers(2**31)))
    # Some also begin at another time, so that the forecast by time of period is wrong.
    turns = rng.integers(horizon, size=count) * (rng.random(count) < _TURNED)
    drawn = train.take(np.concatenate(list(map(np.roll, (each.rows for each in episodes), turns))))
    drawn = replace(drawn, periods=np.arange(count + 1) * horizon)

    time, shape = np.arange(horizon)[:, None] / horizon, (count, 1, problem.n_constraints)
    jumps = time >= rng.uniform(0.1, 0.9, (count, 1, 1))
    course = np.where(rng.random((count, 1, 1)) < 0.5, jumps, time)  # A jump, or a trend.
    changes = rng.normal(size=shape) + course * rng.normal(size=shape) * rng.integers(2, size=shape)
    changes *= task.score_scales[1] * rng.choice(_SIZES, (count, 1, 1))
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
    return replace(task, requests={"train": drawn}, temporal=True)
