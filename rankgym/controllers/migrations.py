"""Saved controllers of format 1, as today's controllers hold them."""

from typing import Any

import numpy as np

from rankgym.checks import check_array
from rankgym.controllers.ascent import PriceAscent
from rankgym.controllers.fixed_price import FixedPrice
from rankgym.controllers.lookahead import Lookahead
from rankgym.controllers.lookahead.format_1 import migrated_forecast, migrated_memory
from rankgym.controllers.predictive import Predictive
from rankgym.controllers.proportional import Proportional
from rankgym.policies.files import FORMAT, Stored


def from_format_1(cls: Any, stored: Stored) -> Stored:
    """What a controller of the class `cls` learned, and a live ranker's memory."""
    learned, extras = stored.learned, dict(stored.extras)
    if issubclass(cls, PriceAscent):
        learned = _ascent_learned(stored, issubclass(cls, Predictive))
        if extras:
            extras["state"] = _ascent_memory(stored)
    elif issubclass(cls, Lookahead):
        learned = migrated_forecast(stored)
        if extras:
            extras["state"] = migrated_memory(stored)
    elif issubclass(cls, FixedPrice):
        learned = {"prices": np.asarray(learned["prices"])[None]}  # One turn.
    elif issubclass(cls, Proportional) and extras:
        m = stored.problem.n_constraints  # The gain came after the last prices.
        extras["state"] = check_array("the memory", extras["state"], (1, m + 1))[:, m:]
    return stored._replace(learned=learned, extras=extras, format=FORMAT)


def with_later_settings(cls: Any, stored: Stored) -> Stored:
    """A file that is older than a setting gets the value at which it behaved."""
    later = {"start": "zero"} if issubclass(cls, PriceAscent) else {}
    return stored._replace(params=later | stored.params)


def _ascent_learned(stored: Stored, predicts: bool) -> dict[str, Any]:
    """Format 1 held `goals[t]`: the targets less the forecast after step t."""
    targets, steps = stored.problem.targets, stored.problem.horizon if predicts else 1
    goals = check_array("goals", stored.learned["goals"], (steps, None, len(targets)))
    to_come = targets - np.concatenate([goals[:1], goals]) if predicts else np.zeros(goals.shape)
    return {"to_come": to_come, "planned_for": targets, "epsilon": stored.learned["epsilon"]}


def _ascent_memory(stored: Stored) -> np.ndarray:
    """Format 1 began with the last prices, and had stepped them for the last request already."""
    problem, step, (state,) = stored.problem, stored.extras["step"], stored.extras["state"]
    lag = step / problem.horizon * problem.targets - stored.extras["exposure"]
    return np.concatenate([state[problem.n_constraints : -3], lag, [step], state[-3:]])[None]
