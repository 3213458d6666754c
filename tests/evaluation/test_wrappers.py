import random

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from helpers import play, small_env

import rankgym
from rankgym import controllers


@pytest.mark.parametrize("name", ["myopic", "oracle"])
def test_an_episode_that_is_cut_short_is_refused(name):
    cut, whole = small_env(max_episode_steps=10), small_env(max_episode_steps=24)
    with pytest.raises(ValueError, match=r"truncates .* after 10 of its 24 steps"):
        rankgym.evaluate(controllers.make(name, cut), cut)
    found, plain = (rankgym.evaluate(controllers.make(name, e), e, 2) for e in (whole, small_env()))
    pd.testing.assert_frame_equal(found, plain)


def test_monitors_see_every_episode():
    env = gym.wrappers.RecordEpisodeStatistics(small_env())
    table = rankgym.evaluate(controllers.make("stationary", env), env, 3)
    assert list(env.return_queue) == pytest.approx(list(table["objective"]))


def test_an_action_wrapper_applies_or_is_refused():
    env = small_env()
    flipped = gym.wrappers.TransformAction(env, np.negative, None)
    policy = controllers.make("unconstrained", env)
    found = rankgym.evaluate(policy, flipped, 1)["objective"][0]
    assert found == pytest.approx(play(policy, flipped)[1])
    assert found != pytest.approx(play(policy, env)[1])
    with pytest.raises(ValueError, match="TransformAction cannot apply"):
        rankgym.evaluate(controllers.make("oracle", env), flipped)
    with pytest.raises(ValueError, match="RescaleAction changes the action space"):
        rankgym.evaluate(policy, gym.wrappers.RescaleAction(env, np.float32(0), np.float32(1)))


def test_regret_is_on_the_episodes_that_a_wrapper_really_gives():
    class OwnSeed(gym.Wrapper):
        def reset(self, **_):
            return self.env.reset(seed=9)

    env = small_env(horizon=5)
    policy = controllers.make("myopic", env)
    found, expected = rankgym.evaluate(policy, OwnSeed(env), 1), rankgym.evaluate(policy, env, 1, 9)
    pd.testing.assert_frame_equal(found, expected)


def test_a_models_normalisation_applies_or_its_loss_is_named():
    sb3 = pytest.importorskip("stable_baselines3")
    from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

    env = small_env()
    normalised = VecNormalize(DummyVecEnv([small_env]))
    model = sb3.PPO("MlpPolicy", normalised, n_steps=64, seed=0).learn(64)

    def by_hand(observation):
        return model.predict(normalised.normalize_obs(observation), deterministic=True)[0]

    pd.testing.assert_frame_equal(*(rankgym.evaluate(p, env, 2) for p in (model, by_hand)))
    model.save("model.zip")
    with pytest.raises(ValueError, match="trained under VecNormalize"):
        rankgym.evaluate(sb3.PPO.load("model.zip"), env)


@pytest.mark.parametrize("kind", ["ppo", "sde", "numpy", "random", "space"])
def test_a_seed_repeats_any_draws_and_leaves_the_callers_alone(kind):
    env = small_env(temporal=True)
    policy = {
        "numpy": lambda _: np.random.random(6),  # noqa: NPY002
        "random": lambda _: random.sample(range(6), 6),
        "space": lambda _: env.action_space.sample(),
    }.get(kind)
    if policy is None:
        sb3 = pytest.importorskip("stable_baselines3")
        policy = sb3.PPO("MlpPolicy", env, use_sde=kind == "sde")
    state = random.getstate()
    first, again, other = (
        list(rankgym.evaluate(policy, env, 2, seed, deterministic=False)["objective"])
        for seed in (3, 3, 4)
    )
    assert first == again != other
    assert random.getstate() == state
