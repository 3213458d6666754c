"""The solvers, the controllers and the oracle."""

import itertools
import tracemalloc
from functools import partial

import gymnasium as gym
import numpy as np
from timing import Row, cycling, lp_step, once, scipy_solver, seconds, shaped, solve_lp

import rankgym
from rankgym import controllers

SIM = "RankConstraint-KuaiRecSim-v0"
ALL = [name for name in controllers.REGISTRY if name != "logged"]
SHAPES = [
    (8, ("small", 2), None),
    (50, ("large", 5), None),
    (50, ("real", 5), None),
    (50, ("small", 2), 16),
    (200, ("overlapping", 10), None),
    (500, ("small", 50), None),
    (1000, ("real", 50), None),
    (5000, ("large", 50), 100),
    (5000, ("real", 10), 10),
]


def describe(items, groups, cutoff):
    return f"{items:,} items, {groups[1]} {groups[0]}" + f", cutoff {cutoff}" * bool(cutoff)


def versus_scipy(what, env, prices, goal=None):
    problem, contexts = env.unwrapped.problem, env.unwrapped.contexts("test")
    contexts = np.array(contexts[: max(2, 20_000 // problem.n_items)])
    ours = cycling(partial(problem.best_ranking, prices=prices), contexts)
    ours, peer = seconds(ours, scipy_solver(problem, contexts, prices), budget=0.3)
    return Row(what, ours, "SciPy's assignment solver", peer, goal)


def ranking():
    """`problem.best_ranking`, one context"""
    for name, goal in (("KuaiRecSim", 15), ("Marketplace", 10)):
        env = gym.make(f"RankConstraint-{name}-v0")
        yield versus_scipy(name, env, env.unwrapped.task.train_plan.prices, goal)
    yield versus_scipy(
        "2,000 items, one group of 100", shaped(2000, [range(100)], 48), np.array([0.3]), 1000
    )
    for shape, top in itertools.product(SHAPES, (0.3, 10)):
        prices = np.random.default_rng(0).uniform(0, top, shape[1][1])
        env = shaped(shape[0], shape[1], 48, shape[2])
        yield versus_scipy(f"{describe(*shape)}, prices to {top}", env, prices, 1 / 1.2)


def predicting(policy, env):
    """One `predict` at a time, on the observations and states of a real episode."""
    (observation, _), state, done, calls = env.reset(seed=0), None, False, []
    while not done:
        calls.append((observation, state))
        action, state = policy.predict(observation, state)
        observation, _, done, _, _ = env.step(action)
    return lambda: [policy.predict(*call) for call in calls]


def deciding():
    """Decisions on KuaiRecSim"""
    env, goals = gym.make(SIM, split="test"), {"myopic": 300, "lookahead": 50}
    goals |= dict.fromkeys(("stationary", "predictive", "cost-aware"), 1000)
    policies = {name: controllers.make(name, env) for name in ALL[:-1]}
    peer, *episodes = seconds(lp_step(), *(predicting(policy, env) for policy in policies.values()))
    for name, episode in zip(policies, episodes, strict=True):
        yield Row(f"`{name}.predict`", episode / 283, "the LP step", peer, goals.get(name))
    ranker, contexts = rankgym.LiveRanker(policies["lookahead"]), env.unwrapped.contexts("test")
    yield Row(
        "`LiveRanker.rank`, lookahead", seconds(cycling(ranker.rank, contexts)), "the LP step", peer
    )
    task = env.unwrapped.task
    ours, peer = seconds(
        lambda: rankgym.evaluate(policies["stationary"], gym.make(SIM, split="test"), 200),
        scipy_solver(task.problem, contexts, task.train_plan.prices),
    )
    yield Row(
        "`evaluate`, stationary, 200 episodes, per decision",
        ours / 200 / 283,
        "SciPy's assignment solver",
        peer,
        10,
    )


def oracle():
    """The oracle, through `evaluate`"""
    env, seeds = gym.make(SIM, split="test", horizon=40), itertools.count()
    policy, problem = controllers.make("oracle", env), env.unwrapped.problem
    contexts = env.unwrapped.contexts("test")[:40]
    ours, peer = seconds(
        lambda: rankgym.evaluate(policy, env, 1, next(seeds)),  # A new episode each time.
        lambda: solve_lp(problem, contexts, need=problem.targets),
    )
    yield Row("T = 40", ours, "the one big LP", peer, 1000)

    def per_step(steps):
        env = gym.make(SIM, split="test", users=10 * steps, horizon=steps)
        solve = partial(rankgym.evaluate, controllers.make("oracle", env), env, 1)
        spent = seconds(lambda: solve(next(seeds)))
        tracemalloc.start()
        solve(next(seeds))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return spent / steps, peak / steps

    first = per_step(283)
    for steps in (10_000, 100_000):
        spent, peak = per_step(steps)
        yield Row(f"T = {steps:,}, time per step", spent, "T = 283", first[0])
        yield Row(f"T = {steps:,}, memory per step", peak, "T = 283", first[1], unit="B")


def whole_runs(what, make_env, names, goal=None):
    """Making each controller on a fresh env and playing one episode, against 1 SciPy pass."""
    for name in names:
        env = make_env()

        def run(name=name, env=env):
            predicting(controllers.make(name, env), env)

        ours, task = once(run), env.unwrapped.task
        prices = task.plan(task.splits["test"][:48]).prices
        step = seconds(scipy_solver(task.problem, task.splits["test"][:8], prices), budget=0.2)
        yield Row(
            f"{what}: `{name}`", ours, "50 SciPy passes", 50 * step * task.problem.horizon, goal
        )


def making():
    """Making a controller, tuning included, and playing one episode"""
    list(whole_runs("warm-up", partial(shaped, 12, ("small", 5), 48), ALL))
    yield from whole_runs(
        "Marketplace", partial(gym.make, "RankConstraint-Marketplace-v0", split="test"), ALL, 1
    )
    some = ["myopic", "stationary", "cost-aware", "lookahead", "oracle"]
    for items, groups, steps, cutoff in (
        (50, ("small", 1), 20_000, None),
        (100, ("overlapping", 6), 300, None),
        (5000, ("large", 50), 48, 10),
    ):
        what = f"{describe(items, groups, cutoff)}, T = {steps:,}"
        yield from whole_runs(what, partial(shaped, items, groups, steps, cutoff), some)
