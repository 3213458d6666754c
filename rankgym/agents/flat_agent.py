"""A model that was trained on flat observations: with `plain=True`, or saved in format 1."""

from functools import cached_property

import numpy as np

from rankgym.agents.folder import Trained
from rankgym.checks import check_array
from rankgym.compiled import kernel_input, record
from rankgym.policies.protocol import Decision, Prices
from rankgym.situations.flat import FlatEncoding
from rankgym.situations.situation import Situation
from rankgym.solvers.sorting import sort_rows
from rankgym.world.aids import PriceScale, decode_prices
from rankgym.world.options import Options


class FlatAgent(Trained):
    """Makes the observation that its model was trained on, and turns its answer into a ranking.

    `learned` holds that observation's normalisation, and the scale of the actions.
    """

    remembers = False

    def act(self, situation: Situation, memory: np.ndarray, deterministic: bool) -> Decision:
        """What its model answers to the `situation`; a draw from it unless `deterministic`."""
        situation = self.checked(situation, memory)
        learned, options = self.learned, Options(**self.params["options"])
        features = self._encoding.encode(situation, options.pacing)
        features = np.clip(
            (features - learned["mean"]) / learned["spread"], -learned["clip"], learned["clip"]
        )
        actions = kernel_input(self.model.predict(features, deterministic=deterministic)[0])
        if options.action == "prices":
            prices = np.empty(actions.shape)
            decode_prices(self._price_scale, actions, prices)
            return Prices(prices)
        if actions.shape != situation.relevance.shape:
            raise ValueError(f"this agent ranks {actions.shape[1]} candidates, and no more")
        if options.residual:
            actions = situation.relevance + learned["reach"] * actions
        return sort_rows(actions)

    @cached_property
    def _encoding(self) -> FlatEncoding:
        return self.problem.with_flags(self.params["has_unavailable"]).flat

    @cached_property
    def _price_scale(self) -> PriceScale:
        logarithmic = self.params["options"].get("price_scale") == "log"
        return record(PriceScale(self.learned["centre"], self.learned["ceiling"], logarithmic))

    def check_learned(self) -> None:
        for name in ("centre", "ceiling"):
            self.learned[name] = check_array(name, self.learned[name], self.problem.targets.shape)
