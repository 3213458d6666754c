import copy
import json
import pickle
import subprocess
import sys
import warnings

import gymnasium as gym
import numpy as np
import pytest
import truth
from gymnasium.utils.env_checker import check_env, data_equivalence
from helpers import case_env, random_episode, small_env, splits
from hypothesis import assume, given
from hypothesis import strategies as st

ACTIONS = ["scores", "ranking", "matrix", "prices"]


@pytest.mark.parametrize("action", ACTIONS)
def test_gymnasiums_checker_passes_without_a_warning(make_named, action):
    with warnings.catch_warnings(action="error"):
        check_env(make_named(action=action).unwrapped, skip_render_check=action != "scores")


@pytest.mark.parametrize("action", ["scores", "prices"])
def test_sb3s_checker_passes_without_a_warning(make_named, action):
    checker = pytest.importorskip("stable_baselines3.common.env_checker")
    with warnings.catch_warnings(action="error"):
        checker.check_env(make_named(action=action))


def test_the_space_and_the_targets_are_the_same_on_every_split(make_named):
    train, test = make_named(), make_named(split="test")
    assert train.observation_space == test.observation_space
    assert list(train.unwrapped.problem.targets) == list(test.unwrapped.problem.targets)
    assert train.spec.max_episode_steps is None
    assert json.loads(train.spec.to_json())["id"] == train.spec.id


@given(truth.cases((1, 7), (1, 3), (1, 8)), st.sampled_from(ACTIONS), st.booleans())
def test_observations_stay_in_bounds_and_rewards_sum_to_the_objective(case, action, pacing):
    problem, _ = case
    env = case_env(*case, action=action, pacing=pacing)
    assume(env)
    steps = random_episode(env)
    infos = [info for *_, info in steps]
    exposure = sum(info["exposure"] for info in infos)
    penalty = problem.cost @ np.maximum(problem.targets - exposure, 0)
    assert sum(step[1] for step in steps) == pytest.approx(
        sum(i["utility"] for i in infos) - penalty
    )
    assert [info["cost"] for info in infos] == pytest.approx([0] * (len(steps) - 1) + [penalty])
    assert sum(info["costs"] for info in infos) == pytest.approx(problem.targets - exposure)
    assert [step[2:4] for step in steps] == [(False, False)] * (len(steps) - 1) + [(True, False)]
    assert all(step[0] in env.observation_space for step in steps)


@given(truth.cases((1, 7), (1, 3)), st.integers(0, 99))
def test_every_action_form_pays_what_the_definition_says(case, seed):
    problem, (relevance,) = case
    assume(case_env(*case))
    ranking = np.random.default_rng(seed).permutation(problem.n_items)
    places = np.argsort(ranking)
    utility, exposure = truth.outcome(problem, relevance, ranking)
    actions = {"ranking": ranking, "scores": -places, "matrix": np.eye(len(ranking))[places]}
    for form, action in actions.items():
        env = case_env(*case, action=form)
        env.reset()
        info = env.step(action)[4]
        assert info["utility"] == pytest.approx(utility)
        assert info["exposure"] == pytest.approx(exposure)
    env = case_env(*case, action="prices", max_price=2)
    env.reset()
    info, prices = env.step([0.5] * len(problem.cost))[4], np.full(len(problem.cost), 1.5)
    best = truth.assignment_value(problem, relevance, prices)
    assert info["utility"] + prices @ info["exposure"] == pytest.approx(best)


def test_a_lottery_is_scored_by_its_expectation():
    env = small_env(action="matrix", temporal=True)
    env.reset()
    info = env.step(np.full((6, 6), 1 / 6))[4]
    positions = np.arange(1, 7)
    assert info["utility"] == pytest.approx(
        splits()["test"][0].mean() * sum(1 / np.log2(positions + 1))
    )
    assert info["exposure"] == pytest.approx([2 * np.mean(1 / positions)] * 2)


def test_the_observation_has_the_documented_layout():
    rows = np.array([[0.5, 0.25, 1.0], [0.75, -np.inf, 0.5]])
    data = dict.fromkeys(("train", "dev", "test"), rows)
    env = small_env(data=data, groups=[[0], [2]], targets=[4, 0], temporal=True, pacing=True)
    first, info = env.reset()
    second, *_, step_info = env.step([1, 1, 1])  # Ties go to the lower index.
    assert list(first) == [0.5, 0.25, 1, 0, 0, 0, 1, 1, 1, 0, 0]
    assert second == pytest.approx([0.75, 0, 0.5, 1 / 4, 1 / 3, 0.5, 1, 0, 1, 0.5, -2 / 3])
    assert info.keys() == step_info.keys() == {"utility", "exposure", "costs", "cost"}
    situation = env.unwrapped.problem.unpack(second)
    assert (list(situation.relevance), situation.step) == (list(rows[1]), 1)
    assert situation.exposure == pytest.approx([1, 1 / 3])


def test_scores_are_neither_clipped_nor_rounded():
    env = small_env(groups=[[5]], boost=1)
    for scores in ([1, 2, 3, 4, 5, 6], 1 + 1e-12 * np.arange(6)):
        env.reset()
        assert env.step(scores)[4]["exposure"] == [1.0]


@pytest.mark.parametrize(
    ("form", "action", "cause"),
    [
        ("scores", [0, 1, np.nan, 0, 0, 0], "NaN"),
        ("scores", np.zeros(5), r"shape \(6,\), not \(5,\)"),
        ("scores", list("abcdef"), "numbers"),
        ("prices", [np.nan, 0], "NaN"),
        ("ranking", [0, 1, 2, 3, 4, 4], "repeats an item"),
        ("ranking", [0, 1, 2, 3, 4, 6], "unknown item"),
        ("ranking", [0, 1, 2, 3, 4, -1], "unknown item"),
        ("ranking", [0, 1, 2, 3, 4, 5.5], "whole"),
        ("ranking", [0, 1, 2, 3, 4, np.nan], "NaN"),
        ("matrix", np.ones((6, 6)), "a row does not sum to 1"),
        ("matrix", np.eye(6)[[0] * 6], "a column does not sum to 1"),
        ("matrix", 2 * np.eye(6) - np.eye(6)[::-1], "negative"),
        ("matrix", np.full((6, 6), np.nan), "NaN"),
    ],
)
def test_a_bad_action_is_named_and_leaves_the_episode_as_it_was(form, action, cause):
    env, twin = (
        small_env(action=form, render_mode="ansi"),
        small_env(action=form, render_mode="ansi"),
    )
    good = env.action_space.sample()
    for each in (env, twin):
        each.reset(seed=0)
        each.step(good)
    with pytest.raises(ValueError, match=cause):
        env.step(action)
    assert env.render() == twin.render()
    assert data_equivalence(env.step(good), twin.step(good), exact=True)


def test_a_lottery_must_place_unavailable_items_last():
    env = small_env(data=splits(unavailable=0.5), action="matrix", temporal=True)
    env.reset()
    with pytest.raises(ValueError, match="unavailable items last"):
        env.step(np.full((6, 6), 1 / 6))


def test_a_step_before_the_start_or_after_the_end_is_refused():
    env = small_env()
    with pytest.raises(gym.error.ResetNeeded, match="no episode has begun"):
        env.step(np.zeros(6))
    random_episode(env)
    with pytest.raises(gym.error.ResetNeeded, match="episode has ended"):
        env.step(np.zeros(6))


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_taken_in_mid_episode_carries_on_identically(clone):
    env = small_env(data=splits(steps=12), horizon=3, temporal=True)
    env.reset(seed=3)
    env.step(np.arange(6))
    twin = clone(env)
    for _ in range(2):
        assert data_equivalence(env.step(np.arange(6)), twin.step(np.arange(6)), exact=True)
    assert data_equivalence(env.reset(), twin.reset(), exact=True)


def shown(env, seed):
    first, _ = env.reset(seed=seed)
    later = [env.step(np.zeros(6))[0] for _ in range(env.unwrapped.problem.horizon - 1)]
    return [round(float(observation[0])) for observation in (first, *later)]


def numbered(**changes):
    rows = np.arange(20.0)[:, None] * np.ones(6)
    return small_env(data=dict.fromkeys(("train", "dev", "test"), rows), **changes)


def test_stationary_episodes_draw_without_replacement_while_the_split_lasts():
    rows = shown(numbered(horizon=45), 0)
    assert sorted(rows[:20]) == sorted(rows[20:40]) == list(range(20))
    assert rows == shown(numbered(horizon=45), 0) != shown(numbered(horizon=45), 1)
    assert len(set(shown(numbered(resample=True), 0))) < 20


def test_temporal_episodes_are_whole_periods_in_order():
    env = numbered(temporal=True, horizon=6)
    periods = sorted(shown(env, seed) for seed in (0, None, None))
    assert periods == np.arange(18).reshape(3, 6).tolist()
    assert env.unwrapped.contexts("test").shape == (3, 6, 6)
    assert 0 < np.abs(shown(numbered(temporal=True, resample=True), 0) - np.arange(20)).max() <= 2


def test_the_dense_return_differs_from_the_objective_by_a_term_that_no_action_affects():
    differences = []
    for seed in range(4):
        actions = np.random.default_rng(seed).normal(size=(24, 6)) + seed * (np.arange(6) == 2)
        returns = {}
        for reward in ("objective", "dense", "utility"):
            env = small_env(reward=reward)
            env.reset(seed=0)
            steps = [env.step(action) for action in actions]
            returns[reward] = sum(step[1] for step in steps)
        assert returns["utility"] - steps[-1][4]["cost"] == pytest.approx(returns["objective"])
        differences.append(returns["objective"] - returns["dense"])
    assert differences == pytest.approx([differences[0]] * 4)
    assert abs(differences[0]) > 1


def test_the_aids_centre_actions_on_sensible_rankings():
    residual, logged = (
        small_env(residual=True),
        small_env(action="prices", price_scale="log", boost=1.4),
    )
    problem, prices = logged.unwrapped.problem, logged.unwrapped.task.train_plan.prices
    assert prices.min() > 0.1 * logged.unwrapped.task.price_unit.max()
    for env, played in ((residual, 0 * prices), (logged, prices)):
        relevance = problem.unpack(env.reset(seed=0)[0]).relevance
        utility, _ = problem.measure(relevance, problem.best_ranking(relevance, played))
        assert env.step(np.zeros(env.action_space.shape))[1] == pytest.approx(utility)
    assert small_env(pacing="only").reset()[0].shape == (5,)


def test_rendering_shows_the_ranking_and_the_progress():
    given = {"groups": {"$<b>": [5]}, "targets": 8, "action": "ranking"}
    text, picture = (
        small_env(render_mode="ansi", **given),
        small_env(render_mode="rgb_array", **given),
    )
    for env in (text, picture):
        env.reset(seed=0)
    before = picture.render()
    for env in (text, picture):
        env.step([5, 4, 3, 2, 1, 0])
    assert "1. item 5 [$<b>]" in text.render()
    assert "1 / 8" in text.render()
    assert before.shape == (400, 800, 3)
    assert (before != picture.render()).any()


def test_the_core_stays_light():
    program = """
import sys, gymnasium as gym
import rankgym.cli
assert not {"numba", "pandas"} & set(sys.modules)
env = gym.make("rankgym:RankConstraint-EarlyLate-v0", render_mode="rgb_array")
rankgym.evaluate(rankgym.controllers.make("unconstrained", env), env, 1)
print({"torch", "matplotlib", "cvxpy"} & set(sys.modules))
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout.startswith("set()"), done.stderr
