"""Policies that know which contexts an episode holds, so that they need no observation."""

from typing import Any

import numpy as np

from rankgym.controllers.base import Controller
from rankgym.envs.rollout import Rollout
from rankgym.envs.unwrap import unwrap
from rankgym.observations import Situation
from rankgym.tasks.task import Task


class Replay(Controller):
    """`evaluate` asks for its `outcome`. Its `predict` follows the single env it was made with."""

    remembers = False

    def __init__(self, env: Any, seed: int = 0, **params: Any) -> None:
        super().__init__(env, seed, **params)
        self.env = unwrap(env)

    def save(self, path: Any) -> None:
        raise ValueError(f"{type(self).__name__} needs the episode's data, so it cannot be saved")

    def outcome(self, task: Task, split: str, rows: np.ndarray) -> Rollout:
        """The trace of the episodes `rows`."""
        raise NotImplementedError

    def episode_rows(self, situation: Situation) -> np.ndarray:
        """The rows of the env's running episode, which `situation` must show."""
        game = self.env.dynamics.game
        step = situation.step[0]
        shown = game.contexts[game.rows[0, step]].astype(np.float32)
        lone = len(game.steps) == len(situation.step) == 1
        if not lone or game.steps[0] != step or (situation.relevance[0] != shown).any():
            raise ValueError(
                f"{type(self).__name__} only follows the single env it was made with; "
                "use rankgym.evaluate for any other"
            )
        return game.rows[0]
