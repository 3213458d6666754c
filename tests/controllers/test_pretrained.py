import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest

import rankgym
from rankgym import controllers
from rankgym.controllers.network import NetworkController
from rankgym.controllers.pretrained import WEIGHTS, read_layers


def regret(policy, env):
    return rankgym.evaluate(policy, env, episodes=20)["regret"].mean()


@pytest.mark.parametrize("task", ["KuaiRecSim", "Seasonal"])
def test_the_network_beats_no_network_and_the_papers_controller(task):
    env = gym.make(f"RankConstraint-{task}-v0", split="dev")
    found = regret(controllers.make("pretrained", env), env)
    assert found < 0.7 * regret(NetworkController(env), env)
    assert found < regret(controllers.make("stationary", env), env)


def test_it_needs_no_torch():
    program = """
import sys, gymnasium as gym, rankgym
env = gym.make("RankConstraint-EarlyLate-v0")
rankgym.evaluate(rankgym.controllers.make("pretrained", env), env, 1)
print("torch" in sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout.strip() == "False", done.stderr


def test_one_command_trains_a_network_of_the_same_shape(cli, tmp_path):
    pytest.importorskip("stable_baselines3")
    assert cli("pretrain", "--problems", 3, "--samples", 500, "--out", "new.npz")[0] == 0
    new, shipped = read_layers(tmp_path / "new.npz"), read_layers(WEIGHTS)
    assert [(w.shape, name) for w, _, name in new] == [(w.shape, name) for w, _, name in shipped]
    assert all(np.isfinite(weights).all() for weights, _, _ in new)


def test_every_generated_problem_pays_rewards_of_one_size():
    pytest.importorskip("stable_baselines3")
    from rankgym.agents.pretraining import generated_episodes
    from rankgym.agents.vec_env import SubEnvs

    batches = [generated_episodes(index) for index in (1, 2, 3, 4)]
    envs, rng = SubEnvs(batches), np.random.default_rng(0)
    envs.reset()
    rewards = np.array([envs.step(rng.uniform(-1, 1, envs.num_envs))[1] for _ in range(300)])
    by_batch = np.split(rewards, np.cumsum([batch.num_envs for batch in batches])[:-1], axis=1)
    assert max(np.sqrt(np.mean(each**2)) for each in by_batch) < 0.05
