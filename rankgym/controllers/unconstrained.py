"""`unconstrained`: sort by relevance. Ties go to the lower index."""

import numpy as np

from rankgym.controllers.base import Controller
from rankgym.observations import Situation
from rankgym.solvers.sorting import sort_rows


class Unconstrained(Controller):
    remembers, plays_prices = False, True

    def decide(self, situation: Situation, memory: np.ndarray) -> np.ndarray:
        return sort_rows(situation.relevance)
