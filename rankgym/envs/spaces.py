"""The action and observation spaces."""

from typing import Any

import numpy as np
from gymnasium import Space, spaces
from gymnasium.vector.utils import batch_space

from rankgym.problem import Problem
from rankgym.situation import LARGEST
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


def observation_space(
    task: Task, observation: str, corrected: bool = False
) -> spaces.Box | spaces.Dict:
    """For the "flat" or the "dict" `observation`, with finite bounds that hold on every split."""
    problem, flat = task.problem, task.problem.flat
    lowest, highest = task.extent.scores
    lowest = -LARGEST if problem.fatigue else lowest  # A closer bound would give f away.
    highest = LARGEST if corrected else highest
    least, most = _progress_range(task)
    bounds = {"relevance": (lowest, highest or 1), "progress": (least, most)}
    bounds |= {"elapsed": (0, 1), "available": (0, 1)}
    bounds |= {part.name: (part.low, part.high) for part in flat.extras}
    low, high = np.empty((2, flat.size), np.float32)
    for name, place in flat.parts.items():
        low[place], high[place] = bounds[name]
    if observation == "flat":
        return spaces.Box(low, high)
    named = problem.named
    boxes: dict[str, Space] = {
        name: spaces.Box(low[place], high[place]) for name, place in named.places.items()
    }
    for parts, dtype in ((named.exact, np.float64), (named.fixed, np.float32)):
        boxes |= {part.name: spaces.Box(part.low, part.high, (part.size,), dtype) for part in parts}
    return spaces.Dict(boxes)


def reward_space(problem: Problem) -> spaces.Box:
    """For `reward="vector"`: the utility, and then each constraint's exposure."""
    return spaces.Box(-np.inf, np.inf, (1 + problem.n_constraints,), np.float64)


def within_bounds(observation: Any, space: Any) -> Any:
    """An episode's own targets may be so small that its progress passes the space's bounds."""
    if isinstance(observation, dict) and "progress" not in observation:  # Tokens keep to theirs.
        return observation
    if isinstance(observation, dict):
        return observation | {"progress": within_bounds(observation["progress"], space["progress"])}
    return np.clip(observation, space.low, space.high)


def _progress_range(task: Task) -> tuple[np.ndarray, np.ndarray]:
    problem, layout = task.problem, task.problem.layout
    views = problem.exposure_weights
    views = (views > 0) / problem.sample_rate if problem.clicks else views
    if isinstance(problem.weights, np.ndarray):
        reach = -np.sort(-np.abs(problem.weights)) @ views
    else:
        reach = np.full(problem.n_constraints, np.abs(layout.weights).max() * views.sum())
    reach = reach * task.extent.longest_period
    can_fall = layout.has_negative_weight
    if problem.impact and not problem.clicks:
        lowest, highest = task.extent.truth
        reach, can_fall = reach * max(highest, -lowest), can_fall | (lowest < 0)
    reach = np.maximum(1.001 * reach / problem.spec.target_sizes, 1)
    return -reach * can_fall, reach


@batch_space.register(Permutations)
@batch_space.register(Lotteries)
def _batch(space: Permutations | Lotteries, n: int = 1) -> Space:
    return type(space)(space.shape[-1], (n,))
