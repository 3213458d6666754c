"""The situation: all that a policy may know when it ranks a request."""

from typing import NamedTuple

import numpy as np

from rankgym.compiled import inlined
from rankgym.solvers.lists import Candidates, row_of
from rankgym.solvers.rules import Rules


class Situation(NamedTuple):
    """B episodes' situations, with n slots for candidates and m constraints.

    Numbers are rounded as a flat observation rounds them, so a policy does the same whether it
    is handed the situation, a flat observation or a dict. Where every request lists all items,
    `groups`, `weights` and the two `items` have one row for all episodes.
    """

    # This request.
    relevance: np.ndarray  # (B, n), -inf where a slot is empty or its item unavailable
    groups: np.ndarray  # (B, n, G), the constraints that each candidate counts towards, then -1
    weights: np.ndarray  # (B, n, G), what a unit of its exposure counts for each
    items: np.ndarray  # (B, n), each candidate's index in the catalogue
    # This period's books.
    exposure: np.ndarray  # (B, m), gathered so far
    targets: np.ndarray  # (B, m); one that follows the traffic grows with each request
    cost: np.ndarray  # (B, m)
    supply: np.ndarray  # (B,), all exposure so far, this request's included; 0 if no target follows
    # The clock.
    step: np.ndarray  # (B,), the period's requests before this one
    elapsed: np.ndarray  # (B,), the share of the period gone
    weekday: np.ndarray  # (B,), 0 is Monday; 0 without a calendar
    hour: np.ndarray  # (B,), likewise
    # In a season.
    period: np.ndarray  # (B,), the periods before this one
    present: np.ndarray  # (B, m), whether each group is still there
    # Under clicks, the last request by slot. Otherwise these have no columns.
    last_items: np.ndarray  # (B, n)
    last_relevance: np.ndarray  # (B, n), 0 where it had no view
    views: np.ndarray  # (B, n), the exposure weight of the position that it had
    clicks: np.ndarray  # (B, n), 1 or 0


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
