"""A task's hash. Stored results carry it, so a part that a task lacks must leave it as it is."""

import hashlib
from collections.abc import Collection
from typing import Any

import numpy as np

from rankgym.datasets.requests import Requests
from rankgym.problem import Problem


def digest_of(
    problem: Problem, splits: Collection[Requests], temporal: bool, empty_periods: list[np.ndarray]
) -> str:
    dense = isinstance(problem.weights, np.ndarray)
    parts: list[Any] = (
        [problem.weights] if dense else [problem.layout.groups, problem.layout.weights]
    )
    parts += [problem.targets, problem.cost, problem.horizon, problem.utility_weights]
    parts += [problem.exposure_weights, problem.names]
    parts += [None if problem.items is None else tuple(problem.items)]
    parts += [problem.normalised, problem.impact, problem.has_unavailable]

    optional: list[Any] = [problem.calendar, problem.shares]
    optional += [problem.clicks or None, problem.season or None]
    shape = (-1,) if problem.listed else (-1, problem.n_items)
    for name in ("scores", "positions", "truth", "items", "memberships"):
        arrays = [getattr(requests, name) for requests in splits]
        optional += [array.reshape(shape) for array in arrays if array is not None]
    for requests in splits:
        if problem.listed:
            optional.append(requests.starts)
        if problem.calendar and requests.times is not None:
            optional.append(requests.times.view(np.int64))

    optional += [starts.view(np.int64) for starts in empty_periods]
    digest = hashlib.sha256(str(temporal).encode())
    for part in parts + [part for part in optional if part is not None]:
        digest.update(repr(part.shape if isinstance(part, np.ndarray) else part).encode())
        if isinstance(part, np.ndarray):
            digest.update(np.ascontiguousarray(part).data)
    return digest.hexdigest()[:16]
