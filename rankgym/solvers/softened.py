"""The plan for several sequences when they have too many constraints between them for an LP.

Each request keeps a pool of rankings and plays them by a softmax of their value. That makes the
dual smooth, so L-BFGS finds the sequences' prices; the best rankings at those prices then join the
pools. As in column generation, they also give the bound that certifies the result.
"""

import numpy as np
from scipy import optimize, special

from rankgym.solvers.blocks import draw_counts
from rankgym.solvers.lists import Lists
from rankgym.solvers.objective import ProblemSpec, total_hinge
from rankgym.solvers.response import respond

_FIRST_POOL, _MOST_ROUNDS, _ITERATIONS = 10, 25, 100
# Shares of the gap: for the softmax's blur, and for aiming a little above the targets.
_BLUR, _AIM = 0.4, 0.05


def plan_softly(
    spec: ProblemSpec,
    lists: Lists,
    sequences: np.ndarray,
    need: np.ndarray,
    cost: np.ndarray,
    tolerance: float,
    start: np.ndarray,
    price_unit: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, float]:
    """Each request's expected utility and exposure, and the gap. See `plan_scenarios`."""
    counts, draws, shares = draw_counts(sequences)
    shape = len(sequences), len(need)
    needs, costs = np.tile(need, shape[0]), np.tile(cost, shape[0])
    units, prices = np.tile(price_unit, shape[0]), np.tile(start, shape[0])
    utilities = np.empty((len(draws), _FIRST_POOL + _MOST_ROUNDS))
    exposures = np.empty((*utilities.shape, len(need)))
    rng = np.random.default_rng(0)
    for member in range(_FIRST_POOL):
        noise = rng.normal(0, 0.04 * member, (len(draws), len(need))) * (start + price_unit)
        nearby = np.clip(start + noise, 0, cost)
        utilities[:, member], exposures[:, member] = respond(spec, lists, nearby)
    allowed = tolerance * (draws @ np.abs(utilities[:, 0]) or costs @ np.abs(needs) or 1.0)
    slack = allowed  # The gap that this round works towards.

    def play(prices: np.ndarray, size: int) -> tuple[float, np.ndarray, np.ndarray]:
        """The softened value of the first `size` members, and what each request then earns."""
        earnings = exposures[:, :size] @ (shares @ prices.reshape(shape))[:, :, None]
        temperature = _BLUR * slack / draws.sum()
        values = (utilities[:, :size] + earnings[..., 0]) / temperature
        chances = special.softmax(values, axis=1)
        value = temperature * draws @ (values.max(axis=1) - np.log(chances.max(axis=1)))
        utility = (chances * utilities[:, :size]).sum(axis=1)
        return value, utility, (chances[:, None] @ exposures[:, :size])[:, 0]

    def dual(scaled: np.ndarray, size: int) -> tuple[float, np.ndarray]:
        value, _, exposure = play(scaled * units, size)
        aims = needs + _AIM * slack / units / len(needs)
        slope = ((counts @ exposure).ravel() - aims) * units
        return (value - scaled * units @ aims) / allowed, slope / allowed

    upper, lower, bounds = np.inf, -np.inf, optimize.Bounds(0 * costs, costs / units)
    for size in range(_FIRST_POOL, _FIRST_POOL + _MOST_ROUNDS):
        options = {"maxiter": _ITERATIONS, "ftol": 0.0, "gtol": 0.0}
        found = optimize.minimize(
            dual, prices / units, (size,), "L-BFGS-B", jac=True, bounds=bounds, options=options
        )
        prices = found.x * units
        _, utility, exposure = play(prices, size)
        value = draws @ utility - total_hinge(costs, needs, (counts @ exposure).ravel())
        if value > lower:
            lower, best = value, (utility, exposure)
        utility, exposure = respond(spec, lists, shares @ prices.reshape(shape))
        utilities[:, size], exposures[:, size] = utility, exposure
        upper = min(upper, draws @ utility + prices @ ((counts @ exposure).ravel() - needs))
        if upper - lower <= allowed:
            break
        slack = max(allowed, 0.2 * min(upper - lower, 500 * allowed))
    return *best, max(0.0, upper - lower) / len(sequences)
