import copy
import itertools

import gymnasium as gym
import numpy as np
import pytest
import truth
from helpers import small_env, splits

import rankgym
from rankgym import controllers
from rankgym.tasks.build import build_task


@pytest.mark.parametrize("progress", ["exposure", "impact"])
@pytest.mark.parametrize("cutoff", [None, 2])
def test_natural_exposure_is_the_mean_over_every_order_of_the_items(cutoff, progress):
    rng = np.random.default_rng(0)
    scores = rng.choice([-np.inf, 0, 1, 1, 2], (12, 4))
    given = {"weights": [[1, 0, 0, -2], [0, 0, 0.5, 1]], "cutoff": cutoff, "progress": progress}
    data = dict.fromkeys(("train", "dev", "test"), scores)
    problem = build_task(data=data, boost=1, **given).problem
    orders = [np.array(order) for order in itertools.permutations(range(4))]
    outcomes = [
        truth.outcome(problem, row, order[np.argsort(-row[order], kind="stable")])[1]
        for row in scores
        for order in orders
    ]
    assert problem.targets == pytest.approx(12 * np.mean(outcomes, axis=0))


@pytest.mark.parametrize(
    "change", [{"cutoff": 6}, {"exposure": "log"}, {"exposure_weights": [10, 5, 3, 2, 1, 1, 1]}]
)
def test_the_papers_fixed_targets_keep_their_multiple_under_other_settings(change):
    env = gym.make("RankConstraint-EarlyLate-v0", split="test", **change)
    problem, scores = env.unwrapped.problem, env.unwrapped.contexts("test")
    natural = problem.measure(scores, np.argsort(-scores, kind="stable"))[1].sum(axis=0)
    assert problem.targets == pytest.approx(1.5 * natural)


def test_they_stay_if_nothing_changes_and_are_refused_if_nothing_is_left():
    assert list(build_task(task="EarlyLate", cutoff=8).problem.targets) == [190.35714285714346] * 2
    with pytest.raises(ValueError, match="gives group 0 nothing"):
        build_task(task="EarlyLate", cutoff=4)


def test_fewer_items_keep_tv_audiences_multiple(real_data):
    task = build_task(task="TvAudience", data=real_data / "zf_tv.zip", n_items=5)
    scores = task.splits["test"]
    natural = task.problem.measure(scores, np.argsort(-scores))[1].sum()
    assert task.problem.targets[0] == pytest.approx(2 * natural, rel=0.01)


def test_a_problems_arrays_cannot_be_written():

    env = small_env().unwrapped
    for problem in (env.problem, copy.deepcopy(env).problem, env.task.with_cost(1).problem):
        for name in ("weights", "targets", "cost", "utility_weights", "exposure_weights"):
            with pytest.raises(ValueError, match="read-only"):
                getattr(problem, name)[0] = 0


@pytest.mark.parametrize("observation", ["flat", "dict"])
def test_an_episode_may_have_goals_of_its_own(observation):
    env = small_env(targets=[20, 22], observation=observation, temporal=True)
    for options, targets, cost in (
        ({"targets": {"1": 40}, "cost": 2}, [20, 40], 2),
        ({"targets": 1e-3}, [1e-3, 1e-3], 10),
        (None, [20, 22], 10),
    ):
        first, _ = env.reset(options=options)
        steps = [env.step(np.arange(6)) for _ in range(24)]
        shortfall = np.maximum(targets - sum(info["exposure"] for *_, info in steps), 0)
        assert steps[-1][4]["cost"] == pytest.approx(cost * shortfall.sum())
        assert steps[-1][0] in env.observation_space
        if observation == "dict":
            assert [*first["targets"], *first["cost"]] == [*targets, cost, cost]


def test_each_sub_env_may_have_its_own_and_nothing_is_ignored():
    given = {"data": splits(), "groups": [[1], [2]], "targets": 5, "observation": "dict"}
    envs, env = gym.make_vec("RankConstraint-v0", 2, **given), small_env()
    first, _ = envs.reset(options={"targets": [[1, 2], [3, 4]], "cost": 7})
    assert (first["targets"].tolist(), first["cost"].tolist()) == ([[1, 2], [3, 4]], [[7, 7]] * 2)
    for each in (envs, env):
        with pytest.raises(ValueError, match="unknown reset option 'target'"):
            each.reset(options={"target": 3})
        with pytest.raises(ValueError, match="must not be negative"):
            each.reset(options={"cost": -1})


@pytest.mark.parametrize("cost", [1e6, 1e9, 1e11])
@pytest.mark.parametrize("seed", range(12))
def test_the_oracle_is_right_at_huge_costs(seed, cost):
    rng = np.random.default_rng(seed)
    m, steps = rng.choice([2, 20]), rng.choice([5, 60])
    weights = (rng.random((m, 8)) < 0.3) * rng.lognormal(size=(m, 8)) + np.eye(8)[rng.integers(8, size=m)]  # fmt: skip # noqa: E501
    scores = rng.pareto(1.2, (steps, 8))
    data, boost = dict.fromkeys(("train", "dev", "test"), scores), rng.uniform(0.8, 1.15, m)
    env = small_env(data=data, groups=None, weights=weights, boost=boost, cost=cost)
    row = rankgym.evaluate(controllers.make("oracle", env), env, 1).iloc[0]
    # At a cost that an LP can still take, the best plan already falls short by the least.
    gentler = env.unwrapped.task.with_cost(1e6).problem
    best = truth.lp_value(gentler, scores, gentler.targets)
    assert row["objective"] + (cost - 1e6) * row["violation"] == pytest.approx(
        best, rel=1e-5, abs=1e-14 * cost * row["violation"]
    )
    assert "oracle_gap" not in row
