"""The baselines. `make("stationary", env)` gives a tuned policy with SB3's `predict`."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym

from rankgym._core.checks import check_known
from rankgym.controllers.base import Controller
from rankgym.controllers.cost_aware import CostAware
from rankgym.controllers.decisions import Lottery, Prices, Ranked
from rankgym.controllers.files import NAMES, is_built_in
from rankgym.controllers.fixed_price import FixedPrice
from rankgym.controllers.informed import Informed
from rankgym.controllers.logged import Logged
from rankgym.controllers.lookahead import Lookahead
from rankgym.controllers.myopic import Myopic
from rankgym.controllers.oracle import Oracle
from rankgym.controllers.pid import PID
from rankgym.controllers.predictive import Predictive
from rankgym.controllers.pretrained import Pretrained
from rankgym.controllers.proportional import Proportional
from rankgym.controllers.stationary import Stationary
from rankgym.controllers.tuning import log_grid, tune, uses_settings
from rankgym.controllers.unconstrained import Unconstrained
from rankgym.situation import Situation

__all__ = [
    "REGISTRY",
    "Controller",
    "Lottery",
    "Prices",
    "Ranked",
    "Situation",
    "log_grid",
    "make",
    "register",
    "tune",
    "uses_settings",
]

Factory = Callable[..., Any]

REGISTRY: dict[str, Factory] = {
    "unconstrained": Unconstrained,
    "logged": Logged,
    "fixed-price": FixedPrice,
    "proportional": Proportional,
    "pid": PID,
    "myopic": Myopic,
    "stationary": Stationary,
    "predictive": Predictive,
    "cost-aware": CostAware,
    "lookahead": Lookahead,
    "pretrained": Pretrained,
    "informed": Informed,
    "oracle": Oracle,
}


NAMES.update({factory: name for name, factory in REGISTRY.items()})


def register(name: str, factory: Factory) -> None:
    """Add a controller of your own, for `make`, the commands and `rankgym.load_controller`.

    Args:
        name: What to call it. A built-in name is refused.
        factory: A `Controller` subclass, or any `factory(env, **params)` that gives a policy.
    """
    if is_built_in(REGISTRY.get(name)):
        raise ValueError(f"{name!r} is a built-in controller; choose another name")
    REGISTRY[name] = factory
    if isinstance(factory, type):
        NAMES.setdefault(factory, name)


def make(name: str, env: gym.Env | gym.vector.VectorEnv, **params: Any) -> Any:
    """A controller that is fitted to an env's task.

    Args:
        name: "lookahead", "stationary", or any other key of `REGISTRY`.
        env: Gives the task, and the form of the actions. Its test split is not learned from.
        **params: `seed`, and the controller's settings. Those left out take their default, or are
            tuned on the dev split. Under clicks there are also `correction`, `prior` and
            `optimism`, and in a season `cost` and `spare`. `reserve` is the share of a usual
            period's traffic that may never come.
    """
    check_known("controller", [name], REGISTRY)
    return REGISTRY[name](env, **params)
