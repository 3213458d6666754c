"""A problem with its data."""

import hashlib
from dataclasses import dataclass, field, fields, replace
from functools import cached_property

import numpy as np

from rankgym.problem import Problem
from rankgym.solvers.plan import Plan
from rankgym.solvers.scenarios import plan_sequence


@dataclass(frozen=True, eq=False)
class Task:
    """Each split is `(contexts, n)`. A temporal one holds whole periods, one after another."""

    name: str
    problem: Problem
    splits: dict[str, np.ndarray]
    temporal: bool
    logged: dict[str, np.ndarray] = field(default_factory=dict)  # positions shown, like `splits`
    notes: tuple[str, ...] = ()

    def periods(self, split: str) -> int:
        return len(self.splits[split]) // self.problem.horizon

    @property
    def is_long(self) -> bool:
        """Whether episodes are so large that each costs much, and a few say enough."""
        return self.problem.horizon * self.problem.n_items > 200_000

    @property
    def cost_label(self) -> float | str:
        """The cost for a table: as text where it differs by group."""
        cost = self.problem.cost
        return float(cost[0]) if np.ptp(cost) == 0 else "/".join(f"{each:g}" for each in cost)

    def with_cost(self, cost: float | np.ndarray) -> "Task":
        costs = np.full(self.problem.n_constraints, cost, float)
        return replace(self, problem=replace(self.problem, cost=costs))

    def plan(self, contexts: np.ndarray) -> Plan:
        """The best plan in hindsight for any number of contexts, with the targets scaled to it."""
        need = self.problem.targets * len(contexts) / self.problem.horizon
        return plan_sequence(self.problem.rules, contexts, need)

    @cached_property
    def train_plan(self) -> Plan:
        """The plan for the whole train split. Its prices are the ones that clear that data."""
        return self.plan(self.splits["train"])

    @cached_property
    def price_unit(self) -> np.ndarray:
        """For each constraint, a price that lifts an item by the train split's spread of scores."""
        size, spread = self.score_scales
        ideal = size * self.problem.utility_weights.sum() if self.problem.normalised else 1.0
        return spread / ideal * self.problem.utility_weights[0] / self.exposure_unit

    @cached_property
    def exposure_unit(self) -> np.ndarray:
        """For each constraint, the exposure that one typical item brings at the top."""
        size = self.score_scales[0] if self.problem.impact else 1.0
        return size * self.problem.exposure_weights[0] * np.abs(self.problem.weights).max(axis=1)

    @property
    def gain_unit(self) -> float:
        """A natural change of price for each unit of exposure."""
        return float((self.price_unit / self.exposure_unit).max())

    @cached_property
    def score_scales(self) -> tuple[float, float]:
        """The mean size and the spread of the training scores, never 0."""
        train = self.splits["train"]
        sample = train[:: max(1, train.size // 200_000)]
        sample = sample[sample > -np.inf]
        size = np.abs(sample).mean() if sample.any() else 1.0
        return size, sample.std() if sample.size and np.ptp(sample) else size

    @cached_property
    def digest(self) -> str:
        """A hash of the data and the problem: tasks that share it give the same results."""
        digest = hashlib.sha256(str(self.temporal).encode())
        settings = [getattr(self.problem, setting.name) for setting in fields(Problem)]
        for part in (*settings, *self.splits.values(), *self.logged.values()):
            digest.update(repr(part.shape if isinstance(part, np.ndarray) else part).encode())
            if isinstance(part, np.ndarray):
                digest.update(np.ascontiguousarray(part).data)
        return digest.hexdigest()[:16]
