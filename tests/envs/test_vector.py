import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AutoresetMode
from helpers import keywords, small_env, splits

from rankgym import RankingConstraintVectorEnv

VARIANTS = [
    {"action": "scores", "reward": "dense", "pacing": True, "residual": True},
    {"action": "ranking", "temporal": True, "data": splits(unavailable=0.2)},
    {"action": "matrix", "resample": True},
    {"action": "prices", "pacing": "only", "price_scale": "log"},
]


def pair(mode, **changes):
    given = keywords(horizon=4, **changes)
    native = gym.make_vec("RankConstraint-v0", 3, autoreset_mode=mode, **given)
    looped = gym.make_vec("RankConstraint-v0", 3, "sync", {"autoreset_mode": mode}, **given)
    return native, looped


@pytest.mark.parametrize("changes", VARIANTS)
@pytest.mark.parametrize("mode", AutoresetMode)
def test_the_native_env_equals_single_envs_in_a_loop(mode, changes):
    native, looped = pair(mode, **changes)
    assert isinstance(native, RankingConstraintVectorEnv)
    assert native.metadata["autoreset_mode"] is mode
    assert data_equivalence(native.reset(seed=5), looped.reset(seed=5), exact=True)
    native.action_space.seed(0)
    for step in range(14):
        actions = native.action_space.sample()
        assert actions in looped.action_space
        assert looped.action_space.sample() in native.action_space
        result = native.step(actions)
        assert data_equivalence(result, looped.step(actions), exact=True)
        mask = result[2] & (mode is AutoresetMode.DISABLED) | (np.arange(3) == step)
        if mask.any():
            ours, theirs = (env.reset(options={"reset_mask": mask})[0] for env in (native, looped))
            assert (ours == theirs).all()


def test_one_bad_action_leaves_every_episode_as_it_was():
    native, looped = pair(AutoresetMode.NEXT_STEP)
    native.reset(seed=[7, 1, 7])
    looped.reset(seed=[7, 1, 7])
    actions = native.action_space.sample()
    with pytest.raises(ValueError, match="NaN"):
        native.step(np.where(np.arange(3)[:, None] == 2, np.nan, actions))
    assert data_equivalence(native.step(actions), looped.step(actions), exact=True)


def test_without_autoreset_a_finished_episode_must_be_reset():
    native, _ = pair(AutoresetMode.DISABLED)
    with pytest.raises(gym.error.ResetNeeded):
        native.step(np.zeros((3, 6)))
    native.reset()
    for _ in range(4):
        native.step(np.zeros((3, 6)))
    with pytest.raises(gym.error.ResetNeeded, match="reset_mask"):
        native.step(np.zeros((3, 6)))


def test_forked_workers_give_the_same_episodes():
    native = gym.make_vec("RankConstraint-v0", 2, **keywords())
    first = native.reset(seed=0)[0], native.step(np.zeros((2, 6)))[1]
    forked = gym.make_vec("RankConstraint-v0", 2, "async", **keywords())
    assert data_equivalence(first, (forked.reset(seed=0)[0], forked.step(np.zeros((2, 6)))[1]))
    forked.close()


@pytest.mark.parametrize("changes", [VARIANTS[0], VARIANTS[3]])
def test_the_sb3_env_equals_a_dummy_vec_env(changes):
    vec_env = pytest.importorskip("stable_baselines3.common.vec_env")
    from rankgym.envs.sb3 import RankingVecEnv

    native = RankingVecEnv("RankConstraint-v0", 3, **keywords(horizon=4, **changes))
    dummy = vec_env.DummyVecEnv([lambda: small_env(horizon=4, **changes)] * 3)
    for env in (native, dummy):
        env.seed(5)
    assert (native.reset() == dummy.reset()).all()
    actions = np.random.default_rng(0).uniform(-1, 1, (10, 3, *native.action_space.shape))
    # Compared afterwards, so that a reused buffer would show.
    ours, theirs = ([env.step(batch) for batch in actions] for env in (native, dummy))
    for mine, expected in zip(ours, theirs, strict=True):
        assert data_equivalence(mine[:3], expected[:3], exact=True)
        assert data_equivalence(tuple(mine[3]), tuple(expected[3]), exact=True)
    assert native.get_attr("render_mode") == [None] * 3
    assert native.get_attr("action_space", 1) == [native.action_space]
