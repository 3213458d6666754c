"""Playing whole episodes with a policy, side by side."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rankgym._core.progress import progress
from rankgym.controllers.decisions import ActionForm, Policy, as_action, ask
from rankgym.envs.aids import Aids, with_aids
from rankgym.envs.dynamics import pick
from rankgym.envs.episodes import Episode
from rankgym.envs.optimum import Played
from rankgym.envs.options import EnvOptions, Goals
from rankgym.envs.state import UTILITY
from rankgym.tasks.task import Task

# Plays one step of a batch, and returns the prices behind it, if any.
Stepper = Callable[[Aids], np.ndarray | None]
# Gives the stepper for a batch, from the indices of its episodes.
Player = Callable[[list[int]], Stepper]

_BATCH_CELLS = 4_000_000
_LENGTH_RATIO = 1.5


def play(
    task: Task,
    options: EnvOptions,
    episodes: Sequence[Episode],
    player: Player,
    traced: int = 0,
    most: int | None = None,
    goals: Goals | None = None,
) -> list[Played]:
    """Play the `episodes`, at `most` so many at a time, with a trace of the first `traced`."""
    problem, lengths = task.problem, [len(episode.rows) for episode in episodes]
    width = problem.n_items**2 if options.action == "matrix" else problem.flat.size
    most = most or max(1, _BATCH_CELLS // max(width, *lengths))

    def kind(index: int) -> tuple[bool, int]:
        """A batch lasts as long as its longest episode, so like lengths go together."""
        return index >= traced, int(math.log(lengths[index], _LENGTH_RATIO))

    played: dict[int, Played] = {}
    for _, alike in itertools.groupby(sorted(range(len(episodes)), key=kind), kind):
        while batch := list(itertools.islice(alike, most)):
            aids = with_aids(task, options, len(batch))
            aids.start([episodes[index] for index in batch], np.arange(len(batch)), goals)
            results = play_out(aids, player(batch), batch[0] < traced)
            played.update(zip(batch, results, strict=True))
    return [played[index] for index in range(len(episodes))]


def play_out(aids: Aids, step: Stepper, trace: bool) -> list[Played]:
    """Step through the episodes that have begun, and note what they give."""
    world = aids.dynamics.world
    lengths = world.ends[:, -1].tolist()
    utility = np.empty((max(lengths), len(lengths)))
    exposure = np.empty((max(lengths) if trace else 0, *world.exposure.shape))
    prices = np.full(exposure.shape, np.nan)
    has_churn = aids.task.problem.churn
    for index in progress(range(max(lengths)), "playing", "step"):
        if has_churn and world.over.all():
            break
        step_prices = step(aids)
        utility[index] = world.payments[UTILITY]
        if trace:
            exposure[index] = world.exposure
            prices[index] = np.nan if step_prices is None else step_prices
    played = [
        Played(
            utility[:length, env],
            world.gathered[env].copy(),
            exposure[:length, env] if trace else None,
            prices[:length, env] if trace else None,
        )
        for env, length in enumerate(lengths)
    ]
    return list(map(_spread, played, world.departures.lost)) if has_churn else played


def _spread(played: Played, lost: np.ndarray) -> Played:
    """The steps that were `played`, each at its request's place. A `lost` request gives nothing."""
    came = ~lost[: len(played.utility)]

    def spread(by_step: np.ndarray | None, filler: float) -> Any:
        if by_step is None:
            return None
        by_request = np.full(by_step.shape, filler)
        by_request[came] = by_step[: came.sum()]
        return by_request

    return played._replace(
        utility=spread(played.utility, 0.0),
        exposure=spread(played.exposure, 0.0),
        prices=spread(played.prices, np.nan),
        came=came.astype(float),
    )


def on_situations(policy: Policy, memory: np.ndarray, rng: np.random.Generator | None) -> Stepper:
    """For a policy of our protocol, which needs no observation. Only an `rng` draws."""

    def step(aids: Aids) -> np.ndarray | None:
        dynamics, world = aids.dynamics, aids.dynamics.world
        decision = ask(policy, dynamics.situation, memory, rng is None)
        form = ActionForm(aids.options.action, aids.price_scale).quickest_for(decision)
        actions = as_action(decision, form, world.spec, world.situation, rng)
        if form.name == "prices":
            aids.step(actions, (len(memory),))
            return world.prices
        dynamics.step(actions, form.name)
        return getattr(decision, "prices", None)

    return step


def on_observations(predict: Callable[[Any], Any], alone: bool) -> Stepper:
    """For a function from observations to actions; with no batch axis if an episode is `alone`."""

    def step(aids: Aids) -> np.ndarray | None:
        observations, world = aids.observations(), aids.dynamics.world
        actions = predict(pick(observations, 0) if alone else observations)
        aids.step(actions, () if alone else (len(world.steps),))
        return world.prices if aids.options.action == "prices" else None

    return step


def predicting(model: Any, deterministic: bool, count: int) -> Callable[[Any], Any]:
    """`model.predict`, with its state carried from step to step of `count` episodes."""
    state, started = None, False

    def predict(observation: Any) -> Any:
        nonlocal state, started
        starts, started = np.full(count, not started), True
        action, state = model.predict(
            observation, state=state, episode_start=starts, deterministic=deterministic
        )
        return action

    return predict


def objectives(
    task: Task, split: str, episodes: Sequence[Episode], played: Sequence[Played]
) -> np.ndarray:
    """The true objective of each episode."""
    utility = [result.utility.sum() for result in played]
    gathered = [result.gathered[-1] for result in played]
    targets = [task.targets_for(split, episode.rows) for episode in episodes]
    return task.problem.objective(utility, gathered, targets)
