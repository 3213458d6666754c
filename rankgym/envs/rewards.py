"""Rewards that pay for exposure as it comes, so that learning need not wait for the hinge.

A step pays `utility + prices . exposure`, less the most that any ranking could earn so. A period's
last step takes back `prices . (all exposure - targets)`, and charges the hinge. So the prices
cancel, and the return is the objective less a term that no action affects.

"dense" uses the prices that clear the train split. "regret" uses each episode's own, from
hindsight: by duality that term is then the oracle's objective, and the return is minus the regret.
"""

from functools import cached_property

import numpy as np

from rankgym._core.jit import inlined
from rankgym.envs.accounting import target_of
from rankgym.envs.episodes import Episode
from rankgym.envs.optimum import plans_for
from rankgym.envs.options import Goals
from rankgym.envs.state import World
from rankgym.solvers.response import best_earnings
from rankgym.tasks.task import Task


@inlined
def step_reward(world: World, env: int, utility: float, exposure: np.ndarray) -> float:
    """What the env's current step pays for a ranking of this `utility` and `exposure`."""
    reward = utility - (world.baseline[env, world.steps[env]] if world.baseline.shape[1] else 0.0)
    for j in range(len(exposure)):
        reward += world.reward_prices[env, world.accounts.period[env], j] * exposure[j]
    return reward


@inlined
def taken_back(world: World, env: int, j: int) -> float:
    """What a period's last step adds to its reward, so that constraint j's price cancels."""
    accounts = world.accounts
    price = world.reward_prices[env, accounts.period[env], j]
    return price * (target_of(accounts, env, j) - accounts.exposure[env, j])


class ShapedReward:
    """Sets an episode's prices and baseline in the world, when it begins."""

    def __init__(self, task: Task, split: str, kind: str) -> None:
        self.task, self.split, self.kind = task, split, kind

    def prepare(self, world: World, env: int, episode: Episode) -> None:
        steps = len(episode.rows)
        if self.kind == "dense":
            world.reward_prices[env] = self.task.train_plan.prices
            world.baseline[env, :steps] = self._best_by_request[episode.rows]
            return
        goals = Goals(world.accounts.amounts[env], world.accounts.cost[env])
        plans = plans_for(self.task, self.split, episode, goals)
        world.reward_prices[env] = [plan.prices for plan, _ in plans]
        world.baseline[env, :steps] = np.concatenate([plan.earnings[at] for plan, at in plans])

    @cached_property
    def _best_by_request(self) -> np.ndarray:
        truth = self.task.lists(self.split, truth=True)
        return best_earnings(self.task.problem.spec, truth, self.task.train_plan.prices)
