"""The oracle against an independent LP, with repeated requests, at every size of every solver."""

from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
import truth
from helpers import play
from hypothesis import given, settings
from hypothesis import strategies as st

import rankgym
from rankgym import controllers
from rankgym.envs import optimum
from rankgym.solvers import linear_programme, near_ties


def env_with_repeats(seed, m, steps, **options):
    """Each episode goes round a few requests several times."""
    rng = np.random.default_rng(seed)
    n, count = int(rng.integers(3, 7)), int(rng.integers(2, 6))
    scores = rng.random((count, n)).round(rng.choice([1, 8]))
    weights = (rng.random((m, n)) < 0.3) | (np.arange(m)[:, None] % n == np.arange(n))
    share = weights.mean(axis=1) * rng.uniform(0.8, 1.1, m)
    return gym.make(
        "RankConstraint-v0",
        data=dict.fromkeys(("train", "dev", "test"), scores),
        weights=weights,
        share=share.clip(0, 1),
        cost=rng.choice([0.3, 10, 1000]),
        horizon=steps,
        resample=bool(rng.integers(2)),
        **options,
    )


def lp_optimum(env):
    inner = env.unwrapped
    counts = np.bincount(inner.episode.rows, minlength=len(inner.contexts("train")))
    return truth.lp_value(
        inner.problem, inner.contexts("train"), inner.problem.targets, counts[None]
    )


# The method changes past 4 and past 32 constraints, and past 700 requests x constraints.
@pytest.mark.parametrize("steps", [7, 21, 22, 140, 141])
@pytest.mark.parametrize("m", [1, 3, 4, 5, 32, 33])
@settings(max_examples=4)
@given(seed=st.integers(0, 2**32))
def test_it_equals_an_lp_in_its_table_in_play_and_in_the_regret_reward(m, steps, seed):
    env = env_with_repeats(seed, m, steps, action="matrix")
    oracle = controllers.make("oracle", env)
    _, played = play(oracle, env)
    best = pytest.approx(lp_optimum(env), rel=1e-6, abs=1e-6)
    assert played == best
    assert rankgym.evaluate(oracle, env, 1)["objective"][0] == best
    assert rankgym.evaluate(oracle, env, 1, trace=True)["reward"].sum() == best
    shaped = env.unwrapped.variant(reward="regret")
    assert play(controllers.make("oracle", shaped), shaped)[1] == pytest.approx(0, abs=1e-3)


def test_it_equals_an_lp_where_blocks_of_requests_are_mixed(monkeypatch):
    monkeypatch.setattr(near_ties, "_most_placements", lambda m: 0)
    env = env_with_repeats(0, 33, 4001)
    env.reset(seed=0)
    table = rankgym.evaluate(controllers.make("oracle", env), env, 1)
    assert table["objective"][0] == pytest.approx(lp_optimum(env), rel=1e-6)


@pytest.mark.parametrize("fault", ["the first copy's place", "a loose plan", "another episode"])
def test_an_optimum_that_disagrees_with_its_dual_bound_is_never_reported(fault, monkeypatch):
    right = optimum.plans_for

    def wrong(task, split, episode):
        ((plan, places),) = right(task, split, episode)
        if fault == "a loose plan":
            return [(replace(plan, chances=0.9 * plan.chances), places)]
        first_copy = np.searchsorted(np.sort(episode.rows), episode.rows)
        return [(plan, 0 * places if fault == "another episode" else first_copy)]

    scores, groups = np.random.default_rng(0).random((5, 6)), [[item] for item in range(5)]
    env = gym.make("RankConstraint-v0", data=scores, groups=groups, share=0.16, horizon=150)
    monkeypatch.setattr(optimum, "plans_for", wrong)
    monkeypatch.setattr(near_ties, "_most_placements", lambda m: 0)  # Blocks treat copies apart.
    with pytest.raises(ArithmeticError, match="dual bound"):
        rankgym.evaluate(controllers.make("unconstrained", env), env, 1)


@pytest.mark.parametrize("m", [6, 33])
@pytest.mark.parametrize(("scale", "cost"), [(1e-6, 1e6), (1e-9, 1e9), (1e6, 1e-6), (1, 1e12)])
@pytest.mark.parametrize("name", ["oracle", "myopic"])
def test_targets_out_of_reach_are_solved_at_any_scale(name, scale, cost, m):
    scores, groups = np.random.default_rng(m).random((50, m + 5)), [[item] for item in range(m)]
    data = dict.fromkeys(("train", "dev", "test"), scale * scores[:1])
    steps = (50 if m == 6 else 4) if name == "oracle" else 1
    given = {"groups": groups, "share": 1.4 / m, "cost": cost, "horizon": steps, "action": "matrix"}
    env = gym.make("RankConstraint-v0", data=data, **given)
    problem = env.unwrapped.problem
    # In units of the larger of the two, the LP is well scaled.
    unit = max(scale, cost)
    best = unit * truth.lp_value(
        replace(problem, cost=problem.cost / unit),
        data["test"] / unit,
        problem.targets,
        np.array([[steps]]),
    )
    found = rankgym.evaluate(controllers.make(name, env), env, 1)["objective"][0]
    assert found == pytest.approx(best, rel=1e-6)


def test_a_solver_that_reaches_its_limit_leaves_a_certified_gap(monkeypatch):
    monkeypatch.setattr(linear_programme, "_ITERATIONS_PER_ROW", 0)
    env = env_with_repeats(3, 33, 49)
    env.reset(seed=0)
    row = rankgym.evaluate(controllers.make("oracle", env), env, 1).iloc[0]
    assert row["objective"] < lp_optimum(env) <= row["objective"] + row["oracle_gap"] + 1e-6
