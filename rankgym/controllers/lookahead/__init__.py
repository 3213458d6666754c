"""`lookahead`: play the ranking that maximises utility less the future loss of what it leaves.

`forecast` learns how exposure answers to prices, `drift` corrects that as the episode unfolds,
`loss` turns it into the price of leaving exposure for later, and `search` picks the ranking.
"""

from functools import cached_property
from typing import Any

import numpy as np

from rankgym.checks import check_array, check_choice, check_number
from rankgym.compiled import compiled, record
from rankgym.controllers.lookahead.drift import DRIFT_MEMORY, estimate_shift, note_exposure
from rankgym.controllers.lookahead.forecast import Forecast, learn_forecast
from rankgym.controllers.lookahead.loss import future_loss, plan_prices
from rankgym.controllers.lookahead.search import search
from rankgym.policies.controller import Controller, Params
from rankgym.policies.protocol import Ranked
from rankgym.situations.situation import Situation, candidates_of, write_need
from rankgym.solvers.rules import Rules, assign
from rankgym.tasks.task import Task


class Lookahead(Controller):
    # margin: exposure kept in hand, in standard deviations of the last few steps' exposure.
    # evidence: the z-score that a departure from the forecast must pass before it counts.
    defaults = {"margin": 0.8, "evidence": 2.0, "use_dev": True}

    def defaults_for(self, env: Any, given: Params) -> Params:
        # Scored on dev, it must not have learned from dev.
        return super().defaults_for(env, given) | {"use_dev": env.options.split != "dev"}

    def check_params(self) -> None:
        check_number("margin", self.params["margin"])
        check_number("evidence", self.params["evidence"])
        check_choice("use_dev", self.params["use_dev"], (True, False))

    def check_learned(self) -> None:
        m, (slots, *_, knots) = self.problem.n_constraints, self.learned["to_come"].shape
        shapes = [(m,), (m,), (m,), (m, knots), (slots, m, m, knots), (slots, m, 2)]
        for name, shape in zip(Forecast._fields, shapes, strict=True):
            self.learned[name] = check_array(name, self.learned[name], shape)

    def learn(self, task: Task) -> dict[str, np.ndarray]:
        splits = ("train", "dev") if self.params["use_dev"] else ("train",)
        return learn_forecast(task, splits, self.rng)._asdict()

    def first_memory(self) -> np.ndarray:
        """The prices with and without the margin, the shifts, and the forecast's errors."""
        prices = self.learned["base_prices"]
        return np.concatenate([prices, prices, np.zeros(len(prices) * (1 + DRIFT_MEMORY))])

    def decide(self, situation: Situation, memory: np.ndarray) -> Ranked:
        rankings = np.empty(situation.relevance.shape, np.int64)
        settings = float(self.params["margin"]), float(self.params["evidence"])
        _rank(self.problem.rules, self._forecast, *settings, situation, memory, rankings)
        return Ranked(rankings, memory[:, : self.problem.n_constraints])

    @cached_property
    def _forecast(self) -> Forecast:
        return record(Forecast(**self.learned))


@compiled
def _rank(
    rules: Rules,
    forecast: Forecast,
    margin: float,
    evidence: float,
    situation: Situation,
    memory: np.ndarray,
    rankings: np.ndarray,
) -> None:
    m, steps = situation.exposure.shape[1], np.minimum(situation.step, rules.horizon - 1)
    need, exposure = np.empty(m), np.empty(m)
    tolerance = 0.0
    for j in range(m):
        tolerance += 1e-3 * forecast.utility_units[j]
    for row in range(len(steps)):
        prices, planned = memory[row, :m], memory[row, m : 2 * m]
        shifts, errors = memory[row, 2 * m : 3 * m], memory[row, 3 * m :]
        write_need(rules, situation, row, 1.0, need)
        plan_prices(rules, forecast, steps[row], margin, shifts, need, planned, prices)
        loss = future_loss(rules, forecast, steps[row] + 1, margin, shifts, prices)
        search(
            rules,
            candidates_of(situation, row),
            loss,
            need,
            prices,
            tolerance,
            rankings[row],
            exposure,
        )
        note_exposure(rules, forecast, steps[row], shifts, prices, exposure, errors)
        assign(shifts, estimate_shift(forecast, evidence, errors))
