"""How much exposure the rest of an episode brings at given prices, learned from past contexts.

Each price is moved alone, along a grid, with the others where they clear the training data. Their
effects are then added up. So the work grows with m, not exponentially in it.
"""

from typing import NamedTuple

import numpy as np

from rankgym.compiled import compiled, inlined
from rankgym.solvers.lists import joined, select
from rankgym.solvers.response import respond
from rankgym.tasks.task import Task

# The grid's distances from the base price, in price units. Far ones serve only high costs.
_NEAR, _FAR = [0.01, 0.03, 0.07, 0.15, 0.3, 0.55, 1, 1.7, 3], [5, 10, 30, 100, 1e3, 1e5]
_PROBES, _FEWEST_CONTEXTS = 6_000, 500  # contexts x constraints; contexts
_TABLE_CELLS = 4_000_000


class Forecast(NamedTuple):
    """For m constraints, K prices on each grid, and S equal slots of time."""

    base_prices: np.ndarray  # (m,)
    price_units: np.ndarray  # (m,)
    utility_units: np.ndarray  # (m,), a price unit times an exposure unit
    grids: np.ndarray  # (m, K)
    # [s, j, j, k]: constraint j's exposure from slot s on, with its price at grids[j, k].
    # [s, j, l, k]: what price l at grids[l, k] adds to that.
    to_come: np.ndarray  # (S + 1, m, m, K)
    variance_to_come: np.ndarray  # (S + 1, m, 2), at the base price and at the highest


def learn_forecast(task: Task, splits: tuple[str, ...], rng: np.random.Generator) -> Forecast:
    problem, base = task.problem, task.train_plan.prices
    m, horizon = problem.n_constraints, problem.horizon
    units = np.clip(base / 2, task.price_unit, 2 * task.price_unit)
    below, above = _distances(base / units), _distances((problem.cost - base) / units)
    # Rankings tie at the base price. From just below it, a tie goes to gathering exposure early.
    grids = base[:, None] + units[:, None] * np.concatenate([-below[::-1], [-1e-4], above])
    lists = joined([task.lists(split) for split in splits])
    contexts = lists.begins
    # A little noise in the prices, so that rankings which tie at the base prices come up evenly.
    prices = base + 0.01 * units * rng.uniform(-1, 1, (len(contexts), m)) * (base > 1e-6 * units)

    budget = max(_FEWEST_CONTEXTS, _PROBES // m)
    n_slots = max(1, min(horizon, budget, _TABLE_CELLS // (m * grids.size))) if task.temporal else 1
    slots = np.arange(len(contexts)) % horizon * n_slots // horizon
    shuffled = rng.permutation(len(contexts))
    by_slot = shuffled[np.argsort(slots[shuffled], kind="stable")]
    counts = np.bincount(slots)
    starts = np.cumsum(counts) - counts
    probed = by_slot[starts[:, None] + np.arange(min(counts.min(), budget // n_slots))].ravel()

    def slot_means(exposure: np.ndarray) -> np.ndarray:
        return exposure.reshape(n_slots, -1, m).mean(axis=1)

    rates = np.empty((n_slots, m, *grids.shape))
    sample, at_highest = select(lists, probed), np.empty((len(probed), m))
    for (axis, knot), price in np.ndenumerate(grids):
        moved = prices[probed]
        moved[:, axis] = price
        exposure = respond(problem.rules, sample, moved)[1]
        rates[:, :, axis, knot] = slot_means(exposure)
        at_highest[:, axis] = exposure[:, axis]
    # The probes give the curves their shape. All contexts give them their level.
    _, exposure = respond(problem.rules, lists, prices)
    level = np.add.reduceat(exposure[by_slot], starts) / counts[:, None]
    own = np.eye(m, dtype=bool)
    rates[:, own] += (level - slot_means(exposure[probed]))[..., None]
    rates[:, ~own] -= rates[:, ~own][..., len(below), None]
    squares = np.add.reduceat((exposure - level[slots])[by_slot] ** 2, starts)
    # A slot may hold one probe, so this variance comes from the differences between neighbours.
    jumps = np.diff(at_highest, axis=0, prepend=at_highest[:1])
    highest = np.broadcast_to((jumps**2).mean(axis=0) / 2, squares.shape)
    variances = np.stack([squares / np.maximum(counts - 1, 1)[:, None], highest], axis=-1)

    def from_each_slot_on(per_step: np.ndarray) -> np.ndarray:
        padded = np.concatenate([per_step, np.zeros_like(per_step[:1])])
        return np.ascontiguousarray(padded[::-1].cumsum(axis=0)[::-1]) * (horizon / n_slots)

    utility_units = units * task.exposure_unit
    return Forecast(
        base, units, utility_units, grids, from_each_slot_on(rates), from_each_slot_on(variances)
    )


def _distances(needed: np.ndarray) -> np.ndarray:
    farthest = np.searchsorted([_NEAR[-1], *_FAR], needed.max() * (1 - 1e-9))
    return np.array(_NEAR + _FAR[:farthest])


@inlined
def locate(knots: np.ndarray, value: float) -> tuple[int, float]:
    """The segment of rising `knots` that holds `value`, and how far along it that is."""
    index = 0
    for knot in range(1, len(knots) - 1):
        index += knots[knot] <= value
    width = knots[index + 1] - knots[index]
    return index, min(max((value - knots[index]) / width, 0.0), 1.0) if width > 0 else 1.0


@inlined
def between(values: np.ndarray, index: int, share: float) -> float:
    return values[index] + share * (values[index + 1] - values[index])


@compiled
def slot_at(forecast: Forecast, elapsed: float) -> tuple[int, float]:
    """The slot in which this share of the episode has `elapsed`, and how far into it."""
    n_slots = len(forecast.to_come) - 1
    slot = min(int(elapsed * n_slots), n_slots - 1)
    return slot, elapsed * n_slots - slot


@compiled
def exposure_curve(
    forecast: Forecast,
    elapsed: float,
    constraint: int,
    shifts: np.ndarray,
    prices: np.ndarray,
    curve: np.ndarray,
) -> None:
    """Write a constraint's exposure to come along its grid, with the other `prices` held."""
    to_come, grids = forecast.to_come, forecast.grids
    slot, into = slot_at(forecast, elapsed)
    others = 0.0
    for axis in range(len(prices)):
        if axis != constraint:
            knot, share = locate(grids[axis], prices[axis] + shifts[axis])
            others += (1 - into) * between(to_come[slot, constraint, axis], knot, share)
            others += into * between(to_come[slot + 1, constraint, axis], knot, share)
    for knot in range(len(curve)):
        curve[knot] = others + (1 - into) * to_come[slot, constraint, constraint, knot]
        curve[knot] += into * to_come[slot + 1, constraint, constraint, knot]
