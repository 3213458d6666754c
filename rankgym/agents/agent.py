"""A trained model as a policy for the plain task, and its folder on disk."""

import os
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from stable_baselines3.common.base_class import BaseAlgorithm

from rankgym.agents.models import read_model
from rankgym.checks import check_array
from rankgym.compiled import kernel_input, record
from rankgym.policies.controller import Controller
from rankgym.policies.files import read_controller, write_controller
from rankgym.policies.protocol import Decision, Prices
from rankgym.situations.flat import FlatEncoding
from rankgym.situations.situation import Situation
from rankgym.solvers.sorting import sort_rows
from rankgym.storage import atomic_write
from rankgym.world.aids import PriceScale, decode_prices
from rankgym.world.options import Options

_SETTINGS, _MODEL, _CURVE = "agent.npz", "model.zip", "curve.csv"
AGENT_FILES = (_SETTINGS, _MODEL, _CURVE)


class Agent(Controller):
    """Makes the features that its model was trained on, and turns its answer into a ranking.

    `params` records the run. `learned` holds the normalisation and the scale of its actions.
    """

    remembers = False
    model: BaseAlgorithm
    curve: pd.DataFrame  # the dev split's objective and regret at each checkpoint

    @property
    def trained_on(self) -> dict[str, Any] | None:
        """The keywords of its task, unless that was made from arrays."""
        return self.params["task"]

    def act(self, situation: Situation, memory: np.ndarray, deterministic: bool) -> Decision:
        """What its model answers to the `situation`; a draw from it unless `deterministic`."""
        learned, options = self.learned, Options(**self.params["options"])
        features = self._encoding.encode(situation, options.pacing)
        features = np.clip(
            (features - learned["mean"]) / learned["spread"], -learned["clip"], learned["clip"]
        )
        actions = kernel_input(self.model.predict(features, deterministic=deterministic)[0])
        if options.action == "prices":
            prices = np.empty(actions.shape)
            decode_prices(self._price_scale, actions, prices)
            return Prices(prices)
        if actions.shape != situation.relevance.shape:
            raise ValueError(f"this agent ranks {actions.shape[1]} candidates, and no more")
        if options.residual:
            actions = situation.relevance + learned["reach"] * actions
        return sort_rows(actions)

    @cached_property
    def _encoding(self) -> FlatEncoding:
        return self.problem.with_flags(self.params["has_unavailable"]).flat

    @cached_property
    def _price_scale(self) -> PriceScale:
        logarithmic = self.params["options"].get("price_scale") == "log"
        return record(PriceScale(self.learned["centre"], self.learned["ceiling"], logarithmic))

    def check_learned(self) -> None:
        for name in ("centre", "ceiling") if self.learned else ():
            self.learned[name] = check_array(name, self.learned[name], self.problem.targets.shape)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the agent into the folder `path`, for `rankgym.load_agent`."""
        folder = Path(path)
        with atomic_write(folder / _MODEL) as file:
            self.model.save(file)
        with atomic_write(folder / _CURVE) as file:
            self.curve.to_csv(file, index=False)
        write_controller(folder / _SETTINGS, self.stored())


def holds_agent(folder: Path) -> bool:
    return (folder / _SETTINGS).is_file()


def load_agent(path: str | os.PathLike[str]) -> Agent:
    """The agent that `rankgym train` saved. Nothing in its files is run or unpickled.

    Args:
        path: Its folder.
    """
    folder = Path(path)
    if not holds_agent(folder):
        raise FileNotFoundError(f"{path} holds no agent: there is no {_SETTINGS} in it")
    agent = Agent(read_controller(folder / _SETTINGS))
    agent.model = read_model(folder / _MODEL, agent.params["algo"])
    agent.curve = pd.read_csv(folder / _CURVE)
    return agent
