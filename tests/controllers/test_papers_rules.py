"""The paper's four controllers against their rules, written out slowly with NumPy and SciPy."""

from dataclasses import replace

import numpy as np
import pytest
import truth
from helpers import small_env, splits
from scipy.optimize import linear_sum_assignment

import rankgym
from rankgym import controllers

STEPS, COST = 30, np.array([0.25, 10.0])  # The first price meets its ceiling.


def env_of(seed, **keywords):
    data = splits(steps=STEPS, items=7, seed=seed)
    data = {name: scores.astype(np.float32).astype(float) for name, scores in data.items()}
    return small_env(data=data, boost=[1.5, 1.02], cost=COST, **keywords)


def requests_of(env):
    env.reset(seed=0)
    return env.unwrapped.contexts("test")[env.unwrapped.episode.rows]


def best_exposure(problem, relevance, prices):
    _, utility, exposure = truth.tables(problem, relevance)
    chosen = linear_sum_assignment(utility + np.tensordot(prices, exposure, 1), maximize=True)
    return exposure[:, *chosen].sum(axis=1)


def ascend(problem, requests, gradient, count, optimizer, lr, momentum):
    """The prices at which each request is ranked. `gradient` gives one row for each of `count`."""
    prices, first, second = np.zeros((3, count, 2))
    so_far, played = np.zeros(2), []
    for t, relevance in enumerate(requests, 1):
        played.append(prices.mean(axis=0))
        exposure = best_exposure(problem, relevance, played[-1])
        so_far += exposure
        step = g = gradient(t, exposure, so_far)
        if optimizer == "adam":
            first = momentum * first + (1 - momentum) * g
            second = 0.999 * second + 0.001 * g**2
            step = first / (1 - momentum**t) / (np.sqrt(second / (1 - 0.999**t)) + 1e-8)
        prices = np.clip(prices + lr * step, 0, COST)
    return np.array(played)


@pytest.mark.parametrize("temporal", [False, True])
@pytest.mark.parametrize("step", [("sgd", 0.05, 0), ("adam", 0.04, 0), ("adam", 0.03, 0.9)])
@pytest.mark.parametrize("name", ["stationary", "predictive", "cost-aware"])
@pytest.mark.parametrize("seed", range(3))
def test_the_prices_follow_the_papers_rule(seed, name, step, temporal):
    env = env_of(seed, temporal=temporal)
    problem, settings = (
        env.unwrapped.problem,
        dict(zip(("optimizer", "lr", "momentum"), step, strict=True)),
    )
    policy = controllers.make(name, env, **settings, **({"forecasts": 4} if "cost" in name else {}))
    if name == "stationary":
        count, gradient = 1, lambda t, exposure, so_far: problem.targets / STEPS - exposure
    else:
        table = policy.learned["to_come"]  # A stationary task's one slot is spread evenly.
        table = table if len(table) > 2 else np.linspace(table[0], 0, STEPS + 1)
        count, gradient = (
            table.shape[1],
            lambda t, exposure, so_far: problem.targets - so_far - table[t],
        )
    assert count == (4 if name == "cost-aware" and not temporal else 1)
    expected = ascend(problem, requests_of(env), gradient, count, *step)
    trace = rankgym.evaluate(policy, env, 1, trace=True)
    assert trace[["price_0", "price_1"]].to_numpy() == pytest.approx(expected, abs=1e-4)
    assert expected[:, 0].max() > 0.1


@pytest.mark.parametrize("seed", range(3))
def test_the_forecast_is_what_the_train_splits_best_plan_gathers(seed):
    env = env_of(seed, temporal=True)
    policy = controllers.make("predictive", env, optimizer="sgd", lr=0.1, momentum=0)
    problem, train = env.unwrapped.problem, env.unwrapped.contexts("train")
    by_step = -np.diff(policy.learned["to_come"][:, 0], axis=0)
    # Each request gives its forecast exposure with the most utility that allows, at any cost.
    exact = replace(
        problem,
        weights=np.vstack([problem.weights, -problem.weights]),
        names=tuple("abcd"),
        targets=np.zeros(4),
        cost=np.full(4, 1e3),
    )
    utility = sum(
        truth.lp_value(exact, each[None], np.append(e, -e))
        for each, e in zip(train, by_step, strict=True)
    )
    best = truth.lp_value(problem, train, problem.targets)
    assert problem.objective(utility, by_step.sum(axis=0)) == pytest.approx(best, rel=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_myopic_plays_the_best_lottery_for_what_is_due_at_each_step(seed):
    env = env_of(seed, action="matrix")
    problem, so_far = env.unwrapped.problem, np.zeros(2)
    trace = rankgym.evaluate(controllers.make("myopic", env), env, 1, trace=True)
    steps = zip(
        requests_of(env), trace["utility"], trace.filter(like="exposure_").to_numpy(), strict=True
    )
    for t, (relevance, utility, exposure) in enumerate(steps, 1):
        due = t / STEPS * problem.targets - so_far
        value = utility - COST @ np.maximum(due - exposure, 0)
        assert value == pytest.approx(truth.lp_value(problem, relevance[None], due), abs=1e-4)
        so_far += exposure
