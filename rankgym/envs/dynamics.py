"""A batch of episodes in play. Every env, the tuner and `evaluate` step through this."""

import itertools
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from rankgym._core.checks import check_limit
from rankgym._core.jit import kernel_input
from rankgym._core.threads import run_on_each, thread_count
from rankgym.envs import stepping
from rankgym.envs.accounting import book
from rankgym.envs.episodes import Episode
from rankgym.envs.options import EnvOptions, Goals
from rankgym.envs.reactions import restart
from rankgym.envs.rewards import ShapedReward
from rankgym.envs.state import PENALTY, UTILITY, World, begin, new_world, show, show_lists
from rankgym.envs.stepping import settle_clicks, settle_reactions
from rankgym.situation import Situation, guarded
from rankgym.solvers.objective import is_met, target_so_far
from rankgym.tasks.task import Task

_FLOAT32 = np.dtype(np.float32)
# Waking a thread pays only if it gets at least so many candidates.
_CELLS_PER_THREAD = {"scores": 12_000, "prices": 2_500}


class Dynamics:
    """`count` envs, whose results are in the arrays of `self.world` until the next step."""

    def __init__(self, task: Task, options: EnvOptions, count: int) -> None:
        self.task, self.split = task, options.split
        self.problem = problem = task.problem
        n, m = problem.n_items, problem.n_constraints
        self.action, self.as_dict = options.action, options.observation == "dict"
        self.action_shapes = {"scores": (n,), "ranking": (n,), "matrix": (n, n), "prices": (m,)}
        longest = task.longest_period(options.split) * (problem.season or 1)
        width = max(longest, int(np.prod(self.action_shapes[self.action])), problem.flat.size)
        width = max(width, problem.season * m)
        check_limit("cells", count * width, f"{count:,} envs x {width:,} steps or action entries")
        self.world = new_world(task, options.split, options.reward, count, longest)
        shaped = self.world.baseline.size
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

    def play(self, kernel: Callable[..., None], *arguments: Any, split: bool = False) -> None:
        """Take a step by `kernel(world, *arguments)`. Threads may `split` the envs between them."""
        if split and self._threads > 1:
            run_on_each(kernel, self._parts, *arguments)
        else:
            kernel(self.world, *arguments)
        if self.problem.reacts:
            settle_reactions(self.world)
        elif self.problem.clicks:
            settle_clicks(self.world)
        if self.problem.listed:
            show_lists(self.world)

    def bound(self, kernel: Callable[..., None], *arguments: Any) -> Callable[..., None]:
        """`play` for this `kernel` and these first `arguments`, with the least overhead."""
        if self.world.settles_apart or self.problem.listed:
            return partial(self.play, kernel, *arguments)
        return partial(kernel, self.world, *arguments)

    def start(
        self, episodes: Sequence[Episode], envs: np.ndarray, goals: Goals | None = None
    ) -> None:
        """Begin these `episodes` in these `envs`, with the problem's goals or other `goals`."""
        world = self.world
        for env, (rows, ends, key) in zip(envs.tolist(), episodes, strict=True):
            world.rows[env, : len(rows)], world.keys[env] = rows, key
            for period, end in enumerate(ends):  # Quicker than converting the tuple.
                world.ends[env, period] = end
            if self.problem.reacts:
                restart(world.departures, world.wear, env, self.task, self.split, rows)
        self.episodes.update(zip(envs.tolist(), episodes, strict=True))
        begin(world, envs)
        if goals:
            world.accounts.amounts[envs], world.accounts.cost[envs] = goals
            show(world)
        if self.problem.listed:
            show_lists(world)
        if self._reward:
            for env, episode in zip(envs.tolist(), episodes, strict=True):
                self._reward.prepare(world, env, episode)

    def skip(self, steps: np.ndarray, exposure: np.ndarray) -> None:
        """Move each env that has just begun to its step in the period, with that `exposure`."""
        world = self.world
        for env, count in enumerate(steps.tolist()):
            supply = world.supply[world.rows[env, :count]].sum() if len(world.supply) else 0.0
            book(world.accounts, env, exposure[env], supply, count)
        world.steps[:] = steps
        show(world)
        if self.problem.listed:
            show_lists(world)

    def step(self, actions: np.ndarray, form: str) -> None:
        """Play a `checked` batch whose `form` is sort keys, rankings, lotteries or real prices."""
        if form in ("ranking", "matrix"):
            self._play_exact_form(actions, form)
        else:  # Float64 scores stay float64: rounding them would make ties.
            is_ready = form == "scores" and actions.dtype is _FLOAT32 and actions.flags.carray
            self.play(
                stepping.KERNELS[form], actions if is_ready else kernel_input(actions), split=True
            )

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
        return world.observations.copy()

    def reward_vectors(self) -> np.ndarray:
        """Each env's last utility, and then its exposure."""
        return np.column_stack([self.world.payments[UTILITY], self.world.exposure])

    def targets_met(self) -> np.ndarray:
        """`(B, m)`, whether each env's period has met each target so far."""
        accounts = self.world.accounts
        targets = target_so_far(accounts.amounts, accounts.shares, accounts.supply[:, None])
        return is_met(targets, accounts.exposure)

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


def pick(observations: Any, env: int | None) -> Any:
    """One env's observation out of a batch; or with None, a batch of one observation."""
    if isinstance(observations, dict):
        return {name: values[env] for name, values in observations.items()}
    return observations[env]
