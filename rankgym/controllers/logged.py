"""`logged`: the rankings that the platform really showed, from the data's position column."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rankgym._core.checks import check_limit
from rankgym.controllers.base import Hindsight
from rankgym.controllers.rollout import play
from rankgym.envs.aids import Aids
from rankgym.envs.episodes import Episode
from rankgym.envs.optimum import Played
from rankgym.envs.options import EnvOptions
from rankgym.envs.stepping import play_positions
from rankgym.situation import Situation
from rankgym.tasks.task import Task

_NOT_SHOWN = -1


class Logged(Hindsight):
    """Each item at its logged position, counted from 1, or from 0 if most requests have a 0."""

    def learn(self, task: Task) -> dict[str, np.ndarray]:
        return logged_positions(task)

    def results(
        self, task: Task, options: EnvOptions, episodes: Sequence[Episode], traced: int
    ) -> list[Played]:
        by_split = self.learned if task is self.env.task else logged_positions(task)

        def step(aids: Aids) -> None:
            dynamics, world = aids.dynamics, aids.dynamics.world
            rows = world.rows[np.arange(len(world.steps)), world.steps - world.over]
            dynamics.play(play_positions, by_split[options.split][rows])

        return play(task, replace(options, action="ranking"), episodes, lambda _: step, traced)

    def decide(self, situation: Situation, memory: np.ndarray) -> np.ndarray:
        row = self.env.dynamics.world.rows[0, self.running_step(situation)]
        positions = self.learned[self.env.options.split][row]
        ranking = np.argsort(np.where(positions < 0, len(positions), positions), kind="stable")
        shown = ranking[situation.relevance[0, ranking] > -np.inf][: self.problem.spec.depth]
        if (positions[shown] != np.arange(len(shown))).any():
            raise ValueError(
                "the log leaves a position of this request empty, which a ranking cannot; "
                "use rankgym.evaluate to score it"
            )
        return ranking[None]


def logged_positions(task: Task) -> dict[str, np.ndarray]:
    """For each split, every slot's position from 0, or -1 where it earns nothing."""
    problem, logged = task.problem, {}
    count = sum(map(len, task.requests.values()))
    check_limit("cells", count * problem.n_items, f"{count:,} requests x {problem.n_items:,} slots")
    for split, requests in task.requests.items():
        if requests.positions is None:
            raise ValueError("'logged' needs a long table with a position column")
        positions = np.where(requests.scores > -np.inf, requests.positions, np.nan)
        logged[split] = np.full((len(requests), problem.n_items), np.nan, np.float32)
        logged[split][:, : requests.width] = requests.as_matrix(positions, np.nan)
    positions = np.concatenate(list(logged.values()))
    known = positions[~np.isnan(positions)]
    if (known < 0).any() or (known % 1).any():
        raise ValueError(
            "the log has positions that are negative or not whole; "
            "leave them empty for items not shown"
        )
    first = _first_position(positions)
    _check_positions(task, positions - first)
    for split, each in logged.items():
        logged[split] = np.where(each - first < problem.spec.depth, each - first, _NOT_SHOWN)
    return {split: each.astype(np.int32) for split, each in logged.items()}


def _first_position(positions: np.ndarray) -> int:
    """0 or 1. A log counts from 0 if most requests have a 0, and the others reach no deeper."""
    positions = positions[~np.isnan(positions).all(axis=1)]
    if not (has_zero := (positions == 0).any(axis=1)).any():
        return 1
    deepest = np.nanmax(positions, axis=1)
    if has_zero.mean() < 0.5 or deepest[has_zero].max() < deepest.max():
        raise ValueError(
            f"{has_zero.sum():,} of {len(positions):,} requests have a position 0, so it is not "
            "clear whether positions count from 0 or from 1; leave the position empty for an item "
            "that was not shown, or if 0 is the top, add 1 to every position in the log"
        )
    return 0


def _check_positions(task: Task, positions: np.ndarray) -> None:
    n, depth = task.problem.n_items, task.problem.spec.depth
    if (tied := (np.diff(np.sort(positions)) == 0).any(axis=1)).any():
        raise ValueError(f"{tied.sum():,} contexts log two items at one position")
    unweighted = positions[(positions >= n) & (positions < (task.cutoff or np.inf))]
    if depth == n and unweighted.size:
        raise ValueError(
            f"the log has position {unweighted.max() + 1:.0f}, but no context lists more than {n} "
            f"items, so only {n} positions have a weight; set cutoff to {n} or less"
        )
    deepest = int(np.nan_to_num(positions, nan=-1).max()) + 1
    listed = sum(np.count_nonzero(each.scores > -np.inf) for each in task.requests.values())
    if deepest < depth and np.count_nonzero(~np.isnan(positions)) < listed:
        raise ValueError(
            f"the log gives only {deepest} positions, so the rest of its rankings is unknown; "
            "set cutoff to the number of positions shown"
        )
