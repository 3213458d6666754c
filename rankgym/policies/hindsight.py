"""Policies that read the world itself, and so cannot be deployed: the oracle, and the log."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rankgym.envs.unwrap import unwrap
from rankgym.policies.controller import Controller
from rankgym.policies.fitting import Params
from rankgym.situations.situation import Situation
from rankgym.tasks.task import Task
from rankgym.world.episodes import Episode
from rankgym.world.optimum import Played
from rankgym.world.options import Options


class Hindsight(Controller):
    """`evaluate` asks for its `results`. Its `predict` follows the single env it was made with."""

    remembers = False

    def __init__(self, env: Any, seed: int = 0, **params: Any) -> None:
        self.env = unwrap(env)
        super().__init__(env, seed, **params)

    def defaults_for(self, env: Any, given: Params) -> Params:
        return {}

    def stored(self) -> Any:
        raise ValueError(f"{type(self).__name__} needs the episode's data, so it cannot be saved")

    def results(
        self, task: Task, options: Options, episodes: Sequence[Episode], traced: int
    ) -> list[Played]:
        """What it makes of the `episodes`, with a trace of the first `traced`."""
        raise NotImplementedError

    def running_step(self, situation: Situation) -> int:
        """The steps done in the env's running episode, which `situation` must show."""
        world = self.env.dynamics.world
        shown = world.situation
        lone = len(shown.step) == len(situation.step) == 1
        same = lone and shown.step[0] == situation.step[0] and not world.over[0]
        if not same or not np.array_equal(shown.relevance, situation.relevance):
            raise ValueError(
                f"{type(self).__name__} only follows the single env it was made with; "
                "use rankgym.evaluate for any other"
            )
        return int(world.steps[0])
