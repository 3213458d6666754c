"""Situations that have been in users' hands. Compiled code uses some of their fields as indices."""

from typing import Any, cast

import numpy as np

from rankgym.checks import read_only
from rankgym.compiled import Record, kernel_input
from rankgym.limits import LIMITS
from rankgym.situations.situation import Situation
from rankgym.solvers.lists import names_only

_WRITABLE = ("relevance", "exposure", "targets", "cost")
_WHOLE = dict.fromkeys(("items", "last_items", "step", "weekday", "hour", "period"), np.int64)
_TYPES: dict[str, Any] = _WHOLE | {"present": bool}
_HIGHEST = {"step": np.inf, "elapsed": 1, "weekday": 6, "hour": 23, "period": LIMITS["steps"]}


class _Guarded(Record):
    """A batch that is known to be safe for any problem of its `_sizes`."""

    _sizes: tuple[int, int]

    def __init__(self, fields: Situation) -> None:
        others = (name for name in Situation._fields if name not in _WRITABLE)
        super().__init__(fields._replace(**{n: read_only(getattr(fields, n)) for n in others}))
        vars(self)["_sizes"] = fields.relevance.shape[1], fields.targets.shape[1]

    def _replace(self, **changes: Any) -> Situation:
        return checked(self._tuple._replace(**changes), self._sizes)


def guarded(situation: Situation) -> Situation:
    """A batch of ours, over the same arrays, with only its scores, exposure and goals writable."""
    return cast(Situation, _Guarded(Situation(*(getattr(situation, n) for n in Situation._fields))))


def checked(situation: Any, sizes: tuple[int, int]) -> Situation:
    """Any `situation` as a guarded batch, if it suits a problem of these slots and constraints."""
    if type(situation) is _Guarded and situation._sizes == sizes:
        return cast(Situation, situation)
    if not all(hasattr(situation, name) for name in Situation._fields):
        raise ValueError(f"expected a Situation, not {type(situation).__name__}")
    parts = {name: np.array(getattr(situation, name), ndmin=1) for name in Situation._fields}
    if parts["relevance"].ndim == 1:
        parts = {k: v[None] if np.ndim(getattr(situation, k)) else v for k, v in parts.items()}
    (n, m), count, fed_back = sizes, len(parts["relevance"]), parts["clicks"].size > 0
    groups, weights = checked_tables(Situation(**parts), (count, n), m)
    shapes = dict.fromkeys(("exposure", "targets", "cost", "present"), (count, m))
    shapes |= dict.fromkeys(("last_relevance", "views", "clicks"), (count, n * fed_back))
    shapes |= {"relevance": (count, n), "items": (len(groups), n)}
    shapes |= {"last_items": (len(groups), n * fed_back)}
    for name in set(parts) - {"groups", "weights"}:
        if parts[name].shape != (shape := shapes.get(name, (count,))):
            raise ValueError(
                f"the situation's {name} has the shape {parts[name].shape}, not {shape}; "
                "is it from another task?"
            )
        if name in _HIGHEST and not 0 <= parts[name].min() <= parts[name].max() <= _HIGHEST[name]:
            raise ValueError(f"the situation's {name} is outside [0, {_HIGHEST[name]}]")
        parts[name] = kernel_input(parts[name], _TYPES.get(name, float))
    return guarded(Situation(**parts | {"groups": groups, "weights": weights}))


def checked_tables(situation: Any, shape: tuple[int, ...], m: int) -> tuple[np.ndarray, np.ndarray]:
    """A `situation`'s groups and weights, for relevance of this `shape` and m constraints."""
    groups, weights = kernel_input(situation.groups, np.int32), kernel_input(situation.weights)
    by_slot = groups.shape[:-1]
    fits = by_slot == shape or (len(shape) == 2 and by_slot == (1, shape[1]))
    if not fits or not groups.size or weights.shape != groups.shape:
        raise ValueError(
            f"the situation's groups {groups.shape} and weights {weights.shape} do not fit "
            f"relevance of the shape {shape}; is it from another task?"
        )
    if not names_only(groups.reshape(-1), m):
        raise ValueError(
            f"the situation names groups from {groups.min()} to {groups.max()}, but this problem "
            f"has {m}; is it from another task?"
        )
    return groups, weights
