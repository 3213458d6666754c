"""Learning aids: the scales of actions."""

from typing import NamedTuple

import numpy as np

from rankgym.compiled import inlined
from rankgym.tasks.constraints import per_constraint
from rankgym.tasks.task import Task
from rankgym.world.options import Options

_LOG_RANGE = 10.0


def residual_reach(task: Task) -> float:
    """Under `residual`, the sort key is the relevance plus this times the action."""
    return 4 * task.score_scales[1]


class PriceScale(NamedTuple):
    """Actions from -1 to 1 span `[0, ceiling]` evenly, or a tenth to ten times `centre`."""

    centre: np.ndarray  # (m,)
    ceiling: np.ndarray  # (m,)
    logarithmic: bool


def make_price_scale(task: Task, options: Options) -> PriceScale:
    problem = task.problem
    ceiling = per_constraint("max_price", options.max_price, problem.names)
    ceiling = np.where(np.isnan(ceiling), problem.cost, ceiling)
    if (ceiling < 0).any():
        raise ValueError("max_price must not be negative")
    if options.price_scale == "linear":
        return PriceScale(ceiling / 2, ceiling, False)
    return PriceScale(np.minimum(reference_prices(task), ceiling), ceiling, True)


def reference_prices(task: Task) -> np.ndarray:
    """The prices that clear the training data, kept above zero so that they can be scaled."""
    return np.maximum(task.train_plan.prices, 0.1 * task.price_unit)


@inlined
def decode_prices(scale: PriceScale, actions: np.ndarray, prices: np.ndarray) -> None:
    for row in range(len(actions)):
        for constraint in range(actions.shape[1]):
            action = min(max(actions[row, constraint], -1.0), 1.0)
            factor = _LOG_RANGE**action if scale.logarithmic else action + 1
            price = scale.centre[constraint] * factor
            prices[row, constraint] = min(price, scale.ceiling[constraint])


def encode_prices(scale: PriceScale, prices: np.ndarray) -> np.ndarray:
    """The actions that come closest to `prices`."""
    factor = np.divide(prices, scale.centre, out=np.zeros_like(prices), where=scale.centre > 0)
    actions = (
        np.emath.logn(_LOG_RANGE, np.maximum(factor, 1e-9)) if scale.logarithmic else factor - 1
    )
    return np.clip(actions, -1, 1).astype(np.float32)
