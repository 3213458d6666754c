"""A live period as a table, with a forecast for each promise."""

from typing import TYPE_CHECKING, Any

import numpy as np

from rankgym.live.books import Books
from rankgym.live.period import Period

if TYPE_CHECKING:
    import pandas as pd

_BENEFIT_OF_THE_DOUBT = 0.03  # a share of the period's traffic, which counts as having gone to plan
_AT_RISK_BELOW = 0.9  # of what is still needed


def status_of(books: Books, period: Period) -> "pd.DataFrame":
    """The forecast carries each group's pace so far on over the traffic that usually remains."""
    import pandas as pd

    accounts, calendar, problem = period.accounts, books.problem.calendar, books.problem
    exposure, done = accounts.exposure[0], period.share_done(books.now())
    done = 1.0 if period.key < books.current().key else done
    usual_supply = problem.usual_supply * problem.horizon

    def by_the_end(so_far: np.ndarray, planned: Any, start: Any = 0.0) -> np.ndarray:
        assumed = _BENEFIT_OF_THE_DOUBT * planned / np.maximum(1 - start, _BENEFIT_OF_THE_DOUBT)
        pace = (so_far + assumed) / (np.maximum(done - start, 0) + _BENEFIT_OF_THE_DOUBT)
        return so_far + (1 - done) * pace

    planned = accounts.amounts[0] + accounts.shares * usual_supply
    final = accounts.amounts[0] + accounts.shares * by_the_end(accounts.supply[0], usual_supply)
    forecast = by_the_end(exposure, planned, period.counted_from)
    # Exposure that is being paid for stops at the target.
    forecast = np.where(
        period.prices > 0, np.minimum(forecast, np.maximum(final, exposure)), forecast
    )
    slack = (1 - _AT_RISK_BELOW) * np.abs(final) * (1 - done)
    start = (
        period.bounds and calendar and pd.Timestamp(period.bounds[0]).tz_convert(calendar.timezone)
    )
    columns = {"exposure": exposure, "target": period.targets, "price": period.prices}
    at_risk = (forecast < final - slack - 1e-6 * np.abs(final)) & (accounts.cost[0] > 0)
    columns |= {"forecast": forecast, "at_risk": at_risk}
    table = pd.DataFrame(columns, pd.Index(books.groups.names, name="group"), copy=True)
    return table.assign(period=start or int(period.key))
