"""`myopic`: at step t, maximise `utility - cost . max(0, (t / T) targets - exposure)`."""

import numpy as np

from rankgym.compiled import compiled
from rankgym.controllers.actions import Lottery
from rankgym.controllers.base import Controller
from rankgym.observations import Situation, remaining_need
from rankgym.solvers.hinge import solve_hinge
from rankgym.solvers.members import write_members
from rankgym.solvers.rules import Rules


class Myopic(Controller):
    remembers, priced = False, True

    def decide(self, situation: Situation, memory: np.ndarray) -> Lottery:
        shape = len(memory), self.problem.n_constraints + 1
        lottery = Lottery(np.empty((*shape, self.problem.n_items), np.int64), np.empty(shape))
        _solve(self.problem.rules, *situation, memory, *lottery)
        return lottery


@compiled
def _solve(
    rules: Rules,
    relevance: np.ndarray,
    exposure: np.ndarray,
    steps: np.ndarray,
    prices: np.ndarray,
    rankings: np.ndarray,
    chances: np.ndarray,
) -> None:
    need = np.empty(exposure.shape[1])
    for row in range(len(steps)):
        remaining_need(rules, (steps[row] + 1) / rules.horizon, exposure[row], need)
        member_prices, probabilities, _ = solve_hinge(
            rules, relevance[row : row + 1], need, prices[row]
        )
        write_members(
            rules, relevance[row], need, member_prices, probabilities, rankings[row], chances[row]
        )
