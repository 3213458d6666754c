"""Drawing episodes: which requests of a split are shown, and in what order."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rankgym.tasks.task import Task

_QUIET_PERIODS, _LULL = 0.5, 0.25  # their share, and the spread of the log of what they keep


class Episode(NamedTuple):
    """One period, or the K periods of a season."""

    rows: np.ndarray  # (T,), its requests in the split
    ends: tuple[int, ...]  # (K,), the steps done when each period ends
    key: int = 0  # what its clicks and departures are drawn from

    def periods(self) -> list[np.ndarray]:
        """The rows of each period."""
        return [self.rows[first:stop] for first, stop in itertools.pairwise((0, *self.ends))]


@dataclass
class EpisodeSampler:
    """One env's stream of episodes.

    Recorded periods are drawn without replacement until all have come. Calendar periods come in
    time order instead, from the one numbered `seed`.
    """

    task: Task
    split: str
    resample: bool
    rng: np.random.Generator
    seed: int

    def __post_init__(self) -> None:
        self.to_come: list[int] = []

    def draw(self) -> Episode:
        problem = self.task.problem
        count = problem.season or 1
        if self.task.temporal:
            first = count * self._next_recorded()
            periods = [self._recorded(index) for index in range(first, first + count)]
        else:
            periods = [self._drawn() for _ in range(count)]
        key = int(self.rng.integers(2**63)) if problem.clicks or problem.churn else 0
        if count == 1:
            return Episode(periods[0], (len(periods[0]),), key)
        ends = np.cumsum([len(rows) for rows in periods])
        return Episode(np.concatenate(periods), tuple(ends.tolist()), key)

    def _drawn(self) -> np.ndarray:
        rng, size = self.rng, len(self.task.requests[self.split])
        horizon = self.task.problem.horizon
        if self.resample:
            return rng.integers(size, size=horizon)
        if size > 4 * horizon:
            return rng.choice(size, horizon, replace=False)
        rounds = [rng.permutation(size) for _ in range(math.ceil(horizon / size))]
        return (np.concatenate(rounds) if horizon > size else rounds[0])[:horizon]

    def _next_recorded(self) -> int:
        if not self.to_come:
            count = self.task.recorded_episodes(self.split)
            if self.task.problem.calendar:
                self.to_come = np.roll(np.arange(count), -(self.seed % count))[::-1].tolist()
            else:
                self.to_come = self.rng.permutation(count).tolist()
        return self.to_come.pop()

    def _recorded(self, period: int) -> np.ndarray:
        first, stop = self.task.period_starts(self.split)[period : period + 2]
        length, rng = stop - first, self.rng
        steps = nearby_steps(self.task, length, rng) if self.resample else np.arange(length)
        if self.task.has_lulls and self.split == "train" and rng.random() < _QUIET_PERIODS:
            count = math.ceil(length * np.exp(-abs(rng.normal(0, _LULL))))
            steps = steps[np.sort(rng.choice(length, count, replace=False))]
        return first + steps


def nearby_steps(task: Task, length: int, rng: np.random.Generator) -> np.ndarray:
    """A resample of a recorded period that keeps its course: each step draws one close to it.

    Visits of a fixed length are drawn whole.
    """
    size = task.session or 1
    count = length // size
    blocks, reach = np.arange(count), max(2, count // 50)
    drawn = rng.integers(np.maximum(blocks - reach, 0), np.minimum(blocks + reach + 1, count))
    drawn = np.append(size * drawn[:, None] + np.arange(size), np.arange(count * size, length))
    return np.sort(drawn) if task.problem.calendar else drawn  # The clock never runs backwards.


def draw_episodes(task: Task, split: str, resample: bool, count: int, seed: int) -> list[Episode]:
    """The episodes after `reset(seed=seed)`, `reset()`, and so on."""
    sampler = EpisodeSampler(task, split, resample, np.random.default_rng(seed), seed)
    return [sampler.draw() for _ in range(count)]


def distinct_episodes(task: Task, split: str, resample: bool, wanted: int) -> int:
    """`wanted`, or as many as a temporal split has."""
    return min(wanted, task.recorded_episodes(split)) if task.temporal and not resample else wanted


def dev_episodes(task: Task, count: int, seed: int) -> list[Episode]:
    """Episodes to choose settings on. Few periods would choose by luck, so they are resampled."""
    recorded = draw_episodes(task, "dev", False, distinct_episodes(task, "dev", False, count), seed)
    return recorded + draw_episodes(task, "dev", True, count - len(recorded), seed)


def targets_of(task: Task, split: str, episodes: Sequence[Episode]) -> np.ndarray:
    """The targets `(episodes, K, m)` that each period ends with."""
    return np.array([[task.targets_for(split, rows) for rows in e.periods()] for e in episodes])
