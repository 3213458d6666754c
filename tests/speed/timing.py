"""Timers, the peers that we are timed against, and tasks of any shape."""

import itertools
import subprocess
import sys
import time
from functools import partial
from typing import NamedTuple

import gymnasium as gym
import numpy as np
from scipy.optimize import linear_sum_assignment

import rankgym  # noqa: F401


class Row(NamedTuple):
    """`goal` is the least ratio of the peer's figure to ours that we aim for."""

    what: str
    ours: float
    peer_name: str
    peer: float
    goal: float | None = None
    unit: str = "s"


def once(function):
    started = time.perf_counter()
    function()
    return time.perf_counter() - started


def seconds(*functions, budget=0.6):
    """Each function's best time per call. They take turns, so that noise hits all alike."""
    warm = [once(function) for function in functions]
    warm = [once(f) if first < 2 else first for f, first in zip(functions, warm, strict=True)]
    best = list(warm)
    for _ in range(6):
        for index, function in enumerate(functions):
            if warm[index] < 2 * budget:
                calls = range(max(1, int(budget / 6 / warm[index])))
                spent = once(partial(_repeat, function, calls))
                best[index] = min(best[index], spent / len(calls))
    return best if len(best) > 1 else best[0]


def _repeat(function, calls):
    for _ in calls:
        function()


def cycling(function, inputs):
    """Call `function` on each input in turn: one input alone would train the branch predictor."""
    inputs = itertools.cycle(inputs)
    return lambda: function(next(inputs))


def python(*arguments, **options):
    command = [sys.executable, *map(str, arguments)]
    return lambda: subprocess.run(command, check=True, capture_output=True, text=True, **options)


def stepping(env, count=64):
    """One step at a time on random actions, with the resets that episodes need."""
    env.action_space.seed(0)
    actions = [env.action_space.sample() for _ in range(count)]
    env.reset(seed=0)
    return cycling(lambda action: env.step(action)[2] and env.reset(), actions)


def shaped(items, groups, steps, cutoff=None, **keywords):
    """An env on uniform scores. `groups` is (kind, m), or a list of groups."""
    rng = np.random.default_rng(0)
    data = {
        split: rng.random((min(steps, 2_000_000 // items), items))
        for split in ("train", "dev", "test")
    }
    if isinstance(groups, tuple):
        kind, m = groups
        weights = {
            "small": np.arange(items) // 2 == np.arange(m)[:, None],
            "large": np.arange(items) % (m + 1) == np.arange(m)[:, None],
            "overlapping": rng.random((m, items)) < 0.3,
            "real": rng.random((m, items)) ** 4,
        }[kind]
        keywords = {"weights": weights, "boost": 1.3 if kind == "small" else 1.03} | keywords
    else:
        keywords = {"groups": groups, "boost": 1.3} | keywords
    return gym.make(
        "RankConstraint-v0", data=data, horizon=steps, cutoff=cutoff, split="test", **keywords
    )


def scipy_solver(problem, contexts, prices):
    """SciPy's assignment solver alone, on matrices built beforehand."""
    depth = problem.spec.depth
    bonus = np.outer(prices @ problem.weights, problem.exposure_weights[:depth])
    matrices = [
        -np.outer(relevance, problem.utility_weights[:depth]) - bonus for relevance in contexts
    ]
    return cycling(linear_sum_assignment, matrices)


def solve_lp(problem, contexts, prices=None, need=None):
    """The paper's method: a doubly stochastic matrix for each context, in cvxpy with ECOS."""
    import cvxpy as cp

    n = problem.n_items
    lotteries = [cp.Variable((n, n), nonneg=True) for _ in contexts]
    sums = [cp.sum(lottery, axis=axis) == 1 for lottery in lotteries for axis in (0, 1)]
    utility = sum(
        r @ lottery @ problem.utility_weights
        for r, lottery in zip(contexts, lotteries, strict=True)
    )
    exposure = sum(problem.weights @ lottery @ problem.exposure_weights for lottery in lotteries)
    extra = prices @ exposure if need is None else -problem.cost @ cp.pos(need - exposure)
    return cp.Problem(cp.Maximize(utility + extra), sums).solve(solver="ECOS")


def lp_step():
    """One step of the paper's stationary controller on KuaiRecSim."""
    env = gym.make("RankConstraint-KuaiRecSim-v0").unwrapped
    prices = env.task.train_plan.prices
    return cycling(lambda r: solve_lp(env.problem, [r], prices), env.contexts("test"))
