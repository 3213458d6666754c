"""A trained model as a policy for the plain task, and its folder on disk."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import stable_baselines3 as sb3
from stable_baselines3.common.base_class import BaseAlgorithm

from rankgym.compiled import kernel_input, record
from rankgym.controllers.base import Controller
from rankgym.controllers.files import read_controller, write_controller
from rankgym.envs.aids import PriceScale, decode_prices
from rankgym.envs.options import Options
from rankgym.envs.spaces import shown_features
from rankgym.observations import Situation
from rankgym.solvers.sorting import sort_rows
from rankgym.storage import atomic_write

_SETTINGS, _MODEL, _CURVE = "agent.npz", "model.zip", "curve.csv"


class Agent(Controller):
    """Makes the features that its model was trained on, and turns its answer into a ranking.

    `params` records the run. `learned` holds the normalisation and the scale of its actions.
    """

    remembers = False
    model: BaseAlgorithm
    curve: pd.DataFrame  # the dev split's objective and regret at each checkpoint

    @property
    def priced(self) -> bool:  # type: ignore[override]
        return self.params["options"]["action"] == "prices"

    plays_prices = priced

    @property
    def trained_on(self) -> dict[str, Any] | None:
        """The keywords of its task, unless that was made from arrays."""
        return self.params["task"]

    def _decide(self, situation: Situation, memory: np.ndarray, deterministic: bool) -> np.ndarray:
        learned, options = self.learned, Options(**self.params["options"])
        problem = self.problem.with_flags(self.params["has_unavailable"])
        features = problem.pack(situation, pacing=True)[:, shown_features(problem, options)]
        features = np.clip(
            (features - learned["mean"]) / learned["spread"], -learned["clip"], learned["clip"]
        )
        actions = kernel_input(self.model.predict(features, deterministic=deterministic)[0])
        if options.action == "prices":
            scale = PriceScale(learned["centre"], learned["ceiling"], options.price_scale == "log")
            decode_prices(record(scale), actions, memory)
            return problem.best_ranking(situation.relevance, memory)
        if options.residual:
            actions = situation.relevance + learned["reach"] * actions
        return sort_rows(actions)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the agent into the folder `path`, for `rankgym.load_agent`."""
        folder = Path(path)
        with atomic_write(folder / _MODEL) as file:
            self.model.save(file)
        with atomic_write(folder / _CURVE) as file:
            self.curve.to_csv(file, index=False)
        write_controller(folder / _SETTINGS, self, {}, {})


def holds_agent(folder: Path) -> bool:
    return (folder / _SETTINGS).is_file()


def load_agent(path: str | os.PathLike[str]) -> Agent:
    """The agent that `rankgym train` saved. Its model file is code: load only what you trust."""
    folder = Path(path)
    if not holds_agent(folder):
        raise FileNotFoundError(f"{path} holds no agent: there is no {_SETTINGS} in it")
    _, problem, params, learned, _ = read_controller(folder / _SETTINGS)
    agent = Agent.restore(problem, params, learned)
    agent.model = getattr(sb3, params["algo"].upper()).load(
        folder / _MODEL,
        device="cpu",
        custom_objects={"replay_buffer_class": None, "replay_buffer_kwargs": {}},
    )
    agent.curve = pd.read_csv(folder / _CURVE)
    return agent
