"""Opening a saved agent."""

import os
from pathlib import Path

import pandas as pd

from rankgym.agents.agent import Agent
from rankgym.agents.flat_agent import FlatAgent
from rankgym.agents.folder import CURVE, MODEL, SETTINGS, Trained, holds_agent
from rankgym.agents.models import read_model
from rankgym.policies.files import kind_of, read_controller


def load_agent(path: str | os.PathLike[str]) -> Trained:
    """The agent that `rankgym train` saved. Nothing in its files is run or unpickled.

    Args:
        path: Its folder.
    """
    folder = Path(path)
    if not holds_agent(folder):
        raise FileNotFoundError(f"{path} holds no agent: there is no {SETTINGS} in it")
    stored = read_controller(folder / SETTINGS)
    shared = stored.format > 1 and stored.kind == kind_of(Agent)
    try:
        agent, algo = (Agent if shared else FlatAgent)(stored), stored.params["algo"]
    except (ValueError, LookupError, TypeError) as error:
        raise ValueError(f"{folder / SETTINGS} is damaged: {error}") from error
    agent.model, agent.curve = read_model(folder / MODEL, algo), pd.read_csv(folder / CURVE)
    return agent
