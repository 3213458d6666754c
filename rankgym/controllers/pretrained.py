"""`pretrained`: one network for any task, trained on generated problems alone."""

import json
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from rankgym._core.checks import check_choice
from rankgym.controllers.base import Params
from rankgym.controllers.finish import LONGEST_IN_TRAINING
from rankgym.controllers.network import Layers, NetworkController
from rankgym.controllers.tuning import uses_settings
from rankgym.tasks.task import Task

WEIGHTS = Path(__file__).with_name("pretrained.npz")


class Pretrained(NetworkController):
    """Needs no training and no torch: it learns curves from your task, and no weights.

    Args:
        late: On periods of over 600 requests: whether it acts only near the end. Tuned on dev.
    """

    defaults = {}

    def defaults_for(self, env: Any, given: Params) -> Params:
        is_long = env.problem.horizon > LONGEST_IN_TRAINING
        return super().defaults_for(env, given) | ({"late": None} if is_long else {})

    def check_params(self) -> None:
        check_choice("late", self.params.get("late"), (None, True, False))

    def candidates(self, task: Task) -> list[Params]:
        return [{"late": False}, {"late": True}]

    def adapter_candidates(self, task: Task) -> list[list[Params]]:
        """Under clicks its steering explores, and a finer grid would choose by luck."""
        if task.problem.clicks and self.params["correction"]:
            return [[{"prior": prior, "optimism": 0} for prior in (4, 1, 16, 64)]]
        return super().adapter_candidates(task)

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
