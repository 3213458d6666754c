"""`lookahead`: play the ranking that maximises utility less the future loss of what it leaves.

`learning` builds the `forecast` of how exposure responds to prices. In `deciding`, the `memory` of
the period corrects that forecast, `loss` prices what is left for later requests, and `search` picks
the ranking.
"""

from functools import cached_property
from typing import Any

import numpy as np

from rankgym._core.checks import check_array, check_choice, check_number
from rankgym._core.jit import record
from rankgym.controllers.base import Controller, Params
from rankgym.controllers.decisions import Adapter, Ranked
from rankgym.controllers.lookahead.deciding import rank
from rankgym.controllers.lookahead.forecast import KNOTS, Forecast
from rankgym.controllers.lookahead.learning import learn_forecast
from rankgym.controllers.lookahead.letting_go import LettingGo
from rankgym.controllers.lookahead.memory import PRICES, first_entries
from rankgym.controllers.tuning import uses_settings
from rankgym.situation import Situation
from rankgym.tasks.task import Task

_TINY = 1e-300


class Lookahead(Controller):
    """Weighs each ranking's utility against what the rest of the period will lose by it.

    Args:
        env: Gives the task to learn from.
        seed: For sampling the past requests.
        margin: Exposure kept in hand, in standard deviations of the last few requests' exposure.
        evidence: The z-score that a departure from the forecast must pass before it counts.
        use_dev: Whether to learn from dev as well as train. By default yes, except on a dev env.
        let_go: In a season, whether to stop paying for a group that costs more than it brings.
        patience: How many standard errors below 0 its worth must be for that. Tuned on dev.
    """

    defaults = {"margin": 0.8, "evidence": 2.0, "use_dev": True}

    def defaults_for(self, env: Any, given: Params) -> Params:
        # Scored on dev, it must not have learned from dev.
        defaults = super().defaults_for(env, given) | {"use_dev": env.options.split != "dev"}
        if env.problem.season:
            defaults |= {"let_go": True} | ({"patience": None} if given.get("let_go", True) else {})
        return defaults

    def adapter_candidates(self, task: Task) -> list[list[Params]]:
        patience = [{"patience": each} for each in (0.5, -0.5, 0.0, 1.0, 2.0)]
        return super().adapter_candidates(task) + ([patience] if self.params.get("let_go") else [])

    def make_adapters(self) -> list[Adapter]:
        adapters = super().make_adapters()
        if self.params.get("let_go"):
            units, patience = self.learned["price_units"], float(self.params["patience"])
            adapters.append(LettingGo(units, patience, self.problem.season))
        return adapters

    def check_params(self) -> None:
        check_number("margin", self.params["margin"])
        check_number("evidence", self.params["evidence"])
        check_choice("use_dev", self.params["use_dev"], (True, False))
        check_choice("let_go", self.params.get("let_go", True), (True, False))
        check_array("patience", self.params.get("patience") or 0, ())

    @uses_settings("use_dev")
    def learn(self, task: Task) -> dict[str, np.ndarray]:
        splits = ("train", "dev") if self.params["use_dev"] else ("train",)
        return learn_forecast(task, splits, self.rng)._asdict()

    def check_learned(self) -> None:
        learned, m, knots = self.learned, self.problem.n_constraints, len(KNOTS)
        effects = np.shape(learned["feels"])[-1]
        shapes_and_floors: dict[str, Any] = {
            "base_prices": ((m,), 0),
            "price_units": ((m,), _TINY),
            "utility_units": ((m,), 0),
            "to_come": ((None, m, knots), -np.inf),
            "deviations": ((m, knots), 0),
            "responsive": ((m, 2), -np.inf),
            "feels": ((m, effects), -np.inf),
            "exerts": ((m, effects), -np.inf),
            "usual_requests": ((7, 24), _TINY),
            "dispersions": ((2,), _TINY),
        }
        for name, (shape, floor) in shapes_and_floors.items():
            learned[name] = check_array(name, learned[name], shape, floor)
        if len(learned["to_come"]) < 2:
            raise ValueError("to_come has no slot of time")

    def first_memory(self) -> np.ndarray:
        return first_entries(self.learned["base_prices"]).view(float)

    def decide(self, situation: Situation, memory: np.ndarray) -> Ranked:
        situation = self.checked(situation, memory)
        rankings = np.empty(situation.relevance.shape, np.int64)
        settings = float(self.params["margin"]), float(self.params["evidence"])
        rank(self.problem.spec, self._forecast, *settings, situation, memory, rankings)
        return Ranked(rankings, memory[:, PRICES])

    @cached_property
    def _forecast(self) -> Forecast:
        return record(Forecast(*(self.learned[name] for name in Forecast._fields)))
