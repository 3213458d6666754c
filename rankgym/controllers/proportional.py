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
from rankgym.solvers.rules import Rules, item_prices, utility_scale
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
        item_prices(rules, prices, keys)
        for item in range(len(keys)):
            score = context[item]
            boost = keys[item] * score if rules.impact else keys[item]
            keys[item] = scale * score + boost if score > -np.inf else score
        sort_descending(keys, rankings[row])
