"""Projected gradient ascent on prices, which the paper's three price controllers share.

They differ in their gradient, which each one's own file gives.
"""

from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from rankgym._core.checks import check_array, check_choice, check_number
from rankgym._core.jit import inlined
from rankgym.controllers.base import TunedSideBySide
from rankgym.controllers.tuning import Params, log_grid, uses_settings
from rankgym.tasks.task import Task

_BETA2, _EPSILON = 0.999, 1e-8
_STARTS = ("zero", "clearing")
_MOMENTA = (0.0, 0.5, 0.9, 0.98)

# What is remembered of one price.
PRICE = [
    ("price", float),
    ("first_moment", float),  # Adam's running mean of the gradient
    ("second_moment", float),  # and of its square
    ("updated_at", float),  # the requests done when the price was last updated
]
_SETTINGS = [("lr", float), ("is_adam", bool), ("beta1", float), ("epsilon", float)]


class Optimizer(NamedTuple):
    """One episode's optimizer at one update."""

    lr: float
    is_adam: bool
    beta1: float
    epsilon: float
    first_bias: float
    second_bias: float


@inlined
def optimizer_of(settings: np.ndarray, row: int, t: int) -> Optimizer:
    """For episode `row` after t requests. The `settings` have an entry for each, or one for all."""
    own = settings[min(row, len(settings) - 1)]
    return Optimizer(own.lr, own.is_adam, own.beta1, own.epsilon, 1 - own.beta1**t, 1 - _BETA2**t)


@inlined
def step_along(gradient: float, optimizer: Optimizer, state: Any) -> float:
    """How far a price moves: a plain gradient step, or Adam's, which updates the `state`."""
    if not optimizer.is_adam:
        return optimizer.lr * gradient
    state.first_moment = optimizer.beta1 * state.first_moment + (1 - optimizer.beta1) * gradient
    state.second_moment = _BETA2 * state.second_moment + (1 - _BETA2) * gradient**2
    mean = state.first_moment / optimizer.first_bias
    size = np.sqrt(state.second_moment / optimizer.second_bias)
    return optimizer.lr * (mean / (size + optimizer.epsilon))


@inlined
def project(price: float, cost: float) -> float:
    """The nearest price in `[0, cost]`. Above the cost, falling short would be cheaper."""
    return min(max(price, 0.0), cost)


class FromFirstPrices(TunedSideBySide):
    """A controller whose setting `start` gives each period's first prices."""

    tuned_on_request = ("start",)

    def check_params(self) -> None:
        start = self.params["start"]
        check_choice("start", "tune" if start is None else start, (*_STARTS, "tune"))

    @uses_settings("start")
    def learn(self, task: Task) -> dict[str, Any]:
        zeros = np.zeros(self.problem.n_constraints)
        return {"first_prices": zeros if self.params["start"] == "zero" else task.train_plan.prices}

    def check_learned(self) -> None:
        check_array("first_prices", self.learned["first_prices"], (self.problem.n_constraints,))

    def from_each_start(self, candidates: list[Params]) -> list[Params]:
        """The `candidates`; from each start, if that is to be tuned too."""
        if self.params["start"] is not None:
            return candidates
        return [each | {"start": start} for start in _STARTS for each in candidates]


class PriceAscent(FromFirstPrices):
    """The settings of such a controller, and the grid that tunes them."""

    defaults = {"optimizer": None, "lr": None, "momentum": None, "start": "zero"}
    side_by_side = ("optimizer", "lr", "momentum")
    state: ClassVar[np.dtype] = np.dtype((np.record, PRICE))  # Its memory is an array of these.

    @cached_property
    def settings(self) -> np.ndarray:
        lr, is_adam = self.params["lr"], self.params["optimizer"] == "adam"
        entry = lr, is_adam, self.params["momentum"], self.learned["epsilon"]
        return np.array([entry], np.dtype((np.record, _SETTINGS), align=True))

    def check_params(self) -> None:
        check_choice("optimizer", self.params["optimizer"], (None, "sgd", "adam"))
        super().check_params()
        check_number("lr", self.params["lr"])
        check_number("momentum", self.params["momentum"], below=1)
        if self.params["optimizer"] == "sgd" and self.params["momentum"]:
            raise ValueError("momentum is Adam's beta1; optimizer='sgd' takes none")

    @uses_settings("start")
    def learn(self, task: Task) -> dict[str, Any]:
        # Impact is on the scores' scale, so Adam's epsilon must be too.
        epsilon = _EPSILON * (task.score_scales[0] if self.problem.impact else 1.0)
        return super().learn(task) | {"epsilon": epsilon}

    def check_learned(self) -> None:
        super().check_learned()
        check_array("epsilon", self.learned["epsilon"], ())

    def first_memory(self) -> np.ndarray:
        states = np.zeros(self.problem.n_constraints, self.state)
        states["price"] = self.learned["first_prices"]
        return states.view(float)

    def candidates(self, task: Task) -> list[Params]:
        price = min(task.price_unit.max(), self.problem.cost.max()) or 1.0
        gain = price * task.gain_unit / task.price_unit.max()
        slowest = 1e-2 * min(gain / self.requests_per_gradient(), 0.1 * gain)
        grid = [("sgd", lr, 0.0) for lr in log_grid(slowest, 3e2 * gain)]
        grid += [("adam", lr, b) for b in _MOMENTA for lr in log_grid(1e-3 * price, 1e2 * price)]
        optimizer = self.params["optimizer"] or ("adam" if self.params["momentum"] else None)
        kept = (row for row in grid if optimizer in (None, row[0]))
        return self.from_each_start(
            [dict(zip(self.side_by_side, row, strict=True)) for row in kept]
        )

    def at_full_traffic(self) -> Self:
        """The best step of a price shrinks with the root of the number of requests."""
        rate = self.problem.sample_rate
        gradient_shrinks = self.params["optimizer"] == "sgd" and self.requests_per_gradient() == 1
        lr = self.params["lr"] * rate**0.5 / (rate if gradient_shrinks else 1)
        return super().at_full_traffic().changed(params=self.params | {"lr": lr})

    def requests_per_gradient(self) -> int:
        """How many requests' exposure a gradient is about, which sets the size of its steps."""
        return 1
