"""`stationary`: move the prices along `targets / T - exposure` of the step."""

import numpy as np

from rankgym.controllers.ascent import PriceAscent
from rankgym.tasks.task import Task


class Stationary(PriceAscent):
    cumulative = False

    def goals(self, task: Task) -> np.ndarray:
        return (self.problem.targets / self.problem.horizon).reshape(1, 1, -1)
