"""A controller's file: an `.npz` of plain arrays, with a JSON header. Nothing is pickled."""

import json
import os
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rankgym import __version__
from rankgym._core.calendars import Calendar
from rankgym._core.checks import check_array, check_limit
from rankgym._core.files import atomic_write, check_format, checksum_of, process_lock
from rankgym.problem import Problem

FORMAT = 3
HOW_TO_SHARE = (
    "to share counts between processes and models, give each the same ledger, as in "
    "load_controller(path, ledger='sqlite:///ledger.db')"
)
# The name under which files know a class of controllers. Unlike its module, that never changes.
NAMES: dict[Any, str] = {}
_PARTS = ("problem", "params", "learned", "extras")
_DAMAGE = (ValueError, LookupError, TypeError, AttributeError, EOFError, zipfile.BadZipFile)
_ARRAYS = ("targets", "cost", "utility_weights", "exposure_weights")
_OPTIONAL_ARRAYS = ("item_memberships", "traffic", "shares")
_FLAGS = (
    *("normalised", "impact", "has_unavailable", "listed"),
    *("clicks", "estimated", "churn", "fatigue"),
)
_SIZES = ("sample_rate", "score_sizes", "usual_supply")


class Stored(NamedTuple):
    names: tuple[str, ...]  # of its class: see `names_of`
    problem: Problem
    params: dict[str, Any]
    learned: dict[str, Any]
    extras: dict[str, Any]  # what the writer added
    format: int = FORMAT

    @property
    def holds_counts(self) -> bool:
        """Whether a live ranker saved this after it had served."""
        return bool(self.extras.get("step") or self.extras.get("previous"))


def is_built_in(factory: Any) -> bool:
    return getattr(factory, "__module__", "").startswith("rankgym.")


def names_of(cls: Any) -> tuple[str, ...]:
    """A class's registered name. A user's class, which may have none yet, also goes by its path."""
    path = () if is_built_in(cls) else (f"{cls.__module__}:{cls.__qualname__}",)
    return (*path, NAMES[cls]) if cls in NAMES else path


def write_controller(path: Path, stored: Stored) -> None:
    arrays: dict[str, Any] = {}
    parts = stored._asdict() | {"problem": problem_parts(stored.problem)}
    header = {"format": FORMAT, "version": __version__, "names": stored.names}
    header |= {part: _encode(parts[part], part, arrays) for part in _PARTS}
    with atomic_write(path) as file:
        np.savez_compressed(file, header=json.dumps(header), **arrays)


def write_over_no_counts(
    path: Path, stored: Stored, known: bytes | None = None, force: bool = False
) -> bytes:
    """Write the file, unless it holds a live ranker's counts. Returns its checksum.

    It may hold counts if its checksum is the one that the writer has `known`, or under `force`.
    """
    with process_lock("saving", os.path.realpath(path)):
        is_anothers = not force and path.is_file() and checksum_of(path) != known
        if is_anothers and (there := controller_at(path)) and there.holds_counts:
            raise FileExistsError(
                f"{path} holds a live ranker's counts, which saving over it would erase. Choose "
                f"another name, or pass force=True; {HOW_TO_SHARE}"
            )
        write_controller(path, stored)
        return checksum_of(path)


def controller_at(path: Path) -> Stored | None:
    """None if the file is no saved controller."""
    try:
        return read_controller(path)
    except ValueError:
        return None


def read_controller(path: Path) -> Stored:
    """The file's contents, with the problem checked. The rest is as its format has it."""
    try:
        with path.open("rb") as file:
            arrays = dict(np.load(file, allow_pickle=False))
        header = dict(json.loads(str(arrays.pop("header"))))
    except (*_DAMAGE, zlib.error) as error:
        raise ValueError(f"{path} is not a saved rankgym controller, or is damaged") from error
    if header.get("format") not in (1, 2):
        check_format(path, header, FORMAT)
    try:
        decoded = (_decode(header[part], arrays) for part in _PARTS)
        is_first = header["format"] == 1
        problem, params, learned, extras = _format_1(header, arrays) if is_first else decoded
        parts = dict(params), dict(learned), dict(extras)
        names = header["names"] if header["format"] > 2 else [_name_of_old(header)]
        return Stored(tuple(map(str, names)), problem_from(problem), *parts, header["format"])
    except _DAMAGE as error:
        raise ValueError(f"{path} is damaged: {error}") from error


def _name_of_old(header: dict[str, Any]) -> str:
    """Formats 1 and 2 named every class by its path."""
    module, _, name = header["kind"].partition(":")
    if module.startswith("rankgym.agents"):
        return "agent" if (name, header["format"]) == ("Agent", 2) else "plain-agent"
    if module.startswith("rankgym.controllers."):
        return str(module.split(".")[2].replace("_", "-"))
    return str(header["kind"])


def _format_1(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> list[Any]:
    """Its arrays are named `part.name`; all else is in the header."""
    header = {"learned": {}} | header
    for key, array in arrays.items():
        part, _, name = key.partition(".")
        if part in _PARTS:
            header[part][name] = array
    return [header[part] for part in _PARTS]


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


def problem_parts(problem: Problem) -> dict[str, Any]:
    named = (*_ARRAYS, *_OPTIONAL_ARRAYS, *_FLAGS, "horizon", "season", "names", "weights")
    parts = {name: getattr(problem, name) for name in named + _SIZES}
    if not isinstance(problem.weights, np.ndarray):
        entries = problem.weights.tocoo()
        parts["weights"] = entries.data, entries.row, entries.col, int(entries.shape[1])
    for name in ("items", "memberships"):  # As bytes: in the header, millions would be slow.
        if names := getattr(problem, name):
            parts[name] = np.frombuffer(json.dumps(list(names)).encode(), np.uint8)
    if problem.calendar:
        parts["calendar"] = problem.calendar.period, problem.calendar.timezone
    return parts


def problem_from(parts: dict[str, Any]) -> Problem:
    """Undo `problem_parts`. Format 1 has fewer parts, and lists its items in the header."""
    flags: Any = {name: bool(parts.get(name)) for name in _FLAGS}
    arrays: Any = {name: parts[name] for name in _ARRAYS} | {"shares": parts.get("shares")}
    weights = _weights(parts["weights"], len(parts["names"]))
    items, values = _names(parts.get("items")), _names(parts.get("memberships")) or ()
    if len(values) not in (0, weights.shape[1]):
        raise ValueError(f"it names {len(values)} groups, and has weights for {weights.shape[1]}")
    if (memberships := parts.get("item_memberships")) is not None:
        check_array("item_memberships", memberships, (len(items or ()),), -1, weights.shape[1] - 1)
        arrays["item_memberships"] = memberships.astype(np.int32)
    elif items is not None and len(items) != weights.shape[1]:
        raise ValueError(f"it names {len(items)} items, and has weights for {weights.shape[1]}")
    if "calendar" in parts:
        arrays |= {"calendar": Calendar(*parts["calendar"]), "traffic": parts["traffic"]}
    return Problem(
        weights=weights,
        horizon=parts["horizon"],
        names=tuple(map(str, parts["names"])),
        items=items,
        memberships=values,
        season=parts.get("season", 0),
        **{name: parts[name] for name in _SIZES if name in parts},
        **arrays,
        **flags,
    )


def _names(stored: Any) -> tuple[str, ...] | None:
    if isinstance(stored, np.ndarray):
        stored = json.loads(stored.reshape(len(stored)).tobytes())
    return None if stored is None else tuple(map(str, stored))


def _weights(stored: Any, m: int) -> Any:
    if isinstance(stored, np.ndarray):
        return check_array("weights", stored, (m, None))
    from scipy import sparse

    values, rows, places, width = stored
    check_limit("items", width, "the weights' columns")
    values, rows, places = (
        check_array("weights", each, (None,)) for each in (values, rows, places)
    )
    rows, places = rows.astype(np.int64), places.astype(np.int64)
    return sparse.csc_array((values, (rows, places)), shape=(m, width))
