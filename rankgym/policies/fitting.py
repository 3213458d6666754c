"""Fitting a controller to a task: what it learns, and the settings that were left to tune."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from rankgym.policies.tuning import one_by_one, race, side_by_side
from rankgym.tasks.task import Task
from rankgym.world.episodes import Episode
from rankgym.world.options import Options

Params = dict[str, Any]


def fit(blank: Any, task: Task, options: Options, seed: int) -> Any:
    """A copy of the controller `blank` that has learned, and whose settings are all chosen.

    Its own settings and its adapters' are tuned in turn, each with the others held.
    """
    learner, given = _Learner(blank, task.without_truth, seed), blank.params

    def left_open(candidate: Params) -> Params:
        return {name: value for name, value in candidate.items() if given.get(name) is None}

    rounds = [grid for grid in blank.adapter_candidates(task.without_truth) if left_open(grid[0])]
    start = given | {name: value for grid in rounds for name, value in left_open(grid[0]).items()}
    if any(value is None for value in start.values()):
        own = learner.before_tuning(start).candidates(task.without_truth)
        rounds = [own, *rounds, own] if rounds else [own]
    best = start
    for grid in rounds:
        distinct = {_fingerprint(left_open(each)): best | left_open(each) for each in grid}
        runners = [learner.fitted(params) for params in distinct.values()]
        best = runners[race(runners, task, options, _in_batches, seed)].params
    return learner.fitted(best)


def _in_batches(
    runners: Sequence[Any], task: Task, options: Options, episodes: list[Episode]
) -> np.ndarray:
    """A heat in which runners that can share a batch do so, and the rest play one by one."""
    scores, left, lone = np.empty((len(runners), len(episodes))), list(range(len(runners))), []
    while left:
        batch = [index for index in left if runners[left[0]].shares_a_batch_with([runners[index]])]
        if len(batch) > 1:
            scores[batch] = side_by_side([runners[i] for i in batch], task, options, episodes)
            left = [index for index in left if index not in batch]
        else:
            lone.append(left.pop(0))
    if lone:
        scores[lone] = one_by_one([runners[index] for index in lone], task, options, episodes)
    return scores


class _Untuned(BaseException):
    """`learn` asked for a setting that has no value yet."""


class _WatchedParams(Mapping[str, Any]):
    """Settings that note which of them are read."""

    def __init__(self, params: Params, final: bool) -> None:
        self.params, self.final, self.read = params, final, set[str]()

    def __getitem__(self, name: str) -> Any:
        if self.params[name] is None and not self.final:
            raise _Untuned
        self.read.add(name)
        return self.params[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.params)

    def __len__(self) -> int:
        return len(self.params)


class _Learner:
    """Runs `learn` once for each set of values of the settings that it reads."""

    def __init__(self, blank: Any, task: Task, seed: int) -> None:
        self.blank, self.task, self.seed = blank, task, seed
        self.taught: list[tuple[Params, Any]] = []

    def before_tuning(self, params: Params) -> Any:
        try:
            return self.fitted(params, final=False)
        except _Untuned:
            return self.blank

    def fitted(self, params: Params, final: bool = True) -> Any:
        for used, taught in self.taught:
            if _fingerprint({name: params.get(name) for name in used}) == _fingerprint(used):
                return taught.changed(params=params)
        watched = _WatchedParams(params, final)
        taught = self.blank.changed(params=watched, rng=np.random.default_rng(self.seed))
        taught.learned = taught.learn(self.task)
        self.taught.append(({name: params[name] for name in watched.read}, taught))
        return taught.changed(params=params)


def _fingerprint(params: Params) -> str:
    plain = {k: v.tolist() if isinstance(v, np.ndarray) else v for k, v in params.items()}
    return repr(sorted(plain.items()))
