import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest
import truth
from gymnasium.utils.env_checker import data_equivalence
from helpers import ONLINE, keywords, play, small_env, splits
from logs import day_of, log_env, random_log

import rankgym
from rankgym import controllers
from rankgym.controllers.model_free import ModelFree

ACTIONS = ["scores", "ranking", "matrix", "prices"]
TRUTH = splits(seed=1)


def clicks_env(**changes):
    return small_env(**{"truth": TRUTH, "progress": "clicks", "temporal": True} | changes)


def clicks_in(env, observation):
    return env.unwrapped.problem.unpack(observation).clicks


@pytest.mark.parametrize("action", ACTIONS)
def test_utility_is_by_the_truth_and_prices_are_solved_on_the_estimate(action):
    env = small_env(truth=TRUTH, temporal=True, action=action)
    estimate, problem = splits()["test"][0], env.unwrapped.problem
    observation, _ = env.reset()
    ranking = np.argsort(-estimate)
    actions = {"scores": estimate, "ranking": ranking, "prices": [-1, -1]}
    info = env.step(actions.get(action, np.eye(6)[np.argsort(ranking)]))[4]
    assert observation[:6] == pytest.approx(estimate)
    assert info["utility"] == pytest.approx(truth.outcome(problem, TRUTH["test"][0], ranking)[0])


@pytest.mark.parametrize("progress", ["exposure", "impact", "clicks"])
def test_the_oracle_is_the_lp_on_the_truth(progress):
    env = clicks_env(progress=progress)
    problem = env.unwrapped.problem
    found = rankgym.evaluate(controllers.make("oracle", env), env, 1)["objective"][0]
    assert found == pytest.approx(truth.lp_value(problem, TRUTH["test"], problem.targets))


@pytest.mark.parametrize("action", ["ranking", "matrix"])
def test_clicks_have_the_stated_frequencies_and_count_towards_the_targets(action):
    relevance, count = np.array([0.9, 0.5, 1.0, 0.2, 0.0, 0.7]), 4000
    data = dict.fromkeys(TRUTH, np.tile(relevance, (5, 1)))
    given = keywords(data=splits(steps=5), truth=data, progress="clicks", cutoff=5, action=action)
    envs = gym.make_vec("RankConstraint-v0", count, **given)
    views = np.array([1, 1 / 2, 1 / 3, 1 / 4, 1 / 5, 0])
    actions = np.tile(np.arange(6), (count, 1))
    if action == "matrix":
        actions, views = np.full((count, 6, 6), 1 / 6), np.full(6, views.mean())
    envs.reset(seed=0)
    steps = [envs.step(actions) for _ in range(5)]
    clicks = np.array([clicks_in(envs, observations) for observations, *_ in steps])
    chances = relevance * views
    errors = np.sqrt(chances * (1 - chances) / (5 * count))
    assert (np.abs(clicks.mean(axis=(0, 1)) - chances) <= 4 * errors).all()
    pairs = (clicks[0, :, 0], clicks[0, :, 1]), (clicks[0, :, 1], clicks[1, :, 1])
    assert max(abs(np.corrcoef(*pair)[0, 1]) for pair in pairs) < 4 / np.sqrt(count)
    for step_clicks, (*_, info) in zip(clicks, steps, strict=True):
        assert (info["exposure"] == step_clicks @ envs.unwrapped.problem.weights.T).all()


def test_every_policy_meets_the_same_draws():
    """So an item that is clicked in a lower position is clicked in any higher one."""
    envs, seen = [clicks_env(action="ranking") for _ in range(3)], []
    for env, ranking in zip(envs, ([0, 1, 2, 3, 4, 5], [5, 4, 2, 3, 1, 0], range(6)), strict=True):
        env.reset(seed=int(env is envs[2]))
        seen.append(np.array([clicks_in(env, env.step(ranking)[0]) for _ in range(24)]))
    assert (seen[0][:, 2:4] == seen[1][:, 2:4]).all()
    assert (seen[0][:, :2] >= seen[1][:, :2]).all()
    assert (seen[0][:, 4:] <= seen[1][:, 4:]).all()
    assert (seen[0] != seen[2]).any()


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_clicks_repeat_under_a_seed_and_survive_a_copy(clone):
    env, again = clicks_env(), clicks_env()
    for each in (env, again):
        each.reset(seed=3)
        each.step(np.arange(6))
    replicates = env, again, clone(env)
    for _ in range(23):
        first, *others = (each.step(np.arange(6)) for each in replicates)
        assert all(data_equivalence(first, other, exact=True) for other in others)


@pytest.mark.parametrize("action", ["ranking", "prices"])
@pytest.mark.parametrize("name", ONLINE)
def test_the_truth_changes_nothing_before_the_first_click(name, action):
    seen = []
    for seed in (2, 3):
        hidden = TRUTH | {"test": 0.1 * splits(seed=seed)["test"]}
        env = clicks_env(truth=hidden, action=action)
        player = env.unwrapped.variant(action="ranking") if action == "prices" else env
        policy = controllers.make(name, player, correction=True)
        (observation, _), state, rankings = env.reset(seed=0), None, []
        while not clicks_in(env, observation).any():
            chosen, state = policy.predict(observation, state, deterministic=True)
            observation, *_ = env.step(chosen if action == "ranking" else [-0.9, -0.95])
            rankings.append((list(chosen), list(env.unwrapped.dynamics.world.rankings[0])))
        seen.append(rankings)
    count = min(map(len, seen))
    assert count > 1
    assert seen[0][:count] == seen[1][:count]


def test_a_controller_learns_from_no_truth():
    class Peeking(controllers.Controller):
        def learn(self, task):
            return {"seen": [split.truth for split in task.requests.values()]}

    assert Peeking(clicks_env()).learned == {"seen": [None] * 2}


@pytest.mark.parametrize("name", ["myopic", "stationary", "predictive", "lookahead"])
def test_controllers_steer_by_the_clicks_that_really_came(name):
    """The estimate promises twice the clicks that come."""
    data = splits(steps=600)
    halved = {split: scores * [0.5, 1, 1, 1, 1, 1] for split, scores in data.items()}
    env = clicks_env(data=data, truth=halved, groups=[[0]], targets=100)
    table = rankgym.evaluate(controllers.make(name, env), env, 10)
    assert table["violation"].mean() < 5
    assert table["regret"].mean() > 0


def test_the_correction_follows_its_formula():
    class Seeing(controllers.Controller):
        def decide(self, situation, memory):
            seen.append(situation.relevance[0].copy())
            return np.arange(6)[None]

    seen, env = [], clicks_env(cutoff=4)
    policy = Seeing(env, correction=True, prior=2, optimism=0)
    (observation, _), state, clicks = env.reset(seed=0), None, np.zeros(6)
    for _ in range(20):
        clicks += clicks_in(env, observation)
        action, state = policy.predict(observation, state)
        observation, *_ = env.step(action)
    estimate = splits()["test"]
    expected = estimate[:19].sum(axis=0) * [1, 1 / 2, 1 / 3, 1 / 4, 0, 0]
    assert seen[-1] == pytest.approx(estimate[19] * (2 + clicks) / (2 + expected))


def test_the_correction_pays_and_no_one_beats_the_oracle_in_the_mean():
    env = gym.make("RankConstraint-Clicks-v0", split="dev", periods=16, test_periods=1)
    plain, corrected = (
        rankgym.evaluate(controllers.make("stationary", env, correction=flag), env, 16)["regret"]
        for flag in (False, True)
    )
    assert 0 < corrected.mean() < 0.75 * plain.mean()


@pytest.mark.parametrize("name", [*ONLINE, "model-free"])
def test_a_live_ranker_that_is_told_the_clicks_does_as_in_the_env(name):
    env = clicks_env(action="ranking")
    policy = controllers.make(name, env, correction=True) if name in ONLINE else ModelFree(env)
    ranker, (rankings, _) = rankgym.LiveRanker(policy), play(policy, env)
    env.reset(seed=0)
    for scores, ranking in zip(splits()["test"], rankings, strict=True):
        assert list(ranker.rank(scores)) == list(ranking)
        for item in np.flatnonzero(clicks_in(env, env.step(ranking)[0])):
            ranker.click(item)
        ranker.save("ranker.npz")
        ranker = rankgym.load_controller("ranker.npz")
    assert list(ranker.exposure) == list(env.unwrapped.dynamics.world.gathered[0, 0])


def test_clicks_work_on_a_log_and_late_ones_go_to_their_own_day():
    log = random_log().assign(real=lambda rows: rows["score"] ** 2)
    env = log_env(log, truth="real", progress="clicks", targets={"s0": 2}, observation="dict")
    policy = controllers.make("lookahead", env, correction=True, prior=2)
    table = rankgym.evaluate(policy, env)
    assert play(policy, env)[1] == pytest.approx(table["objective"][0])
    assert table["utility"][0] < day_of(log, table["period"][0])["real"].sum()

    ranker, scores, sellers = rankgym.LiveRanker(policy), {"a": 0.5, "b": 0.4}, {"a": "s0"}
    for time in ("2025-01-01T23:59", "2025-01-02T00:01"):
        ranker.rank(scores, sellers, time)
    ranker.click("a", sellers, "2025-01-01T23:59")
    ranker.save("ranker.npz")
    ranker = rankgym.load_controller("ranker.npz")
    ranker.click("a", "s0", "2025-01-01T23:59")
    for _ in range(9):
        ranker.click("b")
    assert [ranker.status(flag)["exposure"]["s0"] for flag in (True, False)] == [2, 0]
    ranker.set_targets(0)
    assert ranker.rank({"b": 0.4, "c": 0.5}, time="2025-01-02T00:02")[0] == "b"


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"truth": {split: 2 * each for split, each in TRUTH.items()}}, r"must lie in \[0, 1\]"),
        ({"truth": splits(items=5)}, "shape"),
        ({"exposure_weights": [2, 1]}, "at most 1"),
    ],
)
def test_bad_settings_are_named(changes, cause):
    with pytest.raises(ValueError, match=cause):
        clicks_env(**changes)


def test_rendering_shows_the_clicks():
    sure = dict.fromkeys(TRUTH, np.tile([1.0, 0, 0, 0, 0, 0], (24, 1)))
    env = clicks_env(truth=sure, targets=1, action="ranking", render_mode="ansi")
    env.reset(seed=0)
    env.step(np.arange(6))
    assert [line[:9] for line in env.render().splitlines() if "clicked" in line] == ["1. item 0"]
