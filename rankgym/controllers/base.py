"""What all controllers share: settings, tuning, memory, and Stable-Baselines3's `predict`."""

import copy
import os
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from rankgym.checks import check_count, check_known
from rankgym.controllers.actions import Lottery, as_action
from rankgym.controllers.files import write_controller
from rankgym.controllers.tuning import race, replay_in_one_batch, replay_one_by_one
from rankgym.envs.aids import PriceScale, encode_prices
from rankgym.envs.unwrap import unwrap
from rankgym.observations import Situation
from rankgym.problem import Problem
from rankgym.tasks.task import Task

Params = dict[str, Any]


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
        if part := mine.difference_from(theirs):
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
        return as_action(decision, self.action, None if deterministic else self.rng)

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
