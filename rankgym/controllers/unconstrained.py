"""`unconstrained`: sort by relevance. Ties go to the lower index."""

from typing import Any

import numpy as np

from rankgym.controllers.base import Controller, Params
from rankgym.controllers.decisions import Prices, Ranked
from rankgym.situation import Situation
from rankgym.solvers.sorting import sort_rows


class Unconstrained(Controller):
    """Sorts by relevance, and ignores the targets."""

    remembers = False

    def defaults_for(self, env: Any, given: Params) -> Params:
        return {} if env.problem.season else super().defaults_for(env, given)

    def decide(self, situation: Situation, memory: np.ndarray) -> Prices | Ranked:
        return (
            Prices(memory) if self.form.name == "prices" else Ranked(sort_rows(situation.relevance))
        )
