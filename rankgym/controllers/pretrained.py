"""`pretrained`: one network for any task, trained on generated problems alone."""

from functools import cache
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from rankgym.controllers.network import Layers, NetworkController
from rankgym.controllers.tuning import uses_settings
from rankgym.tasks.task import Task

WEIGHTS = Path(__file__).with_name("pretrained.npz")


class Pretrained(NetworkController):
    """Needs no training and no torch: from your train split it learns only its features' curves."""

    defaults = {}

    @uses_settings()
    def learn(self, task: Task) -> dict[str, Any]:
        return super().learn(task) | {"layers": read_layers(WEIGHTS)}


@cache
def read_layers(path: Path) -> Layers:
    with np.load(path, allow_pickle=False) as file:
        names = enumerate(file["activations"].tolist())
        return [(file[f"weights{index}"], file[f"biases{index}"], name) for index, name in names]


def write_layers(file: BinaryIO, layers: Layers) -> None:
    arrays: dict[str, Any] = {"activations": [name for *_, name in layers]}
    for index, (weights, biases, _) in enumerate(layers):
        arrays |= {f"weights{index}": weights, f"biases{index}": biases}
    np.savez_compressed(file, **arrays)
