"""A problem as a file holds it."""

import json
from typing import Any

import numpy as np

from rankgym.calendars import Calendar
from rankgym.checks import check_array
from rankgym.limits import check_limit
from rankgym.problem import Problem

_ARRAYS = ("targets", "cost", "utility_weights", "exposure_weights")
_OPTIONAL_ARRAYS = ("item_memberships", "traffic", "shares")
_FLAGS = ("normalised", "impact", "has_unavailable", "listed", "clicks", "estimated")


def problem_parts(problem: Problem) -> dict[str, Any]:
    named = (*_ARRAYS, *_OPTIONAL_ARRAYS, *_FLAGS, "horizon", "season", "names", "weights")
    parts = {name: getattr(problem, name) for name in named}
    if not isinstance(problem.weights, np.ndarray):
        entries = problem.weights.tocoo()
        parts["weights"] = entries.data, entries.row, entries.col, int(entries.shape[1])
    if problem.items is not None:  # As bytes: in the header, millions of names would be slow.
        parts["items"] = np.frombuffer(json.dumps(list(problem.items)).encode(), np.uint8)
    if problem.calendar:
        parts["calendar"] = problem.calendar.period, problem.calendar.timezone
    return parts


def problem_from(parts: dict[str, Any]) -> Problem:
    """Undo `problem_parts`. Format 1 has fewer parts, and lists its items in the header."""
    flags: Any = {name: bool(parts.get(name)) for name in _FLAGS}
    arrays: Any = {name: parts[name] for name in _ARRAYS} | {"shares": parts.get("shares")}
    weights = _weights(parts["weights"], len(parts["names"]))
    items: Any = parts.get("items")
    if isinstance(items, np.ndarray):
        items = json.loads(items.reshape(len(items)).tobytes())
    if (memberships := parts.get("item_memberships")) is not None:
        check_array("item_memberships", memberships, (len(items),), -1, weights.shape[1] - 1)
        arrays["item_memberships"] = memberships.astype(np.int32)
    elif items is not None and len(items) != weights.shape[1]:
        raise ValueError(f"it names {len(items)} items, and has weights for {weights.shape[1]}")
    if "calendar" in parts:
        arrays |= {"calendar": Calendar(*parts["calendar"]), "traffic": parts["traffic"]}
    return Problem(
        weights=weights,
        horizon=parts["horizon"],
        names=tuple(map(str, parts["names"])),
        items=None if items is None else tuple(map(str, items)),
        season=parts.get("season", 0),
        **arrays,
        **flags,
    )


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
