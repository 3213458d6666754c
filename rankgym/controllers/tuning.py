"""Choosing settings on the dev split, by successive halving."""

import itertools
import math
import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np

from rankgym.envs.episodes import dev_episodes, distinct_episodes
from rankgym.envs.options import Options
from rankgym.envs.rollout import Act, acting, play
from rankgym.envs.unwrap import unwrap
from rankgym.tasks.task import Task

# Gives each policy's objective on each dev episode: (policies, episodes).
Replay = Callable[[Sequence[Any], Task, np.ndarray], np.ndarray]

# The episodes played by the end of each round.
_ROUNDS, _ROUNDS_IF_LONG = (2, 8, 32), (1, 3, 9)
_KEPT_SHARE, _FEWEST_KEPT = 0.3, 4
_BATCH_CELLS = 20_000_000
_THREADS = min(os.cpu_count() or 1, 4)


def log_grid(low: float, high: float) -> list[float]:
    """Four values a decade, from `low` to about `high`."""
    steps = np.arange(round(4 * math.log10(high / low)) + 1)
    return [float(f"{value:.4g}") for value in low * 10 ** (steps / 4)]


def tune(
    factory: Callable[..., Any], env: Any, grid: Mapping[str, Sequence[Any]], seed: int = 0
) -> dict[str, Any]:
    """The settings in `grid` for which `factory(env, **settings)` does best on the dev split."""
    candidates = [
        dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())
    ]
    options = unwrap(env).options

    def replay(policies: Sequence[Any], task: Task, rows: np.ndarray) -> np.ndarray:
        return replay_one_by_one(policies, task, rows, options)

    policies = [factory(env, **settings) for settings in candidates]
    return candidates[race(policies, unwrap(env).task, replay, seed)]


def race(policies: Sequence[Any], task: Task, replay: Replay, seed: int) -> int:
    """The index of the best policy. All play the same episodes; the leaders then play more."""
    rounds = _ROUNDS_IF_LONG if task.is_long else _ROUNDS
    rows = dev_episodes(task, rounds[-1], seed)
    recorded = distinct_episodes(task, "dev", False, rounds[-1])
    alive, scores = np.arange(len(policies)), np.zeros((len(policies), len(rows)))
    for start, stop in itertools.pairwise((0, *rounds)):
        if len(alive) > 1:
            scores[alive, start:stop] = replay(
                [policies[i] for i in alive.tolist()], task, rows[start:stop]
            )
            # Resampled episodes steady the choice, but never outweigh the recorded ones.
            weights = np.where(np.arange(stop) < recorded, max(1, stop / recorded - 1), 1)
            kept = max(_FEWEST_KEPT, math.ceil(_KEPT_SHARE * len(alive)))
            alive = alive[np.argsort(-scores[alive, :stop] @ weights, kind="stable")[:kept]]
    return int(alive[0])


def replay_one_by_one(
    policies: Sequence[Any], task: Task, rows: np.ndarray, options: Options | None = None
) -> np.ndarray:
    m = task.problem.n_constraints
    dev = replace(options or Options(action=policies[0].action), split="dev", reward="objective")
    return np.array([_objectives(task, dev, rows, acting(policy, True, m)) for policy in policies])


def replay_in_one_batch(policies: Sequence[Any], task: Task, rows: np.ndarray) -> np.ndarray:
    """For controllers that differ only in their first memory."""

    def replay(chunk: Sequence[Any]) -> np.ndarray:
        memory = np.repeat([policy.first_memory() for policy in chunk], len(rows), axis=0)

        def act(observations: np.ndarray) -> tuple[np.ndarray, None]:
            return chunk[0].decide(task.problem.unpack(observations), memory), None

        tiled = np.tile(rows, (len(chunk), 1))
        return _objectives(task, Options("dev", "ranking"), tiled, act).reshape(len(chunk), -1)

    cells = len(policies) * len(rows) * max(rows.shape[1], task.problem.n_items)
    chunks = max(_THREADS, math.ceil(_THREADS * cells / _BATCH_CELLS))
    size = math.ceil(len(policies) / chunks)
    with ThreadPoolExecutor(_THREADS) as threads:
        parts = threads.map(replay, [policies[i : i + size] for i in range(0, len(policies), size)])
        return np.vstack(list(parts))


def _objectives(task: Task, options: Options, rows: np.ndarray, act: Act) -> np.ndarray:
    utility, exposure, _ = play(task, options, rows, act)
    return task.problem.objective(utility.sum(axis=1), exposure.sum(axis=1))
