"""`pretrained`: one network for any task, trained on generated problems alone."""

import json
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from rankgym.controllers.finish import finish_shapes
from rankgym.controllers.network import Layers, NetworkController
from rankgym.controllers.ranking_network import by_part
from rankgym.controllers.tuning import uses_settings
from rankgym.envs.features import FEATURES
from rankgym.tasks.task import Task

WEIGHTS = Path(__file__).with_name("pretrained.npz")
_LONG = 1000  # requests


class Pretrained(NetworkController):
    """Needs no training and no torch: it learns curves from your task, and no weights."""

    defaults = {}

    @uses_settings()
    def learn(self, task: Task) -> dict[str, Any]:
        learned = super().learn(task) | read_network(WEIGHTS)
        if task.problem.horizon > _LONG:
            learned["finish"] = _halved(learned["finish"])
        return learned


def _halved(flat: np.ndarray) -> np.ndarray:
    """The finish, half of the way back to the plain paced price.

    It was evolved mostly on short periods. Over a long one its small bias adds up to a miss.
    """
    finish = by_part(flat := flat.copy(), finish_shapes(len(FEATURES)))
    for part in (finish.hidden_to_action, finish.to_action, finish.bias):
        part /= 2
    finish.fading[:] = (finish.fading + 1) / 2
    return flat


@cache
def read_network(path: Path) -> dict[str, Any]:
    """The `layers` and the `finish`."""
    with np.load(path, allow_pickle=False) as file:
        names = enumerate(file["activations"].tolist())
        layers = [(file[f"weights{index}"], file[f"biases{index}"], name) for index, name in names]
        return {"layers": layers, "finish": file["finish"]}


def write_network(
    file: BinaryIO, layers: Layers, finish: np.ndarray, settings: dict[str, int]
) -> None:
    """The file also records the `settings` of `rankgym pretrain` that made it, as JSON."""
    arrays: dict[str, Any] = {"activations": [name for *_, name in layers], "finish": finish}
    for index, (weights, biases, _) in enumerate(layers):
        arrays |= {f"weights{index}": weights, f"biases{index}": biases}
    np.savez_compressed(file, settings=json.dumps(settings), **arrays)
