"""Opening a saved controller or live ranker. All of it is checked before compiled code sees it."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from rankgym._core.checks import check_array
from rankgym.controllers import REGISTRY
from rankgym.controllers.base import runs_alone
from rankgym.controllers.files import Stored, names_of, read_controller
from rankgym.controllers.migrations import migrated
from rankgym.controllers.model_free import ModelFree
from rankgym.controllers.network import NetworkController
from rankgym.live.period import Period
from rankgym.live.ranker import LiveRanker, check_can_go_live


def load_controller(path: str | os.PathLike[str]) -> LiveRanker:
    """The ranker for a saved controller, with the period that was running, if any.

    Args:
        path: A file that a controller's or a LiveRanker's `save` wrote.
    """
    stored = read_controller(Path(path))
    # Only among registered classes: a file never chooses what gets imported.
    classes: dict[str, Any] = {
        name: cls
        for registered, cls in (
            REGISTRY | {"network": NetworkController, "model-free": ModelFree}
        ).items()
        if isinstance(cls, type) and runs_alone(cls)
        for name in (registered, *names_of(cls))
    }
    if (cls := next((classes[name] for name in stored.names if name in classes), None)) is None:
        raise ValueError(
            f"{path} holds a {''.join(stored.names[:1])}; "
            "call controllers.register for that class first"
        )
    check_can_go_live(stored.problem)
    try:
        return _ranker(cls, migrated(cls, stored))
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
    ranker.period = Period.from_parts(extras, problem)
    ranker.memory = check_array("the memory", extras["state"], ranker.memory.shape)
    ranker.rng.bit_generator.state = extras["draws"]
    ranker.deterministic = bool(extras["deterministic"])
    if extras.get("previous"):
        ranker.previous = Period.from_parts(extras["previous"], problem)
    goals: Any = {
        name: check_array(name, extras["next"][name], problem.targets.shape)
        for name in (("targets", "shares", "cost") if "next" in extras else ())
        if extras["next"][name] is not None
    }
    if any((values != getattr(problem, name)).any() for name, values in goals.items()):
        ranker.next_problem = replace(problem, **goals)
    return ranker
