"""A controller's file: an `.npz` of plain arrays, with a JSON header. Nothing is pickled."""

import json
import zipfile
from dataclasses import fields
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rankgym import __version__
from rankgym.problem import Problem
from rankgym.storage import atomic_write, check_format

FORMAT = 1


class Stored(NamedTuple):
    kind: str  # the class, as module:name
    problem: Problem
    params: dict[str, Any]
    learned: dict[str, np.ndarray]
    extras: dict[str, Any]  # what the writer added, arrays included


def kind_of(cls: Any) -> str:
    return f"{cls.__module__}:{cls.__qualname__}"


def write_controller(
    path: Path, controller: Any, extras: dict[str, Any], extra_arrays: dict[str, np.ndarray]
) -> None:
    problem = {
        setting.name: getattr(controller.problem, setting.name) for setting in fields(Problem)
    }
    parts = {"problem": problem, "learned": controller.learned, "extras": extra_arrays}
    arrays: dict[str, Any] = {
        f"{part}.{name}": value
        for part, values in parts.items()
        for name, value in values.items()
        if isinstance(value, np.ndarray)
    }
    header = {
        "format": FORMAT,
        "version": __version__,
        "kind": kind_of(type(controller)),
        "problem": {
            name: value for name, value in problem.items() if f"problem.{name}" not in arrays
        },
        "params": controller.params,
        "extras": extras,
    }
    text = json.dumps(header, default=lambda value: value.tolist())
    with atomic_write(path) as file:
        np.savez_compressed(file, allow_pickle=False, header=text, **arrays)


def read_controller(path: Path) -> Stored:
    try:
        with path.open("rb") as file:
            arrays = dict(np.load(file, allow_pickle=False))
        header = json.loads(str(arrays.pop("header")))
    except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise ValueError(f"{path} is not a saved rankgym controller, or is damaged") from error
    check_format(path, header, FORMAT)
    header["learned"] = {}
    for key, array in arrays.items():
        part, _, name = key.partition(".")
        header[part][name] = array
    problem: Any = {k: tuple(v) if isinstance(v, list) else v for k, v in header["problem"].items()}
    return Stored(
        header["kind"], Problem(**problem), header["params"], header["learned"], header["extras"]
    )
