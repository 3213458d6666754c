import copy
import pickle
import warnings

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence
from gymnasium.vector import AutoresetMode
from helpers import ONLINE, play
from logs import day_of, day_optimum, log_env, log_keywords, random_log

import rankgym
from rankgym import controllers
from rankgym.evaluation.inspection import inspect_targets

VIEWS = {"reciprocal": [1, 1 / 2, 1 / 3], "impressions": [1, 1, 1], "log": 1 / np.log2([2, 3, 4])}
ACTIONS = ["scores", "ranking", "matrix", "prices"]


def score(name, env, **options):
    return rankgym.evaluate(controllers.make(name, env), env, **options)


@pytest.mark.parametrize("exposure", VIEWS)
@pytest.mark.parametrize("seed", range(4))
def test_the_oracle_matches_an_lp_on_each_day(seed, exposure):
    log, cost = random_log(seed, days=15, tied=seed == 3), [0.05, 1, 10, 1000][seed]
    env = log_env(log, exposure=exposure, cost=cost, action="matrix")
    table = score("oracle", env)
    assert table["requests"].nunique() > 1
    for index, day in enumerate(day_of(log, start) for start in table["period"]):
        best = day_optimum(day, VIEWS[exposure], {"s0": 6}, {"s1": 0.3}, cost)
        assert table["objective"][index] == pytest.approx(best, rel=1e-7)
        assert play(controllers.make("oracle", env), env, index)[1] == pytest.approx(best, rel=1e-6)


@pytest.mark.parametrize("exposure", ["reciprocal", "impressions"])
def test_the_oracle_matches_an_lp_with_many_sellers(exposure):
    log = random_log(days=5, requests=(60, 90), sellers=40)
    amounts = {f"s{j}": 2.5 for j in range(30)}
    shares = {f"s{j}": 0.03 for j in range(30, 38)}
    table = score("oracle", log_env(log, targets=amounts, share=shares, exposure=exposure))
    best = day_optimum(day_of(log, table["period"][0]), VIEWS[exposure], amounts, shares, 10)
    assert table["objective"][0] == pytest.approx(best, rel=1e-7)


@pytest.mark.parametrize("most_placements", [0, 10**6])  # In blocks, and among near ties.
def test_an_oracle_that_stops_early_gives_a_bound_and_its_gap(monkeypatch, most_placements):
    monkeypatch.setattr("rankgym.solvers.near_ties._most_placements", lambda m: most_placements)
    monkeypatch.setattr("rankgym.solvers.near_ties._MOST_ROUNDS", 1)
    monkeypatch.setattr("rankgym.solvers.near_ties._FEW_PLACEMENTS", 0)
    monkeypatch.setattr("rankgym.solvers.dual.Dual.close_in", lambda dual, unit: dual.ask(unit))
    monkeypatch.setattr("rankgym.solvers.blocks._MOST_ROUNDS", 1)
    log = random_log(days=5, requests=(60, 90), sellers=40)
    amounts = {f"s{j}": 3.1 for j in range(40)}
    row = score("oracle", log_env(log, targets=amounts)).iloc[0]
    best = day_optimum(day_of(log, row["period"]), VIEWS["reciprocal"], amounts, {}, 10)
    assert row["regret"] == pytest.approx(row["oracle_gap"])
    assert row["objective"] < best < row["objective"] + row["oracle_gap"]


def test_a_boost_is_a_multiple_of_the_natural_share_on_train():
    log = random_log()
    env = log_env(log, boost={"s0": 1.5}, exposure="impressions", cost=2)
    shown = log.sort_values("score", ascending=False).groupby("request_id").head(3)
    share = (shown[shown["time"] < "2024-03-07T00:00Z"]["seller_id"] == "s0").mean()
    for _, row in score("unconstrained", env).iterrows():
        day = day_of(shown, row["period"])
        short = max(1.5 * share * len(day) - (day["seller_id"] == "s0").sum(), 0)
        assert row["objective"] == pytest.approx(row["utility"] - 2 * short)


def test_a_day_is_a_local_day_whatever_the_clocks_do():
    hours = pd.date_range("2024-10-19", "2024-10-29", freq="h", tz="Europe/Berlin")[:-1]
    hours = hours[hours.day != 21]  # A day with no requests is no episode.
    rows = [(n, time, item, item, 0.5) for n, time in enumerate(hours) for item in ("s0", "s1")]
    env = log_env(pd.DataFrame(rows, columns=random_log().columns), timezone="Europe/Berlin")
    table = score("myopic", env)
    assert [start.isoformat() for start in table["period"]] == [
        "2024-10-27T00:00:00+02:00",
        "2024-10-28T00:00:00+01:00",
    ]
    assert list(table["requests"]) == [25, 24]
    env.reset(seed=0)
    seen = [env.unwrapped.problem.unpack(env.step([0, 0])[0]) for _ in range(4)]
    assert [(each.weekday, each.hour) for each in seen] == [(6, 1), (6, 2), (6, 2), (6, 3)]
    assert [each.elapsed for each in seen] == pytest.approx(np.arange(1, 5) / 25)


@pytest.mark.parametrize("name", ONLINE)
def test_later_requests_never_change_an_earlier_action(name):
    log = random_log(requests=(15, 25))
    noon = pd.Timestamp("2024-03-09T12:00Z")
    others = random_log(7, days=2, requests=(50, 60), start="2024-03-09", sellers=6)
    others = others.assign(request_id=others["request_id"] + "x", item_id=others["item_id"] + "x")
    longer = others.assign(item_id=others["item_id"] + "y")  # Lists longer than any before.
    later = pd.concat([others, longer]).query("time > @noon")
    logs = log, pd.concat([log[log["time"] <= noon], later])
    count = log[log["time"].between("2024-03-09T00:00Z", noon)]["request_id"].nunique()
    envs = [log_env(each, action="ranking") for each in logs]
    before, after = (play(controllers.make(name, env), env)[0][:, :2] for env in envs)
    assert 5 < count < len(before) < len(after)
    assert (before[:count] == after[:count]).all()


def test_the_last_request_looks_like_any_other():
    log = random_log()
    extra = random_log(1, days=1).query("request_id == request_id.iloc[0]")
    extra = extra.assign(time=pd.Timestamp("2024-03-09T23:59:59.5Z"), request_id="late")
    short, long = (log_env(each, observation="dict") for each in (log, pd.concat([log, extra])))
    seen, done = (short.reset(seed=0), long.reset(seed=0)), False
    while not done:
        assert data_equivalence(*seen, exact=True)
        seen = short.step(np.zeros(7)), long.step(np.zeros(7))
        done = seen[0][2]
    assert not seen[1][2]


@pytest.mark.parametrize("name", ONLINE)
def test_evaluate_and_both_observations_agree(name):
    flat, named = log_env(), log_env(observation="dict", pacing=True)
    policy = controllers.make(name, flat)
    table = rankgym.evaluate(policy, flat)
    for env in (flat, named):
        returns = [play(policy, env, seed)[1] for seed in (0, 1)]
        assert returns == pytest.approx(list(table["objective"]), rel=1e-12)
    assert (table["regret"] > -1e-9).all()


@pytest.mark.parametrize("observation", ["flat", "dict"])
@pytest.mark.parametrize("action", ACTIONS)
def test_the_checkers_pass(action, observation):
    # Lotteries must put empty slots last, which a sampled ranking need not.
    env = log_env(action=action, observation=observation, render_mode="rgb_array")
    with warnings.catch_warnings(action="error"):
        check_env(env.unwrapped, skip_render_check=action != "scores")
        if action in ("scores", "prices"):
            pytest.importorskip("stable_baselines3.common.env_checker").check_env(env)


@pytest.mark.parametrize("observation", ["flat", "dict"])
@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
def test_the_vector_env_equals_single_envs_on_days_of_unequal_length(mode, observation):
    given = log_keywords(observation=observation, split="train", action="prices", reward="dense")
    native = gym.make_vec("RankConstraint-v0", 3, autoreset_mode=mode, **given)
    looped = gym.make_vec("RankConstraint-v0", 3, "sync", {"autoreset_mode": mode}, **given)
    assert data_equivalence(native.reset(seed=5), looped.reset(seed=5), exact=True)
    for _ in range(60):
        actions = native.action_space.sample()
        result = native.step(actions)
        assert data_equivalence(result, looped.step(actions), exact=True)
        assert result[0] in native.observation_space


def test_the_costs_in_info_add_up_to_the_shortfall():
    env = log_env(observation="dict")
    env.reset(seed=0)
    steps = [env.step(np.zeros(7)) for _ in env.unwrapped.episode.rows]
    gathered = sum(info["exposure"] for *_, info in steps)
    assert sum(info["costs"] for *_, info in steps) == pytest.approx(
        steps[-1][0]["targets"] - gathered
    )


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_carries_on_identically(clone):
    env = log_env(observation="dict")
    env.reset(seed=1)
    env.step(np.arange(7))
    twin = clone(env)
    assert data_equivalence(env.step(np.arange(7)), twin.step(np.arange(7)), exact=True)
    assert data_equivalence(env.reset(), twin.reset(), exact=True)


def test_the_papers_pace_follows_the_usual_traffic():
    """Nine in ten requests come before noon, so by then nine tenths of a promise is due."""
    minutes = [*range(0, 720, 8), *range(720, 1440, 72)]
    times = [pd.Timestamp("2024-01-01") + pd.Timedelta(d, "D") + pd.Timedelta(m, "min") for d in range(5) for m in minutes]  # fmt: skip # noqa: E501
    offers = ("a", "s0", 0.2), ("b", "s1", 0.9)
    rows = [(n, time, *offer) for n, time in enumerate(times) for offer in offers]
    log = pd.DataFrame(rows, columns=random_log().columns)
    env = log_env(log, targets={"s0": 50}, cutoff=1)
    trace = score("myopic", env, episodes=1, trace=True)
    assert trace["gathered_s0"][[89, 99]].tolist() == pytest.approx([45, 50], abs=1)


def test_inspect_judges_each_day_and_not_their_pool():
    env = log_env(random_log(days=30), targets={"s0": 9}, exposure="impressions", cost=1e4)
    found, kept = inspect_targets(env.unwrapped.task, "test"), score("oracle", env)["targets_met"]
    assert found.groups["greatest"][0] > 9
    assert 0 < found.feasible_periods == kept.sum() < found.periods


def test_logged_scores_a_log_of_candidate_lists():
    log = random_log()
    log["position"] = log.groupby("request_id").cumcount() + 1
    table = score("logged", log_env(log, targets={"s0": 100}))
    day = day_of(log, table["period"][0]).query("position <= 3")
    assert table["utility"][0] == pytest.approx((day["score"] / np.log2(day["position"] + 1)).sum())
    exposure = (1 / day.query("seller_id == 's0'")["position"]).sum()
    assert table["violation"][0] == pytest.approx(100 - exposure)


def test_a_users_controller_must_not_forget_the_groups():
    env = log_env()
    problem, observation = env.unwrapped.problem, env.reset(seed=0)[0]
    situation = problem.unpack(observation)
    with pytest.raises(ValueError, match="whole situation"):
        problem.best_ranking(situation.relevance, [0, 0])
    ranking = problem.best_ranking(situation, [0, 0])
    assert list(ranking[:2]) == list(np.argsort(-situation.relevance)[:2])
    observation[problem.flat.places["groups"]] = 2
    with pytest.raises(ValueError, match="groups is outside"):
        problem.unpack(observation)


def test_sb3_trains_on_the_dict_and_agents_on_the_log():
    sb3 = pytest.importorskip("stable_baselines3")
    from rankgym.envs.sb3 import RankingVecEnv

    envs = RankingVecEnv(num_envs=2, **log_keywords(observation="dict", split="train"))
    model = sb3.PPO("MultiInputPolicy", envs, n_steps=32, seed=0).learn(64)
    env = log_env(observation="dict")
    assert rankgym.evaluate(model, env)["objective"][0] == pytest.approx(play(model, env)[1])
