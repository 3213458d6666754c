"""Playing whole episodes with a policy."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from rankgym.envs.dynamics import Dynamics
from rankgym.envs.game import UTILITY
from rankgym.envs.options import Options
from rankgym.tasks.task import Task

# Maps observations to actions, and to the prices behind them or None.
Act = Callable[[np.ndarray], tuple[Any, np.ndarray | None]]


class Rollout(NamedTuple):
    """B episodes. Without a trace, `exposure` has one step, which holds the episode's total."""

    utility: np.ndarray  # (B, T)
    exposure: np.ndarray  # (B, T or 1, m)
    prices: np.ndarray  # like `exposure`; NaN where the policy has none


def play(
    task: Task,
    options: Options,
    rows: np.ndarray,
    act: Act,
    trace: bool = False,
    alone: bool = False,
) -> Rollout:
    """Play the episodes `rows` side by side; or one `alone`, with no batch axis for `act`."""
    count, horizon = rows.shape
    dynamics = Dynamics(task, options, count)
    dynamics.start(rows)
    game = dynamics.game
    utility = np.empty((horizon, count))
    exposure = np.empty((horizon if trace else 1, *game.exposure.shape))
    prices = np.full(exposure.shape, np.nan)
    for step in range(horizon):
        observations = dynamics.observations()
        actions, step_prices = act(observations[0] if alone else observations)
        dynamics.step(actions, () if alone else (count,))
        utility[step] = game.payments[UTILITY]
        if trace:
            exposure[step] = game.exposure
            if options.action == "prices" or step_prices is not None:
                prices[step] = game.prices if options.action == "prices" else step_prices
    if not trace:
        exposure[0] = game.gathered
    return Rollout(utility.T, exposure.swapaxes(0, 1), prices.swapaxes(0, 1))


def acting(policy: Any, deterministic: bool, n_constraints: int) -> Act:
    """`policy.predict`, with its state carried from step to step of one batch of episodes."""
    state, started = None, False

    def act(observation: np.ndarray) -> tuple[Any, np.ndarray | None]:
        nonlocal state, started
        starts = np.full(len(observation) if np.ndim(observation) == 2 else 1, not started)
        action, state = policy.predict(
            observation, state=state, episode_start=starts, deterministic=deterministic
        )
        started = True
        return action, state[:, :n_constraints] if getattr(policy, "priced", False) else None

    return act
