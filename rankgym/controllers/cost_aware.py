"""`cost-aware`: `predictive` with B forecasts, from one plan for B sequences and their hinges."""

import numpy as np

from rankgym.checks import check_count
from rankgym.controllers.ascent import goals_from_forecasts
from rankgym.controllers.predictive import Predictive
from rankgym.limits import check_limit
from rankgym.solvers.scenarios import plan_scenarios
from rankgym.tasks.task import Task

# The plan's certified gap, as a share of its utility: looser past so many forecasts x constraints.
_GAP, _GAP_IF_LARGE, _LARGE = 1e-6, 1e-3, 100


class CostAware(Predictive):
    defaults = {**Predictive.defaults, "forecasts": 20}
    plan_gap = 0.0  # No plan has a mean objective higher than this one's by more.

    def check_params(self) -> None:
        super().check_params()
        check_count("forecasts", self.params["forecasts"])
        problem = self.problem
        size = self.params["forecasts"] * problem.horizon * problem.n_constraints
        check_limit("cells", size, "forecasts x steps x constraints")

    def goals(self, task: Task) -> np.ndarray:
        problem, train = self.problem, task.splits["train"]
        shape = self.params["forecasts"], problem.horizon
        if not task.temporal:
            rows = self.rng.integers(len(train), size=shape)
        elif task.periods("train") > 1:
            periods = self.rng.integers(task.periods("train"), size=shape)
            rows = periods * problem.horizon + np.arange(problem.horizon)
        else:  # Every sequence is the one training period.
            return super().goals(task)
        drawn, sequences = np.unique(rows, return_inverse=True)
        case = problem.rules, train[drawn], sequences, problem.targets
        if shape[0] * problem.n_constraints <= _LARGE:
            plan = plan_scenarios(*case, _GAP, task.train_plan.prices)
            (_, exposure), self.plan_gap = plan.outcome, plan.gap
        else:
            from rankgym.solvers.softened import plan_softly  # SciPy's optimisers import slowly.

            prices = task.train_plan.prices, task.price_unit
            _, exposure, self.plan_gap = plan_softly(*case, _GAP_IF_LARGE, *prices)
        return goals_from_forecasts(problem.targets, exposure[sequences])
