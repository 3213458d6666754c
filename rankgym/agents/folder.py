"""What every trained agent has, and its folder on disk."""

import os
from pathlib import Path
from typing import Any

import pandas as pd

from rankgym.agents.models import model_file
from rankgym.policies.controller import Controller
from rankgym.policies.files import write_controller
from rankgym.storage import write_bytes

SETTINGS, MODEL, CURVE = AGENT_FILES = "agent.npz", "model.zip", "curve.csv"


class Trained(Controller):
    """A controller with an SB3 `model`, whose `params` also record how that was trained."""

    model: Any = None
    curve = pd.DataFrame(columns=["steps", "objective", "regret"])  # on dev, at each checkpoint

    @property
    def trained_on(self) -> dict[str, Any] | None:
        """The keywords of its task, unless that was made from arrays."""
        return self.params["task"]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the agent into the folder `path`, for `rankgym.load_agent`."""
        folder = Path(path)
        write_bytes(folder / MODEL, model_file(self.model, self.params["algo"]))
        write_bytes(folder / CURVE, self.curve.to_csv(index=False).encode())
        write_controller(folder / SETTINGS, Controller.stored(self))


def holds_agent(folder: Path) -> bool:
    return (folder / SETTINGS).is_file()
