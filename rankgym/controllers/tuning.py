"""Fitting a controller to a task: what it learns, and its settings, by successive halving."""

import copy
import itertools
import math
from collections import UserDict
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from rankgym._core.progress import progress
from rankgym._core.threads import thread_count
from rankgym.controllers.files import is_built_in
from rankgym.controllers.outside_policies import as_model
from rankgym.controllers.rollout import objectives, on_observations, on_situations, play, predicting
from rankgym.envs.episodes import Episode, dev_episodes, distinct_episodes
from rankgym.envs.options import EnvOptions
from rankgym.envs.vector import unwrap
from rankgym.tasks.task import Task

Params = dict[str, Any]
Learn = TypeVar("Learn", bound=Callable[..., Any])
# Gives each policy's objective on each dev episode: (policies, episodes).
Scorer = Callable[[Sequence[Any], Task, EnvOptions, list[Episode]], np.ndarray]

# The episodes played by the end of each round.
_ROUNDS, _ROUNDS_IF_LONG = (2, 8, 32), (1, 3, 9)
_KEPT_SHARE, _FEWEST_KEPT = 0.3, 4
_CHUNK_CELLS, _CHUNK_MEMORY = 50_000_000, 4_000_000


def uses_settings(*names: str) -> Callable[[Learn], Learn]:
    """Declare the settings that a controller's `learn` depends on, so that tuning repeats it less.

    Args:
        *names: Candidates that agree on these share what was learned. There may be none.
    """

    def declare(learn: Learn) -> Learn:
        vars(learn)["uses_settings"] = names
        return learn

    return declare


def fit(blank: Any, task: Task, options: EnvOptions, seed: int) -> Any:
    """A copy of the controller `blank` that has learned, and whose settings are all chosen.

    Its own settings and its adapters' are tuned in turn, each with the others held.
    """
    known = task.with_only_law if blank.privileged else task.without_truth
    if not is_built_in(type(blank)):
        # A copy of its own, since PyTorch and `ufunc.at` write to read-only arrays too.
        known = copy.deepcopy(known.sealed)
    learner, given = _Learner(blank, known, seed), blank.params

    def left_open(candidate: Params) -> Params:
        return {name: value for name, value in candidate.items() if given.get(name) is None}

    rounds = [grid for grid in blank.adapter_candidates(known) if left_open(grid[0])]
    start = given | {name: value for grid in rounds for name, value in left_open(grid[0]).items()}
    if any(value is None for value in start.values()):
        learned = _OnDemand(lambda: learner.fitted(start).learned)
        own = blank.changed(params=start, learned=learned).candidates(known)
        rounds = [own, *rounds, own] if rounds else [own]
    best = start
    for grid in rounds:
        distinct = {_fingerprint(left_open(each)): best | left_open(each) for each in grid}
        candidates = [learner.fitted(params) for params in distinct.values()]
        best = candidates[successive_halving(candidates, task, options, _in_batches, seed)].params
    return learner.fitted(best)


class _Learner:
    """Runs `learn` once for each set of values of the settings that it uses."""

    def __init__(self, blank: Any, task: Task, seed: int) -> None:
        self.blank, self.task, self.seed, self.taught = blank, task, seed, dict[str, Any]()

    def fitted(self, params: Params) -> Any:
        used = getattr(self.blank.learn, "uses_settings", params)
        if (key := _fingerprint({name: params[name] for name in used})) not in self.taught:
            taught = self.blank.changed(params=params, rng=np.random.default_rng(self.seed))
            taught.learned = taught.learn(self.task)
            self.taught[key] = taught
        return self.taught[key].changed(params=params)


class _OnDemand(UserDict[str, Any]):
    """What a controller learns before it is tuned, which only some `candidates` ask for."""

    def __init__(self, learn: Callable[[], dict[str, Any]]) -> None:
        self.learn = learn

    @cached_property
    def data(self) -> dict[str, Any]:  # type: ignore[override]
        return self.learn()


def _in_batches(
    candidates: Sequence[Any], task: Task, options: EnvOptions, episodes: list[Episode]
) -> np.ndarray:
    """Scores together the candidates that differ only in settings that can play side by side."""
    batches: dict[tuple[int, str], list[int]] = {}
    for index, each in enumerate(candidates):
        others = {
            name: value for name, value in each.params.items() if name not in each.side_by_side
        }
        batches.setdefault((id(each.learned), _fingerprint(others)), []).append(index)
    scores = np.empty((len(candidates), len(episodes)))
    for batch in (batch for batch in batches.values() if len(batch) > 1):
        scores[batch] = side_by_side(
            [candidates[index] for index in batch], task, options, episodes
        )
    if lone := [batch[0] for batch in batches.values() if len(batch) == 1]:
        scores[lone] = one_by_one([candidates[index] for index in lone], task, options, episodes)
    return scores


def _fingerprint(params: Params) -> str:
    plain = {k: v.tolist() if isinstance(v, np.ndarray) else v for k, v in params.items()}
    return repr(sorted(plain.items()))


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
    return candidates[successive_halving(policies, inner.task, inner.options, one_by_one, seed)]


def successive_halving(
    policies: Sequence[Any], task: Task, options: EnvOptions, scorer: Scorer, seed: int
) -> int:
    """The index of the best policy. All play the same episodes; the leaders then play more."""
    rounds = _ROUNDS_IF_LONG if task.is_long else _ROUNDS
    episodes = dev_episodes(task, rounds[-1], seed)
    recorded = distinct_episodes(task, "dev", False, rounds[-1])
    options = replace(options, split="dev", reward="objective")
    alive, scores = np.arange(len(policies)), np.zeros((len(policies), len(episodes)))
    for start, stop in itertools.pairwise((0, *rounds)):
        if len(alive) > 1:
            candidates = [policies[index] for index in alive.tolist()]
            scores[alive, start:stop] = scorer(candidates, task, options, episodes[start:stop])
            # Resampled episodes steady the choice, but never outweigh the recorded ones.
            weights = np.where(np.arange(stop) < recorded, max(1, stop / recorded - 1), 1)
            kept = max(_FEWEST_KEPT, math.ceil(_KEPT_SHARE * len(alive)))
            alive = alive[np.argsort(-scores[alive, :stop] @ weights, kind="stable")[:kept]]
    return int(alive[0])


def one_by_one(
    policies: Sequence[Any], task: Task, options: EnvOptions, episodes: list[Episode]
) -> np.ndarray:
    def score(policy: Any) -> np.ndarray:
        def player(batch: list[int]) -> Any:
            if hasattr(policy, "blank_memory"):
                return on_situations(policy, np.tile(policy.blank_memory(), (len(batch), 1)), None)
            model = as_model(policy)
            return on_observations(predicting(model, True, len(batch)), alone=False)

        return objectives(task, "dev", episodes, play(task, options, episodes, player))

    return np.array([score(policy) for policy in progress(policies, "tuning", "setting")])


def side_by_side(
    policies: Sequence[Any], task: Task, options: EnvOptions, episodes: list[Episode]
) -> np.ndarray:
    """For policies that differ only in their `settings`, and so can share a batch."""

    def score(chunk: Sequence[Any]) -> np.ndarray:
        settings = np.concatenate([policy.settings for policy in chunk]).repeat(len(episodes))

        def player(batch: list[int]) -> Any:
            together = chunk[0].changed(settings=settings[batch].astype(chunk[0].settings.dtype))
            return on_situations(together, np.tile(together.blank_memory(), (len(batch), 1)), None)

        played = play(task, options, episodes * len(chunk), player)
        return objectives(task, "dev", episodes * len(chunk), played).reshape(len(chunk), -1)

    cells = sum(len(episode.rows) for episode in episodes) * task.problem.n_items
    memory = len(episodes) * len(policies[0].blank_memory())
    count = thread_count()
    size = min(math.ceil(len(policies) / count), _CHUNK_CELLS // cells, _CHUNK_MEMORY // memory)
    size = max(size, 1)
    chunks = [policies[first : first + size] for first in range(0, len(policies), size)]
    with ThreadPoolExecutor(count) as threads:
        parts = progress(threads.map(score, chunks), "tuning", "batch", len(chunks))
        return np.vstack(list(parts))
