"""`fixed-price`: the best ranking at the prices that clear the training data, never updated."""

import numpy as np

from rankgym.checks import check_array
from rankgym.policies.controller import Controller
from rankgym.policies.protocol import Prices
from rankgym.situations.situation import Situation
from rankgym.tasks.task import Task


class FixedPrice(Controller):
    """Shows what feedback is worth, by doing without it."""

    remembers = False

    def learn(self, task: Task) -> dict[str, np.ndarray]:
        # At a clearing price, rankings often tie. A hair above it, the tie goes to more exposure.
        return {"prices": task.train_plan.prices * (1 + 1e-5)}

    def check_learned(self) -> None:
        check_array("prices", self.learned["prices"], self.problem.targets.shape)

    def decide(self, situation: Situation, memory: np.ndarray) -> Prices:
        return Prices(np.minimum(self.learned["prices"], situation.cost))
