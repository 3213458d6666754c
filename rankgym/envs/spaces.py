"""The action and observation spaces."""

from typing import Any

import numpy as np
from gymnasium import Space, spaces
from gymnasium.vector.utils import batch_space

from rankgym.envs.options import Options
from rankgym.observations import PACE_LIMIT
from rankgym.problem import Problem
from rankgym.tasks.task import Task


class Permutations(spaces.MultiDiscrete):
    """Item indices, best first. `batch` rankings at once where it is given."""

    def __init__(self, n_items: int, batch: tuple[int, ...] = ()) -> None:
        super().__init__(np.full((*batch, n_items), n_items))

    def sample(self, mask: Any = None, probability: Any = None) -> np.ndarray:
        return self.np_random.random(self.shape).argsort()

    def contains(self, x: Any) -> bool:
        return super().contains(x) and bool((np.sort(x) == np.arange(self.shape[-1])).all())


class Lotteries(spaces.Box):
    """Doubly stochastic matrices `[item, position]`. Samples are single rankings."""

    def __init__(self, n_items: int, batch: tuple[int, ...] = ()) -> None:
        super().__init__(0.0, 1.0, (*batch, n_items, n_items), np.float64)

    def sample(self, mask: None = None, probability: None = None) -> np.ndarray:
        return np.eye(self.shape[-1])[self.np_random.random(self.shape[:-1]).argsort()]

    def contains(self, x: Any) -> bool:
        x = np.asarray(x)
        if x.shape != self.shape or x.dtype.kind not in "biuf":
            return False
        sums = np.stack([x.sum(axis=-1), x.sum(axis=-2)])
        return bool(x.min() >= -1e-6 and np.abs(sums - 1).max() <= 1e-6)


def action_space(problem: Problem, action: str, batch: tuple[int, ...] = ()) -> Space:
    if action == "ranking":
        return Permutations(problem.n_items, batch)
    if action == "matrix":
        return Lotteries(problem.n_items, batch)
    size = problem.n_constraints if action == "prices" else problem.n_items
    return spaces.Box(-1.0, 1.0, (*batch, size), np.float32)


def observation_space(task: Task, options: Options) -> spaces.Box:
    """Finite bounds that hold on every split."""
    problem = task.problem
    n, m = problem.n_items, problem.n_constraints
    splits = task.splits.values()
    lowest = min(np.min(split, initial=0.0, where=split > -np.inf) for split in splits)
    highest = max(split.max(initial=0.0) for split in splits)
    reach = -np.sort(-np.abs(problem.weights)) @ problem.exposure_weights * problem.horizon
    reach *= (max(highest, -lowest) if problem.impact else 1) / problem.rules.target_sizes
    reach = np.maximum(1.001 * reach, 1)
    can_fall = (problem.weights < 0).any(axis=1) | (problem.impact and lowest < 0)
    flags = n * problem.has_unavailable
    low = np.concatenate([[lowest] * n, -reach * can_fall, [0] * (1 + flags), [-PACE_LIMIT] * m])
    high = np.concatenate([[highest or 1] * n, reach, [1] * (1 + flags), [PACE_LIMIT] * m])
    shown = shown_features(problem, options)
    return spaces.Box(low[shown].astype(np.float32), high[shown].astype(np.float32))


def shown_features(problem: Problem, options: Options) -> slice | np.ndarray:
    """Which entries of an observation with pacing features the env shows."""
    n, m, size = problem.n_items, problem.n_constraints, problem.observation_size
    if options.pacing == "only":
        return np.r_[n : n + m + 1, size : size + m]
    return slice(size + m * bool(options.pacing))


@batch_space.register(Permutations)
@batch_space.register(Lotteries)
def _batch(space: Permutations | Lotteries, n: int = 1) -> Space:
    return type(space)(space.shape[-1], (n,))
