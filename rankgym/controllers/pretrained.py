"""`pretrained`: one network for any task, trained on generated problems alone."""

import json
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from rankgym.controllers.network import Layers, NetworkController
from rankgym.controllers.tuning import uses_settings
from rankgym.tasks.task import Task

WEIGHTS = Path(__file__).with_name("pretrained.npz")


class Pretrained(NetworkController):
    """Needs no training and no torch: it learns curves from your task, and no weights."""

    defaults = {}

    @uses_settings()
    def learn(self, task: Task) -> dict[str, Any]:
        return super().learn(task) | read_network(WEIGHTS)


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
