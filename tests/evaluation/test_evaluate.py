import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
import truth
from helpers import play, small_env, splits
from scipy import stats

import rankgym
from rankgym import controllers
from rankgym.evaluation.inspection import inspect_targets, utility_by_target_size
from rankgym.evaluation.intervals import summarise


def by_relevance(observation):
    return observation[:6]


def test_the_episodes_are_those_of_the_plain_loop():
    env = small_env(horizon=10, reward="dense")
    policy = controllers.make("myopic", env)
    table = rankgym.evaluate(policy, env, episodes=3, seed=4)
    expected = [
        play(policy, plain, seed)[1]
        for plain in [small_env(horizon=10)]
        for seed in (4, None, None)
    ]
    assert list(table["objective"]) == pytest.approx(expected)
    assert table["contexts"].nunique() == 3
    assert list(table["contexts"]) == list(rankgym.evaluate(by_relevance, env, 3, 4)["contexts"])


def test_the_columns_follow_their_definitions():
    env = small_env(temporal=True, groups={"a": [0], "b": [1]}, targets=[20, 1], cost=[2, 3])
    problem = env.unwrapped.problem
    row = rankgym.evaluate(by_relevance, env, 1).iloc[0]
    assert row["ndcg"] == pytest.approx(1)
    assert (row["violation"], row["targets_met"]) == (row["shortfall_a"], 0.5)
    assert row["objective"] == pytest.approx(row["utility"] - 2 * row["shortfall_a"])
    best = truth.lp_value(problem, splits()["test"], problem.targets)
    assert row["regret"] == pytest.approx(best - row["objective"])


@pytest.mark.parametrize("name", ["stationary", "oracle"])
def test_the_trace_adds_up_to_the_table(name):
    env = small_env()
    policy = controllers.make(name, env)
    table, trace = (rankgym.evaluate(policy, env, 3, trace=flag) for flag in (False, True))
    assert len(trace) == 3 * 24
    assert list(trace.groupby("episode")["reward"].sum()) == pytest.approx(list(table["objective"]))
    assert trace["price_1"].between(0, 10).all()


def test_wrappers_apply_and_scores_stay_on_the_true_objective():
    env = small_env()
    flipped = gym.wrappers.TransformAction(env, np.negative, env.action_space)
    wrapped = gym.wrappers.TransformReward(flipped, lambda reward: 0.0)
    found = rankgym.evaluate(lambda observation: -observation[:6], wrapped, 3)
    pd.testing.assert_frame_equal(found, rankgym.evaluate(by_relevance, env, 3))


def test_a_policy_for_another_problem_is_refused():
    with pytest.raises(ValueError, match="made for other"):
        rankgym.evaluate(controllers.make("myopic", small_env()), small_env(boost=2))
    made_for, swapped = small_env(targets=9), small_env(targets=9, groups=[[0], [5]])
    with pytest.raises(ValueError, match=r"made for other .*weights"):
        rankgym.evaluate(controllers.make("myopic", made_for), swapped)


def test_the_summary_gives_students_interval_only_where_episodes_differ():
    env = small_env(horizon=10)
    table = rankgym.evaluate(by_relevance, env, 8).assign(policy="mine", seed=0)
    assert "±" not in summarise(table).to_string()
    table = table.assign(twin_regret=table["regret"], split_share=0)  # As for recorded periods.
    low, high = stats.ttest_1samp(table["regret"], 0).confidence_interval()
    mean, half = map(float, summarise(table)["regret"][0].split("±"))
    assert (mean - half, mean + half) == pytest.approx((low, high), abs=1e-3)
    assert "±" not in summarise(table.iloc[[0, 0, 0]]).to_string()


def log(positions):
    rows = [
        (user, item, 1 - item / 4, at) for user in range(10) for item, at in enumerate(positions)
    ]
    return pd.DataFrame(rows, columns=["user", "item", "score", "position"])


def test_logged_scores_what_the_platform_showed():
    env = small_env(data=log([3, 1, 2]), groups=[[0]], targets=1)
    policy = controllers.make("logged", env)
    row = rankgym.evaluate(policy, env, 1).iloc[0]
    assert row["utility"] == pytest.approx(2 * (0.75 + 0.5 / np.log2(3) + 1 / 2))
    assert row["violation"] == pytest.approx(1 - 2 / 3)
    assert play(policy, env)[1] == pytest.approx(row["objective"])


def test_logged_needs_a_position_for_every_place_that_counts():
    given = {"data": log([np.nan, 1, np.nan]), "groups": [[0]], "targets": 1}
    env, short = small_env(**given), small_env(cutoff=1, **given)
    assert rankgym.evaluate(controllers.make("logged", short), short, 1)["utility"][0] == 1.5
    with pytest.raises(ValueError, match="set cutoff"):
        rankgym.evaluate(controllers.make("logged", env), env, 1)


def test_inspection_knows_what_can_be_met_together():
    task = small_env(groups=[[0], [1]], targets=[16, 16]).unwrapped.task
    found = inspect_targets(task, "train")
    assert found.feasible_periods == found.periods == 1
    assert list(found.groups["greatest"]) == pytest.approx([24, 24])
    assert found.utility == pytest.approx(truth.lp_value(task.problem, splits()["train"], [16, 16]))
    nudged = truth.lp_value(task.problem, splits()["train"], [16.001, 16])
    assert found.groups["price"][0] == pytest.approx((found.utility - nudged) / 0.001, rel=1e-3)
    curve = utility_by_target_size(task, "train")
    assert list(curve["feasible"]) == list(32 * curve["scale"] <= 24 * 1.5)


@pytest.mark.parametrize(
    ("positions", "cutoff", "places"),
    [([1, 50, 60], 2, [1]), ([3, 1, 9], 3, [3, 1]), ([2, 0, 1], None, [3, 1, 2])],
)
def test_logged_takes_positions_at_face_value(positions, cutoff, places):
    env = small_env(data=log(positions), groups=[[0]], targets=5, cutoff=cutoff)
    row = rankgym.evaluate(controllers.make("logged", env), env, 1).iloc[0]
    utility = sum((1 - item / 4) / np.log2(place + 1) for item, place in enumerate(places))
    assert [row["utility"], row["violation"]] == pytest.approx([2 * utility, 5 - 2 / places[0]])


@pytest.mark.parametrize(
    ("positions", "cause"),
    [([1, 50, 60], "position 60"), ([1, 1.5, 2], "not whole"), ([1, 1, 2], "one position")],
)
def test_logged_refuses_positions_that_it_cannot_score(positions, cause):
    with pytest.raises(ValueError, match=cause):
        controllers.make("logged", small_env(data=log(positions), groups=[[0]], targets=5))
