"""What format 1 files hold of `lookahead`, as today's forecast and books."""

from typing import Any

import numpy as np

from rankgym.checks import check_array
from rankgym.controllers.lookahead.books import SHIFTS, first_books
from rankgym.controllers.lookahead.forecast import KNOTS, Forecast
from rankgym.controllers.lookahead.learning import pairwise_effects, responsive_range, slope_at_base
from rankgym.policies.files import Stored
from rankgym.tasks.traffic import fixed_traffic

_OLD_SHIFTS = np.array([-2, -1.2, -0.7, -0.35, -0.15, 0, 0.15, 0.35, 0.7, 1.2, 2])


def migrated_forecast(stored: Stored) -> dict[str, Any]:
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


def migrated_memory(stored: Stored) -> np.ndarray:
    """Format 1 held prices with and without the margin, shifts as prices, then sums and squares."""
    m, learned, extras = stored.problem.n_constraints, stored.learned, stored.extras
    (state,) = check_array("the memory", extras["state"], (1, m * (3 + 4 * len(_OLD_SHIFTS))))
    prices, _, shifts = state[: 3 * m].reshape(3, m)
    books, units = first_books(prices), learned["price_units"]
    books["move"] = books["played"] = (prices - learned["base_prices"]) / units
    books["shift"] = shifts / units
    # It had noted its last ranking already.
    books["noted_step"], books["noted_exposure"] = extras["step"], extras["exposure"]
    for entry, spans in zip(books, state[3 * m :].reshape(m, 2, 2, -1), strict=True):
        entry["errors"] = [np.interp(SHIFTS, _OLD_SHIFTS, sums) for sums, _ in spans]
        entry["noise"] = [np.interp(entry["shift"], _OLD_SHIFTS, squares) for _, squares in spans]
    return books.view(float)[None]
