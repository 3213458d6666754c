import dataclasses
import json

import gymnasium as gym
import numpy as np
import pytest
import truth
from helpers import ONLINE, TUNED, case_env, keywords, play, small_env, splits
from hypothesis import assume, given, settings

import rankgym
from rankgym import controllers

ADAM = {"optimizer": "adam", "lr": 0.05, "momentum": 0.9}


@pytest.mark.parametrize(
    "name", ["drift", "early_late", "tv_audience", "lastfm", "kuairec_excerpt"]
)
def test_the_authors_values(name, real_data):
    spec = json.loads((real_data / "expected.json").read_text())[name]
    given = {"data": real_data / spec["data"]} if "data" in spec else {}
    if "task" not in spec:
        given |= {key: spec[key] for key in ("temporal", "groups", "targets")}
    for case in spec["cases"]:
        task = spec.get("task", "RankConstraint-v0")
        env = gym.make(task, split="test", action="matrix", cost=case["cost"], **given)
        assert env.unwrapped.problem.targets == pytest.approx(spec["targets"], rel=1e-9)
        for controller in [case["controller"]] + ["cost-aware"] * (
            case["controller"] == "predictive"
        ):
            policy = controllers.make(controller, env, **case.get("params", {}))
            assert play(policy, env)[1] == pytest.approx(case["objective"], rel=1e-6)


@pytest.mark.parametrize(
    ("name", "cost", "objective"),
    [("unconstrained", 1, 848.922373), ("myopic", 100, 901.489347), ("oracle", 10, 927.195074)],
)
def test_the_authors_values_on_built_in_data(name, cost, objective):
    env = gym.make("RankConstraint-EarlyLate-v0", split="test", action="matrix", cost=cost)
    found = rankgym.evaluate(controllers.make(name, env), env, episodes=1)
    assert found["objective"][0] == pytest.approx(objective, rel=1e-6)


@settings(max_examples=40)
@given(truth.cases((1, 6), (1, 3), (1, 8)))
def test_no_policy_beats_the_oracle_which_matches_scipys_lp(case):
    problem, contexts = case
    env = case_env(*case, action="matrix")
    assume(env)
    best = truth.lp_value(problem, contexts, problem.targets)
    assert play(controllers.make("oracle", env), env)[1] == pytest.approx(best, rel=1e-7, abs=1e-6)
    for name in ONLINE:
        assert play(controllers.make(name, env), env)[1] <= best + 1e-6 * (1 + abs(best))


@pytest.mark.parametrize("temporal", [False, True])
@pytest.mark.parametrize("name", ONLINE)
def test_later_test_contexts_never_change_an_earlier_action(name, temporal):
    data, changed = splits(), splits()
    probe = small_env(temporal=temporal).unwrapped
    probe.reset(seed=0)
    later = probe.episode.rows[12:]
    changed["test"][later] = 50 * changed["test"][later, ::-1]
    envs = [small_env(data=each, targets=[22, 26], temporal=temporal) for each in (data, changed)]
    before, after = (play(controllers.make(name, env), env)[0] for env in envs)
    assert (before[:12] == after[:12]).all()
    assert (before[12:] != after[12:]).any()


@pytest.mark.parametrize("name", ONLINE)
def test_forms_batches_and_evaluate_all_agree(name):
    given = {"data": splits(unavailable=0.1), "cutoff": 4}
    env = small_env(**given)
    policy = controllers.make(name, env)
    returns = [play(policy, env, seed)[1] for seed in (0, 1, 2)]
    assert rankgym.evaluate(policy, env, 1, seed=1)["objective"][0] == pytest.approx(returns[1])
    for form in ["ranking"] + ["matrix"] * (name != "myopic"):
        other = small_env(action=form, **given)
        assert play(controllers.make(name, other, **policy.params), other)[1] == pytest.approx(
            returns[0]
        )

    envs = gym.make_vec("RankConstraint-v0", 3, **keywords(**given))
    (observations, _), state, totals = envs.reset(seed=0), None, np.zeros(3)
    for _ in range(25):  # One step more: the final observation gets an answer too.
        actions, state = policy.predict(observations, state, deterministic=True)
        observations, rewards, *_ = envs.step(actions)
        totals += rewards
    assert totals == pytest.approx(returns)


@pytest.mark.parametrize("action", ["scores", "ranking", "matrix"])
@pytest.mark.parametrize("name", ONLINE)
def test_inside_sb3s_evaluate_policy(name, action):
    evaluation = pytest.importorskip("stable_baselines3.common.evaluation")
    env = small_env(temporal=True, action=action)
    policy = controllers.make(name, env)
    returns, _ = evaluation.evaluate_policy(policy, env, 3, return_episode_rewards=True, warn=False)
    assert returns == pytest.approx([play(policy, env)[1]] * 3, rel=1e-5)


def test_a_price_controller_also_plays_a_prices_env():
    envs = small_env(), small_env(action="prices")
    scores, prices = (play(controllers.make("stationary", env, **ADAM), env)[1] for env in envs)
    assert prices == pytest.approx(scores)
    capped = small_env(action="prices", max_price=0.01)
    policy = controllers.make("fixed-price", capped)
    assert rankgym.evaluate(policy, capped, 1)["objective"][0] == pytest.approx(
        play(policy, capped)[1]
    )
    with pytest.raises(ValueError, match="does not rank by prices alone"):
        play(controllers.make("myopic", envs[1]), envs[1])


def test_myopic_draws_from_its_lottery_or_plays_its_best_member():
    lotteries, env = (
        small_env(action="matrix", targets=[1, 30]),
        small_env(action="ranking", targets=[1, 30]),
    )
    observation, _ = env.reset(seed=0)
    matrix, _ = controllers.make("myopic", lotteries).predict(observation)
    assert ((matrix > 0.05) & (matrix < 0.95)).any()
    policy, batch = controllers.make("myopic", env), np.tile(observation, (4000, 1))
    drawn, _ = policy.predict(batch)
    assert np.eye(6)[np.argsort(drawn)].mean(axis=0) == pytest.approx(matrix, abs=0.03)
    assert (drawn == controllers.make("myopic", env).predict(batch)[0]).all()
    problem = env.unwrapped.problem

    def objective(ranking):
        utility, exposure = truth.outcome(problem, observation[:6], ranking)
        return utility - problem.cost @ np.maximum(problem.targets / 24 - exposure, 0)

    best = max(np.unique(drawn, axis=0), key=objective)
    assert list(policy.predict(observation, deterministic=True)[0]) == list(best)


def test_state_is_required_in_mid_episode_and_never_changed_in_place():
    env = small_env()
    policy = controllers.make("stationary", env, **ADAM)
    action, state = policy.predict(env.reset(seed=0)[0])
    observation, kept = env.step(action)[0], state.copy()
    policy.predict(observation, state)
    assert (state == kept).all()
    with pytest.raises(ValueError, match="state is None in mid-episode"):
        policy.predict(observation)
    with pytest.raises(ValueError, match="not from this controller"):
        policy.predict(observation, state[:, 1:])
    with pytest.raises(ValueError, match="NaN"):
        policy.predict(observation * np.nan, state)


def test_the_oracle_follows_only_its_own_env():
    env, other = small_env(), small_env()
    oracle = controllers.make("oracle", env)
    env.reset(seed=0)
    with pytest.raises(ValueError, match="single env it was made with"):
        oracle.predict(other.reset(seed=1)[0])
    assert rankgym.evaluate(oracle, other, 3)["regret"].tolist() == [0, 0, 0]


@pytest.mark.parametrize("name", TUNED)
def test_tuning_is_near_the_best_of_a_full_search(name):
    env = small_env(data=splits(steps=60), split="dev")
    policy = controllers.make(name, env)
    grid = policy.candidates(env.unwrapped.task)[::3]
    others = [controllers.make(name, env, **params) for params in grid]
    regrets = [rankgym.evaluate(each, env, 32)["regret"].mean() for each in (policy, *others)]
    assert regrets[0] <= 1.15 * min(regrets) < np.median(regrets)


def test_only_the_settings_left_out_are_tuned():
    env = small_env()
    assert controllers.make("stationary", env, lr=0.123).params["lr"] == 0.123
    assert controllers.make("stationary", env, momentum=0.7).params["optimizer"] == "adam"
    assert controllers.make("predictive", env, optimizer="sgd").params["lr"] > 0


@pytest.mark.parametrize(
    ("name", "params", "cause"),
    [
        ("stationery", {}, "did you mean 'stationary'"),
        ("stationary", {"rate": 1}, "unknown setting"),
        ("stationary", {"lr": -1}, "lr must be"),
        ("stationary", {"momentum": 1}, "below 1"),
        ("cost-aware", {"forecasts": 0}, "forecasts must be"),
        ("logged", {}, "position column"),
    ],
)
def test_bad_settings_are_named(name, params, cause):
    with pytest.raises(ValueError, match=cause):
        controllers.make(name, small_env(), **params)


def test_a_users_controller_has_the_registry_and_the_tuner(monkeypatch):
    class Bonus(controllers.Controller):
        defaults = {"bonus": None}

        def candidates(self, task):
            return [{"bonus": bonus} for bonus in (0, 0.4, 100)]

        def decide(self, situation, memory):
            return self.problem.best_ranking(situation.relevance, [self.params["bonus"]] * 2)

    monkeypatch.setattr(controllers, "REGISTRY", dict(controllers.REGISTRY))
    controllers.register("bonus", Bonus)
    env = small_env(boost=1.1)
    assert controllers.make("bonus", env).params == {"bonus": 0.4}
    assert controllers.tune(Bonus, env, {"bonus": [100, 0.4, 0]}) == {"bonus": 0.4}
    with pytest.raises(ValueError, match="built-in"):
        controllers.register("myopic", Bonus)


@pytest.mark.parametrize("progress", ["exposure", "impact"])
@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_regret_scales_with_the_scores(scale, progress):
    scaled = {name: scale * array for name, array in splits().items()}
    cost = 10 * scale if progress == "exposure" else 10
    envs = small_env(progress=progress), small_env(data=scaled, cost=cost, progress=progress)
    for name in ONLINE:
        if name == "myopic":  # Its lottery is unique, but rounding picks which rankings make it up.
            envs = [env.unwrapped.variant(action="matrix") for env in envs]
        plain, big = (rankgym.evaluate(controllers.make(name, env), env, 4) for env in envs)
        assert list(big["regret"] / scale) == pytest.approx(list(plain["regret"]), rel=1e-4), name


@pytest.mark.parametrize(
    ("shape", "value"), [((5, 3), 0.0), ((5, 3), 2.0), ((5, 1), 1.0), ((1, 3), 1.0)]
)
def test_constant_scores_one_item_and_one_step(shape, value):
    data = dict.fromkeys(("train", "dev", "test"), np.full(shape, value))
    env = small_env(data=data, groups=[[shape[1] - 1]], targets=shape[0])
    utility = shape[0] * value * sum(1 / np.log2(np.arange(shape[1]) + 2))
    for name in [*ONLINE, "oracle"]:
        table = rankgym.evaluate(controllers.make(name, env), env, 1)
        assert table["utility"][0] == pytest.approx(utility)
        assert table["regret"][0] == pytest.approx(10 * table["violation"][0], abs=1e-9)
        assert table["violation"][0] == 0 or name not in ("myopic", "lookahead", "oracle")


@settings(max_examples=30)
@given(truth.cases((5, 40), (33, 60)))
def test_myopic_matches_scipys_lp_with_many_constraints_at_stake(case):
    problem, contexts = case
    weights = (
        problem.weights + np.eye(problem.n_items)[np.arange(len(problem.cost)) % problem.n_items]
    )
    problem = dataclasses.replace(problem, weights=weights, targets=np.abs(problem.targets) + 0.05)
    env = case_env(problem, contexts.astype(np.float32), action="matrix")
    assume(env)
    best = truth.lp_value(problem, contexts, problem.targets)
    assert play(controllers.make("myopic", env), env)[1] == pytest.approx(best, rel=1e-6, abs=1e-4)
