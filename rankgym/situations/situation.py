"""The situation: all that a policy may know when it ranks a request."""

from typing import NamedTuple

import numpy as np

from rankgym.compiled import inlined
from rankgym.solvers.lists import Candidates, row_of
from rankgym.solvers.rules import Rules


class Situation(NamedTuple):
    """All that a policy may know in B episodes, with n slots for candidates and m constraints.

    Numbers are rounded as a flat observation rounds them, so a policy does the same whether it
    is handed the situation, a flat observation or a dict. Where every request lists all items,
    `groups`, `weights` and the two `items` have one row for all episodes. The last four fields
    describe the request before this one, and have no columns unless clicks are drawn.

    Args:
        relevance: `(B, n)`; -inf where a slot is empty or its item unavailable.
        groups: `(B, n, G)`, the constraints that each candidate counts towards, then -1.
        weights: `(B, n, G)`, what a unit of its exposure counts for each.
        items: `(B, n)`, each candidate's index in the catalogue.
        exposure: `(B, m)`, gathered so far in this period.
        targets: `(B, m)`. One that follows the traffic grows with each request.
        cost: `(B, m)`, for each unit of unmet exposure.
        supply: `(B,)`, all exposure so far, this request's included; 0 if no target follows it.
        step: `(B,)`, the period's requests before this one.
        elapsed: `(B,)`, the share of the period gone.
        weekday: `(B,)`, where 0 is Monday; 0 without a calendar.
        hour: `(B,)`, in local time; 0 without a calendar.
        period: `(B,)`, a season's periods before this one.
        present: `(B, m)`, whether each group is still there.
        last_items: `(B, n)`, as `items`.
        last_relevance: `(B, n)`; 0 where a slot had no view.
        views: `(B, n)`, the exposure weight of the position that each slot had.
        clicks: `(B, n)`, 1 or 0.
    """

    relevance: np.ndarray
    groups: np.ndarray
    weights: np.ndarray
    items: np.ndarray
    exposure: np.ndarray
    targets: np.ndarray
    cost: np.ndarray
    supply: np.ndarray
    step: np.ndarray
    elapsed: np.ndarray
    weekday: np.ndarray
    hour: np.ndarray
    period: np.ndarray
    present: np.ndarray
    last_items: np.ndarray
    last_relevance: np.ndarray
    views: np.ndarray
    clicks: np.ndarray


@inlined
def candidates_of(situation: Situation, row: int) -> Candidates:
    return row_of(situation.relevance, situation.groups, situation.weights, row)


@inlined
def target_size(rules: Rules, constraint: int, target: float) -> float:
    """What a flat observation divides a constraint's exposure by."""
    if rules.shares[constraint] != 0:
        return rules.target_sizes[constraint]
    return abs(target) if target != 0 else 1.0


@inlined
def usual_share(rules: Rules, elapsed: float) -> float:
    """The share of a usual calendar period's traffic that has come when so much has `elapsed`."""
    traffic = rules.traffic
    place = elapsed * (len(traffic) - 1)
    knot = min(int(place), len(traffic) - 2)
    return traffic[knot] + (place - knot) * (traffic[knot + 1] - traffic[knot])


@inlined
def share_done(rules: Rules, situation: Situation, row: int, ahead: float) -> float:
    """The paper's t / T: the share of the period's requests that are done, `ahead` from now.

    Under calendar periods that is unknown, so it is the usual share by this time.
    """
    if len(rules.traffic) == 0:
        return (situation.step[row] + ahead) / rules.horizon
    return min(usual_share(rules, situation.elapsed[row]) + ahead / rules.horizon, 1.0)


@inlined
def write_lag(rules: Rules, situation: Situation, row: int, share: float, lag: np.ndarray) -> None:
    """Write how far the exposure is behind `share` of each fixed target.

    A target that follows the traffic counts in full, since it grows with the requests.
    """
    shares, targets, exposure = rules.shares, situation.targets, situation.exposure
    for j in range(len(lag)):
        lag[j] = (1.0 if shares[j] != 0 else share) * targets[row, j] - exposure[row, j]


@inlined
def write_need(
    rules: Rules, situation: Situation, row: int, share: float, need: np.ndarray
) -> None:
    """`write_lag`, for a policy that must not fall short.

    Float32 may have rounded the exposure up. Assuming that it did costs next to nothing, while
    falling short by the rounding is charged at the full cost.
    """
    write_lag(rules, situation, row, share, need)
    shares, exposure = rules.shares, situation.exposure
    for j in range(len(need)):
        need[j] += 2.0**-24 * abs(exposure[row, j]) * (2 if shares[j] != 0 else 1)
