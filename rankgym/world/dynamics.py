"""A batch of episodes in play. Every env, the tuner and `evaluate` step through this."""

import itertools
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from rankgym.compiled import kernel_input, record
from rankgym.limits import check_limit
from rankgym.situations.guarded import guarded
from rankgym.situations.situation import Situation
from rankgym.tasks.task import Task
from rankgym.threads import run_on_each, thread_count
from rankgym.world import stepping
from rankgym.world.aids import make_price_scale, residual_reach
from rankgym.world.clicks import settle_clicks
from rankgym.world.episodes import Episode
from rankgym.world.goals import Goals
from rankgym.world.options import Options
from rankgym.world.rewards import ShapedReward
from rankgym.world.state import PENALTY, UTILITY, World, begin, observe, show_lists

_FLOAT32 = np.dtype(np.float32)
_SHAPED = ("dense", "regret")
# Waking a thread pays only if it gets at least so many candidates.
_CELLS_PER_THREAD = {"scores": 12_000, "prices": 2_500}
_SHARED_OUT = stepping.play_scores, stepping.play_prices


class Dynamics:
    """`count` envs, whose results are in the arrays of `self.world` until the next step."""

    def __init__(self, task: Task, options: Options, count: int) -> None:
        self.problem = problem = task.problem
        n, m = problem.n_items, problem.n_constraints
        self.action, self.as_dict = options.action, options.observation == "dict"
        self.action_shapes = {"scores": (n,), "ranking": (n,), "matrix": (n, n), "prices": (m,)}
        longest = task.longest_period(options.split) * (problem.season or 1)
        width = max(longest, int(np.prod(self.action_shapes[self.action])), problem.flat.size)
        width = max(width, problem.season * m)
        check_limit("cells", count * width, f"{count:,} envs x {width:,} steps or action entries")
        self.residual_reach = residual_reach(task) if options.residual else 0.0
        self.shown = problem.flat.shown(options.pacing)
        self.world = _new_world(task, options, count, longest)
        shaped = options.reward in _SHAPED
        self._reward = ShapedReward(task, options.split, options.reward) if shaped else None
        self.episodes: dict[int, Episode] = {}  # by env
        self._threads = 1

    def use_threads(self) -> None:
        """From now on, share a large batch out among threads. The results stay the same."""
        count = len(self.world.steps)
        worthwhile = count * self.problem.n_items // _CELLS_PER_THREAD.get(self.action, np.inf)
        self._threads = min(int(worthwhile), count, thread_count()) if worthwhile > 1 else 1

    @cached_property
    def situation(self) -> Situation:
        """The world's situation, as it is handed to a policy."""
        return guarded(self.world.situation)

    @cached_property
    def _parts(self) -> list[World]:
        """For each thread, the world with its share of the envs."""
        count, threads = len(self.world.steps), self._threads
        bounds = itertools.pairwise(count * part // threads for part in range(threads + 1))
        return [self.world._replace(first=first, stop=stop) for first, stop in bounds]

    def __getstate__(self) -> dict[str, Any]:
        # A copied view would no longer follow the copied world.
        return {k: v for k, v in vars(self).items() if k not in ("situation", "_parts")}

    def play(self, kernel: Callable[..., None], *actions: np.ndarray) -> None:
        """Take a step by one of `stepping`'s kernels."""
        if self._threads > 1 and kernel in _SHARED_OUT:
            run_on_each(kernel, self._parts, *actions)
        else:
            kernel(self.world, *actions)
        if self.problem.clicks:
            settle_clicks(self.world)
        if self.problem.listed:
            show_lists(self.world)

    def start(
        self, episodes: Sequence[Episode], envs: np.ndarray, goals: Goals | None = None
    ) -> None:
        """Begin these `episodes` in these `envs`, with the problem's goals or other `goals`."""
        world = self.world
        for env, (rows, ends, key) in zip(envs.tolist(), episodes, strict=True):
            world.rows[env, : len(rows)], world.keys[env] = rows, key
            for period, end in enumerate(ends):  # Quicker than converting the tuple.
                world.ends[env, period] = end
        self.episodes.update(zip(envs.tolist(), episodes, strict=True))
        begin(world, envs)
        if self.problem.listed:
            show_lists(world)
        if goals:
            world.amounts[envs], world.cost[envs] = goals
            observe(world)
        if self._reward:
            for env, episode in zip(envs.tolist(), episodes, strict=True):
                self._reward.prepare(world, env, episode)

    def step(self, actions: Any, batch: tuple[int, ...], form: str) -> None:
        """Play `actions` of this `form`. Their leading shape `batch` is `(count,)`, or `()`."""
        actions = self.checked(actions, batch, form)
        ready = actions.dtype is _FLOAT32 and actions.flags.carray
        if form == "scores":
            if self.residual_reach:
                relevance = self.world.observations[:, : actions.shape[1]]
                actions, ready = relevance + self.residual_reach * actions.astype(float), False
            # Float64 scores stay float64: rounding them would make ties.
            self.play(stepping.play_scores, actions if ready else kernel_input(actions))
        elif form == "prices":
            self.play(stepping.play_prices, kernel_input(actions))
        else:
            self._play_exact_form(actions, form)

    def checked(self, actions: Any, batch: tuple[int, ...], form: str) -> np.ndarray:
        """The `actions` as numbers of the right shape, with a batch axis."""
        actions, shape = np.asarray(actions), self.action_shapes[form]
        if actions.shape != (batch + shape if batch else shape):
            raise ValueError(
                f"a {form!r} action must have shape {batch + shape}, not {actions.shape}"
            )
        if actions.dtype is not _FLOAT32 and actions.dtype.kind not in "biuf":
            raise ValueError(f"an action must hold numbers, not {actions.dtype}")
        return actions if batch else actions[None]

    def _play_exact_form(self, actions: np.ndarray, form: str) -> None:
        try:
            if form == "matrix":
                self.play(stepping.play_matrix, kernel_input(actions))
            else:
                if actions.dtype.kind == "f":
                    _check_whole(actions)
                self.play(stepping.play_ranking, kernel_input(actions, np.int64))
        except ValueError as error:
            raise ValueError(
                f"{error}. Stable-Baselines3 and other libraries that draw each entry on its own "
                "cannot give such actions; make the env with action='scores' or action='prices'"
            ) from None

    def observations(self) -> Any:
        """A batch of observations that shares no memory with the world."""
        world, problem = self.world, self.problem
        problem.flat.add_extras(world.situation, world.observations)
        if self.as_dict:
            return problem.named.encode(world.observations, world.situation)
        return world.observations[:, self.shown].copy()

    def reward_vectors(self) -> np.ndarray:
        """Each env's last utility, and then its exposure."""
        return np.column_stack([self.world.payments[UTILITY], self.world.exposure])

    def infos(self) -> dict[str, np.ndarray]:
        world = self.world
        return {
            "utility": world.payments[UTILITY].copy(),
            "exposure": world.exposure.copy(),
            "costs": world.costs.copy(),
            "cost": world.payments[PENALTY].copy(),
        }


def _check_whole(rankings: np.ndarray) -> None:
    if not (np.abs(rankings) < 2**53).all():
        raise ValueError("the ranking is not a permutation: it holds NaN or is infinite")
    if (rankings % 1).any():
        raise ValueError("the ranking is not a permutation: item indices must be whole")


def pick(observations: Any, env: int) -> Any:
    """One env's observation out of a batch."""
    if isinstance(observations, dict):
        return {name: values[env] for name, values in observations.items()}
    return observations[env]


def _new_world(task: Task, options: Options, count: int, longest: int) -> World:
    problem, split = task.problem, options.split
    n, m, periods = problem.n_items, problem.n_constraints, problem.season or 1
    items, clock = task.requests[split].items, task.clocks.get(split)
    no_numbers, no_counts = np.empty(0), np.empty(0, np.int64)
    size = problem.flat.paced_size if options.pacing else problem.flat.size
    return record(
        World(
            rules=problem.rules,
            price_scale=record(make_price_scale(task, options)),
            hinged=options.reward != "utility",
            season=bool(problem.season),
            paced=bool(options.pacing),
            estimate=task.lists(split),
            truth=task.lists(split, truth=True),
            items=np.empty(0, np.int32) if items is None else items,
            supply=no_numbers if problem.shares is None else task.supply[split],
            elapsed=clock.elapsed if clock else no_numbers,
            weekday=clock.weekday if clock else no_counts,
            hour=clock.hour if clock else no_counts,
            rows=np.zeros((count, longest), np.uint32),
            ends=np.ones((count, periods), np.int64),
            keys=np.zeros(count, np.int64),
            amounts=np.zeros((count, m)),
            cost=np.zeros((count, m)),
            reward_prices=np.zeros((count, periods, m)),
            baseline=np.zeros((count, longest if options.reward in _SHAPED else 0)),
            steps=np.ones(count, np.int64),
            over=np.ones(count, bool),
            period=np.zeros(count, np.int64),
            present=np.ones((count, m), bool),
            gathered=np.zeros((count, periods, m)),
            supplied=np.zeros(count),
            rankings=np.zeros((count, n), np.int64),
            prices=np.zeros((count, m)),
            payments=np.zeros((3, count)),
            exposure=np.zeros((count, m)),
            costs=np.zeros((count, m)),
            situation=problem.layout.blank(count),
            observations=np.zeros((count, size), np.float32),
            first=0,
            stop=count,
        )
    )
