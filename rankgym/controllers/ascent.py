"""What the paper's three price controllers share: rank at prices, then step them up a gradient."""

import numpy as np

from rankgym.checks import check_choice, check_number
from rankgym.compiled import unlocked
from rankgym.controllers.base import Controller, Params
from rankgym.controllers.tuning import log_grid
from rankgym.observations import Situation
from rankgym.solvers.ranking import best_ranking
from rankgym.solvers.rules import Rules, measure
from rankgym.tasks.task import Task

_BETA2, _EPSILON = 0.999, 1e-8
_MOMENTA = (0.0, 0.5, 0.9, 0.98)


class PriceAscent(Controller):
    """Keeps a price vector for each of B forecasts, and ranks at their mean.

    A subclass gives `goals`, `(T or 1, B, m)`. After step t the gradient of price vector b is
    `goals[t, b]` less the exposure: that of the episode so far if `cumulative`, else of the step.
    """

    defaults = {"optimizer": None, "lr": None, "momentum": None}
    priced, plays_prices, settings_in_memory = True, True, True
    cumulative = True

    def check_params(self) -> None:
        check_choice("optimizer", self.params["optimizer"], (None, "sgd", "adam"))
        check_number("lr", self.params["lr"])
        check_number("momentum", self.params["momentum"], below=1)
        if self.params["optimizer"] == "sgd" and self.params["momentum"]:
            raise ValueError("momentum is Adam's beta1; optimizer='sgd' takes none")

    def learn(self, task: Task) -> dict[str, np.ndarray]:
        # Impact is on the scores' scale, so Adam's epsilon must be too.
        epsilon = _EPSILON * (task.score_scales[0] if self.problem.impact else 1.0)
        return {"goals": self.goals(task), "epsilon": np.array(epsilon)}

    def goals(self, task: Task) -> np.ndarray:
        raise NotImplementedError

    def candidates(self, task: Task) -> list[Params]:
        price = min(task.price_unit.max(), self.problem.cost.max()) or 1.0
        gain = price * task.gain_unit / task.price_unit.max()
        slowest = 1e-2 * min(gain / self.problem.horizon if self.cumulative else gain, 0.1 * gain)
        sgd = [("sgd", lr, 0.0) for lr in log_grid(slowest, 3e2 * gain)]
        adam = [
            ("adam", lr, beta) for beta in _MOMENTA for lr in log_grid(1e-3 * price, 1e2 * price)
        ]
        optimizer = self.params["optimizer"] or ("adam" if self.params["momentum"] else None)
        names = "optimizer", "lr", "momentum"
        return [
            dict(zip(names, row, strict=True)) for row in sgd + adam if optimizer in (None, row[0])
        ]

    def first_memory(self) -> np.ndarray:
        """The last prices played; prices and Adam's two moments by forecast; the settings."""
        _, forecasts, m = self.learned["goals"].shape
        epsilon = float(self.learned["epsilon"]) if self.params["optimizer"] == "adam" else 0.0
        settings = epsilon, self.params["lr"], self.params["momentum"]
        return np.append(np.zeros(m + 3 * forecasts * m), settings)

    def decide(self, situation: Situation, memory: np.ndarray) -> np.ndarray:
        rankings = np.empty(situation.relevance.shape, np.int64)
        goals = self.learned["goals"]
        _rank_and_ascend(self.problem.rules, goals, self.cumulative, *situation, memory, rankings)
        return rankings


def goals_from_forecasts(targets: np.ndarray, exposure: np.ndarray) -> np.ndarray:
    """`targets` less what each forecast, `(B, T, m)`, still has to come after each step."""
    to_go = exposure.sum(axis=1, keepdims=True) - exposure.cumsum(axis=1)
    return np.ascontiguousarray((targets - to_go).swapaxes(0, 1))


@unlocked
def _rank_and_ascend(
    rules: Rules,
    goals: np.ndarray,
    cumulative: bool,
    relevance: np.ndarray,
    gathered: np.ndarray,
    steps: np.ndarray,
    memory: np.ndarray,
    rankings: np.ndarray,
) -> None:
    _, forecasts, m = goals.shape
    exposure, cost = np.empty(m), rules.cost
    for row in range(len(steps)):
        played, states = memory[row, :m], memory[row, m:-3].reshape(forecasts, m, 3)
        epsilon, lr, beta1 = memory[row, -3], memory[row, -2], memory[row, -1]
        for j in range(m):
            total = 0.0
            for forecast in range(forecasts):
                total += states[forecast, j, 0]
            played[j] = total / forecasts
        best_ranking(rules, relevance[row], played, rankings[row])
        measure(rules, relevance[row], rankings[row], exposure)

        step = steps[row]
        first_bias, second_bias = 1 - beta1 ** (step + 1), 1 - _BETA2 ** (step + 1)
        for forecast in range(forecasts):
            for j in range(m):
                gradient = goals[min(step, len(goals) - 1), forecast, j] - exposure[j]
                if cumulative:
                    gradient -= gathered[row, j]
                if epsilon:  # Adam
                    first = beta1 * states[forecast, j, 1] + (1 - beta1) * gradient
                    second = _BETA2 * states[forecast, j, 2] + (1 - _BETA2) * gradient**2
                    states[forecast, j, 1], states[forecast, j, 2] = first, second
                    gradient = first / first_bias / (np.sqrt(second / second_bias) + epsilon)
                price = states[forecast, j, 0] + lr * gradient
                states[forecast, j, 0] = min(max(price, 0.0), cost[j])
