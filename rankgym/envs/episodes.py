"""Drawing episodes: which rows of a split are shown, and in what order."""

import math

import numpy as np

from rankgym.tasks.task import Task


class Episodes:
    """One env's stream of episodes. Periods are dealt like cards, so none repeats early."""

    def __init__(self, task: Task, split: str, resample: bool, rng: np.random.Generator) -> None:
        self.size, self.horizon = len(task.splits[split]), task.problem.horizon
        self.temporal, self.resample, self.rng = task.temporal, resample, rng
        self.deck: list[int] = []

    def draw(self) -> np.ndarray:
        rng, size, horizon = self.rng, self.size, self.horizon
        if not self.temporal:
            if self.resample:
                return rng.integers(size, size=horizon)
            if size > 4 * horizon:
                return rng.choice(size, horizon, replace=False)
            rounds = [rng.permutation(size) for _ in range(math.ceil(horizon / size))]
            return (np.concatenate(rounds) if horizon > size else rounds[0])[:horizon]
        self.deck = self.deck or rng.permutation(size // horizon).tolist()
        steps = np.arange(horizon)
        if self.resample:
            reach = max(2, horizon // 50)
            steps = rng.integers(
                np.maximum(steps - reach, 0), np.minimum(steps + reach + 1, horizon)
            )
        return self.deck.pop() * horizon + steps


def draw_episodes(task: Task, split: str, resample: bool, count: int, seed: int) -> np.ndarray:
    """The rows `(count, horizon)` of the episodes after `reset(seed=seed)`, `reset()`, ..."""
    episodes = Episodes(task, split, resample, np.random.default_rng(seed))
    return np.array([episodes.draw() for _ in range(count)])


def distinct_episodes(task: Task, split: str, resample: bool, wanted: int) -> int:
    """`wanted`, or as many as a temporal split has."""
    return min(wanted, task.periods(split)) if task.temporal and not resample else wanted


def dev_episodes(task: Task, count: int, seed: int) -> np.ndarray:
    """Episodes to choose settings on. Few periods would choose by luck, so they are resampled."""
    recorded = draw_episodes(task, "dev", False, distinct_episodes(task, "dev", False, count), seed)
    return np.vstack([recorded, *draw_episodes(task, "dev", True, count - len(recorded), seed)])
