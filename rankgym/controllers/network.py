"""A small network that is shared by all constraints, or by all items, as a controller."""

import math
from functools import cached_property
from typing import Any, Self

import numpy as np

from rankgym._core.checks import check_array, check_choice
from rankgym.controllers.adapters import ADAPTER_SETTINGS
from rankgym.controllers.base import Controller, Params, difference, per_real_request
from rankgym.controllers.decisions import Adapter, Decision, Prices, Ranked
from rankgym.controllers.files import NAMES
from rankgym.controllers.finish import (
    Finish,
    Steering,
    acting_late,
    finish_shapes,
    first_finish,
    is_steered,
)
from rankgym.controllers.ranking_network import by_part
from rankgym.controllers.tuning import fit, uses_settings
from rankgym.envs.features import Curves, Pacer, View, checked_curves, learn_curves
from rankgym.envs.options import EnvOptions
from rankgym.envs.tokens import Tokenizer
from rankgym.situation import Situation
from rankgym.solvers.sorting import sort_rows
from rankgym.tasks.task import Task

ACTIVATIONS: dict[str, Any] = {
    "Tanh": np.tanh,
    "ReLU": lambda values: np.maximum(values, 0),
    "Identity": lambda values: values,
}
_HIGHEST_IN_A_SEASON = 10  # units above the clearing price
# Each layer is its weights (inputs, outputs), its biases, and the name of its activation.
Layers = list[tuple[np.ndarray, np.ndarray, str]]
# Each feature's mean and spread, and the largest size that it may then have.
Normalisation = tuple[np.ndarray, np.ndarray, float]


class NetworkController(Controller):
    """Learns only its features' curves from a task, so that the same network plays any.

    The network is `learned["layers"]`. With none, every action is 0. `learned["finish"]` is what
    evolution strategies have added. Under clicks, the estimate is corrected by default.

    Args:
        action: "prices": an action for each constraint, and the best ranking at those prices.
            "scores": one for each item, and a plain sort.
    """

    defaults = {"action": "prices"}

    def defaults_for(self, env: Any, given: Params) -> Params:
        wanted = {"correction": True} if env.problem.clicks else {}
        return super().defaults_for(env, wanted | given) | wanted

    def check_params(self) -> None:
        check_choice("action", self.params.get("action", "prices"), ("prices", "scores"))

    @uses_settings()
    def learn(self, task: Task) -> dict[str, Any]:
        curves = learn_curves(task)
        finish = first_finish(
            Pacer(curves, self._by_item).n_features, task.problem.horizon, self.rng
        )
        return {"layers": [], "finish": finish} | self.learned | curves._asdict()

    def make_adapters(self) -> list[Adapter]:
        adapters = super().make_adapters()
        if self._finish and is_steered(self.problem):
            weights, curves = by_part(self._finish.steering), self.pacer.curves
            scales = curves.noises, curves.centres + _HIGHEST_IN_A_SEASON * curves.units
            tokenizer = Tokenizer(self.problem.layout)
            adapters.append(Steering(tokenizer, weights, *scales, "cost" in self.params))
        return adapters

    def check_learned(self) -> None:
        self.learned |= checked_curves(self.learned, self.problem.n_constraints)._asdict()
        inputs = self.pacer.n_features
        if "finish" in self.learned:  # A network of format 2 has none.
            size = sum(map(math.prod, finish_shapes(inputs)))
            finish = check_array("finish", self.learned["finish"], (1, size))
            self.learned["finish"] = finish.astype(np.float32)
        for part in (self.learned.get("normalisation") or ())[:2]:
            check_array("the normalisation", part, (inputs,))
        for weights, biases, activation in self.learned["layers"]:
            inputs = check_array("a layer", weights, (inputs, None)).shape[1]
            check_array("a layer's biases", biases, (inputs,))
            check_choice("a layer's activation", activation, ACTIVATIONS)
        if self.learned["layers"] and inputs != 1:
            raise ValueError("the network must end in one number")

    def on(self, env: Any) -> Self:
        """On another problem, or at another cost, it learns that task's curves from train."""
        mine, theirs = self.problem, env.problem
        if not difference(mine, theirs) and np.array_equal(mine.cost, theirs.cost):
            return super().on(env)
        if env.task not in self._elsewhere:
            self._elsewhere[env.task] = self.refitted(env)
        return self._elsewhere[env.task]

    def refitted(self, env: Any) -> Self:
        """The same network, with the curves of this `env`'s task and its adapters tuned anew."""
        tuned = (*ADAPTER_SETTINGS, "late")
        kept = {name: value for name, value in self.params.items() if name not in tuned}
        given = {name: kept[name] for name in (*self.defaults, "reserve") if name in kept}
        own = self.defaults_for(env, {}) | given
        blank = self.changed(problem=env.problem, params=own)
        fitted = fit(blank, env.task, EnvOptions(action="ranking"), 0)
        return fitted.changed(params=kept | fitted.params)

    @cached_property
    def _elsewhere(self) -> dict[Task, Self]:
        return {}

    @cached_property
    def pacer(self) -> Pacer:
        curves = Curves(*(self.learned[name] for name in Curves._fields))
        return Pacer(curves, self._by_item)

    @property
    def _by_item(self) -> bool:
        return self.params.get("action") == "scores"

    @cached_property
    def _finish(self) -> Finish | None:
        if (flat := self.learned.get("finish")) is None:
            return None
        flat = acting_late(flat, self.pacer) if self.params.get("late") else flat
        return by_part(flat, finish_shapes(self.pacer.n_features))

    def at_full_traffic(self) -> Self:
        learned = per_real_request(self, "to_come", "noises")
        return super().at_full_traffic().changed(learned=learned)

    def first_memory(self) -> np.ndarray:
        return np.zeros(self.pacer.memory_size)

    def normalisation(self) -> Normalisation | None:
        """What the features went through in training, if anything."""
        return self.learned.get("normalisation")

    def normalised(self, features: np.ndarray) -> np.ndarray:
        """The `features` as the network saw them in training."""
        if (normalisation := self.normalisation()) is None:
            return features
        mean, spread, largest = normalisation
        return np.clip((features - mean) / spread, -largest, largest).astype(np.float32)

    def answer(self, features: np.ndarray) -> np.ndarray:
        """An action for each row of `features`."""
        values = self.normalised(features) if self.learned["layers"] else np.zeros(len(features))
        for weights, biases, activation in self.learned["layers"]:
            values = ACTIVATIONS[activation](values @ weights + biases)
        return values

    def decide(self, situation: Situation, memory: np.ndarray) -> Decision:
        situation = self.checked(situation, memory)
        view = self.pacer.look(self.problem.spec, situation, memory)
        count, members, size = view.features.shape
        actions = self.answer(view.features.reshape(-1, size)).reshape(count, members)
        if self._finish:
            actions = self._finish.corrected(actions, view.features)
        return self.decision_for(situation, memory, view, actions)

    def decision_for(
        self, situation: Situation, memory: np.ndarray, view: View, actions: np.ndarray
    ) -> Prices | Ranked:
        """What the network's `actions` on this `view` of the `situation` stand for."""
        prices, keys = self.pacer.apply(self.problem.spec, situation, memory, view, actions)
        return Prices(prices) if keys is None else Ranked(sort_rows(keys), prices)


NAMES[NetworkController] = "network"
