"""`fixed-price`: the best ranking at the prices that clear the training data, never updated."""

import numpy as np

from rankgym.controllers.base import Controller
from rankgym.observations import Situation
from rankgym.tasks.task import Task


class FixedPrice(Controller):
    remembers, priced, plays_prices = False, True, True

    def learn(self, task: Task) -> dict[str, np.ndarray]:
        # At a clearing price, rankings often tie. A hair above it, the tie goes to more exposure.
        return {"prices": np.minimum(task.train_plan.prices * (1 + 1e-5), self.problem.cost)}

    def first_memory(self) -> np.ndarray:
        return self.learned["prices"]

    def decide(self, situation: Situation, memory: np.ndarray) -> np.ndarray:
        return self.problem.best_ranking(situation.relevance, memory)
