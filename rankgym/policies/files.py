"""A controller's file: an `.npz` of plain arrays, with a JSON header. Nothing is pickled."""

import json
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rankgym import __version__
from rankgym.policies.stored_problem import problem_from, problem_parts
from rankgym.problem import Problem
from rankgym.storage import atomic_write, check_format

FORMAT = 2
_PARTS = ("problem", "params", "learned", "extras")
_DAMAGE = (ValueError, LookupError, TypeError, AttributeError, EOFError, zipfile.BadZipFile)


class Stored(NamedTuple):
    kind: str  # the class, as module:name
    problem: Problem
    params: dict[str, Any]
    learned: dict[str, Any]
    extras: dict[str, Any]  # what the writer added
    format: int = FORMAT


def kind_of(cls: Any) -> str:
    return f"{cls.__module__}:{cls.__qualname__}"


def write_controller(path: Path, stored: Stored) -> None:
    arrays: dict[str, Any] = {}
    parts = stored._asdict() | {"problem": problem_parts(stored.problem)}
    header = {"format": FORMAT, "version": __version__, "kind": stored.kind}
    header |= {part: _encode(parts[part], part, arrays) for part in _PARTS}
    with atomic_write(path) as file:
        np.savez_compressed(file, header=json.dumps(header), **arrays)


def read_controller(path: Path) -> Stored:
    """The file's contents, with the problem checked. The rest is as its format has it."""
    try:
        with path.open("rb") as file:
            arrays = dict(np.load(file, allow_pickle=False))
        header = dict(json.loads(str(arrays.pop("header"))))
    except (*_DAMAGE, zlib.error) as error:
        raise ValueError(f"{path} is not a saved rankgym controller, or is damaged") from error
    if header.get("format") != 1:
        check_format(path, header, FORMAT)
    try:
        read = _format_1 if header["format"] == 1 else _format_2
        problem, params, learned, extras = read(header, arrays)
        parts = dict(params), dict(learned), dict(extras)
        return Stored(str(header["kind"]), problem_from(problem), *parts, header["format"])
    except _DAMAGE as error:
        raise ValueError(f"{path} is damaged: {error}") from error


def _format_1(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> list[Any]:
    """Its arrays are named `part.name`; all else is in the header."""
    header = {"learned": {}} | header
    for key, array in arrays.items():
        part, _, name = key.partition(".")
        if part in _PARTS:
            header[part][name] = array
    return [header[part] for part in _PARTS]


def _format_2(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> list[Any]:
    return [_decode(header[part], arrays) for part in _PARTS]


def _encode(value: Any, name: str, arrays: dict[str, np.ndarray]) -> Any:
    """`value` for JSON, with its type kept. Its arrays go to `arrays`, under their `name`."""
    if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
        key = name if name not in arrays else f"{name}.{len(arrays)}"
        arrays[key] = np.asarray(value)
        return {"array" if isinstance(value, np.ndarray) else "scalar": key}
    if isinstance(value, Mapping):
        pairs = ((_encode(k, name, arrays), f"{name}.{k}", v) for k, v in value.items())
        return {"dict": [[key, _encode(each, path, arrays)] for key, path, each in pairs]}
    if isinstance(value, list | tuple):
        kind = "list" if isinstance(value, list) else "tuple"
        return {kind: [_encode(each, name, arrays) for each in value]}
    if isinstance(value, str | int | float | None):
        return value
    raise ValueError(
        f"{name} is a {type(value).__name__}, which cannot be saved; "
        "use numbers, text, arrays of them, lists and dicts"
    )


def _decode(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    if kind in ("array", "scalar"):
        return arrays[content] if kind == "array" else arrays[content][()]
    if kind == "dict":
        return {_decode(key, arrays): _decode(each, arrays) for key, each in content}
    return {"list": list, "tuple": tuple}[kind](_decode(each, arrays) for each in content)
