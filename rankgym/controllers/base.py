"""What all controllers share: settings, memory, and Stable-Baselines3's `predict`."""

import copy
import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from rankgym._core.checks import check_count, check_known, read_only
from rankgym.controllers import adapters
from rankgym.controllers.decisions import ActionForm, Adapter, Decision, as_action, ask
from rankgym.controllers.files import Stored, names_of, write_over_no_counts
from rankgym.controllers.tuning import Params, fit, uses_settings
from rankgym.envs.episodes import Episode
from rankgym.envs.optimum import Played
from rankgym.envs.options import EnvOptions
from rankgym.envs.vector import unwrap
from rankgym.problem import Observation, Problem, batch_size
from rankgym.situation import Situation, checked, guarded
from rankgym.tasks.task import Task


class Controller:
    """A policy that ranks by a rule. A subclass writes `decide`.

    It may also list its settings in `defaults`, where None means "tune it", and write
    `candidates`, `learn` and `first_memory`. With `remembers = False`, `predict` needs no state.

    Args:
        env: Gives the task to learn from and to tune on, and the form of the actions. Loading
            passes a file's contents in its place.
        seed: For tuning, and for any draws.
        **params: Its settings. Those left out take their default, or are tuned on the dev split.
    """

    defaults: ClassVar[Params] = {}
    remembers: ClassVar[bool] = True
    privileged: ClassVar[bool] = False  # Whether it is told the law of a world that reacts.
    # The settings whose candidates can play in one batch. See `TunedSideBySide`.
    side_by_side: ClassVar[tuple[str, ...]] = ()
    # Settings that have a default, but are tuned if they are given as "tune".
    tuned_on_request: ClassVar[tuple[str, ...]] = ()

    def __init__(self, env: Any, seed: int = 0, **params: Any) -> None:
        check_count("seed", seed, least=0)
        self.rng = np.random.default_rng(seed)
        self.problem: Problem
        self.learned: dict[str, Any] = {}
        if isinstance(env, Stored):
            self.problem, self.params, self.learned = env.problem, env.params, env.learned
            self.form = ActionForm()
            self._check_all_params()
            self.check_learned()
            return
        env = unwrap(env)
        self.problem, self.form = env.problem, _form_of(env)
        given = {name: value for name, value in params.items() if value is not None}
        defaults = self.defaults_for(env, given)
        check_known(f"setting of {type(self).__name__}:", params, defaults)
        to_tune = [name for name in self.tuned_on_request if str(given.get(name)) == "tune"]
        self.params = defaults | given | dict.fromkeys(to_tune)
        self._check_all_params()
        lotteries = "matrix" if self.form.name == "matrix" else "ranking"
        vars(self).update(vars(fit(self, env.task, EnvOptions(action=lotteries), seed)))

    # What a subclass may write.

    def decide(self, situation: Situation, memory: np.ndarray) -> Decision:
        """Rankings `(batch, n)`, `Prices` or a `Lottery`.

        Args:
            situation: A batch. Its arrays are reused, so keep what you need in `memory`. Only
                `relevance`, `exposure`, `targets` and `cost` may be written to.
            memory: A row for each episode, to update. It starts anew with each period.
        """
        raise NotImplementedError

    def first_memory(self) -> np.ndarray:
        """The memory before a period's first request."""
        return np.zeros(self.problem.n_constraints)

    @uses_settings()
    def learn(self, task: Task) -> dict[str, Any]:
        """What to keep of the `task`'s train and dev splits. It becomes `self.learned`.

        In tuning it runs for each candidate, unless `controllers.uses_settings` declares less.
        """
        return {}

    def candidates(self, task: Task) -> list[Params]:
        """The values to try on the `task`'s dev split, for the settings that are None."""
        raise NotImplementedError(f"{type(self).__name__} has settings to tune but no candidates")

    def check_params(self) -> None:
        """Raise ValueError for settings that make no sense."""

    def check_learned(self) -> None:
        """Raise ValueError if `self.learned`, which came from a file, does not fit the problem."""

    def at_full_traffic(self) -> Self:
        """A copy for a live ranker, if its task has a `sample_rate`.

        Totals stay as they are. There are more requests, and each gives less, so a subclass
        rescales whatever it has learned about a single one.
        """
        return self.changed(problem=self.problem.at_full_traffic())

    def defaults_for(self, env: Any, given: Params) -> Params:
        """Its settings on this `env`, with those for clicks and seasons that `given` calls for."""
        return adapters.adapter_defaults(env.problem, given) | self.defaults

    def adapter_candidates(self, task: Task) -> list[list[Params]]:
        """The grids on which its adapters are tuned for this `task`."""
        return adapters.adapter_candidates(task, self.params)

    def make_adapters(self) -> list[Adapter]:
        """What changes the situation before `decide` sees it."""
        return adapters.make_adapters(self.problem, self.params)

    # The policy protocol.

    def blank_memory(self) -> np.ndarray:
        """The memory before an episode: its own, then each adapter's."""
        return self._blank_memory

    def act(self, situation: Situation, memory: np.ndarray, deterministic: bool) -> Decision:
        """`decide`, after the changes for clicks and seasons.

        Args:
            situation: A batch. It may be changed.
            memory: A row for each episode, laid out as `blank_memory`. It is updated.
            deterministic: For a subclass that draws: whether to give its likeliest decision.
        """
        if not self.adapters:
            return self.decide(situation, memory)
        situation = self.checked(situation, memory, len(self._blank_memory))
        own, *others = parts = [memory[:, place].copy() for place in self.memory_places]
        own[situation.step == 0] = self._blank_memory[: own.shape[1]]
        for adapter, part in zip(self.adapters, others, strict=True):
            adapter.adapt(self.problem.spec, situation, part)
        decision = self.decide(situation, own)
        np.concatenate(parts, axis=1, out=memory)
        return decision

    def checked(self, situation: Situation, memory: np.ndarray, size: int = -1) -> Situation:
        """The `situation` as compiled code may take it. Raises ValueError if it does not fit.

        Args:
            situation: A batch, or what `problem.unpack` gave.
            memory: It must be a float array with a row for each episode.
            size: The length of those rows, if not that of `first_memory`.
        """
        situation = checked(situation, self._sizes)
        shape = len(situation.step), self._own_size if size < 0 else size
        if (
            getattr(memory, "shape", None) != shape
            or memory.dtype != float
            or not memory.flags.carray
        ):
            raise ValueError(f"memory must be a writable, C-ordered float array of shape {shape}")
        return situation

    # For users.

    def predict(
        self,
        observation: Observation,
        state: np.ndarray | None = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = False,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The action, and the `state` to pass in next time.

        Args:
            observation: One or a batch; flat or a dict.
            state: What the last call returned; None at the start of an episode.
            episode_start: Ignored: the observation itself shows when an episode starts.
            deterministic: Whether to play a lottery's best member in place of a draw.
        """
        lone = type(observation) is np.ndarray and observation.ndim == 1
        batch = 0 if lone else batch_size(observation)
        count, problem, blank = batch or 1, self.problem, self._blank_memory
        # Taken out while in use, so that threads never share one.
        situation, shown = spare = self._spare.pop(count, None) or self._new_situation(count)
        fresh = problem.read(observation, situation)
        if fresh == count or (state is None and not (self.remembers or self.adapters)):
            memory = blank[None].repeat(count, axis=0)
        elif state is None:
            raise ValueError("state is None in mid-episode; pass the state that predict returned")
        else:
            memory = np.array(state, float, order="C")
            if memory.shape != (count, len(blank)):
                raise ValueError("this state is not from this controller, on a batch of this size")
            if fresh:
                memory[(situation.step == 0) & (situation.period == 0)] = blank
        decision = ask(self, shown, memory, deterministic)
        rng = None if deterministic else self.rng
        action = as_action(decision, self.form, problem.spec, situation, rng)
        self._spare[count] = spare
        return (action if batch else action[0]), memory

    def save(self, path: str | os.PathLike[str], force: bool = False) -> None:
        """Write the controller for `rankgym.load_controller`.

        Args:
            path: The file. One that holds a live ranker's counts is refused.
            force: Replace even such a file.
        """
        write_over_no_counts(Path(path), self.stored(), force=force)

    def stored(self) -> Stored:
        """All that a file must hold of it."""
        return Stored(names_of(type(self)), self.problem, self.params, self.learned, {})

    def for_env(self, env: Any) -> Self:
        """This controller, giving the actions of another `env` on the same problem."""
        env = unwrap(env)
        return self.on(env).changed(form=_form_of(env))

    def on(self, env: Any) -> Self:
        """This controller for the situations of a bare `env`, whose problem must match its own."""
        return self.changed(problem=as_seen_in(self.problem, env.problem))

    def with_problem(self, problem: Problem) -> Self:
        """This controller on a `problem` of other goals or more slots, with the same memory."""
        kept = {
            name: getattr(self, name) for name in ("adapters", "memory_places", "_blank_memory")
        }
        return self if problem is self.problem else self.changed(problem=problem, **kept)

    def changed(self, **attributes: Any) -> Self:
        """A copy with other `attributes`, which has forgotten what it derived from the old ones."""
        other = copy.copy(self)
        for name in vars(self):
            if isinstance(getattr(type(self), name, None), cached_property):
                vars(other).pop(name, None)
        vars(other).update(attributes)
        return other

    @cached_property
    def adapters(self) -> list[Adapter]:
        """What `make_adapters` gave."""
        return self.make_adapters()

    @cached_property
    def memory_places(self) -> list[slice]:
        """Where its own memory and each adapter's stand in `blank_memory`."""
        sizes = [len(memory) for memory in self._first_memories()]
        return [slice(end - size, end) for size, end in zip(sizes, np.cumsum(sizes), strict=True)]

    @cached_property
    def _blank_memory(self) -> np.ndarray:
        return read_only(np.concatenate(self._first_memories(), dtype=float))

    def _first_memories(self) -> list[np.ndarray]:
        own = np.asarray(self.first_memory())
        if own.ndim != 1 or own.dtype.kind not in "biuf":
            raise ValueError(
                f"first_memory must give one row of numbers, not the shape {own.shape}"
            )
        return [own, *(adapter.first_memory() for adapter in self.adapters)]

    @cached_property
    def _own_size(self) -> int:
        return int(self.memory_places[0].stop)

    @cached_property
    def _sizes(self) -> tuple[int, int]:
        return self.problem.n_items, self.problem.n_constraints

    @cached_property
    def _spare(self) -> dict[int, tuple[Situation, Situation]]:
        return {}

    def _new_situation(self, count: int) -> tuple[Situation, Situation]:
        """One to decode observations into, and the same as `decide` gets it."""
        situation = self.problem.layout.blank(count)
        return situation, guarded(situation)

    def __getstate__(self) -> dict[str, Any]:
        # Copies of a situation's two forms would no longer share their arrays.
        return {name: value for name, value in vars(self).items() if name != "_spare"}

    def _check_all_params(self) -> None:
        adapters.check_adapter_params(
            {k: v for k, v in self.params.items() if k not in self.defaults}
        )
        self.check_params()


class TunedSideBySide(Controller):
    """A controller whose candidates are tuned in one batch, each on episodes of its own.

    It decides by `settings`: an array with one entry, which holds those named in `side_by_side`.
    The tuner puts an entry for each episode in its place.
    """

    @cached_property
    def settings(self) -> np.ndarray:
        raise NotImplementedError


def _form_of(env: Any) -> ActionForm:
    if env.options != env.options.for_controllers():
        raise ValueError(
            "controllers need an env without residual, correction, pacing='only', or an "
            "observation of features or tokens"
        )
    return ActionForm(env.options.action, env.aids.price_scale)


class Hindsight(Controller):
    """`evaluate` asks for its `results`. Its `predict` follows the single env it was made with."""

    remembers = False

    def __init__(self, env: Any, seed: int = 0, **params: Any) -> None:
        self.env = unwrap(env)
        super().__init__(env, seed, **params)

    def defaults_for(self, env: Any, given: Params) -> Params:
        return {}

    def stored(self) -> Any:
        raise ValueError(f"{type(self).__name__} needs the episode's data, so it cannot be saved")

    def results(
        self, task: Task, options: EnvOptions, episodes: Sequence[Episode], traced: int
    ) -> list[Played]:
        """What it makes of the `episodes`, with a trace of the first `traced`."""
        raise NotImplementedError

    def running_step(self, situation: Situation) -> int:
        """The steps done in the env's running episode, which `situation` must show."""
        world = self.env.dynamics.world
        shown = world.situation
        lone = len(shown.step) == len(situation.step) == 1
        same = lone and shown.step[0] == situation.step[0] and not world.over[0]
        if not same or not np.array_equal(shown.relevance, situation.relevance):
            raise ValueError(
                f"{type(self).__name__} only follows the single env it was made with; "
                "use rankgym.evaluate for any other"
            )
        return int(world.steps[0])


def per_real_request(controller: Controller, *by_request: str) -> dict[str, Any]:
    """What it learned from a sample, with its traffic and its entries `by_request` rescaled."""
    rate, learned = controller.problem.sample_rate, controller.learned
    scaled = {name: learned[name] * rate for name in by_request}
    return learned | scaled | {"usual_requests": learned["usual_requests"] / rate}


def runs_alone(factory: Any) -> bool:
    """Whether a `factory`'s controllers need no more than a real service could tell them."""
    in_hindsight = isinstance(factory, type) and issubclass(factory, Hindsight)
    return not in_hindsight and not getattr(factory, "privileged", False)


def as_seen_in(mine: Problem, theirs: Problem) -> Problem:
    """The policy's problem, with observations shaped as in the env's. Only the cost may differ.

    On candidate lists so may the catalogue and the traffic, as they do between two logs.
    """
    if mine is theirs:
        return mine
    if part := difference(mine, theirs):
        raise ValueError(f"this policy was made for other settings than the env's: {part}")
    if not mine.listed:
        return mine.with_flags(theirs.has_unavailable)
    kept = {name: getattr(mine, name) for name in ("cost", "horizon", "traffic")}
    return replace(theirs, **kept)


def difference(mine: Problem, theirs: Problem) -> str | None:
    """The first setting that makes them different problems, if any."""
    settings = ["listed", "calendar", "normalised", "impact", "clicks", "season"]
    settings += ["churn", "fatigue", "sample_rate"]
    settings += ["names"] if mine.listed else []
    settings += [] if mine.calendar else ["horizon"]
    pairs = {"targets": (mine.targets, theirs.targets)}
    pairs["shares"] = mine.spec.shares, theirs.spec.shares
    shortest = min(mine.n_items, theirs.n_items) if mine.listed else None
    for name in ("utility_weights", "exposure_weights"):
        pairs[name] = getattr(mine, name)[:shortest], getattr(theirs, name)[:shortest]
    if not mine.listed:
        pairs["weights"] = _table(mine), _table(theirs)
    for name, (left, right) in pairs.items():
        if left.shape != right.shape or not np.allclose(left, right, rtol=1e-9, atol=0):
            return name
    named = mine.items is not None and theirs.items is not None
    if named and not mine.listed and tuple(mine.items or ()) != tuple(theirs.items or ()):
        return "items"
    return next((name for name in settings if getattr(mine, name) != getattr(theirs, name)), None)


def _table(problem: Problem) -> np.ndarray:
    return np.stack([problem.layout.groups, problem.layout.weights])
