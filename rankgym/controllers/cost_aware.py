"""`cost-aware`: `predictive` with B forecasts, from one plan for B sequences and their hinges."""

from typing import Any

import numpy as np

from rankgym.checks import check_count
from rankgym.controllers.predictive import Predictive, count_slots, net_by_slot, to_come
from rankgym.limits import check_limit
from rankgym.policies.controller import Params
from rankgym.progress import progress
from rankgym.solvers.lists import select
from rankgym.tasks.task import Task

# The plan's certified gap, as a share of its utility: looser past so many forecasts x constraints.
_GAP, _GAP_IF_LARGE, _LARGE = 1e-6, 1e-3, 100
_COUNTS, _COUNTS_IF_LONG = (5, 20, 50), (20, 50)
_JOINT_CELLS = 3_000_000  # requests x constraints


class CostAware(Predictive):
    """Plans for several sequences of training requests at once, and keeps prices for each.

    Args:
        optimizer: "sgd" or "adam". This and the next two are tuned on dev if left out.
        lr: The size of a price's step.
        momentum: Adam's beta1.
        start: A period's first prices: "zero", or "clearing" for those of the train split.
        forecasts: How many sequences to draw. Tuned on dev, up to 50, if left out.
    """

    defaults = {**Predictive.defaults, "forecasts": None}

    @property
    def plan_gap(self) -> float:
        """No plan has a mean objective higher than this one's by more."""
        return float(self.learned.get("plan_gap", 0.0))

    def check_params(self) -> None:
        super().check_params()
        count = self.params["forecasts"]
        count = min(_COUNTS) if count is None else count
        check_count("forecasts", count)
        size = count * max(self.problem.horizon, self.problem.n_constraints)
        check_limit("cells", size, "forecasts x steps, or x constraints")

    def candidates(self, task: Task) -> list[Params]:
        """Every step with every count, since the best step shrinks as the forecasts grow."""
        counts: tuple[int, ...] = _COUNTS_IF_LONG if task.is_long else _COUNTS
        if task.temporal and task.periods("train") == 1:
            counts = (1,)
        steps = super().candidates(task)
        return [step | {"forecasts": count} for count in counts for step in steps]

    def check_learned(self) -> None:
        super().check_learned()
        if not isinstance(self.learned.get("plan_gap", 0.0), float):
            raise ValueError("plan_gap must be a number")

    def learn(self, task: Task) -> dict[str, Any]:
        self._gap = 0.0
        return super().learn(task) | {"plan_gap": float(self._gap)}

    def forecasts(self, task: Task) -> np.ndarray:
        count = self.params["forecasts"]
        if task.temporal and task.periods("train") == 1:
            return super().forecasts(task)  # Every sequence is the one training period.
        if task.problem.calendar:  # Periods of unequal length cannot be mixed step by step.
            return to_come(self._for_drawn_periods(task, count))
        return to_come(self._for_drawn_requests(task, count))

    def _for_drawn_periods(self, task: Task, count: int) -> np.ndarray:
        """Periods share no requests, so the best joint plan is each period's own."""
        drawn = self.rng.integers(task.periods("train"), size=count).tolist()
        starts, exposure, gaps = task.period_starts("train"), {}, {}
        for period in progress(set(drawn), "planning", "period"):
            rows = slice(starts[period], starts[period + 1])
            plan = task.plan("train", rows)
            exposure[period] = net_by_slot(task, plan, rows, count_slots(task, count))
            gaps[period] = plan.gap
        self._gap = float(np.mean([gaps[period] for period in drawn]))
        return np.array([exposure[period] for period in drawn])

    def _for_drawn_requests(self, task: Task, count: int) -> np.ndarray:
        # HiGHS and SciPy's optimisers are slow to import.
        from rankgym.solvers.scenarios import plan_scenarios

        problem, pooled, n_slots = self.problem, task.train_plan, count_slots(task, count)
        shape = count, problem.horizon
        if task.temporal:  # Each step is that same step of any training period.
            periods = self.rng.integers(task.periods("train"), size=shape)
            rows = periods * problem.horizon + np.arange(problem.horizon)
        else:
            rows = self.rng.integers(len(task.requests["train"]), size=shape)
        drawn, sequences = np.unique(rows, return_inverse=True)
        slots = np.arange(problem.horizon) * n_slots // problem.horizon
        if len(drawn) * problem.n_constraints > _JOINT_CELLS:
            # The sequences follow the train plan, with no bound on the loss.
            self._gap = float("inf")
            return np.array([pooled.of(each).outcome(slots, n_slots)[1] for each in rows])
        lists = select(task.lists("train"), drawn)
        case = problem.rules, lists, sequences, problem.rules.amounts, problem.rules.cost
        if count * problem.n_constraints <= _LARGE:
            plan = plan_scenarios(*case, _GAP, pooled.prices)
            (_, exposure), self._gap = plan.outcome(), plan.gap
        else:
            from rankgym.solvers.softened import plan_softly

            _, exposure, self._gap = plan_softly(
                *case, _GAP_IF_LARGE, pooled.prices, task.price_unit
            )
        firsts = np.searchsorted(slots, np.arange(n_slots))
        return np.array([np.add.reduceat(exposure[each], firsts) for each in sequences])
