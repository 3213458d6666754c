"""What holds under churn and under fatigue alike."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence
from helpers import ONLINE, keywords, play, random_episode, small_env, splits
from logs import log_env, log_keywords, random_log

import rankgym
from rankgym import controllers
from rankgym.evaluation.inspection import inspect_targets

LAWS = {"churn": {"session": 4, "churn": 3}, "fatigue": {"fatigue": 1.5, "recovery": 0.2}}
laws = pytest.mark.parametrize("law", LAWS.values(), ids=LAWS)
kinds = pytest.mark.parametrize("kind", [keywords, log_keywords], ids=["matrix", "log"])


@pytest.mark.parametrize(
    "zero",
    [{"session": 4, "churn": 0}, {"churn": 0}, {"fatigue": [0] * 6}, {"fatigue": 1, "recovery": 0}],
)
def test_a_law_of_zero_is_the_plain_task(zero):
    plain, env = small_env(), small_env(**zero)
    assert env.unwrapped.task.digest == plain.unwrapped.task.digest
    assert data_equivalence(random_episode(env), random_episode(plain), exact=True)
    pairs = ("informed", env), ("lookahead", plain)
    pd.testing.assert_frame_equal(*(rankgym.evaluate(controllers.make(*p), p[1]) for p in pairs))


@pytest.mark.parametrize("name", ["Churn", "Fatigue"])
def test_a_named_task_can_have_its_law_turned_off(name):
    env = gym.make(f"RankConstraint-{name}-v0", periods=2, test_periods=2, **{name.lower(): 0})
    assert env.observation_space.shape == (33,)


def test_tasks_of_other_laws_have_other_digests():
    changes = [{}, {"session": 3}, {"churn": 2}], [{}, {"fatigue": 1}, {"recovery": 0.1}]
    tasks = [law | each for law, some in zip(LAWS.values(), changes, strict=True) for each in some]
    assert len({small_env(**each).unwrapped.task.digest for each in [*tasks, {}]}) == 7


@laws
@kinds
@pytest.mark.parametrize("observation", ["flat", "dict", "features"])
@pytest.mark.filterwarnings("error")
def test_gymnasiums_checker_passes(law, kind, observation):
    env = gym.make("RankConstraint-v0", **kind(observation=observation, **law))
    check_env(env.unwrapped, skip_render_check=True)


@laws
@kinds
def test_each_reward_sums_to_what_it_stands_for(law, kind):
    env = gym.make("RankConstraint-v0", **kind(**law)).unwrapped
    offsets = []
    for name in ("unconstrained", "myopic"):
        policy = controllers.make(name, env)
        row = rankgym.evaluate(policy, env, 1).iloc[0]
        total = {
            reward: play(policy, env.variant(reward=reward))[1]
            for reward in ("objective", "utility", "regret", "dense", "vector")
        }
        expected = row["objective"], row["utility"], row["utility"], -row["regret"]
        found = total["objective"], total["utility"], total["vector"][0], total["regret"]
        assert found == pytest.approx(expected, abs=1e-6)
        offsets.append(total["dense"] - total["objective"])
    assert offsets[0] == pytest.approx(offsets[1])


@laws
@kinds
def test_the_costs_in_info_sum_to_the_shortfall(law, kind):
    env = gym.make("RankConstraint-v0", **kind(observation="dict", **law))
    (seen, _), done, costs = env.reset(seed=0), False, 0
    while not done:
        seen, _, done, _, info = env.step(-seen["relevance"])
        costs += info["costs"]
    assert costs == pytest.approx(seen["targets"] - seen["exposure"], abs=1e-4)
    with pytest.raises(gym.error.ResetNeeded):
        env.step(seen["relevance"])


@laws
@kinds
@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_the_vector_env_equals_single_envs(law, kind, mode):
    given = kind(**law)
    native = gym.make_vec("RankConstraint-v0", 3, autoreset_mode=mode, **given)
    singles = [lambda: gym.make("RankConstraint-v0", **given)] * 3
    plain = gym.vector.SyncVectorEnv(singles, autoreset_mode=mode)
    assert np.array_equal(native.reset(seed=5)[0], plain.reset(seed=5)[0])
    for _ in range(80):
        actions = native.action_space.sample()
        assert data_equivalence(native.step(actions)[:4], plain.step(actions)[:4], exact=True)


@laws
@pytest.mark.parametrize("name", [*ONLINE, "informed"])
def test_every_controller_scores_the_same_in_a_loop_and_through_wrappers(law, name):
    env = small_env(**law)
    policy = controllers.make(name, env)
    objective = rankgym.evaluate(policy, env, 2)["objective"]
    assert play(policy, env)[1] == pytest.approx(objective[0])
    wrapped = gym.wrappers.RecordEpisodeStatistics(env)
    assert list(rankgym.evaluate(policy, wrapped, 2)["objective"]) == pytest.approx(list(objective))


@pytest.mark.parametrize("name", ["Churn", "Fatigue"])
def test_informed_is_well_ahead_of_lookahead(name):
    env = gym.make(f"RankConstraint-{name}-v0", split="dev", periods=20, test_periods=1)
    blind, told = (
        rankgym.evaluate(controllers.make(p, env), env) for p in ("lookahead", "informed")
    )
    ahead = told["objective"] - blind["objective"]
    assert ahead.mean() - 2.1 * ahead.sem() > 0.03 * told["objective"].mean()


@laws
def test_informed_runs_on_a_log_but_not_live(law):
    env = log_env(**law)
    policy = controllers.make("informed", env)
    assert np.isfinite(rankgym.evaluate(policy, env)["regret"]).all()
    with pytest.raises(ValueError, match="simulated law"):
        rankgym.LiveRanker(policy)
    controllers.make("lookahead", env).save("blind.npz")
    assert list(rankgym.load_controller("blind.npz").rank({"a": 1, "b": 2})) == ["b", "a"]


def test_the_commands_take_the_keywords_and_mark_informed(cli):
    log = random_log()
    log.assign(visit=log["time"].dt.day, c=2).to_csv("log.csv", index=False)
    task = ["--data", "log.csv", "--groups", "seller_id", "--period", "day", "--boost", "s0=1.5"]
    for law in (["--session", "visit", "--churn", "c"], ["--fatigue", "sku1=2,*=1"]):
        status, out, error = cli("evaluate", *task, *law, "-p", "myopic,informed", "-o", "out.csv")
        assert status == 0, error
        assert "informed is privileged" in out
        assert "simulated law" in out
    assert cli("report", "out.csv", "-o", "report")[0] == 0
    assert "informed (privileged)" in Path("report/leaderboard.tex").read_text()
    assert set(pd.read_csv("report/leaderboard.csv")["leader"]) == {"myopic"}


CHURN, FATIGUE = LAWS.values()


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (CHURN | {"churn": -1}, "churn must not be negative"),
        (CHURN | {"churn": np.nan}, "churn must be a number"),
        (CHURN | {"churn": [1, 2]}, "dict of train, dev and test"),
        (CHURN | {"churn": [1, 2], "data": np.ones((9, 6))}, r"shape \(2,\), but the data has 9"),
        (CHURN | {"churn": np.ones((4, 3)), "data": np.ones((3, 4, 6))}, r"shape \(4, 3\)"),
        (CHURN | {"session": 1}, "no user could leave"),
        ({"fatigue": {"*": [1, 2]}}, "fatigue has the shape"),
        (CHURN | {"churn": "c"}, "names a column, but an array has no columns"),
        (CHURN | {"session": 0}, "session.*whole number"),
        ({"churn": 1}, "churn needs session"),
        ({"session": 3}, "give churn too"),
        ({"recovery": 0.1}, "give fatigue too"),
        ({"fatigue": -0.1}, "fatigue must not be negative"),
        ({"fatigue": [1, 2]}, "one number or 6"),
        ({"fatigue": {"x": 1}}, "unknown item x in fatigue"),
        (FATIGUE | {"recovery": 1.5}, "recovery must be between 0 and 1"),
        (CHURN | FATIGUE, "churn does not go with fatigue"),
        (CHURN | {"season": 2}, "churn does not go with season"),
        (FATIGUE | {"season": 2}, "fatigue does not go with season"),
        (CHURN | {"groups": None, "weights": -np.eye(6)[:1], "targets": -3}, "negative weights"),
        (CHURN | {"data": splits()["test"] - 0.5}, "negative relevance"),
        (FATIGUE | {"utility": "ndcg"}, "fatigue does not go with utility='ndcg'"),
        (FATIGUE | {"progress": "clicks"}, "fatigue does not go with progress"),
    ],
)
def test_what_cannot_be_scored_is_refused(given, message):
    with pytest.raises(ValueError, match=message):
        small_env(**given)


@pytest.mark.parametrize(
    ("columns", "given", "message"),
    [
        ({}, {"session": "visit", "churn": 1}, "session='visit' is not one of its columns"),
        ({}, {"session": 3, "churn": "c"}, "churn='c' is not one of its columns"),
        ({"c": -1}, {"session": 3, "churn": "c"}, "column 'c': -1 is no churn"),
        ({"c": lambda log: log["score"]}, {"session": 3, "churn": "c"}, "differs from an earlier"),
        (
            {"v": 1},
            {"session": "v", "churn": 1, "period": None},
            "need the requests in their order",
        ),
        ({}, {"fatigue": [1] * 40}, "as a dict by item"),
    ],
)
def test_a_logs_columns_are_checked(columns, given, message):
    with pytest.raises(ValueError, match=message):
        log_env(random_log().assign(**columns), **given)


@pytest.mark.parametrize(
    ("name", "harder"), [("Churn", {"churn": 2}), ("Fatigue", {"recovery": 1})]
)
def test_informed_holds_up_under_a_harsher_law(name, harder):
    env = gym.make(f"RankConstraint-{name}-v0", split="test", periods=10, test_periods=10, **harder)
    scores = [play(controllers.make(each, env), env)[1] for each in ("stationary", "informed")]
    assert scores[1] > scores[0] - 10


@pytest.mark.parametrize("law", [{"session": 4, "churn": 1.0}, {"fatigue": 0.5}])
def test_inspect_plans_under_the_law(law):
    env = small_env(temporal=True, cutoff=3, cost=1e4, **law)
    best = rankgym.evaluate(controllers.make("oracle", env), env, 1).iloc[0]
    task = env.unwrapped.task
    found, blind = (inspect_targets(each, "test") for each in (task, task.without_reactions))
    assert (found.feasible_periods, best["violation"]) == (1, 0)
    assert found.utility == pytest.approx(best["utility"], rel=1e-3)
    assert found.utility < min(0.99 * blind.utility, found.free_utility)
