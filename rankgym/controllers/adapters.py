"""What any controller is told about clicks and seasons, by a change to the situation it sees."""

import itertools
from typing import Any, NamedTuple

import numpy as np

from rankgym._core.checks import check_choice, check_number
from rankgym._core.jit import compiled
from rankgym.controllers.decisions import Adapter
from rankgym.problem import Problem
from rankgym.situation import Situation
from rankgym.solvers.objective import ProblemSpec
from rankgym.tasks.task import Task

Params = dict[str, Any]

ADAPTER_SETTINGS = ("correction", "prior", "optimism", "cost", "spare")
MOST_REMEMBERED = 4096  # items
_ITEM, _CLICKS, _EXPECTED = range(3)


class ClickCorrection(NamedTuple):
    """Multiplies each item's estimate by `(prior + clicks) / (prior + expected clicks)`.

    An item's expected clicks are its estimate times the exposure weight of each position that it
    has had. The factor is raised by `optimism` times its standard deviation, so as to explore.
    """

    prior: float
    optimism: float
    capacity: int  # An item takes the place of any other that has the same index modulo this.

    def first_memory(self) -> np.ndarray:
        return np.zeros(3 * self.capacity)

    def adapt(self, spec: ProblemSpec, situation: Situation, memory: np.ndarray) -> None:
        _correct(self.prior, self.optimism, situation, memory)


def note_feedback(
    controller: Any, memory: np.ndarray, items: np.ndarray, clicks: np.ndarray, expected: np.ndarray
) -> None:
    """Tell a live controller's correction, if it has one, of clicks and of expected clicks."""
    for adapter, place in zip(controller.adapters, controller.memory_places[1:], strict=True):
        if isinstance(adapter, ClickCorrection):
            for entry in zip(items.tolist(), clicks.tolist(), expected.tolist(), strict=True):
                _note(memory[0, place], *entry)


@compiled
def _note(table: np.ndarray, item: int, clicks: float, expected: float) -> None:
    """Add to one item's entry in a correction's memory."""
    entry = 3 * (item % (len(table) // 3))
    if table[entry + _ITEM] != item:
        table[entry + _ITEM], table[entry + _CLICKS], table[entry + _EXPECTED] = item, 0.0, 0.0
    table[entry + _CLICKS] += clicks
    table[entry + _EXPECTED] += expected


@compiled
def _correct(prior: float, optimism: float, situation: Situation, memory: np.ndarray) -> None:
    relevance, views, clicks = situation.relevance, situation.views, situation.clicks
    for row in range(len(memory)):
        table, listing = memory[row], min(row, len(situation.items) - 1)
        for slot in range(views.shape[1]):
            if views[row, slot] > 0:
                expected = views[row, slot] * max(situation.last_relevance[row, slot], 0.0)
                _note(table, situation.last_items[listing, slot], clicks[row, slot], expected)
        for slot in range(relevance.shape[1]):
            item, seen, expected = situation.items[listing, slot], prior, prior
            entry = 3 * (item % (len(table) // 3))
            if table[entry + _ITEM] == item:
                seen, expected = prior + table[entry + _CLICKS], prior + table[entry + _EXPECTED]
            if relevance[row, slot] > 0:
                relevance[row, slot] *= (seen + optimism * np.sqrt(seen)) / expected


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


def adapter_defaults(problem: Problem, given: Params) -> Params:
    """The adapters' settings on this problem. None is to be tuned."""
    defaults: Params = {"correction": False} if problem.clicks else {}
    if problem.clicks and given.get("correction"):
        defaults |= {"prior": None, "optimism": None}
    return defaults | ({"cost": None, "spare": None} if problem.season else {})


def check_adapter_params(params: Params) -> None:
    check_choice("correction", params.get("correction", False), (True, False))
    for name in ADAPTER_SETTINGS[1:]:
        check_number(name, params.get(name))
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
        capacity = MOST_REMEMBERED if problem.listed else 2 * problem.n_items
        adapters.append(
            ClickCorrection(float(params["prior"]), float(params["optimism"]), capacity)
        )
    if problem.season and "spare" in params:
        adapters.append(SeasonGoals(params["cost"], params["spare"], problem.season))
    return adapters
