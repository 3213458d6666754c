"""The paper's predictive controller. With τ the targets, φ the costs and s the exposure so far:

    show the best ranking at the prices λ
    g = τ - s - F(t)
    λ = clip(λ + step(g), 0, φ)

F(t) forecasts the exposure to come after step t. It is what the best plan for the train split
gathers over that part of a period. A request's step is taken when the next request comes.
"""

from typing import Any

import numpy as np

from rankgym._core.jit import unlocked
from rankgym.controllers.ascent import PriceAscent, optimizer_of, project, step_along
from rankgym.controllers.decisions import Prices
from rankgym.controllers.forecasts import (
    Forecasting,
    Forecasts,
    exposure_to_come,
    forecast_from_train,
)
from rankgym.controllers.tuning import uses_settings
from rankgym.situation import Situation, share_done
from rankgym.solvers.objective import ProblemSpec
from rankgym.tasks.task import Task

STATE = PriceAscent.state
_THE_FORECAST = 0  # `cost-aware` has several.


class Predictive(Forecasting):
    """Moves each price by the shortfall that the best plan for the train split forecasts.

    Args:
        optimizer: "sgd" or "adam". This and the next two are tuned on dev if left out.
        lr: The size of a price's step.
        momentum: Adam's beta1.
        start: A period's first prices: "zero", "clearing" for those of the train split, or "tune".
    """

    @uses_settings("start")
    def learn(self, task: Task) -> dict[str, Any]:
        return super().learn(task) | forecast_from_train(task)

    def decide(self, situation: Situation, memory: np.ndarray) -> Prices:
        situation = self.checked(situation, memory)
        prices = np.empty(situation.targets.shape)
        _step_prices(self.problem.spec, self.settings, self.forecasts, situation, memory, prices)
        return Prices(prices)


@unlocked
def _step_prices(
    spec: ProblemSpec,
    settings: np.ndarray,
    forecasts: Forecasts,
    situation: Situation,
    memory: np.ndarray,
    prices: np.ndarray,
) -> None:
    for row in range(len(prices)):
        t, done = situation.step[row], share_done(spec, situation, row, ahead=0.0)
        optimizer, states = optimizer_of(settings, row, t), memory[row].view(STATE)
        for j in range(len(states)):
            state, target, cost = states[j], situation.targets[row, j], situation.cost[row, j]
            if t > state.updated_at:
                to_come = exposure_to_come(forecasts, _THE_FORECAST, j, target, done)
                gradient = target - situation.exposure[row, j] - to_come
                state.price = project(state.price + step_along(gradient, optimizer, state), cost)
            state.updated_at = t
            prices[row, j] = min(state.price, cost)  # The cost may have fallen since its step.
