"""Saved controllers of earlier formats, as today's controllers hold them."""

from typing import Any

import numpy as np

from rankgym._core.checks import check_array
from rankgym.controllers.ascent import PriceAscent
from rankgym.controllers.files import FORMAT, Stored
from rankgym.controllers.fixed_price import FixedPrice
from rankgym.controllers.forecasts import Forecasting
from rankgym.controllers.lookahead import Lookahead
from rankgym.controllers.lookahead.forecast import KNOTS, SHIFTS, Forecast, first_entries
from rankgym.controllers.lookahead.learning import pairwise_effects, responsive_range, slope_at_base
from rankgym.controllers.network import NetworkController
from rankgym.controllers.proportional import Proportional
from rankgym.envs.features import MEMORY
from rankgym.tasks.traffic import fixed_traffic

_MOMENTS = "price", "first_moment", "second_moment"
_OLD_SHIFTS = np.array([-2, -1.2, -0.7, -0.35, -0.15, 0, 0.15, 0.35, 0.7, 1.2, 2])


def migrated(cls: Any, stored: Stored) -> Stored:
    """What a controller of the class `cls` learned, and a live ranker's memory, as of today."""
    if stored.format == 1:
        stored = _from_format_1(cls, stored)
    return _from_format_2(cls, stored) if stored.format == 2 else stored


def _from_format_2(cls: Any, stored: Stored) -> Stored:
    """In format 2, a controller's settings stood at the end of its own memory."""
    params, learned, extras = stored.params, stored.learned, dict(stored.extras)
    m = stored.problem.n_constraints
    if issubclass(cls, PriceAscent):
        params = {"start": "zero"} | params
        learned = {"first_prices": np.zeros(m), "plan_gap": 0.0} | learned
        if extras:
            count, (memory,) = np.shape(stored.learned["to_come"])[1], extras["state"]
            prices, lag, (step, _, _, _), adapters = np.split(
                memory, np.cumsum([3 * count * m, m, 4])
            )
            states = np.zeros((count, m), cls.state)
            for name, values in zip(_MOMENTS, prices.reshape(count, m, 3).T, strict=True):
                states[name] = values.T
            states["updated_at"] = step
            if "lag" in cls.state.names:
                states["lag"] = lag
            extras["state"] = np.append(states.view(float), adapters)[None]
    elif issubclass(cls, Proportional) and extras:
        extras["state"] = np.append(np.zeros(m), extras["state"][0, 1:])[None]
    elif issubclass(cls, NetworkController) and extras:  # It noted only whether it had acted.
        extras["state"] = np.array(extras["state"])
        extras["state"][0, : MEMORY * m : MEMORY] *= extras["step"]
    return stored._replace(params=params, learned=learned, extras=extras, format=FORMAT)


def _from_format_1(cls: Any, stored: Stored) -> Stored:
    learned, extras = stored.learned, dict(stored.extras)
    if issubclass(cls, PriceAscent):
        learned = _ascent_learned(stored, issubclass(cls, Forecasting))
        if extras:
            extras["state"] = _ascent_memory(stored)
    elif issubclass(cls, Lookahead):
        learned = _lookahead_learned(stored)
        if extras:
            extras["state"] = _lookahead_memory(stored)
    elif issubclass(cls, FixedPrice):
        learned = {"prices": np.asarray(learned["prices"])[None]}  # One turn.
    elif issubclass(cls, Proportional) and extras:
        m = stored.problem.n_constraints  # The gain came after the last prices.
        extras["state"] = check_array("the memory", extras["state"], (1, m + 1))[:, m:]
    return stored._replace(learned=learned, extras=extras, format=2)


def _ascent_learned(stored: Stored, predicts: bool) -> dict[str, Any]:
    """Format 1 held `goals[t]`: the targets less the forecast after step t."""
    targets, steps = stored.problem.targets, stored.problem.horizon if predicts else 1
    goals = check_array("goals", stored.learned["goals"], (steps, None, len(targets)))
    to_come = targets - np.concatenate([goals[:1], goals])
    return {"to_come": to_come, "planned_for": targets, "epsilon": stored.learned["epsilon"]}


def _ascent_memory(stored: Stored) -> np.ndarray:
    """Format 1 began with the last prices, and had stepped them for the last request already."""
    problem, step, (state,) = stored.problem, stored.extras["step"], stored.extras["state"]
    lag = step / problem.horizon * problem.targets - stored.extras["exposure"]
    return np.concatenate([state[problem.n_constraints : -3], lag, [step], state[-3:]])[None]


def _lookahead_learned(stored: Stored) -> dict[str, Any]:
    """Format 1 had a curve for each pair of constraints, over a grid of the second one's prices."""
    old, m, horizon = stored.learned, stored.problem.n_constraints, stored.problem.horizon
    base, units, utility_units = (
        check_array(name, old[name], (m,), low)
        for name, low in (("base_prices", 0), ("price_units", 1e-300), ("utility_units", 1e-300))
    )
    grids = (check_array("grids", old["grids"], (m, None)) - base[:, None]) / units[:, None]
    pairs = check_array("to_come", old["to_come"], (None, m, *grids.shape)) / horizon
    variances = check_array("variance_to_come", old["variance_to_come"], (len(pairs), m, 2), 0)
    to_come = np.array([[np.interp(KNOTS, grids[j], at[j, j]) for j in range(m)] for at in pairs])
    to_come = np.maximum.accumulate(to_come, axis=2)
    responsive = responsive_range(to_come[0])
    # It knew the variance at the base price and at the highest.
    deviations = [
        np.interp(KNOTS, [0, top + 1e-9], np.sqrt(known / horizon))
        for top, known in zip(responsive[:, 1], variances[0], strict=True)
    ]
    slopes = np.array([list(map(slope_at_base, grids, curves)) for curves in pairs[0]])
    effects = pairwise_effects(slopes * units[:, None], utility_units)
    curves = to_come, np.array(deviations), responsive
    return Forecast(
        base, units, utility_units, *curves, *effects, *fixed_traffic(horizon)
    )._asdict()


def _lookahead_memory(stored: Stored) -> np.ndarray:
    """Format 1 held prices with and without the margin, shifts as prices, then sums and squares."""
    m, learned, extras = stored.problem.n_constraints, stored.learned, stored.extras
    (state,) = check_array("the memory", extras["state"], (1, m * (3 + 4 * len(_OLD_SHIFTS))))
    prices, _, shifts = state[: 3 * m].reshape(3, m)
    entries, units = first_entries(prices), learned["price_units"]
    entries["move"] = entries["played"] = (prices - learned["base_prices"]) / units
    entries["shift"] = shifts / units
    # It had noted its last ranking already.
    entries["noted_step"], entries["noted_exposure"] = extras["step"], extras["exposure"]
    for entry, spans in zip(entries, state[3 * m :].reshape(m, 2, 2, -1), strict=True):
        entry["errors"] = [np.interp(SHIFTS, _OLD_SHIFTS, sums) for sums, _ in spans]
        entry["noise"] = [np.interp(entry["shift"], _OLD_SHIFTS, squares) for _, squares in spans]
    return entries.view(float)[None]
