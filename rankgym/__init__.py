"""The Gymnasium benchmark for ranking under long-term constraints.

Importing the package registers its envs. Everything heavy loads on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import gymnasium

from rankgym.catalog import GENERIC_ID, TASKS, env_id

if TYPE_CHECKING:
    from rankgym import controllers
    from rankgym.agents import load_agent, train
    from rankgym.envs.single import RankingConstraintEnv
    from rankgym.envs.vector import RankingConstraintVectorEnv
    from rankgym.evaluation.scoring import evaluate
    from rankgym.live import LiveRanker, load_controller

__version__ = "0.3.0"
__all__ = [
    "LiveRanker",
    "RankingConstraintEnv",
    "RankingConstraintVectorEnv",
    "controllers",
    "evaluate",
    "load_agent",
    "load_controller",
    "train",
]

_HOMES = {
    "LiveRanker": "live",
    "RankingConstraintEnv": "envs.single",
    "RankingConstraintVectorEnv": "envs.vector",
    "evaluate": "evaluation.scoring",
    "load_agent": "agents",
    "load_controller": "live",
    "train": "agents",
}


def __getattr__(name: str) -> Any:
    if name == "controllers":
        return import_module("rankgym.controllers")
    if name in _HOMES:
        return getattr(import_module(f"rankgym.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'rankgym' has no attribute {name!r}")


for _id, _keywords in {GENERIC_ID: {}, **{env_id(name): {"task": name} for name in TASKS}}.items():
    gymnasium.register(
        _id,
        entry_point="rankgym.envs.single:RankingConstraintEnv",
        vector_entry_point="rankgym.envs.vector:RankingConstraintVectorEnv",
        order_enforce=False,  # The env checks that itself, and each wrapper costs 5% of a step.
        kwargs=_keywords,
    )
