"""Opening a saved controller or live ranker. All of it is checked before compiled code sees it."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from rankgym.checks import check_array
from rankgym.controllers import REGISTRY
from rankgym.controllers.migrations import from_format_1, with_later_settings
from rankgym.controllers.network import NetworkController
from rankgym.live.books import Books
from rankgym.live.ranker import LiveRanker, check_can_go_live
from rankgym.policies.files import Stored, kind_of, read_controller
from rankgym.policies.hindsight import Hindsight


def load_controller(path: str | os.PathLike[str]) -> LiveRanker:
    """The ranker for a saved controller, with the period that was running, if any.

    Args:
        path: A file that a controller's or a LiveRanker's `save` wrote.
    """
    stored = read_controller(Path(path))
    # By registered name only: a file never chooses what gets imported.
    classes: dict[str, Any] = {
        kind_of(cls): cls
        for cls in (*REGISTRY.values(), NetworkController)
        if isinstance(cls, type) and not issubclass(cls, Hindsight)
    }
    if stored.kind not in classes:
        raise ValueError(
            f"{path} holds a {stored.kind}; call controllers.register for that class first"
        )
    check_can_go_live(stored.problem)
    try:
        stored = with_later_settings(classes[stored.kind], stored)
        if stored.format == 1:
            stored = from_format_1(classes[stored.kind], stored)
        return _ranker(classes[stored.kind], stored)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"{path} is damaged: {cause}") from error


def _ranker(cls: Any, stored: Stored) -> LiveRanker:
    if untuned := [name for name in cls.defaults if name not in stored.params]:
        raise KeyError(untuned[0])
    ranker, extras = LiveRanker(cls(stored)), stored.extras
    if not extras:
        return ranker
    problem = ranker.problem
    ranker.books = Books.from_parts(extras, problem)
    ranker.memory = check_array("the memory", extras["state"], ranker.memory.shape)
    ranker.rng.bit_generator.state = extras["draws"]
    ranker.deterministic = bool(extras["deterministic"])
    if extras.get("previous"):
        ranker.previous = Books.from_parts(extras["previous"], problem)
    goals: Any = {
        name: check_array(name, extras["next"][name], problem.targets.shape)
        for name in (("targets", "shares", "cost") if "next" in extras else ())
        if extras["next"][name] is not None
    }
    if any((values != getattr(problem, name)).any() for name, values in goals.items()):
        ranker.next_problem = replace(problem, **goals)
    return ranker
