"""What the paper's three price controllers share: prices that step up a gradient."""

from typing import Any, ClassVar, NamedTuple

import numpy as np

from rankgym.checks import check_array, check_choice, check_number
from rankgym.compiled import inlined, unlocked
from rankgym.policies.controller import Params, TunedSideBySide
from rankgym.policies.protocol import Prices
from rankgym.policies.tuning import log_grid
from rankgym.situations.situation import Situation, share_done, write_lag
from rankgym.solvers.rules import Rules
from rankgym.tasks.task import Task

_BETA2, _EPSILON = 0.999, 1e-8
_MOMENTA = (0.0, 0.5, 0.9, 0.98)


class PriceAscent(TunedSideBySide):
    """Keeps a price vector for each of B forecasts, and ranks at their mean.

    Before each request but the first, price vector b steps along `targets - exposure so far -
    forecast b of the exposure to come`. With no forecast, there is one vector, and it steps along
    what the last request left undone of its own share of the targets.

    Args:
        optimizer: "sgd" or "adam".
        lr: The size of a step.
        momentum: Adam's beta1.
        start: The prices at a period's first request. "zero" is the paper's choice; "clearing"
            takes those at which the train split would just meet its targets.
    """

    defaults = {"optimizer": None, "lr": None, "momentum": None, "start": "zero"}
    has_forecast: ClassVar[bool] = False
    _settings_in_memory = 3

    def check_params(self) -> None:
        check_choice("optimizer", self.params["optimizer"], (None, "sgd", "adam"))
        check_choice("start", self.params["start"], ("zero", "clearing"))
        check_number("lr", self.params["lr"])
        check_number("momentum", self.params["momentum"], below=1)
        if self.params["optimizer"] == "sgd" and self.params["momentum"]:
            raise ValueError("momentum is Adam's beta1; optimizer='sgd' takes none")

    def learn(self, task: Task) -> dict[str, Any]:
        # Impact is on the scores' scale, so Adam's epsilon must be too.
        epsilon = _EPSILON * (task.score_scales[0] if self.problem.impact else 1.0)
        amounts = self.problem.rules.amounts.copy()
        learned = {"to_come": self.forecasts(task), "planned_for": amounts, "epsilon": epsilon}
        if self.params["start"] == "clearing":
            learned["first_prices"] = task.train_plan.prices.copy()
        return learned

    def forecasts(self, task: Task) -> np.ndarray:
        """`(S + 1, B, m)`: the exposure to come from each of S equal shares of a period on.

        It is net of what the targets that follow the traffic will grow by. S = 0 is no forecast.
        """
        return np.zeros((1, 1, self.problem.n_constraints))

    def check_learned(self) -> None:
        m = self.problem.n_constraints
        for name, shape in (("to_come", (None, None, m)), ("planned_for", (m,))):
            self.learned[name] = check_array(name, self.learned[name], shape)
        if self.params["start"] == "clearing":
            check_array("first_prices", self.learned["first_prices"], (m,))
        check_array("epsilon", self.learned["epsilon"], ())
        if not self.learned["to_come"].size:
            raise ValueError("the forecast is empty")

    def candidates(self, task: Task) -> list[Params]:
        price = min(task.price_unit.max(), self.problem.cost.max()) or 1.0
        gain = price * task.gain_unit / task.price_unit.max()
        # With a forecast, the gradient is about a whole period and not about one request.
        requests = self.problem.horizon if self.has_forecast else 1
        slowest = 1e-2 * min(gain / requests, 0.1 * gain)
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
        _, forecasts, m = self.learned["to_come"].shape
        epsilon = float(self.learned["epsilon"]) if self.params["optimizer"] == "adam" else 0.0
        settings = epsilon, self.params["lr"], self.params["momentum"]
        states = np.zeros((forecasts, m, 3))
        if self.params["start"] == "clearing":
            states[:, :, 0] = self.learned["first_prices"]
        return np.concatenate([states.ravel(), np.zeros(m + 1), settings], dtype=float)

    def decide(self, situation: Situation, memory: np.ndarray) -> Prices:
        situation = self.checked(situation, memory)
        prices = np.empty(situation.targets.shape)
        to_come, planned_for = self.learned["to_come"], self.learned["planned_for"]
        _ascend(self.problem.rules, to_come, planned_for, situation, memory, prices)
        return Prices(prices)


class _Memory(NamedTuple):
    states: np.ndarray  # (B, m, 3): the price, and Adam's two moments
    lag: np.ndarray  # (m,), behind an even pace, when the prices last stepped
    steps: np.ndarray  # (1,), the requests done by then
    settings: np.ndarray  # Adam's epsilon, or 0 for plain steps; the step size; Adam's beta1


@inlined
def _parts(memory: np.ndarray, forecasts: int, m: int) -> _Memory:
    states = memory[: -m - 4].reshape(forecasts, m, 3)
    return _Memory(states, memory[-m - 4 : -4], memory[-4:-3], memory[-3:])


@unlocked
def _ascend(
    rules: Rules,
    to_come: np.ndarray,
    planned_for: np.ndarray,
    situation: Situation,
    memory: np.ndarray,
    prices: np.ndarray,
) -> None:
    n_slots, forecasts, m = len(to_come) - 1, to_come.shape[1], to_come.shape[2]
    lag, cost = np.empty(m), situation.cost
    for row in range(len(memory)):
        states, last_lag, steps, settings = _parts(memory[row], forecasts, m)
        step, done = situation.step[row], share_done(rules, situation, row, 0.0)
        if step > steps[0]:
            epsilon, lr, beta1 = settings[0], settings[1], settings[2]
            first_bias, second_bias = 1 - beta1**step, 1 - _BETA2**step
            write_lag(rules, situation, row, 1.0 if n_slots else done, lag)
            slot = max(min(int(done * n_slots), n_slots - 1), 0)
            into, later = done * n_slots - slot, min(slot + 1, n_slots)
            for forecast in range(forecasts):
                for j in range(m):
                    ahead = (1 - into) * to_come[slot, forecast, j] + into * to_come[
                        later, forecast, j
                    ]
                    if planned_for[j]:  # A plan for other targets is scaled to these.
                        ahead *= situation.targets[row, j] / planned_for[j]
                    gradient = lag[j] - (ahead if n_slots else last_lag[j])
                    if epsilon:  # Adam
                        first = beta1 * states[forecast, j, 1] + (1 - beta1) * gradient
                        second = _BETA2 * states[forecast, j, 2] + (1 - _BETA2) * gradient**2
                        states[forecast, j, 1], states[forecast, j, 2] = first, second
                        gradient = first / first_bias / (np.sqrt(second / second_bias) + epsilon)
                    price = states[forecast, j, 0] + lr * gradient
                    states[forecast, j, 0] = min(max(price, 0.0), cost[row, j])
            for j in range(m):
                last_lag[j] = lag[j]
        steps[0] = step
        for j in range(m):
            total = 0.0
            for forecast in range(forecasts):
                total += states[forecast, j, 0]
            prices[row, j] = min(total / forecasts, cost[row, j])
