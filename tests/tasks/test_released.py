"""The named tasks never change: other observations, rewards or optima need a new `-vN`."""

import numpy as np
import pytest

import rankgym

# Of one seeded test episode: a weighted sum of its observations, its return, and its optimum.
RELEASED = {
    "KuaiRec": (264.1791694, 159.639333, 195.1184907),
    "TvAudience": (196.3060285, -11.50058423, 161.3087797),
    "LastFM": (14348.14335, -1920.995344, 6597.60996),
    "EarlyLate": (1088.902904, 680.4606982, 927.1950738),
    "KuaiRecSim": (3092.036239, -152.449952, 1879.625392),
    "Seasonal": (1837.238514, -540.5834319, 1188.763737),
    "Shift": (1950.930815, 301.4085125, 1246.685621),
    "Marketplace": (334.9459844, -197.3829681, 67.16517955),
    "MovieLens": (1545.433403, -67.97516821, 44.47578781),
    "Traffic": (39063.30101, -1523.79023, 597.5354879),
    "Clicks": (2432.55039, -274.4235869, 649.6427013),
    "Retention": (4798.333494, 272.5905587, 530.4488012),
    "Churn": (1941.005363, -2588.795623, 834.0562061),
    "Fatigue": (2302.074304, 351.4805608, 460.5889953),
}


def fingerprint(env):
    observation, _ = env.reset(seed=0)
    rng = np.random.default_rng(0)
    seen, total, done = 0.0, 0.0, False
    while not done:
        seen += observation.astype(float) @ rng.random(len(observation))
        observation, reward, done, _, _ = env.step(rng.random(env.action_space.shape))
        total += reward
    best = rankgym.evaluate(rankgym.controllers.make("oracle", env), env, episodes=1)
    return seen, total, best["objective"][0]


def test_observations_rewards_and_optima_are_as_released(make_named):
    env = make_named(split="test")
    pinned = RELEASED.get(env.unwrapped.task.name, (0, 0, 0))
    assert fingerprint(env) == pytest.approx(pinned, rel=1e-7)
