"""`predictive`: move the prices along `targets - (exposure so far + the forecast to come)`."""

import numpy as np

from rankgym.controllers.ascent import PriceAscent
from rankgym.solvers.plan import Plan
from rankgym.tasks.task import Task

_CLOCK_SLOTS, _TABLE_CELLS = 96, 4_000_000


class Predictive(PriceAscent):
    """Moves each price by the shortfall that the best plan for the train split forecasts.

    Args:
        optimizer: "sgd" or "adam". This and the next two are tuned on dev if left out.
        lr: The size of a price's step.
        momentum: Adam's beta1.
        start: A period's first prices: "zero", or "clearing" for those of the train split.
    """

    has_forecast = True

    def forecasts(self, task: Task) -> np.ndarray:
        n_slots = count_slots(task, 1) if task.temporal else 1
        exposure = net_by_slot(task, task.train_plan, slice(None), n_slots)
        return to_come(exposure[None] / task.length_in_periods("train"))


def count_slots(task: Task, forecasts: int) -> int:
    """A slot for each step, as far as memory allows. The clock cannot be that exact."""
    problem = task.problem
    finest = _CLOCK_SLOTS if problem.calendar else problem.horizon
    return max(1, min(finest, _TABLE_CELLS // (forecasts * problem.n_constraints)))


def net_by_slot(task: Task, plan: Plan, rows: np.ndarray | slice, n_slots: int) -> np.ndarray:
    """The exposure `(n_slots, m)` of a `plan` for the train `rows`, less what targets grow by."""
    slots = np.minimum(task.shares_done("train")[rows] * n_slots + 1e-9, n_slots - 1).astype(int)
    _, exposure = plan.outcome(slots, n_slots)
    if task.problem.shares is not None:
        supply = np.bincount(slots, task.supply["train"][rows], n_slots)
        exposure -= np.outer(supply, task.problem.shares)
    return exposure


def to_come(exposure: np.ndarray) -> np.ndarray:
    """`(S + 1, B, m)`: what is left from each slot on, given B forecasts' `(S, m)` by slot."""
    padded = np.pad(exposure, [(0, 0), (0, 1), (0, 0)]).swapaxes(0, 1)
    return np.ascontiguousarray(padded[::-1].cumsum(axis=0)[::-1])
