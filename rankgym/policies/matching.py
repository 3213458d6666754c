"""Whether a policy that was made for one problem may play another."""

from dataclasses import replace

import numpy as np

from rankgym.problem import Problem


def as_seen_in(mine: Problem, theirs: Problem) -> Problem:
    """The policy's problem, with observations shaped as in the env's. Only the cost may differ.

    On candidate lists so may the catalogue and the traffic, as they do between two logs.
    """
    if mine is theirs:
        return mine
    if part := difference(mine, theirs):
        raise ValueError(f"this policy was made for other settings than the env's: {part}")
    if not mine.listed:
        return mine.with_flags(theirs.has_unavailable)
    kept = {name: getattr(mine, name) for name in ("cost", "horizon", "traffic")}
    return replace(theirs, **kept)


def difference(mine: Problem, theirs: Problem) -> str | None:
    """The first setting that makes them different problems, if any."""
    settings = ["listed", "calendar", "normalised", "impact", "clicks", "season"]
    settings += ["names"] if mine.listed else []
    settings += [] if mine.calendar else ["horizon"]
    pairs = {"targets": (mine.targets, theirs.targets)}
    pairs["shares"] = mine.rules.shares, theirs.rules.shares
    shortest = min(mine.n_items, theirs.n_items) if mine.listed else None
    for name in ("utility_weights", "exposure_weights"):
        pairs[name] = getattr(mine, name)[:shortest], getattr(theirs, name)[:shortest]
    if not mine.listed:
        pairs["weights"] = _table(mine), _table(theirs)
    for name, (left, right) in pairs.items():
        if left.shape != right.shape or not np.allclose(left, right, rtol=1e-9, atol=0):
            return name
    named = mine.items is not None and theirs.items is not None
    if named and not mine.listed and tuple(mine.items or ()) != tuple(theirs.items or ()):
        return "items"
    return next((name for name in settings if getattr(mine, name) != getattr(theirs, name)), None)


def _table(problem: Problem) -> np.ndarray:
    return np.stack([problem.layout.groups, problem.layout.weights])
