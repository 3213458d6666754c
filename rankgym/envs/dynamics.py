"""A batch of episodes in play. Every env, the tuner and `evaluate` step through this."""

from typing import Any

import numpy as np

from rankgym.compiled import kernel_input, record
from rankgym.envs import game
from rankgym.envs.aids import make_price_scale, make_reward, residual_reach
from rankgym.envs.options import Options
from rankgym.envs.spaces import shown_features
from rankgym.limits import check_limit
from rankgym.tasks.task import Task

_FLOAT32 = np.dtype(np.float32)


class Dynamics:
    """`count` envs, whose results are in the arrays of `self.game` until the next step."""

    def __init__(self, task: Task, options: Options, count: int) -> None:
        problem = task.problem
        n, m = problem.n_items, problem.n_constraints
        self.action, self.horizon = options.action, problem.horizon
        self.action_shape = {"matrix": (n, n), "prices": (m,)}.get(options.action, (n,))
        width = max(problem.horizon, int(np.prod(self.action_shape)), n)
        check_limit("cells", count * width, f"{count:,} envs x {width:,} steps or action entries")
        self.residual_reach = residual_reach(task) if options.residual else 0.0
        self.shown = shown_features(problem, options)
        size = problem.observation_size + m * bool(options.pacing)
        self.game = record(
            game.Game(
                rules=problem.rules,
                reward=record(make_reward(task, options)),
                price_scale=record(make_price_scale(task, options)),
                contexts=kernel_input(task.splits[options.split]),
                rows=np.zeros((count, problem.horizon), np.uint32),
                steps=np.full(count, problem.horizon),
                gathered=np.zeros((count, m)),
                rankings=np.zeros((count, n), np.int64),
                prices=np.zeros((count, m)),
                payments=np.zeros((3, count)),
                exposure=np.zeros((count, m)),
                costs=np.zeros((count, m)),
                observations=np.zeros((count, size), np.float32),
            )
        )

    def start(self, rows: Any, envs: Any = slice(None)) -> None:
        """Begin the episodes `rows` in these `envs`."""
        state = self.game
        state.rows[envs], state.steps[envs], state.payments[:, envs] = rows, 0, 0.0
        state.gathered[envs] = state.exposure[envs] = state.costs[envs] = 0.0
        game.observe(state)

    def step(self, actions: Any, batch: tuple[int, ...]) -> None:
        """Play `actions`, whose leading shape is `batch`: `(count,)`, or `()` for a lone env."""
        actions = np.asarray(actions)
        if actions.shape != batch + self.action_shape:
            raise ValueError(
                f"a {self.action!r} action must have shape {batch + self.action_shape}, "
                f"not {actions.shape}"
            )
        ready = actions.dtype is _FLOAT32 and actions.flags.carray
        if not ready and actions.dtype.kind not in "biuf":
            raise ValueError(f"an action must hold numbers, not {actions.dtype}")
        if not batch:
            actions = actions[None]
        if self.action == "scores":
            if self.residual_reach:
                relevance = self.game.observations[:, : actions.shape[1]]
                actions, ready = relevance + self.residual_reach * actions.astype(float), False
            # Float64 scores stay float64: rounding them would make ties.
            game.play_scores(self.game, actions if ready else kernel_input(actions))
        elif self.action == "prices":
            game.play_prices(self.game, kernel_input(actions))
        elif self.action == "matrix":
            game.play_matrix(self.game, kernel_input(actions))
        else:
            if actions.dtype.kind == "f" and not (np.abs(actions) < 2**53).all():
                raise ValueError("the ranking is not a permutation: it holds NaN or is infinite")
            if actions.dtype.kind == "f" and (actions % 1).any():
                raise ValueError("the ranking is not a permutation: item indices must be whole")
            game.play_ranking(self.game, kernel_input(actions, np.int64))

    def observations(self) -> np.ndarray:
        return self.game.observations[:, self.shown].copy()

    def infos(self) -> dict[str, np.ndarray]:
        state = self.game
        return {
            "utility": state.payments[game.UTILITY].copy(),
            "exposure": state.exposure.copy(),
            "costs": state.costs.copy(),
            "cost": state.payments[game.PENALTY].copy(),
        }
