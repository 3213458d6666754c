import copy
import warnings

import gymnasium as gym
import numpy as np
import pytest
import truth
from gymnasium.utils.env_checker import check_env, data_equivalence
from helpers import case_env, keywords, play, random_episode, small_env, splits
from hypothesis import assume, given, settings
from logs import log_env, log_keywords, random_log

import rankgym
from rankgym import controllers
from rankgym.envs.features import FEATURES

KINDS = {
    "matrix": keywords(),
    "clicks": keywords(truth=splits(seed=1), progress="clicks"),
    "season": keywords(season=3, horizon=8, targets=[5, 9]),
    "log": log_keywords(),
}


def make(kind, **options):
    return gym.make("RankConstraint-v0", **KINDS[kind], **options)


@settings(max_examples=60)
@given(truth.cases((1, 6), (1, 3), (1, 8)))
def test_the_regret_reward_sums_to_the_objective_less_scipys_optimum(case):
    problem, contexts = case
    assume(case_env(*case))
    returns = [
        sum(step[1] for step in random_episode(case_env(*case, reward=reward)))
        for reward in ("regret", "objective")
    ]
    best = truth.lp_value(problem, contexts, problem.targets)
    assert returns[0] == pytest.approx(returns[1] - best, rel=1e-6, abs=1e-5)


@pytest.mark.parametrize("kind", KINDS)
def test_it_is_minus_evaluates_regret_on_every_kind_of_task(kind):
    env = make(kind, reward="regret")
    policy = controllers.make("myopic", env)
    assert play(policy, env)[1] == pytest.approx(-rankgym.evaluate(policy, env, 1)["regret"][0])


def test_it_follows_an_episodes_own_goals_as_the_oracle_does():
    env = small_env(reward="regret", action="matrix", goals=lambda rng: {"targets": 30, "cost": 1})
    assert play(controllers.make("oracle", env), env)[1] == pytest.approx(0, abs=1e-6)
    with pytest.raises(ValueError, match="own goals"):
        rankgym.evaluate(controllers.make("myopic", env), env)


def test_goals_are_drawn_for_each_episode_and_sub_env():
    given = keywords(horizon=2, observation="dict", goals=lambda rng: {"targets": rng.random(2)})
    native, looped = (
        gym.make_vec("RankConstraint-v0", 3, mode, **given) for mode in (None, "sync")
    )
    seen = [native.reset(seed=0)]
    assert data_equivalence(seen[0], looped.reset(seed=0), exact=True)
    for actions in (native.action_space.sample() for _ in range(8)):
        seen.append(native.step(actions))
        assert data_equivalence(seen[-1], looped.step(actions), exact=True)
    assert len(np.unique([result[0]["targets"] for result in seen])) == 3 * 3 * 2


@pytest.mark.parametrize("action", ["prices", "scores"])
@pytest.mark.parametrize("kind", KINDS)
def test_features_pass_the_checker_and_are_the_same_in_a_vector_env(kind, action):
    given = KINDS[kind] | {"observation": "features", "action": action, "reward": "regret"}
    with warnings.catch_warnings(action="error"):
        check_env(gym.make("RankConstraint-v0", **given).unwrapped, skip_render_check=True)
    native, looped = (
        gym.make_vec("RankConstraint-v0", 3, mode, **given) for mode in (None, "sync")
    )
    assert data_equivalence(native.reset(seed=5), looped.reset(seed=5), exact=True)
    for step, actions in enumerate(native.action_space.sample() for _ in range(30)):
        native = copy.deepcopy(native) if step == 5 else native
        assert data_equivalence(native.step(actions), looped.step(actions), exact=True)


def test_the_features_remember_that_a_group_has_become_less_relevant():
    data = splits(steps=400)
    data["test"][:, 0] -= 0.3
    given = {"data": data, "groups": [[0], [3]], "boost": 1.2, "action": "prices"}
    env = small_env(observation="features", **given)
    env.reset(seed=0)
    features = [env.step(np.zeros(2))[0] for _ in range(200)][-1].reshape(2, -1)
    shifts = features[:, FEATURES.index("shift over inf")]
    assert shifts[0] < -1 < 0 < shifts[1]


def test_an_action_of_zero_plays_the_price_that_keeps_the_pace():
    env = small_env(data=splits(steps=400), observation="features", action="prices")
    table = rankgym.evaluate(lambda _: np.zeros(2), env, 5)
    assert table["violation"].mean() < 0.005 * env.unwrapped.problem.targets.sum()


def test_a_vector_reward_keeps_mo_gymnasiums_contract():
    mo_gym = pytest.importorskip("mo_gymnasium")
    assert not hasattr(small_env().unwrapped, "reward_space")
    env = mo_gym.make("RankConstraint-v0", **keywords(reward="vector"))
    weights = np.array([1.0, 0.5, 2.0])
    linear = mo_gym.wrappers.LinearReward(mo_gym.wrappers.MORecordEpisodeStatistics(env), weights)
    steps = random_episode(linear)
    vectors = np.array([[info["utility"], *info["exposure"]] for *_, info in steps])
    assert [step[1] for step in steps] == pytest.approx(vectors @ weights)
    assert steps[-1][4]["episode"]["r"] == pytest.approx(vectors.sum(axis=0))
    assert steps[0][4]["vector_reward"] in env.unwrapped.reward_space

    given = keywords(reward="vector")
    native = gym.make_vec("RankConstraint-v0", 2, **given)
    looped = mo_gym.wrappers.vector.MOSyncVectorEnv([lambda: mo_gym.make("RankConstraint-v0", **given)] * 2)  # fmt: skip # noqa: E501
    for envs in (native, looped):
        envs.reset(seed=0)
    assert native.step(np.ones((2, 6)))[1] == pytest.approx(looped.step(np.ones((2, 6)))[1])


@pytest.mark.parametrize("action", ["ranking", "matrix"])
def test_an_sb3_user_is_told_which_form_to_take(action):
    sb3 = pytest.importorskip("stable_baselines3")
    model = sb3.PPO("MlpPolicy", small_env(action=action), seed=0)
    with pytest.raises(ValueError, match="action='scores' or action='prices'"):
        model.learn(100)
    assert model.num_timesteps == 0


def test_drift_changes_only_the_train_split_and_not_the_targets():
    plain, drifting = small_env().unwrapped, small_env(split="train", drift=True).unwrapped
    levels = drifting.contexts("train").mean(axis=1)
    chance = plain.contexts("train").std() / np.sqrt(plain.problem.horizon)
    assert levels[:, plain.problem.weights.any(axis=0)].std(axis=0).min() > 1.3 * chance
    assert np.array_equal(drifting.problem.targets, plain.problem.targets)
    assert np.array_equal(drifting.variant(split="test").contexts("train"), plain.contexts("train"))


def test_under_a_calendar_drift_brings_quiet_days():
    env, lengths = log_env(random_log(requests=(50, 51)), split="train", drift=True), []
    for seed in range(40):
        env.reset(seed=seed)
        lengths.append(len(rows := env.unwrapped.episode.rows))
        assert (np.diff(rows) > 0).all()
    assert min(lengths) < 40 < np.median(lengths) <= max(lengths) == 50
