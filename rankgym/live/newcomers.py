"""Pacing the promises that a model was not fitted for, such as one to a seller who is new today.

Nothing is known of such a group. So its items get a bonus in proportion to its lag behind a steady
pace, which runs from when its promise came and ends a little early.
"""

import numpy as np

from rankgym.live.period import Period

_SHARE_USED = 0.9  # of the traffic that is left
_TOLERANCE = 0.02  # of the target: the lag at which the bonus is the whole range of the scores
_HIGHEST = 1.5  # ranges


def newcomers_bonuses(period: Period, done: float, relevance: np.ndarray) -> np.ndarray:
    """For the groups past the model's, when this share of the period's traffic is `done`."""
    first, accounts = period.problem.n_constraints, period.accounts
    exposure, targets = accounts.exposure[0, first:], period.targets[first:]
    then = period.counted_from[first:]
    way = np.clip((done - then) / np.maximum(_SHARE_USED * (1 - then), 1e-9), 0, 1)
    follows, top = accounts.shares[first:] != 0, period.problem.exposure_weights[0]
    # It aims a top position past its target; and two past one that any request may raise.
    due = np.where(follows, targets + 2 * top, way * (targets + top))
    lag, is_open = (due - exposure) / (_TOLERANCE * targets + top), follows | (exposure < targets)
    known = relevance[relevance > -np.inf]
    reach = (np.ptp(known) or 1.0) if known.size else 0.0
    return np.minimum(is_open * reach * lag.clip(0, _HIGHEST), accounts.cost[0, first:])
