"""The paper's stationary controller. With τ the targets, φ the costs and T requests:

    show the best ranking at the prices λ
    g = τ / T - the exposure that this request gave
    λ = clip(λ + step(g), 0, φ)

A request's exposure is known only when the next one comes, so that is when its step is taken.
"""

import numpy as np

from rankgym._core.jit import unlocked
from rankgym.controllers.ascent import PRICE, PriceAscent, optimizer_of, project, step_along
from rankgym.controllers.decisions import Prices
from rankgym.situation import Situation, lag, share_done
from rankgym.solvers.objective import ProblemSpec

# `lag` is how far the exposure was behind an even pace at the last update.
STATE = np.dtype((np.record, [*PRICE, ("lag", float)]))


class Stationary(PriceAscent):
    """Moves each price by what the last request left undone of an equal share of the target.

    Args:
        optimizer: "sgd" or "adam". This and the next two are tuned on dev if left out.
        lr: The size of a price's step.
        momentum: Adam's beta1.
        start: A period's first prices: "zero", "clearing" for those of the train split, or "tune".
    """

    state = STATE

    def decide(self, situation: Situation, memory: np.ndarray) -> Prices:
        situation = self.checked(situation, memory)
        prices = np.empty(situation.targets.shape)
        _step_prices(self.problem.spec, self.settings, situation, memory, prices)
        return Prices(prices)


@unlocked
def _step_prices(
    spec: ProblemSpec,
    settings: np.ndarray,
    situation: Situation,
    memory: np.ndarray,
    prices: np.ndarray,
) -> None:
    for row in range(len(prices)):
        t, done = situation.step[row], share_done(spec, situation, row, 0.0)
        optimizer, states = optimizer_of(settings, row, t), memory[row].view(STATE)
        for j in range(len(states)):
            state, cost = states[j], situation.cost[row, j]
            if t > state.updated_at:
                # Each request adds τ / T to an even pace, so the lag has grown by g.
                behind = lag(spec, situation, row, j, done)
                gradient = behind - state.lag
                state.price = project(state.price + step_along(gradient, optimizer, state), cost)
                state.lag = behind
            state.updated_at = t
            prices[row, j] = min(state.price, cost)
