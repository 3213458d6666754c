"""The model-free network as a controller. It knows nothing of a task but what it is shown."""

from functools import cached_property
from typing import Any, Self

import numpy as np

from rankgym._core.checks import check_array
from rankgym.controllers.base import Controller, Params
from rankgym.controllers.decisions import Adapter
from rankgym.controllers.files import NAMES
from rankgym.controllers.ranking_network import SIZE, Weights, by_part, first_weights, item_scores
from rankgym.controllers.tuning import uses_settings
from rankgym.envs.tokens import Tokenizer
from rankgym.situation import Situation
from rankgym.solvers.sorting import sort_rows
from rankgym.tasks.task import Task


class ModelFree(Controller):
    """Sorts by the network's scores. Its `learned["weights"]` play any task, and need no torch."""

    def defaults_for(self, env: Any, given: Params) -> Params:
        return {}

    def make_adapters(self) -> list[Adapter]:
        return []

    @uses_settings()
    def learn(self, task: Task) -> dict[str, Any]:
        return {"weights": first_weights(self.rng)[None]}

    def check_learned(self) -> None:
        weights = check_array("weights", self.learned["weights"], (1, SIZE))
        self.learned["weights"] = weights.astype(np.float32)

    def on(self, env: Any) -> Self:
        return self.changed(problem=env.problem)

    def first_memory(self) -> np.ndarray:
        """It lasts the whole episode, so a season too."""
        return np.zeros(self._tokenizer.memory_size)

    def decide(self, situation: Situation, memory: np.ndarray) -> np.ndarray:
        situation = self.checked(situation, memory, len(self.blank_memory()))
        tokens = self._tokenizer.look(situation, memory, self._weights.pacing)
        return sort_rows(item_scores(self._weights, tokens).astype(float))

    def note_clicks(self, memory: np.ndarray, item: int, clicks: float, expected: float) -> None:
        """As `Tokenizer.note_clicks`, for a live ranker."""
        self._tokenizer.note_clicks(memory, item, clicks, expected)

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        return Tokenizer(self.problem.layout)

    @cached_property
    def _weights(self) -> Weights:
        return by_part(self.learned["weights"])


NAMES[ModelFree] = "model-free"
