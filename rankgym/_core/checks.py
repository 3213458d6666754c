"""Checks of users' input, with errors that name the cause, and the limits on its size."""

import difflib
import math
import os
from collections.abc import Collection, Iterable
from dataclasses import fields
from importlib.util import find_spec
from numbers import Integral, Real
from pathlib import Path
from typing import Any, cast

import numpy as np
from numpy.lib.stride_tricks import as_strided

LIMITS = {
    "items": 10_000_000,
    "constraints": 10_000,
    "steps": 1_000_000,
    "cells": 250_000_000,
    "bytes": 2_000_000_000,
    "items for matrix actions": 2_000,
}


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    if value not in tuple(choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def check_count(name: str, value: object, least: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number, at least {least}, not {value!r}")


def check_number(name: str, value: object, below: float = math.inf) -> None:
    """None passes: it stands for a setting that is yet to be tuned."""
    if value is not None and not (isinstance(value, Real) and 0 <= float(value) < below):
        upper = f" and below {below:g}" if below < math.inf else ""
        raise ValueError(f"{name} must be a number, at least 0{upper}, not {value!r}")


def check_known(kind: str, names: Iterable[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            close = difflib.get_close_matches(str(name), known, n=1)
            hint = f"did you mean {close[0]!r}?" if close else f"known: {listing(known) or 'none'}"
            raise ValueError(f"unknown {kind} {name!r}; {hint}")


def existing_path(path: str | os.PathLike[str]) -> Path:
    if not (found := Path(path).expanduser()).exists():
        raise FileNotFoundError(f"no such file or folder: {path}")
    return found


def listing(names: Iterable[object], most: int = 12) -> str:
    shown = [str(name) for name in names]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most:,} more" * (len(shown) > most))


def check_array(
    name: str,
    value: object,
    shape: tuple[int | None, ...],
    low: float = -math.inf,
    high: float = math.inf,
) -> np.ndarray:
    """A stored `value` as kernels need it: finite floats of this `shape`. None is any size."""
    array = np.asarray(value)
    sizes = zip(array.shape, shape, strict=False)
    if array.ndim != len(shape) or any(wanted not in (None, size) for size, wanted in sizes):
        raise ValueError(f"{name} has the shape {array.shape}, not {shape}".replace("None", "any"))
    if array.dtype.kind not in "biuf" or not np.isfinite(array).all():
        raise ValueError(f"{name} must hold finite numbers")
    if array.size and not low <= array.min() <= array.max() <= high:
        raise ValueError(f"{name} must be between {low:g} and {high:g}")
    return np.array(array, float, order="C")


def read_only(array: np.ndarray) -> np.ndarray:
    """A view that refuses writes, and whose flag cannot be turned on again."""
    return as_strided(array, writeable=False)


class ReadOnlyArrays:
    """For a frozen dataclass whose arrays are shared. They stay read-only in its copies too."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if isinstance(value, np.ndarray):
                vars(self)[name] = read_only(value)

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(cast(Any, self))}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.__post_init__()


def check_limit(name: str, size: int, subject: str) -> None:
    """Refuse a `subject` whose `size` is past the limit called `name`."""
    if size > LIMITS[name]:
        raise ValueError(f"{subject}: {size:,} is past the limit of {LIMITS[name]:,} {name}")


def require(module: str, extra: str) -> None:
    if find_spec(module) is None:
        raise ImportError(
            f'this needs {module}; in your copy of rankgym, run: pip install ".[{extra}]"'
        )
