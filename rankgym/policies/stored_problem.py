"""A problem as a file holds it. Compiled code trusts its shapes, so they are checked first."""

import json
from typing import Any

import numpy as np

from rankgym.calendars import Calendar
from rankgym.checks import check_array, check_count
from rankgym.limits import check_limit
from rankgym.problem import Problem

_ARRAYS = ("targets", "cost", "utility_weights", "exposure_weights")
_OPTIONAL_ARRAYS = ("item_memberships", "traffic", "shares")
_FLAGS = ("normalised", "impact", "has_unavailable", "listed", "clicks")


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
    m, n = len(parts["targets"]), len(parts["utility_weights"])
    check_count("the number of constraints", m)
    check_count("horizon", parts["horizon"])
    check_limit("steps", parts["horizon"], "horizon")
    check_count("season", parts.get("season", 0), least=0)
    flags: Any = {name: bool(parts.get(name)) for name in _FLAGS}
    arrays: Any = {
        name: check_array(name, parts[name], (size,))
        for name, size in zip(_ARRAYS, (m, m, n, n), strict=True)
    }
    for name in ("utility_weights", "exposure_weights"):
        values = arrays[name]
        if not n or values[0] <= 0 or values[-1] < 0 or (np.diff(values) > 0).any():
            raise ValueError(f"{name} must fall from above 0 to at least 0")
    if (arrays["cost"] < 0).any() or len(parts["names"]) != m:
        raise ValueError("each constraint needs a name, and a cost of at least 0")

    weights = _weights(parts["weights"], m, None if flags["listed"] else n)
    items: Any = parts.get("items")
    if isinstance(items, np.ndarray):
        items = json.loads(items.reshape(len(items)).tobytes())
    if (memberships := parts.get("item_memberships")) is not None:
        check_array("item_memberships", memberships, (len(items),), -1, weights.shape[1] - 1)
        arrays["item_memberships"] = memberships.astype(np.int32)
    elif items is not None and len(items) != weights.shape[1]:
        raise ValueError(f"it names {len(items)} items, and has weights for {weights.shape[1]}")
    if parts.get("shares") is not None:
        arrays["shares"] = check_array("shares", parts["shares"], (m,))
    if "calendar" in parts:
        arrays["calendar"] = Calendar(*parts["calendar"])
        arrays["traffic"] = check_array("traffic", parts["traffic"], (None,), 0, 1)
        if len(arrays["traffic"]) < 2 or (np.diff(arrays["traffic"]) < 0).any():
            raise ValueError("traffic must be a rising curve")
    return Problem(
        weights=weights,
        horizon=int(parts["horizon"]),
        names=tuple(map(str, parts["names"])),
        items=None if items is None else tuple(map(str, items)),
        season=parts.get("season", 0),
        **arrays,
        **flags,
    )


def _weights(stored: Any, m: int, columns: int | None) -> Any:
    if isinstance(stored, np.ndarray):
        return check_array("weights", stored, (m, columns))
    from scipy import sparse

    values, rows, places, width = stored
    check_limit("items", width, "the weights' columns")
    values, rows, places = (
        check_array("weights", each, (None,)) for each in (values, rows, places)
    )
    rows, places = rows.astype(np.int64), places.astype(np.int64)
    return sparse.csc_array((values, (rows, places)), shape=(m, columns or width))
