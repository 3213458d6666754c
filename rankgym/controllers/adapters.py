"""What any controller is told of clicks, seasons and outages, by a change to its situation."""

import itertools
from typing import Any, NamedTuple

import numpy as np

from rankgym._core.checks import check_choice, check_number
from rankgym._core.jit import compiled
from rankgym.controllers.decisions import Adapter
from rankgym.envs.correction import click_correction
from rankgym.problem import Problem
from rankgym.situation import Situation, share_done
from rankgym.solvers.objective import ProblemSpec
from rankgym.tasks.task import Task

Params = dict[str, Any]

ADAPTER_SETTINGS = ("correction", "prior", "optimism", "cost", "spare")
_MOST_HASTE = 50.0


def note_feedback(
    controller: Any, memory: np.ndarray, items: np.ndarray, clicks: np.ndarray, expected: np.ndarray
) -> None:
    """Tell a live controller, and each adapter that listens, of clicks and of expected clicks."""
    for part, place in zip(
        [controller, *controller.adapters], controller.memory_places, strict=True
    ):
        if hasattr(part, "note_clicks"):
            for entry in zip(items.tolist(), clicks.tolist(), expected.tolist(), strict=True):
                part.note_clicks(memory[0, place], *entry)


class SeasonGoals(NamedTuple):
    """Pays at most `cost`, and aims a share `spare` above each target.

    It pays nothing for a group that has left, and nothing in the last period.
    """

    cost: float
    spare: float
    periods: int

    def first_memory(self) -> np.ndarray:
        return np.zeros(0)

    def adapt(self, spec: ProblemSpec, situation: Situation, memory: np.ndarray) -> None:
        wanted = situation.present & (situation.period[:, None] < self.periods - 1)
        situation.cost[:] = self.cost * wanted
        situation.targets[:] *= (1 + self.spare) * wanted


class Reserve(NamedTuple):
    """Plans as if this `share` of a usual period's traffic may never come.

    What is still needed must then come from fewer requests, which is as if more were needed of all
    that are left. A cap, and a target that follows the traffic, lose nothing in an outage.
    """

    share: float

    def first_memory(self) -> np.ndarray:
        return np.zeros(0)

    def adapt(self, spec: ProblemSpec, situation: Situation, memory: np.ndarray) -> None:
        _hold_in_reserve(spec, self.share, situation)


@compiled
def _hold_in_reserve(spec: ProblemSpec, share: float, situation: Situation) -> None:
    targets, exposure = situation.targets, situation.exposure
    for row in range(len(targets)):
        left = 1 - share_done(spec, situation, row, 0.0)
        haste = left / max(left - share, left / _MOST_HASTE, 1e-12)
        for j in range(targets.shape[1]):
            if spec.shares[j] == 0 and 0 <= exposure[row, j] < targets[row, j]:
                targets[row, j] = exposure[row, j] + haste * (targets[row, j] - exposure[row, j])


def adapter_defaults(problem: Problem, given: Params) -> Params:
    """The adapters' settings on this problem. None is to be tuned."""
    defaults: Params = {"correction": False} if problem.clicks else {}
    if problem.clicks and given.get("correction"):
        defaults |= {"prior": None, "optimism": None}
    defaults |= {"reserve": 0.0} if "reserve" in given else {}
    return defaults | ({"cost": None, "spare": None} if problem.season else {})


def check_adapter_params(params: Params) -> None:
    check_choice("correction", params.get("correction", False), (True, False))
    for name in ADAPTER_SETTINGS[1:]:
        check_number(name, params.get(name))
    check_number("reserve", params.get("reserve"), below=1)
    if params.get("prior") == 0:
        raise ValueError("prior must be above 0")


def adapter_candidates(task: Task, params: Params) -> list[list[Params]]:
    """A grid for each adapter. Its first entry serves while other settings are tuned."""

    def grid(**values: list[float]) -> list[Params]:
        return [dict(zip(values, row, strict=True)) for row in itertools.product(*values.values())]

    grids = []
    if task.problem.clicks and params.get("correction"):
        grids.append(grid(prior=[4, 1, 2, 8, 16, 64], optimism=[0.5, 0, 1]))
    if task.problem.season and "spare" in params:
        unit = task.price_unit.max()
        costs = [float(f"{times * unit:.3g}") for times in (30, 1, 3, 10, 100)]
        grids.append(grid(cost=costs, spare=[0.02, 0, 0.005, 0.05, 0.1, 0.2]))
    return grids


def make_adapters(problem: Problem, params: Params) -> list[Adapter]:
    adapters: list[Adapter] = []
    if problem.clicks and params.get("correction"):
        adapters.append(click_correction(problem, params["prior"], params["optimism"]))
    if problem.season and "spare" in params:
        adapters.append(SeasonGoals(params["cost"], params["spare"], problem.season))
    return adapters + ([Reserve(float(params["reserve"]))] if params.get("reserve") else [])
