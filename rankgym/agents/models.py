"""Rebuilding an SB3 model from its `model.zip`, with nothing unpickled.

SB3 stores what JSON cannot hold as a pickle, beside a readable description. Only the descriptions
and the weights are read here. A class is looked up among those that the program already has, so
a file never chooses what is imported or run.
"""

import ast
import inspect
import io
import json
import pickle
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import stable_baselines3 as sb3
import torch
from gymnasium.spaces import Box
from stable_baselines3.common.base_class import BaseAlgorithm

from rankgym.recipes import SB3_ALGORITHMS

_PICKLE, _CLASS = ":serialized:", re.compile(r"<class '([^']+)'>")
_NOT_RESTORED = {"policy", "env", "seed", "device", "tensorboard_log", "policy_kwargs"}
_DAMAGE = (
    LookupError,
    TypeError,
    RuntimeError,
    AssertionError,
    EOFError,
    UnicodeError,
    json.JSONDecodeError,
)


def model_file(model: BaseAlgorithm, algo: str) -> bytes:
    """The `model`'s file. Raises ValueError unless `read_model` gives back its actions."""
    model.save(file := io.BytesIO())
    problem = f"this {type(model).__name__} could not be loaded again without unpickling"
    try:
        loaded = read_model(file, algo)
    except ValueError as error:
        raise ValueError(f"{problem}: {error}") from error
    shape: Any = model.observation_space.shape
    probes = np.random.default_rng(0).normal(size=(16, *shape))
    mine, theirs = (each.predict(probes, deterministic=True)[0] for each in (model, loaded))
    if not np.allclose(mine, theirs, atol=1e-4):
        raise ValueError(f"{problem}: its policy does not act as Stable-Baselines3's MlpPolicy")
    return file.getvalue()


def read_model(file: Path | BinaryIO, algo: str) -> BaseAlgorithm:
    """The model, ready to predict. Its schedules and its optimiser's state are not restored."""
    try:
        with zipfile.ZipFile(file) as archive:
            data = json.loads(archive.read("data"))
            weights = torch.load(io.BytesIO(archive.read("policy.pth")), "cpu", weights_only=True)
        with torch.random.fork_rng(devices=[]):  # New layers draw their first weights.
            model = _blank_model(_algorithm(algo, weights), data)
        model.policy.load_state_dict(weights)
    except (pickle.UnpicklingError, zipfile.BadZipFile, zlib.error, *_DAMAGE) as error:
        name = file if isinstance(file, Path) else "its file"
        raise ValueError(f"{name} is damaged, or holds more than settings and weights") from error
    return model


def _algorithm(algo: str, weights: dict[str, Any]) -> Any:
    """SB3's class of this name; for any other algorithm, the one that has such a policy."""
    if algo in (*SB3_ALGORITHMS, "ddpg"):
        return getattr(sb3, algo.upper())
    parts = {name.partition(".")[0] for name in weights}
    return sb3.TD3 if "actor_target" in parts else sb3.SAC if "actor" in parts else sb3.PPO


def _blank_model(algorithm: Any, data: dict[str, Any]) -> BaseAlgorithm:
    settings = {
        name: data[name]
        for name in set(inspect.signature(algorithm).parameters) - _NOT_RESTORED
        if isinstance(data.get(name), int | float | str)
    }
    settings["policy_kwargs"] = _policy_kwargs(data["policy_kwargs"])
    model = algorithm("MlpPolicy", None, device="cpu", _init_setup_model=False, **settings)
    model.observation_space = Box(-np.inf, np.inf, tuple(data["observation_space"]["_shape"]))
    model.action_space = Box(-1, 1, tuple(data["action_space"]["_shape"]))
    model.n_envs, model.num_timesteps = 1, int(data["num_timesteps"])
    model._setup_model()
    return model


def _policy_kwargs(stored: dict[str, Any]) -> dict[str, Any]:
    kept = {
        name: value
        for name, value in stored.items()
        if not name.startswith((":", "optimizer_"))  # Predicting needs no optimiser.
    }
    if _PICKLE not in stored:
        return kept
    return {name: _from_description(name, value) for name, value in kept.items()}


def _from_description(name: str, value: Any) -> Any:
    """Beside a pickle, a value that JSON cannot hold is given as `str` shows it."""
    if not isinstance(value, str):
        return value
    with suppress(ValueError, SyntaxError):
        # As bytes, a class's name stands apart from any text.
        literal = ast.literal_eval(_CLASS.sub(r"b'\1'", value))
        return _with_classes(literal)
    raise ValueError(
        f"policy_kwargs has {name}={value}, which only unpickling could restore; "
        "use numbers, text, lists, dicts and subclasses of torch.nn.Module"
    )


def _with_classes(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_classes(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(_with_classes, value))
    if not isinstance(value, bytes):
        return value
    known = {f"{cls.__module__}.{cls.__qualname__}": cls for cls in _subclasses(torch.nn.Module)}
    if value.decode() not in known:
        raise ImportError(f"this agent's network uses {value.decode()}; import that class first")
    return known[value.decode()]


def _subclasses(cls: Any) -> Iterator[type]:
    for subclass in cls.__subclasses__():
        yield subclass
        yield from _subclasses(subclass)
