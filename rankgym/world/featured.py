"""The dynamics behind `observation="features"`, whose actions are in the features' terms."""

from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from rankgym.features.curves import Curves, learn_curves
from rankgym.features.pacer import Pacer, View
from rankgym.tasks.task import Task
from rankgym.world import stepping
from rankgym.world.dynamics import Dynamics
from rankgym.world.episodes import Episode
from rankgym.world.goals import Goals
from rankgym.world.options import Options

_CURVES: WeakKeyDictionary[Task, Curves] = WeakKeyDictionary()


def make_dynamics(task: Task, options: Options, count: int) -> Dynamics:
    return (FeatureDynamics if options.observation == "features" else Dynamics)(
        task, options, count
    )


class FeatureDynamics(Dynamics):
    """Keeps each episode's memory of what its past actions brought."""

    def __init__(self, task: Task, options: Options, count: int) -> None:
        super().__init__(task, options, count)
        if task not in _CURVES:
            _CURVES[task] = learn_curves(task.without_truth)
        self.pacer = Pacer(_CURVES[task], by_item=options.action == "scores")
        self.memory = np.zeros((count, self.pacer.memory_size))
        self._seen: tuple[View, np.ndarray] | None = None

    def start(
        self, episodes: Sequence[Episode], envs: np.ndarray, goals: Goals | None = None
    ) -> None:
        super().start(episodes, envs, goals)
        self._seen = None

    def step(self, actions: Any, batch: tuple[int, ...], form: str) -> None:
        world, (view, memory) = self.world, self._look()
        actions, memory = self.checked(actions, batch, form), memory.copy()
        prices, keys = self.pacer.apply(world.rules, world.situation, memory, view, actions)
        if keys is None:
            world.prices[:] = prices
            self.play(stepping.play_at_prices)
        else:
            self.play(stepping.play_scores, keys)
        self.memory, self._seen = memory, None

    def observations(self) -> np.ndarray:
        return self._look()[0].features.reshape(len(self.memory), -1).copy()

    def _look(self) -> tuple[View, np.ndarray]:
        """The features, and the memory with this request noted. Asking again changes nothing."""
        if self._seen is None:
            situation = self.world.situation
            memory = np.where(situation.step[:, None] > 0, self.memory, 0.0)
            self._seen = self.pacer.look(self.world.rules, situation, memory), memory
        return self._seen
