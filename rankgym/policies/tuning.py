"""Choosing among policies on the dev split, by successive halving."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np

from rankgym.envs.unwrap import unwrap
from rankgym.policies.models import as_model
from rankgym.policies.rollout import objectives, on_observations, on_situations, play, predicting
from rankgym.progress import progress
from rankgym.tasks.task import Task
from rankgym.threads import thread_count
from rankgym.world.episodes import Episode, dev_episodes, distinct_episodes
from rankgym.world.options import Options

# Gives each policy's objective on each dev episode: (policies, episodes).
Heat = Callable[[Sequence[Any], Task, Options, list[Episode]], np.ndarray]

# The episodes played by the end of each round.
_ROUNDS, _ROUNDS_IF_LONG = (2, 8, 32), (1, 3, 9)
_KEPT_SHARE, _FEWEST_KEPT = 0.3, 4
_CHUNK_CELLS, _CHUNK_MEMORY = 50_000_000, 4_000_000


def log_grid(low: float, high: float) -> list[float]:
    """Four values a decade.

    Args:
        low: The first value.
        high: About the last.
    """
    steps = np.arange(round(4 * math.log10(high / low)) + 1)
    return [float(f"{value:.4g}") for value in low * 10 ** (steps / 4)]


def tune(
    factory: Callable[..., Any], env: Any, grid: Mapping[str, Sequence[Any]], seed: int = 0
) -> dict[str, Any]:
    """The settings for which a policy does best on the dev split.

    Args:
        factory: `factory(env, **settings)` gives a policy whose `predict` takes batches.
        env: The task, and the form of its actions and observations.
        grid: The values to try for each setting. Every combination is tried.
        seed: Chooses the dev episodes.
    """
    candidates = [
        dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())
    ]
    policies, inner = [factory(env, **settings) for settings in candidates], unwrap(env)
    return candidates[race(policies, inner.task, inner.options, one_by_one, seed)]


def race(policies: Sequence[Any], task: Task, options: Options, heat: Heat, seed: int) -> int:
    """The index of the best policy. All play the same episodes; the leaders then play more."""
    rounds = _ROUNDS_IF_LONG if task.is_long else _ROUNDS
    episodes = dev_episodes(task, rounds[-1], seed)
    recorded = distinct_episodes(task, "dev", False, rounds[-1])
    options = replace(options, split="dev", reward="objective")
    alive, scores = np.arange(len(policies)), np.zeros((len(policies), len(episodes)))
    for start, stop in itertools.pairwise((0, *rounds)):
        if len(alive) > 1:
            runners = [policies[index] for index in alive.tolist()]
            scores[alive, start:stop] = heat(runners, task, options, episodes[start:stop])
            # Resampled episodes steady the choice, but never outweigh the recorded ones.
            weights = np.where(np.arange(stop) < recorded, max(1, stop / recorded - 1), 1)
            kept = max(_FEWEST_KEPT, math.ceil(_KEPT_SHARE * len(alive)))
            alive = alive[np.argsort(-scores[alive, :stop] @ weights, kind="stable")[:kept]]
    return int(alive[0])


def one_by_one(
    policies: Sequence[Any], task: Task, options: Options, episodes: list[Episode]
) -> np.ndarray:
    def score(policy: Any) -> np.ndarray:
        def player(batch: list[int]) -> Any:
            if hasattr(policy, "blank_memory"):
                return on_situations(policy, np.tile(policy.blank_memory(), (len(batch), 1)), None)
            model = as_model(policy, wrapped=False)
            return on_observations(predicting(model, True, len(batch)), alone=False)

        return objectives(task, "dev", episodes, play(task, options, episodes, player))

    return np.array([score(policy) for policy in progress(policies, "tuning", "setting")])


def side_by_side(
    policies: Sequence[Any], task: Task, options: Options, episodes: list[Episode]
) -> np.ndarray:
    """For policies that differ only in their blank memory, and so can share a batch."""

    def score(chunk: Sequence[Any]) -> np.ndarray:
        memories = np.repeat([policy.blank_memory() for policy in chunk], len(episodes), axis=0)
        all_episodes = episodes * len(chunk)
        played = play(
            task,
            options,
            all_episodes,
            lambda batch: on_situations(chunk[0], memories[batch], None),
        )
        return objectives(task, "dev", all_episodes, played).reshape(len(chunk), -1)

    cells = sum(len(episode.rows) for episode in episodes) * task.problem.n_items
    memory = len(episodes) * len(policies[0].blank_memory())
    count = thread_count()
    size = min(math.ceil(len(policies) / count), _CHUNK_CELLS // cells, _CHUNK_MEMORY // memory)
    size = max(size, 1)
    chunks = [policies[first : first + size] for first in range(0, len(policies), size)]
    with ThreadPoolExecutor(count) as threads:
        parts = progress(threads.map(score, chunks), "tuning", "batch", len(chunks))
        return np.vstack(list(parts))
