"""`pid`: the pacer that engineers write first. With e a group's lag behind an even pace:

    integral = clip(integral + ki e, 0, φ)
    bonus = clip(kp e + integral + kd (e - the last e), 0, φ)
    sort by relevance plus the bonuses

Clipping the integral keeps it from winding up while a group is ahead, or cannot be helped.
"""

from functools import cached_property
from typing import Self

import numpy as np

from rankgym._core.checks import check_number
from rankgym._core.jit import unlocked
from rankgym.controllers.ascent import FromFirstPrices, project
from rankgym.controllers.base import Params
from rankgym.controllers.decisions import Ranked
from rankgym.controllers.proportional import sort_with_bonuses
from rankgym.controllers.tuning import log_grid
from rankgym.situation import Situation, candidates_of, lag, share_done
from rankgym.solvers.objective import ProblemSpec
from rankgym.tasks.task import Task

_GAINS = np.dtype((np.record, [("kp", float), ("ki", float), ("kd", float)]))
# `seen` counts the requests up to that of `lag`, with other workers' and any that never came.
_STATE = np.dtype((np.record, [("integral", float), ("lag", float), ("seen", float)]))
# How often in a period the integral adds the proportional term.
_REPEATS = (0, 1, 3, 10, 30, 100, 300)
_LEADS = (0, 1, 4, 16)  # the requests that the derivative looks ahead


class PID(FromFirstPrices):
    """A plain sort, with a bonus from each group's lag, the sum of that, and its change.

    Args:
        kp: The bonus for each unit of exposure that a group is behind. This and the next two are
            tuned on dev if left out.
        ki: What each request adds to the integral, for each such unit.
        kd: The bonus for each unit by which the last request added to the lag.
        start: The first integrals: "zero", "clearing" for the train split's prices, or "tune".
    """

    defaults = {"kp": None, "ki": None, "kd": None, "start": "zero"}
    side_by_side = ("kp", "ki", "kd")

    def check_params(self) -> None:
        super().check_params()
        for name in self.side_by_side:
            check_number(name, self.params[name])

    def candidates(self, task: Task) -> list[Params]:
        gains = [
            {"kp": kp, "ki": float(f"{kp * repeats / self.problem.horizon:.4g}"), "kd": kp * lead}
            for kp in log_grid(1e-3 * task.gain_unit, 1e2 * task.gain_unit)
            for repeats in _REPEATS
            for lead in _LEADS
        ]
        return self.from_each_start(gains)

    def at_full_traffic(self) -> Self:
        """The integral and the derivative keep their spans, as shares of a period."""
        rate = self.problem.sample_rate
        gains = {"ki": self.params["ki"] * rate, "kd": self.params["kd"] / rate}
        return super().at_full_traffic().changed(params=self.params | gains)

    @cached_property
    def settings(self) -> np.ndarray:
        return np.array([tuple(self.params[name] for name in self.side_by_side)], _GAINS)

    def first_memory(self) -> np.ndarray:
        states = np.zeros(self.problem.n_constraints, _STATE)
        states["integral"] = self.learned["first_prices"]
        return states.view(float)

    def decide(self, situation: Situation, memory: np.ndarray) -> Ranked:
        situation = self.checked(situation, memory)
        rankings = np.empty(situation.relevance.shape, np.int64)
        bonuses = np.empty(situation.targets.shape)
        _rank(self.problem.spec, self.settings, situation, memory, bonuses, rankings)
        return Ranked(rankings, bonuses)


@unlocked
def _rank(
    spec: ProblemSpec,
    settings: np.ndarray,
    situation: Situation,
    memory: np.ndarray,
    bonuses: np.ndarray,
    rankings: np.ndarray,
) -> None:
    keys = np.empty(rankings.shape[1])
    for row in range(len(rankings)):
        gains, states = settings[min(row, len(settings) - 1)], memory[row].view(_STATE)
        seen, due = situation.step[row] + 1, share_done(spec, situation, row, 1.0)
        for j in range(len(states)):
            state, cost, change = states[j], situation.cost[row, j], 0.0
            behind, passed = lag(spec, situation, row, j, due), seen - state.seen
            if passed > 0:
                # A worker that joins in mid-period has not seen how long the lag has stood.
                stood = passed if state.seen else 1.0
                state.integral = project(state.integral + gains.ki * behind * stood, cost)
                change = (behind - state.lag) / passed
            state.lag, state.seen = behind, seen
            bonuses[row, j] = project(gains.kp * behind + state.integral + gains.kd * change, cost)
        sort_with_bonuses(spec, candidates_of(situation, row), bonuses[row], keys, rankings[row])
