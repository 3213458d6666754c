"""What all controllers share: settings, memory, and turning a decision into an env's action."""

import copy
import os
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from rankgym.checks import check_count, check_known
from rankgym.compiled import compiled
from rankgym.controllers.files import write_controller
from rankgym.controllers.tuning import race, replay_in_one_batch, replay_one_by_one
from rankgym.envs.aids import PriceScale, encode_prices
from rankgym.envs.unwrap import unwrap
from rankgym.observations import Situation
from rankgym.problem import Problem
from rankgym.tasks.task import Task

Params = dict[str, Any]


class Lottery(NamedTuple):
    """A few rankings for each episode. The first is the one to play if there is no draw."""

    rankings: np.ndarray  # (batch, members, n)
    probabilities: np.ndarray  # (batch, members)


class Controller:
    """A policy that maps a batch of situations to rankings. A subclass writes `decide`.

    It may also list its settings in `defaults`, where None means "tune it", and write `candidates`,
    `learn` and `first_memory`.
    """

    defaults: ClassVar[Params] = {}
    # False where `decide` never reads the memory, so that `state` may be None in mid-episode.
    remembers: ClassVar[bool] = True
    # True where `decide` leaves in `memory[:, :m]` the prices behind its decision.
    priced: ClassVar[bool] = False
    # True where the decision is always the best ranking at those prices.
    plays_prices: ClassVar[bool] = False
    # True where `decide` reads its settings from the memory: candidates then race in one batch.
    settings_in_memory: ClassVar[bool] = False

    def __init__(self, env: Any, seed: int = 0, **params: Any) -> None:
        check_known(f"setting of {type(self).__name__}:", params, self.defaults)
        check_count("seed", seed, least=0)
        env = unwrap(env)
        self.problem: Problem = env.problem
        self.rng = np.random.default_rng(seed)
        self.params = self.defaults | {k: v for k, v in params.items() if v is not None}
        self._adopt_actions(env)
        self.check_params()
        self.learned = self.learn(env.task)
        if None in self.params.values():
            self.params = self._tuned(env.task, seed)

    @classmethod
    def restore(cls, problem: Problem, params: Params, learned: dict[str, np.ndarray]) -> Self:
        """A controller from its stored parts, with no env. It gives `scores` actions."""
        controller = cls.__new__(cls)
        controller.problem, controller.params, controller.learned = problem, params, learned
        controller.action, controller.rng = "scores", np.random.default_rng(0)
        controller.check_params()
        return controller

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the tuned controller to a file, for `rankgym.load_controller`."""
        write_controller(Path(path), self, {}, {})

    @cached_property
    def _memory_size(self) -> int:
        return len(self.first_memory())

    def check_params(self) -> None:
        """Raise ValueError for settings that make no sense."""

    def learn(self, task: Task) -> dict[str, np.ndarray]:
        """The arrays to keep from the train and dev splits; they become `self.learned`."""
        return {}

    def candidates(self, task: Task) -> list[Params]:
        """The values to try on the dev split, for the settings that are None."""
        raise NotImplementedError(f"{type(self).__name__} has settings to tune but no candidates")

    def first_memory(self) -> np.ndarray:
        """The memory of one episode before its first step."""
        return np.zeros(self.problem.n_constraints)

    def decide(self, situation: Situation, memory: np.ndarray) -> np.ndarray | Lottery:
        """Rankings `(batch, n)` or a Lottery. Updates `memory`, a row for each episode."""
        raise NotImplementedError

    def predict(
        self,
        observation: np.ndarray,
        state: np.ndarray | None = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = False,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The action for one observation or a batch, and the `state` to pass in next time.

        `episode_start` is ignored: the observation itself shows when an episode starts.
        """
        observation = np.asarray(observation)
        situation, fresh = self.problem.unpack_batch(observation)
        count = len(situation.step)
        if fresh == count or (state is None and not self.remembers):
            memory = self.first_memory()[None].repeat(count, axis=0)
        elif state is None:
            raise ValueError("state is None in mid-episode; pass the state that predict returned")
        else:
            memory = np.array(state, float, order="C")
            if memory.shape != (count, self._memory_size):
                raise ValueError("this state is not from this controller, on a batch of this size")
            if fresh:
                memory[situation.step == 0] = self.first_memory()
        action = self._action(self._decide(situation, memory, deterministic), memory, deterministic)
        return (action if observation.ndim == 2 else action[0]), memory

    def _decide(
        self, situation: Situation, memory: np.ndarray, deterministic: bool
    ) -> np.ndarray | Lottery:
        return self.decide(situation, memory)

    def for_env(self, env: Any) -> Self:
        """This controller, giving the actions of another env. Only the cost may differ there."""
        mine, theirs = self.problem, unwrap(env).problem
        for part in (
            "horizon",
            "items",
            "weights",
            "targets",
            "utility_weights",
            "exposure_weights",
            "normalised",
            "impact",
        ):
            if not _alike(getattr(mine, part), getattr(theirs, part)):
                raise ValueError(f"this policy was made for other settings than the env's: {part}")
        other = copy.copy(self)
        other.problem = mine.with_flags(theirs.has_unavailable)
        other._adopt_actions(unwrap(env))
        return other

    def _adopt_actions(self, env: Any) -> None:
        if env.options.residual or env.options.pacing == "only":
            raise ValueError("controllers need an env without residual=True or pacing='only'")
        self.action: str = env.options.action
        self._price_scale: PriceScale = env.dynamics.game.price_scale

    def _action(
        self, decision: np.ndarray | Lottery, memory: np.ndarray, deterministic: bool
    ) -> np.ndarray:
        if self.action == "prices":
            if not self.plays_prices:
                raise ValueError(
                    f"{type(self).__name__} does not rank by prices alone; "
                    "use action='scores', 'ranking' or 'matrix'"
                )
            return encode_prices(self._price_scale, memory[:, : self.problem.n_constraints])
        if self.action == "matrix":
            if not isinstance(decision, Lottery):
                decision = Lottery(decision[:, None], np.ones((len(decision), 1)))
            return _as_matrices(decision)
        if isinstance(decision, Lottery):
            rankings, chances = decision
            draws = np.zeros(len(chances)) if deterministic else self.rng.random(len(chances))
            decision = _draw(rankings, chances, draws)
        if self.action == "ranking":
            return decision
        scores = np.empty(decision.shape, np.float32)
        _write_scores(decision, scores)
        return scores

    def _tuned(self, task: Task, seed: int) -> Params:
        given = {name: value for name, value in self.params.items() if value is not None}
        merged = [self.params | candidate | given for candidate in self.candidates(task)]
        candidates = list({repr(candidate): candidate for candidate in merged}.values())

        def variant(params: Params) -> Controller:
            other = copy.copy(self)
            other.params, other.rng = params, np.random.default_rng(seed)
            other.action = "matrix" if self.action == "matrix" else "ranking"
            return other

        replay = replay_in_one_batch if self.settings_in_memory else replay_one_by_one
        return candidates[race([variant(params) for params in candidates], task, replay, seed)]


def _alike(mine: Any, theirs: Any) -> bool:
    if isinstance(mine, np.ndarray):
        return mine is theirs or (mine.shape == theirs.shape and np.allclose(mine, theirs, 1e-9, 0))
    return mine == theirs or None in (mine, theirs)


def _as_matrices(lottery: Lottery) -> np.ndarray:
    count, _, size = lottery.rankings.shape
    matrices = np.zeros((count, size, size))
    episodes, positions = np.arange(count)[:, None], np.arange(size)
    for rankings, chances in zip(
        lottery.rankings.swapaxes(0, 1), lottery.probabilities.T, strict=True
    ):
        matrices[episodes, rankings, positions] += chances[:, None]
    return np.minimum(matrices, 1.0, out=matrices)


@compiled
def _draw(rankings: np.ndarray, chances: np.ndarray, draws: np.ndarray) -> np.ndarray:
    drawn = np.empty((len(rankings), rankings.shape[2]), np.int64)
    for row in range(len(rankings)):
        chosen, passed = 0, 0.0
        for member in range(rankings.shape[1]):
            if chances[row, member] > 0 and passed <= draws[row]:
                chosen = member
            passed += chances[row, member] if chances[row, member] >= 0 else np.inf
        if not abs(passed - 1) < 1e-6:
            raise ValueError("decide returned a lottery whose probabilities are not a distribution")
        for position in range(rankings.shape[2]):
            drawn[row, position] = rankings[row, chosen, position]
    return drawn


@compiled
def _write_scores(rankings: np.ndarray, scores: np.ndarray) -> None:
    count, size = rankings.shape
    for row in range(count):
        for item in range(size):
            scores[row, item] = 2.0
        for position in range(size):
            item = rankings[row, position]
            if not 0 <= item < size or scores[row, item] != 2.0:
                raise ValueError("decide returned a ranking that is not a permutation")
            scores[row, item] = 1 - position * (2 / size)
