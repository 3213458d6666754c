"""Users who leave: the law against a plain simulation, and the oracle against an LP."""

import copy
import itertools
import pickle

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
import truth
from helpers import play, small_env, splits
from hypothesis import given, settings
from hypothesis import strategies as st
from logs import log_env, random_log
from scipy.optimize import linprog

import rankgym
from rankgym import controllers


def lp_optimum(problem, contexts, visits, churn, targets):
    """A variable is the chance that a request comes and gets one of all its rankings."""
    rankings = list(itertools.permutations(range(contexts.shape[1])))
    count, size, m = len(contexts), len(rankings), len(targets)
    outcomes = [[truth.outcome(problem, row, each) for each in rankings] for row in contexts]
    utility = np.array([[gain for gain, _ in row] for row in outcomes])
    exposure = np.array([[gathered for _, gathered in row] for row in outcomes])
    ideal = utility.max(axis=1, keepdims=True)
    ndcg = np.divide(utility, ideal, out=np.ones_like(utility), where=ideal > 0)
    stays = 1 - np.minimum(1, churn[:, None] * (1 - ndcg))
    flow, arrivals, last = np.zeros((count, count, size)), np.zeros(count), {}
    for t, visit in enumerate(visits):
        flow[t, t] = 1
        if visit in last:
            flow[t, last[visit]] = -stays[last[visit]]
        arrivals[t], last[visit] = visit not in last, t
    result = linprog(
        np.append(-utility.ravel(), problem.cost),
        A_ub=-np.hstack([exposure.reshape(-1, m).T, np.eye(m)]),
        b_ub=-targets,
        A_eq=np.hstack([flow.reshape(count, -1), np.zeros((count, m))]),
        b_eq=arrivals,
    )
    goes_on = ~np.isin(np.arange(count), list(last.values()))
    return -result.fun, result.x[:-m] @ ((stays == 0) & goes_on[:, None]).ravel()


def random_env(seed, m, steps, **options):
    """With ties, heavy tails, unavailable items, and users whom one poor page drives off."""
    rng = np.random.default_rng(seed)
    scores = rng.lognormal(0, 1.2, (steps, 4)).round(rng.choice([0, 6]))
    scores[rng.random(scores.shape) < rng.choice([0, 0.2])] = -np.inf
    churn, session = rng.choice([0, 0.5, 2, 8, 40], steps), int(rng.integers(2, 6))
    churn[0] = 3
    weights = (rng.random((m, 4)) < 0.3) | (np.arange(m)[:, None] % 4 == np.arange(4))
    env = gym.make(
        "RankConstraint-v0",
        data=dict.fromkeys(("train", "dev", "test"), scores),
        churn=dict.fromkeys(("train", "dev", "test"), churn),
        session=session,
        weights=weights,
        share=(weights.mean(axis=1) * rng.uniform(0.9, 1.5, m)).clip(0, 1),
        cost=rng.choice([0.5, 10, 1e4]),
        cutoff=int(rng.integers(1, 5)),
        utility=rng.choice(["dcg", "ndcg"]),
        progress=rng.choice(["exposure", "impact"]),
        temporal=True,
        **options,
    )
    problem = env.unwrapped.problem
    return env, (problem, scores, np.arange(steps) // session, churn, problem.targets)


def oracles_row(env):
    return rankgym.evaluate(controllers.make("oracle", env), env, 1).iloc[0]


@pytest.mark.parametrize(("m", "steps"), [(1, 9), (2, 14), (5, 12), (33, 10), (2, 160)])
@settings(max_examples=8)
@given(seed=st.integers(0, 2**32))
def test_the_oracle_equals_an_lp_over_the_chances_of_reaching_each_request(m, steps, seed):
    env, case = random_env(seed, m, steps)
    row = oracles_row(env)
    assert row["objective"] == pytest.approx(lp_optimum(*case)[0], rel=1e-6, abs=1e-6)
    assert row["regret"] == 0


@pytest.mark.parametrize("seed", range(4))
def test_it_equals_the_lp_where_giving_a_user_up_pays(seed):
    """The group can be shown only at the start of a visit, and no user stands for that."""
    rng = np.random.default_rng(seed)
    scores, churn = rng.uniform(0.5, 1, (12, 4)), rng.uniform(20, 40, 12)
    scores[:, 0] = np.where(np.arange(12) % 3, -np.inf, 0.1)
    data, by_split = (dict.fromkeys(("train", "dev", "test"), each) for each in (scores, churn))
    given = {"groups": [[0]], "targets": 2.5, "cutoff": 2, "temporal": True, "session": 3}
    env = gym.make("RankConstraint-v0", data=data, churn=by_split, **given)
    problem = env.unwrapped.problem
    best, given_up = lp_optimum(problem, scores, np.arange(12) // 3, churn, problem.targets)
    assert given_up > 2
    assert oracles_row(env)["objective"] == pytest.approx(best, rel=1e-7)


def test_the_oracles_play_earns_what_its_plan_expects():
    env, _ = random_env(3, 2, 14, reward="vector", disable_env_checker=True)
    oracle = controllers.make("oracle", env)
    totals = np.array([play(oracle, env, seed, deterministic=False)[1] for seed in range(1500)])
    trace = rankgym.evaluate(oracle, env, 1, trace=True)
    assert trace["came"].min() < 0.9
    planned = trace[["utility", "exposure_0", "exposure_1"]].sum().to_numpy()
    assert (np.abs(totals.mean(axis=0) - planned) < 4 * totals.std(axis=0) / 1500**0.5).all()


def visits_log(seed=0):
    """Each day has three visits, which overlap."""
    log, rng = random_log(seed, requests=(6, 14)), np.random.default_rng(seed)
    log = log.groupby("request_id").head(4)
    requests = log["request_id"].unique()
    visit = pd.Series(rng.integers(3, size=len(requests)), requests)
    churn = pd.Series(rng.choice([0, 1, 6.0], len(requests)), requests)
    day = log["time"].dt.strftime("%d")
    return log.assign(
        session_id=day + "-" + log["request_id"].map(visit).astype(str),
        impatience=log["request_id"].map(churn),
    )


def test_on_a_log_whose_visits_overlap_the_oracle_equals_the_lp():
    log = visits_log()
    env = log_env(log, session="session_id", churn="impatience")
    problem = env.unwrapped.problem
    for _, row in rankgym.evaluate(controllers.make("oracle", env), env).iterrows():
        day = log[log["time"].dt.floor("D") == row["period"]]
        requests = [each for _, each in day.groupby("time")]
        contexts = np.full((len(requests), 4), -np.inf)
        weights = np.zeros((len(requests), 2, 4))
        for t, each in enumerate(requests):
            contexts[t, : len(each)] = each["score"]
            weights[t, :, : len(each)] = each["seller_id"].to_numpy() == [["s0"], ["s1"]]
        supply = sum(problem.exposure_weights[: len(each)].sum() for each in requests)
        firsts = day.groupby("time").first()
        case = firsts["session_id"], firsts["impatience"].to_numpy(), np.array([6, 0.3 * supply])
        best, _ = lp_optimum(ByRequest(problem, weights), contexts, *case)
        assert row["objective"] == pytest.approx(best, rel=1e-6)


class ByRequest:
    """A problem for `truth.outcome` whose weights move on with each request's 24 rankings."""

    def __init__(self, problem, weights):
        self.problem, self.each = problem, iter(np.repeat(weights, 24, axis=0))

    def __getattr__(self, name):
        return next(self.each) if name == "weights" else getattr(self.problem, name)


def test_a_departure_loses_the_rest_of_that_visit_and_no_other():
    log = visits_log().assign(impatience=1e6)
    env = log_env(log, session="session_id", churn="impatience", observation="dict")
    trace = rankgym.evaluate(lambda seen: -seen["relevance"], env, 1, trace=True)
    day = log[log["time"].dt.day == 9].groupby("time")["session_id"].first()
    assert list(trace["came"]) == list(~day.duplicated())

    seen, _ = env.reset(seed=0)
    counts, done = [], False
    while not done:  # No one leaves after an ideal page.
        counts.append(seen["visit_step"][0])
        seen, _, done, _, _ = env.step(seen["relevance"])
    assert counts == list(day.groupby(day).cumcount())


@pytest.mark.parametrize("form", ["long", "wide", "array"])
def test_a_files_columns_equal_the_same_visits_given_as_numbers(form):
    rng = np.random.default_rng(0)
    scores, churn = rng.random((60, 3)), rng.choice([0, 2.5], 60)
    about = pd.DataFrame({"Visit No": np.arange(60) // 4, "c": churn, "step": np.arange(60)})
    wide = pd.concat([about, pd.DataFrame(scores, columns=list("xyz"))], axis=1)
    table = wide.melt(list(about), var_name="item", value_name="score") if form == "long" else wide
    table.sample(frac=1, random_state=0).to_csv("log.csv", sep=";", decimal=",", index=False)
    common = {"groups": [[0]], "share": 0.4, "temporal": True, "horizon": 12}
    expected = gym.make("RankConstraint-v0", data=scores, session=4, churn=churn, **common)
    keywords = {"data": "log.csv", "session": "visit no", "churn": "c"}
    if form == "array":  # In the order of the table's rows.
        keywords = {"data": wide.drop(columns="c")[::-1], "session": "Visit No"}
        keywords["churn"] = churn[::-1]
    env = gym.make("RankConstraint-v0", **keywords, **common)
    tables = [
        rankgym.evaluate(lambda seen: -seen[:3], each, trace=True) for each in (env, expected)
    ]
    pd.testing.assert_frame_equal(*tables)
    assert not tables[0]["came"].all()


@pytest.mark.parametrize("churn", [0.4, 1.5, 9])
@pytest.mark.parametrize("action", ["scores", "ranking", "matrix", "prices"])
def test_users_leave_as_often_as_the_law_says(churn, action):
    data = dict.fromkeys(("train", "dev", "test"), np.array([[1.0, 0.2]]))
    given = {"data": data, "groups": [[1]], "targets": 1, "horizon": 2, "action": action}
    envs = gym.make_vec("RankConstraint-v0", 20_000, session=2, churn=churn, **given)
    worst = {"scores": [0, 1], "ranking": [1, 0], "matrix": [[0, 1], [1, 0]], "prices": [1]}
    envs.reset(seed=0)
    left = envs.step(np.repeat([worst[action]], 20_000, axis=0))[2]
    second = 1 / np.log2(3)
    chance = min(1, churn * (1 - (0.2 + second) / (1 + 0.2 * second)))
    assert left.mean() == pytest.approx(chance, abs=4 * (chance * (1 - chance) / 20_000) ** 0.5)


def came(env, wrong_places, seed=0):
    def policy(seen):
        ranking = np.argsort(-seen[:6])
        return -np.argsort([*ranking[:wrong_places][::-1], *ranking[wrong_places:]])

    return rankgym.evaluate(policy, env, 30, seed, trace=True)["came"].to_numpy()


def test_the_draws_repeat_under_a_seed_and_are_the_same_for_every_policy():
    env = small_env(session=4, churn=2)
    mild, harsh = came(env, 3), came(env, 6)
    assert np.array_equal(mild, came(env, 3))
    assert not np.array_equal(mild, came(env, 3, seed=1))
    assert harsh.mean() < mild.mean() < 1
    assert (harsh <= mild).all()  # Whoever leaves after the better page leaves after the worse.


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_meets_the_same_departures(duplicate):
    env = small_env(session=4, churn=2, data=splits(steps=200))
    env.reset(seed=0)
    env.step(np.arange(6))
    runs = [[each.step(np.arange(6))[0] for _ in range(60)] for each in (duplicate(env), env)]
    assert np.array_equal(*runs)
    assert runs[0][-1][8] > 62 / 200


def test_no_observation_tells_whether_its_user_will_leave():
    env = small_env(session=4, churn=3, temporal=True)
    firsts, seconds = zip(
        *((env.reset(seed=seed)[0], env.step(np.arange(6))[0]) for seed in range(40)), strict=True
    )
    assert len(np.unique(firsts, axis=0)) == 1 < len(np.unique(seconds, axis=0))
    assert list(firsts[0][-2:]) == [3, 0]


def test_the_rendering_says_who_left():
    env = small_env(session=4, churn=1e6, render_mode="ansi")
    seen, _ = env.reset(seed=0)
    env.step(-env.step(seen[:6])[0][:6])
    assert "Users who left: 1. Requests lost: 2. This user has just left." in env.render()
    picture = env.unwrapped.variant(render_mode="rgb_array")
    seen, _ = picture.reset(seed=0)
    is_red = lambda: (picture.render() == (192, 0, 0)).all(axis=2).any()  # noqa: E731
    assert not is_red()
    picture.step(-seen[:6])
    assert is_red()


@pytest.mark.parametrize("action", ["scores", "matrix"])
def test_the_oracle_earns_its_plan_where_it_mixes_keeping_a_user_with_giving_up(action):
    scores = np.tile([-np.inf, 1.0], (6, 1))
    scores[0, 0] = 0.1
    given = {"groups": [[0]], "targets": 0.5, "cutoff": 1, "session": 6, "churn": 30}
    data = dict.fromkeys(("train", "dev", "test"), scores)
    env = gym.make("RankConstraint-v0", data=data, temporal=True, action=action, **given)
    env = env.unwrapped.variant(reward="utility")
    oracle = controllers.make("oracle", env)
    played = [play(oracle, env, seed, deterministic=False)[1] for seed in range(400)]
    assert np.mean(played) == pytest.approx(3.05, abs=0.5)


def test_a_resampled_period_is_made_of_whole_visits():
    env = small_env(session=4, churn=1, temporal=True, resample=True, data=splits(steps=42))
    env.reset(seed=0)
    rows = env.unwrapped.episode.rows
    assert (rows[:40].reshape(10, 4) % 4 == np.arange(4)).all()
    assert list(rows[40:]) == [40, 41]
    assert len(set(rows)) < 42


def test_visits_that_each_user_numbers_anew_stay_apart_and_truth_may_be_a_like_table():
    log = visits_log()
    day, visit = log["session_id"].str.split("-", expand=True).T.to_numpy()
    by_user = log.assign(user_id=visit, session_id=day).drop(columns="request_id")
    laws = {"session": "session_id", "churn": "impatience"}
    envs = log_env(log, **laws), log_env(by_user, truth=by_user, **laws)
    pd.testing.assert_frame_equal(*(rankgym.evaluate(lambda x: -x[:4], env) for env in envs))
