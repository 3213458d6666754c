"""`predictive`: move the prices along `targets - (exposure so far + the forecast to come)`.

The forecast is the exposure of the best plan in hindsight for the training contexts.
"""

import numpy as np

from rankgym.controllers.ascent import PriceAscent, goals_from_forecasts
from rankgym.tasks.task import Task


class Predictive(PriceAscent):
    def goals(self, task: Task) -> np.ndarray:
        horizon, m = self.problem.horizon, self.problem.n_constraints
        _, exposure = task.train_plan.outcome
        by_slot = exposure.reshape(-1, horizon if task.temporal else 1, m).mean(axis=0)
        return goals_from_forecasts(self.problem.targets, np.broadcast_to(by_slot, (1, horizon, m)))
