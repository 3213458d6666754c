"""Learning aids: other terms for an env's actions, and more in its observations.

The dynamics take rankings, sort keys, lotteries and real prices, and show the situation. `Aids`
wraps them, and is the one place that knows `max_price`, `price_scale`, `residual`, `pacing`,
`correction`, and the observations "features" and "tokens".
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from gymnasium import spaces

from rankgym._core.jit import compiled, fixed_to, inlined, kernel_input, record, unlocked
from rankgym.envs import stepping
from rankgym.envs.correction import ClickCorrection, click_correction
from rankgym.envs.dynamics import Dynamics
from rankgym.envs.episodes import Episode
from rankgym.envs.features import (
    FEATURES,
    ITEM_FEATURES,
    LARGEST_FEATURE,
    Curves,
    Pacer,
    View,
    learn_curves,
)
from rankgym.envs.options import EnvOptions, Goals
from rankgym.envs.spaces import observation_space
from rankgym.envs.state import World
from rankgym.envs.tokens import Tokenizer, Tokens
from rankgym.observations import pack
from rankgym.problem import Problem
from rankgym.situation import Part, Situation, share_done, target_size
from rankgym.solvers.objective import ProblemSpec
from rankgym.tasks.constraints import per_constraint
from rankgym.tasks.task import Task

_LOG_RANGE, _PACE_LIMIT = 10.0, 4.0
_AFTER_FEATURES = ("period", "present", "churn", "visit_step", "wear")
_CURVES: WeakKeyDictionary[Task, Curves] = WeakKeyDictionary()


def with_aids(task: Task, options: EnvOptions, count: int) -> "Aids":
    """The dynamics of `count` envs, behind the aids that `options` ask for, if any."""
    with_memory = {"features": _Features, "tokens": _Tokens}
    return with_memory.get(options.observation, Aids)(task, options, count)


class Aids:
    """Plays an env's actions on its `dynamics`, and gives its observations."""

    def __init__(self, task: Task, options: EnvOptions, count: int) -> None:
        self.task, self.options, self.dynamics = task, options, Dynamics(task, options, count)
        self.price_scale = record(_price_scale(task, options))
        # Under `residual`, a sort key is the relevance plus this times the action.
        self.reach = 4 * task.score_scales[1] if options.residual else 0.0
        # Whether the env shows the dynamics' own flat observation, as it is.
        self.shows_flat = options.observation == "flat" and not options.pacing
        self.correction = click_correction(task.problem) if options.correction else None
        if self.correction:
            self.clicks_so_far = np.tile(self.correction.first_memory(), (count, 1))

    def start(
        self, episodes: Sequence[Episode], envs: np.ndarray, goals: Goals | None = None
    ) -> None:
        """See `Dynamics.start`."""
        self.dynamics.start(episodes, envs, goals)
        if self.correction:
            self.clicks_so_far[envs] = 0.0
            self._correct(self.correction, is_news=False)

    def step(self, actions: Any, batch: tuple[int, ...]) -> None:
        """Play the env's `actions`, whose leading shape `batch` is `(count,)`, or `()` for one."""
        dynamics, form = self.dynamics, self.options.action
        actions = dynamics.checked(actions, batch, form)
        if form == "prices" and self.correction:
            decode_prices(
                self.price_scale, kernel_input(actions), prices := 0 * dynamics.world.prices
            )
            self._play(prices, form)
        elif form == "prices":
            dynamics.play(_play_price_actions, self.price_scale, kernel_input(actions), split=True)
        elif form == "scores" and self.reach:
            relevance = dynamics.world.observations[:, : actions.shape[1]]
            self._play(relevance + self.reach * actions.astype(float), form)
        else:
            self._play(actions, form)

    def _play(self, actions: np.ndarray, form: str) -> None:
        """`Dynamics.step`. Under the correction, prices go with the corrected estimate."""
        if not self.correction:
            self.dynamics.step(actions, form)
            return
        world = self.dynamics.world
        if form == "prices":
            rankings = self.task.problem.best_ranking(world.situation, actions)
            world.prices[:], actions, form = actions, rankings, "ranking"
        self.dynamics.step(actions, form)
        self._correct(self.correction, is_news=True)

    def _correct(self, correction: ClickCorrection, is_news: bool) -> None:
        """Correct the situation that the world has just shown. Its clicks count once."""
        world = self.dynamics.world
        correction.correct(world.situation, self.clicks_so_far, is_news)
        pack(world.spec, world.situation, world.observations, 0, len(world.steps))

    def shortcut(self, example: np.ndarray) -> Callable[[np.ndarray], None] | None:
        """A quicker `step` for batches of just the `example`'s type and shape, if there is one."""
        world, form = self.dynamics.world, self.options.action
        if self.correction or self.options.observation in ("features", "tokens"):
            return None
        if form == "prices":
            kernel = fixed_to(_play_price_actions, world, self.price_scale, example.astype(float))
            play = self.dynamics.bound(kernel, self.price_scale)
            return lambda actions: play(actions.astype(float))
        if self.reach:
            return None
        return self.dynamics.bound(fixed_to(stepping.KERNELS[form], world, example))

    def observations(self) -> Any:
        """A batch of the env's observations, which shares no memory with the world."""
        observations, world = self.dynamics.observations(), self.dynamics.world
        if not self.options.pacing:
            return observations
        so_far = world.situation, world.accounts.exposure
        return with_pace(observations, self.task.problem, self.options.pacing, *so_far)

    def observation_space(self) -> spaces.Box | spaces.Dict:
        """That of one env's observations."""
        problem = self.task.problem
        space = observation_space(self.task, self.options.observation, self.options.correction)
        if not self.options.pacing:
            return space
        limit = np.full(problem.n_constraints, _PACE_LIMIT, np.float32)
        if isinstance(space, spaces.Dict):
            return spaces.Dict({**space.spaces, "pace": spaces.Box(-limit, limit)})
        shown = _shown_with_pace(problem, self.options.pacing)
        return spaces.Box(np.append(space.low[shown], -limit), np.append(space.high[shown], limit))


class _Features(Aids):
    """For `observation="features"`, which remember what each episode's past actions brought."""

    def __init__(self, task: Task, options: EnvOptions, count: int) -> None:
        super().__init__(task, options, count)
        if task not in _CURVES:
            _CURVES[task] = learn_curves(task.without_truth)
        self.pacer = Pacer(_CURVES[task], by_item=options.action == "scores")
        self.memory = np.zeros((count, self.pacer.memory_size))
        self._seen: tuple[View, np.ndarray] | None = None

    def start(
        self, episodes: Sequence[Episode], envs: np.ndarray, goals: Goals | None = None
    ) -> None:
        super().start(episodes, envs, goals)
        self._seen = None

    def step(self, actions: Any, batch: tuple[int, ...]) -> None:
        dynamics, (view, memory) = self.dynamics, self._look()
        actions, memory = dynamics.checked(actions, batch, self.options.action), memory.copy()
        world = dynamics.world
        prices, keys = self.pacer.apply(world.spec, world.situation, memory, view, actions)
        self._play(prices if keys is None else keys, self.options.action)
        self.memory, self._seen = memory, None

    def observations(self) -> np.ndarray:
        situation, count = self.dynamics.world.situation, len(self.memory)
        parts = [getattr(situation, part.name) for part in self._tail]
        parts = [each.reshape(count, -1) for each in (self._look()[0].features, *parts)]
        return np.concatenate(parts, axis=1, dtype=np.float32, casting="unsafe")

    def observation_space(self) -> spaces.Box:
        problem = self.task.problem
        size = problem.n_constraints * len(FEATURES)
        size = problem.n_items * len(ITEM_FEATURES) if self.pacer.by_item else size
        parts = [Part("features", size, -LARGEST_FEATURE, LARGEST_FEATURE), *self._tail]
        _, sizes, *bounds = zip(*parts, strict=True)
        low, high = np.repeat(np.array(bounds, np.float32), sizes, axis=1)
        return spaces.Box(low, high)

    @property
    def _tail(self) -> list[Part]:
        """After the features come the parts that show a season, or how the world reacts."""
        return [part for part in self.task.problem.layout.extras if part.name in _AFTER_FEATURES]

    def _look(self) -> tuple[View, np.ndarray]:
        """The features, and the memory with this request noted. Asking again changes nothing."""
        if self._seen is None:
            world = self.dynamics.world
            memory = np.where(world.situation.step[:, None] > 0, self.memory, 0.0)
            self._seen = self.pacer.look(world.spec, world.situation, memory), memory
        return self._seen


class _Tokens(Aids):
    """For `observation="tokens"`, which remember the episode's observations so far."""

    def __init__(self, task: Task, options: EnvOptions, count: int) -> None:
        super().__init__(task, options, count)
        self.tokenizer = Tokenizer(task.problem.layout)
        self.memory = np.zeros((count, self.tokenizer.memory_size))

    def step(self, actions: Any, batch: tuple[int, ...]) -> None:
        _, memory = self._seen
        super().step(actions, batch)
        self.memory = memory
        del self._seen

    def start(
        self, episodes: Sequence[Episode], envs: np.ndarray, goals: Goals | None = None
    ) -> None:
        super().start(episodes, envs, goals)
        vars(self).pop("_seen", None)

    def observations(self) -> dict[str, np.ndarray]:
        return {name: values.copy() for name, values in self._seen[0]._asdict().items()}

    def observation_space(self) -> spaces.Dict:
        return self.tokenizer.space()

    @cached_property
    def _seen(self) -> tuple[Tokens, np.ndarray]:
        """The tokens, and the memory with this request noted."""
        memory = self.memory.copy()
        return self.tokenizer.look(self.dynamics.world.situation, memory), memory


class PriceScale(NamedTuple):
    """Actions from -1 to 1 span `[0, ceiling]` evenly, or a tenth to ten times `centre`."""

    centre: np.ndarray  # (m,)
    ceiling: np.ndarray  # (m,)
    logarithmic: bool


def _price_scale(task: Task, options: EnvOptions) -> PriceScale:
    problem = task.problem
    ceiling = per_constraint("max_price", options.max_price, problem.names)
    ceiling = np.where(np.isnan(ceiling), problem.cost, ceiling)
    if (ceiling < 0).any():
        raise ValueError("max_price must not be negative")
    if options.price_scale == "linear":
        return PriceScale(ceiling / 2, ceiling, False)
    centre = np.maximum(task.train_plan.prices, 0.1 * task.price_unit)  # No factor could lift 0.
    return PriceScale(np.minimum(centre, ceiling), ceiling, True)


@inlined
def decode_prices(scale: PriceScale, actions: np.ndarray, prices: np.ndarray) -> None:
    """Write the `prices` that a batch of `actions` stands for."""
    for row in range(len(actions)):
        for j in range(actions.shape[1]):
            action = min(max(actions[row, j], -1.0), 1.0)
            factor = _LOG_RANGE**action if scale.logarithmic else action + 1
            prices[row, j] = min(scale.centre[j] * factor, scale.ceiling[j])


def encode_prices(scale: PriceScale, prices: np.ndarray) -> np.ndarray:
    """The actions that come closest to `prices`."""
    factor = np.divide(prices, scale.centre, out=np.zeros_like(prices), where=scale.centre > 0)
    if scale.logarithmic:
        factor = 1 + np.emath.logn(_LOG_RANGE, np.maximum(factor, 1e-9))
    return np.clip(factor - 1, -1, 1).astype(np.float32)


@unlocked
def _play_price_actions(world: World, scale: PriceScale, actions: np.ndarray) -> None:
    if stepping.holds_nan(world, actions):
        raise ValueError("the action's prices hold NaN")
    decode_prices(scale, actions[world.first : world.stop], world.prices[world.first : world.stop])
    stepping.play_best_rankings(world)


def with_pace(
    observations: Any,
    problem: Problem,
    pacing: bool | str,
    situation: Situation,
    exposure: np.ndarray,
) -> Any:
    """A batch of `observations` as an env with this `pacing` shows them."""
    pace = np.empty(exposure.shape, np.float32)
    _write_pace(problem.spec, situation, exposure, pace)
    if isinstance(observations, dict):
        return observations | {"pace": pace}
    return np.concatenate([observations[:, _shown_with_pace(problem, pacing)], pace], axis=1)


def _shown_with_pace(problem: Problem, pacing: bool | str) -> slice:
    places = problem.flat.places
    only = slice(places["progress"].start, places["elapsed"].stop)
    return only if pacing == "only" else slice(None)


@compiled
def _write_pace(
    spec: ProblemSpec, situation: Situation, exposure: np.ndarray, pace: np.ndarray
) -> None:
    """How much faster than an even pace each constraint must go from here: 0 is on course."""
    for row in range(len(pace)):
        share_left = max(1 - share_done(spec, situation, row, 0.0), 1 / spec.horizon)
        for j in range(pace.shape[1]):
            target = situation.targets[row, j]
            extra = (target - exposure[row, j]) / share_left
            extra -= target if spec.shares[j] == 0 else 0.0
            pace[row, j] = min(max(extra / target_size(spec, j, target), -_PACE_LIMIT), _PACE_LIMIT)
