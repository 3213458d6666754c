"""Running a tuned controller on live scores, with no env."""

import copy
import os
from pathlib import Path
from typing import Any

import numpy as np

from rankgym.checks import listing
from rankgym.controllers import REGISTRY
from rankgym.controllers.base import Controller
from rankgym.controllers.files import kind_of, read_controller, write_controller
from rankgym.controllers.replay import Replay
from rankgym.datasets.dataset import UNAVAILABLE_BELOW
from rankgym.observations import Situation


class LiveRanker:
    """Ranks one score vector after another, and keeps the period's books.

    After `horizon` rankings a new period begins. `exposure` and `step` show the current one.
    """

    def __init__(self, controller: Controller, deterministic: bool = True) -> None:
        if isinstance(controller, Replay):
            raise ValueError(f"{type(controller).__name__} needs the episode's data in advance")
        self.controller = copy.copy(controller)
        self.controller.problem = self.problem = controller.problem.with_flags(True)
        self.controller.action, self.controller.rng = "ranking", copy.deepcopy(controller.rng)
        self.params, self.deterministic = controller.params, deterministic
        self.reset()

    def reset(self) -> None:
        """Begin a new period now."""
        self.step, self.exposure = 0, np.zeros(self.problem.n_constraints)
        self._state = self.controller.first_memory()[None]

    def rank(self, scores: Any) -> np.ndarray:
        """The items to show, best first, up to the cutoff; they are booked as shown.

        An array of scores gives item indices. A dict or a Series by item name gives names.
        A score of -inf, or a name left out, marks an item as unavailable.
        """
        problem, by_name = self.problem, hasattr(scores, "keys")
        if by_name:
            names = problem.items or tuple(map(str, range(problem.n_items)))
            given = {str(name): score for name, score in scores.items()}
            if unknown := given.keys() - names:
                raise ValueError(f"unknown items: {listing(sorted(unknown))}")
            scores = [given.get(name, -np.inf) for name in names]
        relevance = np.array(scores, float)
        relevance[relevance <= UNAVAILABLE_BELOW] = -np.inf
        if relevance.shape != (problem.n_items,):
            raise ValueError(f"scores must have shape ({problem.n_items},), not {relevance.shape}")
        if not (relevance < np.inf).all():
            raise ValueError("scores hold NaN or +inf; -inf marks an unavailable item")
        if self.step == problem.horizon:
            self.reset()
        seen = problem.pack(Situation(relevance[None], self.exposure[None], np.array([self.step])))
        ranking, self._state = self.controller.predict(
            seen[0], self._state, None, self.deterministic
        )
        self.exposure = self.exposure + problem.measure(relevance, ranking)[1]
        self.step += 1
        shown = ranking[relevance[ranking] > -np.inf][: problem.rules.depth]
        return np.array([names[item] for item in shown], object) if by_name else shown

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the controller and the period so far, for `rankgym.load_controller`."""
        draws = self.controller.rng.bit_generator.state
        extras = {"step": self.step, "draws": draws, "deterministic": self.deterministic}
        arrays = {"exposure": self.exposure, "state": self._state}
        write_controller(Path(path), self.controller, extras, arrays)


def load_controller(path: str | os.PathLike[str]) -> LiveRanker:
    """The ranker for a file that a controller's or a LiveRanker's `save` wrote."""
    kind, problem, params, learned, extras = read_controller(Path(path))
    # By registered name only: a file never chooses what gets imported.
    classes: dict[str, Any] = {
        kind_of(cls): cls for cls in REGISTRY.values() if isinstance(cls, type)
    }
    if kind not in classes:
        raise ValueError(f"{path} holds a {kind}; call controllers.register for that class first")
    ranker = LiveRanker(classes[kind].restore(problem, params, learned))
    if extras:
        ranker.step, ranker.exposure, ranker._state = (
            extras["step"],
            extras["exposure"],
            extras["state"],
        )
        ranker.controller.rng.bit_generator.state = extras["draws"]
        ranker.deterministic = extras["deterministic"]
    return ranker
