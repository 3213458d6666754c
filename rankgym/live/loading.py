"""Opening a saved controller or live ranker. All of it is checked before compiled code sees it."""

import os
from pathlib import Path
from typing import Any

from rankgym._core.files import checksum_of
from rankgym.controllers import REGISTRY
from rankgym.controllers.base import runs_alone
from rankgym.controllers.files import Stored, names_of, read_controller
from rankgym.controllers.migrations import migrated
from rankgym.controllers.model_free import ModelFree
from rankgym.controllers.network import NetworkController
from rankgym.live.ranker import LiveRanker, check_can_go_live
from rankgym.live.saving import restore_books


def load_controller(path: str | os.PathLike[str], ledger: str | None = None) -> LiveRanker:
    """The ranker for a saved controller, with the period that was running, if any.

    Args:
        path: A file that a controller's or a LiveRanker's `save` wrote.
        ledger: `sqlite:///PATH` or `postgresql://...`, where several processes share their books.
            Counts that the file holds move there, once.
    """
    checksum, stored = checksum_of(Path(path)), read_controller(Path(path))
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
        ranker = _ranker(cls, migrated(cls, stored), os.path.realpath(path))
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"{path} is damaged: {cause}") from error
    ranker.files[ranker.source] = checksum
    if ledger is not None:
        ranker.share(ledger)
    return ranker


def _ranker(cls: Any, stored: Stored, source: str) -> LiveRanker:
    if untuned := [name for name in cls.defaults if name not in stored.params]:
        raise KeyError(untuned[0])
    ranker = LiveRanker(cls(stored))
    ranker.source = source
    if extras := stored.extras:
        restore_books(ranker.books, extras, source)
        ranker.rng.bit_generator.state = extras["draws"]
        ranker.deterministic = bool(extras["deterministic"])
    return ranker
