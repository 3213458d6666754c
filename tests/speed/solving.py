"""The solvers, the controllers and the oracle."""

import itertools
import tracemalloc
from functools import partial

import gymnasium as gym
import numpy as np
from scipy.special import expit
from timing import Row, cycling, lp_step, once, scipy_solver, seconds, shaped, solve_lp

import rankgym
from rankgym.controllers import REGISTRY, make
from rankgym.envs.optimum import plans_for
from rankgym.solvers.response import respond_in_total

SIM = "RankConstraint-KuaiRecSim-v0"
ALL = [name for name in REGISTRY if name != "logged"]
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
    for name in ("KuaiRecSim", "Marketplace"):
        env = gym.make(f"RankConstraint-{name}-v0")
        yield versus_scipy(name, env, env.unwrapped.task.train_plan.prices)
    yield versus_scipy(
        "2,000 items, one group of 100", shaped(2000, [range(100)], 48), np.array([0.3])
    )
    for shape, top in itertools.product(SHAPES, (0.3, 10)):
        prices = np.random.default_rng(0).uniform(0, top, shape[1][1])
        env = shaped(shape[0], shape[1], 48, shape[2])
        yield versus_scipy(f"{describe(*shape)}, prices to {top}", env, prices)


def long_page():
    prices = np.random.default_rng(0).uniform(0, 0.3, 50)
    env = shaped(1000, ("real", 50), 48)
    yield versus_scipy("Best ranking, 1,000 items, 50 real constraints", env, prices, 30)


def predicting(policy, env):
    """One `predict` at a time, on the observations and states of a real episode."""
    (observation, _), state, done, calls = env.reset(seed=0), None, False, []
    while not done:
        calls.append((observation, state))
        action, state = policy.predict(observation, state)
        observation, _, done, _, _ = env.step(action)
    return lambda: [policy.predict(*call) for call in calls]


def decisions():
    env, goals = gym.make(SIM, split="test"), {"myopic": 300, "lookahead": 50}
    goals |= dict.fromkeys(("stationary", "predictive", "cost-aware"), 1000)
    policies = {name: make(name, env) for name in ALL if name != "oracle"}
    peer, *episodes = seconds(lp_step(), *(predicting(policy, env) for policy in policies.values()))
    for name, episode in zip(policies, episodes, strict=True):
        yield Row(f"`{name}.predict`", episode / 283, "the LP step", peer, goals.get(name))


def deciding():
    """Decisions on KuaiRecSim, live and in batches"""
    env = gym.make(SIM, split="test")
    task, contexts = env.unwrapped.task, env.unwrapped.contexts("test")
    ranker, policy = rankgym.LiveRanker(make("lookahead", env)), make("stationary", env)
    ours, peer = seconds(cycling(ranker.rank, contexts), lp_step())
    yield Row("`LiveRanker.rank`, lookahead", ours, "the LP step", peer)
    ours, peer = seconds(
        lambda: rankgym.evaluate(policy, gym.make(SIM, split="test"), 200),
        scipy_solver(task.problem, contexts, task.train_plan.prices),
    )
    what = "`evaluate`, stationary, 200 episodes, per decision"
    yield Row(what, ours / 200 / 283, "SciPy's assignment solver", peer)


def new_oracle_seconds(make_env):
    """Making the oracle and solving one episode, on a new env each time: the best of a few."""
    envs = [make_env() for _ in range(12)]
    return min(once(lambda e=env: rankgym.evaluate(make("oracle", e), e, 1)) for env in envs)


def small_oracles():
    make_env = partial(shaped, 50, ("small", 2), 40)
    env = make_env().unwrapped
    peer = once(lambda: solve_lp(env.problem, env.contexts("test"), need=env.problem.targets))
    what = "The oracle, T = 40, uniform scores"
    yield Row(what, new_oracle_seconds(make_env), "the one big LP", peer, 1000)
    ours = new_oracle_seconds(partial(gym.make, "RankConstraint-Retention-v0", split="test"))
    yield Row("The oracle of Retention", ours, "20 LP steps", 20 * seconds(lp_step()), 1)
    for name in ("Churn", "Fatigue"):
        ours = new_oracle_seconds(partial(gym.make, f"RankConstraint-{name}-v0", split="test"))
        yield Row(f"The oracle of {name}", ours, "50 LP steps", 50 * seconds(lp_step()), 1)


def oracle():
    """The oracle, through `evaluate`"""
    seeds = itertools.count()

    def per_step(steps):
        env = gym.make(SIM, split="test", users=10 * steps, horizon=steps)
        solve = partial(rankgym.evaluate, make("oracle", env), env, 1)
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


def whole_runs(what, make_env, names):
    """Making each controller on a fresh env and playing one episode, against SciPy."""
    for name in names:
        env = make_env()

        def run(name=name, env=env):
            predicting(make(name, env), env)

        ours, task = once(run), env.unwrapped.task
        prices = task.plan("test", slice(48), 48 / task.problem.horizon).prices
        step = seconds(scipy_solver(task.problem, task.splits["test"][:8], prices), budget=0.2)
        yield Row(f"{what}: `{name}`", ours, "50 SciPy passes", 50 * step * task.problem.horizon)


def making():
    """Making a controller, tuning included, and playing one episode"""
    list(whole_runs("warm-up", partial(shaped, 12, ("small", 5), 48), ALL))
    yield from whole_runs(
        "Marketplace", partial(gym.make, "RankConstraint-Marketplace-v0", split="test"), ALL
    )
    some = ["myopic", "stationary", "cost-aware", "lookahead", "oracle"]
    for items, groups, steps, cutoff in (
        (50, ("small", 1), 20_000, None),
        (100, ("overlapping", 6), 300, None),
        (5000, ("large", 50), 48, 10),
    ):
        what = f"{describe(items, groups, cutoff)}, T = {steps:,}"
        yield from whole_runs(what, partial(shaped, items, groups, steps, cutoff), some)


def many_constraints():
    def run(m):
        env = shaped(1000, ("small", m), 100, 20, share=0.2 / m, boost=None)
        return once(lambda: predicting(make("lookahead", env), env))

    run(5)
    few, many = min(run(50), run(50)), run(500)
    yield Row("Making and playing `lookahead`, 500 constraints", many, "at 50", few, 1 / 15)


def unequal(items, steps, spread, seed=0):
    """Dense scores for each split, of items whose popularity has this `spread`."""
    rng = np.random.default_rng(seed)
    popularity = rng.normal(0, spread, items)
    splits = ("train", "dev", "test")
    return {split: expit(popularity + rng.normal(0, 1, (*steps, items))) for split in splits}


def one_item_groups(m, spread, share, cutoff):
    groups = [[item] for item in range(m)]
    keywords = {"groups": groups, "share": share / m, "cutoff": cutoff, "horizon": 40}
    return gym.make("RankConstraint-v0", data=unequal(m, (40,), spread), split="test", **keywords)


def heavy_tailed_groups(m=300):
    rng = np.random.default_rng(1)
    data = dict.fromkeys(("train", "dev", "test"), rng.random((40, m)) * rng.lognormal(size=m))
    keywords = {"groups": [[item] for item in range(m)], "share": 0.9 / m, "horizon": 40}
    return gym.make("RankConstraint-v0", data=data, split="test", **keywords)


def oracle_seconds(env):
    return once(lambda: rankgym.evaluate(make("oracle", env), env, 1))


def in_passes(what, make_env, goal):
    """A pass is the best ranking of each of the episode's requests, at the optimum's prices."""
    ours, env = min(oracle_seconds(make_env()) for _ in range(3)), make_env().unwrapped
    env.reset(seed=0)
    ((plan, _),) = plans_for(env.task, "test", env.dynamics.episodes[0])
    buffers = np.array(plan.prices), np.empty(len(plan.prices))
    one_pass = seconds(partial(respond_in_total, plan.spec, plan.lists, *buffers))
    return Row(what, ours, f"{goal:,} passes", goal * one_pass, 1)


def tight_season(m):
    groups = np.arange(3 * m).reshape(m, 3).tolist()
    keywords = {"groups": groups, "share": 0.85 / m, "season": 6, "cutoff": 5, "split": "test"}
    return gym.make("RankConstraint-v0", data=unequal(3 * m + 6, (12, 50), 0.5), **keywords)


def many_groups():
    """The oracle and `lookahead` as the groups grow"""
    for spread, share, cutoff in ((0, 0.5, 10), (0, 0.9, None), (1, 0.8, 20), (1, 0.9, None)):
        shape = f"popularity {spread}, {share:.0%} promised, cutoff {cutoff}"
        make_env = partial(one_item_groups, spread=spread, share=share, cutoff=cutoff)
        yield in_passes(f"The oracle, 300 groups, {shape}", partial(make_env, 300), 1000)
        if spread:
            few, many = (
                once(lambda env=env: predicting(make("lookahead", env), env))
                for env in map(make_env, (30, 300))
            )
            yield Row("Making and playing `lookahead` there", many, "30 groups", few, 1 / 30)
    what = "The oracle, 300 groups, lognormal popularity, 90% promised, no cutoff"
    yield in_passes(what, heavy_tailed_groups, 1000)
    marketplace = partial(gym.make, "RankConstraint-Marketplace-v0", split="test")
    yield in_passes("The oracle of Marketplace", marketplace, 50)
    few, many = (min(oracle_seconds(tight_season(m)) for _ in range(3)) for m in (4, 8))
    yield Row("The oracle for a season of 8 tight groups", many, "4 groups", few, 1 / 30)
