"""`proportional`: sort by relevance plus a gain times each group's lag behind an even pace.

In the manner of FairCo (Morik et al., 2020). Like the other controllers, it never offers more for
a unit of exposure than missing that unit would cost.
"""

import numpy as np

from rankgym.checks import check_number
from rankgym.compiled import compiled
from rankgym.controllers.base import Controller, Params
from rankgym.controllers.tuning import log_grid
from rankgym.observations import Situation
from rankgym.solvers.rules import Rules, item_price, utility_scale
from rankgym.solvers.sorting import sort_descending
from rankgym.tasks.task import Task


class Proportional(Controller):
    defaults = {"gain": None}
    remembers, priced, settings_in_memory = False, True, True

    def check_params(self) -> None:
        check_number("gain", self.params["gain"])

    def candidates(self, task: Task) -> list[Params]:
        return [{"gain": gain} for gain in log_grid(1e-3 * task.gain_unit, 1e3 * task.gain_unit)]

    def first_memory(self) -> np.ndarray:
        return np.append(np.zeros(self.problem.n_constraints), self.params["gain"])

    def decide(self, situation: Situation, memory: np.ndarray) -> np.ndarray:
        rankings = np.empty(situation.relevance.shape, np.int64)
        _rank(self.problem.rules, *situation, memory, rankings)
        return rankings


@compiled
def _rank(
    rules: Rules,
    relevance: np.ndarray,
    exposure: np.ndarray,
    steps: np.ndarray,
    memory: np.ndarray,
    rankings: np.ndarray,
) -> None:
    keys = np.empty(relevance.shape[1])
    for row in range(len(steps)):
        context, prices, gain = relevance[row], memory[row, :-1], memory[row, -1]
        for j in range(len(prices)):
            lag = (steps[row] + 1) / rules.horizon * rules.targets[j] - exposure[row, j]
            prices[j] = min(gain * max(lag, 0.0), rules.cost[j])
        scale = utility_scale(rules, context)
        for item in range(len(keys)):
            keys[item] = scale * context[item]
            if context[item] > -np.inf:
                keys[item] += item_price(rules, item, prices) * (
                    context[item] if rules.impact else 1
                )
        sort_descending(keys, rankings[row])
