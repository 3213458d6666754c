"""What Stable-Baselines3 expects of our envs, and what we expect of its models."""

import io

import gymnasium as gym
import numpy as np
import pytest
from helpers import small_env

import rankgym

sb3 = pytest.importorskip("stable_baselines3")
torch = pytest.importorskip("torch")

from stable_baselines3.common.policies import ActorCriticPolicy  # noqa: E402
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize  # noqa: E402

from rankgym.agents import SharedVecEnv  # noqa: E402
from rankgym.envs.sb3 import RankingVecEnv  # noqa: E402


def shared(**keywords):
    return SharedVecEnv(small_env(), seats=8, **keywords)


def trained(algorithm, envs, policy="MlpPolicy"):
    sizes = (
        {"n_steps": 8, "batch_size": 16} if issubclass(algorithm, sb3.PPO) else {"buffer_size": 400}
    )
    return algorithm(policy, envs, seed=0, **sizes).learn(200)


def reloaded(model):
    model.save(file := io.BytesIO())
    file.seek(0)
    return type(model).load(file)


def objectives(policy, env=None):
    return list(rankgym.evaluate(policy, env or small_env(), 2)["objective"])


@pytest.mark.parametrize("observation", ["flat", "dict"])
@pytest.mark.parametrize("algorithm", [sb3.PPO, sb3.SAC])
@pytest.mark.parametrize("scaling", [None, "rewards", "observations"])
def test_a_loaded_model_scores_as_it_did_or_is_refused(algorithm, scaling, observation):
    env = small_env(observation=observation)
    envs = RankingVecEnv(env.unwrapped.task, 4, observation=observation)
    envs = VecNormalize(envs, norm_obs=scaling == "observations") if scaling else envs
    model = trained(algorithm, envs, "MultiInputPolicy" if observation == "dict" else "MlpPolicy")
    if scaling == "observations":
        with pytest.raises(ValueError, match="VecNormalize"):
            objectives(reloaded(model), env)
    else:
        assert objectives(reloaded(model), env) == objectives(model, env)


def test_a_model_that_learned_behind_gymnasiums_normaliser_needs_it():
    env = gym.wrappers.NormalizeObservation(small_env())
    model = trained(sb3.PPO, env)
    assert len(objectives(model, env)) == 2
    with pytest.raises(ValueError, match="same wrapper"):
        objectives(model)


def test_an_agent_keeps_its_normalisation_in_its_folder_and_in_a_live_rankers_file():
    envs = shared()
    model = trained(sb3.PPO, scaled := VecNormalize(envs))
    scaled.obs_rms.mean += 1
    agent, features = envs.as_agent(model), envs.reset()
    expected = model.predict(scaled.normalize_obs(features), deterministic=True)[0]
    assert not np.allclose(expected, model.predict(features, deterministic=True)[0], atol=1e-5)
    agent.save("agent")
    rankgym.LiveRanker(agent).save("live.npz")
    for each in (
        agent,
        rankgym.load_agent("agent"),
        rankgym.load_controller("live.npz").controller,
    ):
        assert each.answer(features) == pytest.approx(expected, abs=1e-6)
    for other, cause in (
        (reloaded(model), "VecNormalize"),
        (trained(sb3.PPO, VecFrameStack(envs, 2)), "wrappers"),
    ):
        with pytest.raises(ValueError, match=cause):
            envs.as_agent(other)


@pytest.mark.parametrize("base", [sb3.PPO, sb3.SAC, sb3.TD3, sb3.DDPG])
@pytest.mark.parametrize("subclassed", [False, True])
def test_a_saved_agent_of_any_algorithm_loads(base, subclassed):
    envs = shared()
    agent = envs.as_agent(trained(type("Own", (base,), {}) if subclassed else base, envs))
    agent.save("agent")
    assert objectives(rankgym.load_agent("agent")) == objectives(agent)


def test_an_agent_that_would_load_as_another_is_not_saved(tmp_path):
    class Shifted(ActorCriticPolicy):
        def _predict(self, observation, deterministic=False):
            return super()._predict(observation, deterministic) + 0.5

    envs = shared()
    with pytest.raises(ValueError, match="could not be loaded again"):
        envs.as_agent(trained(sb3.PPO, envs, Shifted)).save("agent")
    assert not (tmp_path / "agent").exists()


@pytest.mark.parametrize("action", ["prices", "scores"])
def test_the_shared_env_is_seeded_and_shows_each_episodes_last_observation(action):
    def rewards(envs, seed):
        envs.seed(seed)
        envs.reset()
        steps = [envs.step(np.zeros((envs.num_envs, 1), np.float32)) for _ in range(30)]
        assert any(dones.any() for _, _, dones, _ in steps)
        for _, _, dones, infos in steps:
            for done, info in zip(dones, infos, strict=True):
                assert ("terminal_observation" in info) == done
                assert not done or info["terminal_observation"] in envs.observation_space
                assert not done or info["terminal_observation"][0] > 0.9  # The period is over.
        return [list(step[1]) for step in steps]

    first, second = shared(action=action), shared(action=action)
    assert rewards(first, 1) != rewards(first, 2) == rewards(second, 2)
    first.set_attr("note", 3)
    assert first.get_attr("note", [0, 1]) == [3, 3]


def test_scoring_leaves_gpus_alone_and_gives_torchs_state_back(monkeypatch):
    def touched(*_):
        raise AssertionError("a GPU was touched")

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    for name in ("get_rng_state", "manual_seed_all"):
        monkeypatch.setattr(torch.cuda, name, touched)
    before, env = torch.get_rng_state(), small_env()
    first, second = (objectives(lambda _: torch.rand(6).numpy(), env) for _ in range(2))
    assert first == second
    assert torch.equal(before, torch.get_rng_state())


@pytest.mark.parametrize("room", [100, 30_000, 60_000])
def test_a_full_disk_ends_a_training_in_one_line(room, cli):
    resource = pytest.importorskip("resource")
    line = "train EarlyLate --horizon 10 --steps 600 --param n_steps=1"
    assert cli(*line.split(), "--out", "warm")[0] == 0
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        status, _, error = cli(*line.split(), "--out", "run")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert status == 1
    assert error.splitlines()[-1].startswith("rankgym: error: [Errno 27] File too large: 'run")


def test_a_model_is_refused_wherever_its_observations_are_in_doubt():
    def envs():
        return RankingVecEnv(small_env().unwrapped.task, 4)

    off_policy, model = (trained(each, VecNormalize(envs())) for each in (sb3.SAC, sb3.PPO))
    off_policy.save("sac")
    model.save("ppo")
    rescaled = gym.wrappers.RescaleObservation(small_env(), np.float32(-1), np.float32(1))
    for policy, env, cause in (
        (sb3.SAC.load("sac", env=small_env()), None, "with no env"),
        (sb3.PPO.load("ppo", env=VecNormalize(envs())), None, "is new"),
        (model, gym.wrappers.NormalizeObservation(small_env()), "same wrappers"),
        (trained(sb3.PPO, rescaled), None, "same wrappers"),
    ):
        with pytest.raises(ValueError, match=cause):
            objectives(policy, env)
