"""The paper's cost-aware controller: `predictive` with B forecasts, and prices λ_b for each.

    show the best ranking at the mean of λ_1 ... λ_B
    g_b = τ - s - F_b(t)
    λ_b = clip(λ_b + step(g_b), 0, φ)

It draws B sequences of training requests, and finds the one plan that maximises their mean
objective, hinges included. F_b(t) is what that plan gathers on sequence b after step t.
"""

from typing import Any

import numpy as np

from rankgym._core.checks import check_count, check_limit
from rankgym._core.jit import unlocked
from rankgym.controllers.ascent import PriceAscent, optimizer_of, project, step_along
from rankgym.controllers.decisions import Prices
from rankgym.controllers.forecasts import (
    Forecasting,
    Forecasts,
    exposure_to_come,
    forecasts_from_draws,
)
from rankgym.controllers.tuning import Params, uses_settings
from rankgym.situation import Situation, share_done
from rankgym.solvers.objective import ProblemSpec
from rankgym.tasks.task import Task

STATE = PriceAscent.state
_COUNTS, _COUNTS_IF_LONG = (5, 20, 50), (20, 50)


class CostAware(Forecasting):
    """Plans for several sequences of training requests at once, and keeps prices for each.

    Args:
        optimizer: "sgd" or "adam". This and the next two are tuned on dev if left out.
        lr: The size of a price's step.
        momentum: Adam's beta1.
        start: A period's first prices: "zero", "clearing" for those of the train split, or "tune".
        forecasts: How many sequences to draw. Tuned on dev, up to 50, if left out.
    """

    defaults = {**Forecasting.defaults, "forecasts": None}

    @uses_settings("start", "forecasts")
    def learn(self, task: Task) -> dict[str, Any]:
        return super().learn(task) | forecasts_from_draws(task, self.params["forecasts"], self.rng)

    def decide(self, situation: Situation, memory: np.ndarray) -> Prices:
        situation = self.checked(situation, memory)
        prices = np.empty(situation.targets.shape)
        _step_prices(self.problem.spec, self.settings, self.forecasts, situation, memory, prices)
        return Prices(prices)

    @property
    def plan_gap(self) -> float:
        """No plan has a mean objective higher than this one's by more."""
        return float(self.learned["plan_gap"])

    def candidates(self, task: Task) -> list[Params]:
        """Every step with every count, since the best step shrinks as the forecasts grow."""
        counts: tuple[int, ...] = _COUNTS_IF_LONG if task.is_long else _COUNTS
        if task.temporal and task.periods("train") == 1:
            counts = (1,)
        steps = super().candidates(task)
        return [step | {"forecasts": count} for count in counts for step in steps]

    def check_params(self) -> None:
        super().check_params()
        if (count := self.params["forecasts"]) is not None:
            check_count("forecasts", count)
        size = (count or min(_COUNTS)) * max(self.problem.horizon, self.problem.n_constraints)
        check_limit("cells", size, "forecasts x steps, or x constraints")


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
        optimizer = optimizer_of(settings, row, t)
        states = memory[row].view(STATE).reshape(-1, prices.shape[1])  # (B, m)
        for j in range(prices.shape[1]):
            target, cost, total = situation.targets[row, j], situation.cost[row, j], 0.0
            for b in range(len(states)):
                state = states[b, j]
                if t > state.updated_at:
                    to_come = exposure_to_come(forecasts, b, j, target, done)
                    gradient = target - situation.exposure[row, j] - to_come
                    state.price = project(
                        state.price + step_along(gradient, optimizer, state), cost
                    )
                state.updated_at = t
                total += state.price
            prices[row, j] = min(total / len(states), cost)
