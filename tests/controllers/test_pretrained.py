import json
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest

import rankgym
from rankgym import controllers
from rankgym.cli import learning
from rankgym.controllers.network import NetworkController
from rankgym.controllers.pretrained import WEIGHTS
from rankgym.controllers.rollout import objectives
from rankgym.envs.episodes import draw_episodes
from rankgym.evaluation.playing import roll_out


def regret(policy, env):
    return rankgym.evaluate(policy, env, episodes=20)["regret"].mean()


@pytest.mark.parametrize("task", ["KuaiRecSim", "Seasonal"])
def test_the_network_beats_no_network_and_the_papers_controller(task):
    env = gym.make(f"RankConstraint-{task}-v0", split="dev")
    found = regret(controllers.make("pretrained", env), env)
    assert found < 0.8 * regret(NetworkController(env), env)
    assert found < regret(controllers.make("stationary", env), env)


def test_on_a_long_period_with_no_surprise_it_does_better_by_acting_late():
    env = gym.make("RankConstraint-Marketplace-v0", n_items=200, users=4000).unwrapped
    policy, env = controllers.make("pretrained", env), env.variant(split="test")
    throughout = policy.changed(params={"late": False})
    episodes = draw_episodes(env.task, "test", False, 4, 0)
    tuned, other = (
        objectives(env.task, "test", episodes, roll_out(each, env, episodes, 0))
        for each in (policy, throughout)
    )
    assert np.mean(tuned) > np.mean(other) + 1


def test_it_needs_no_torch():
    program = """
import sys, gymnasium as gym, rankgym
env = gym.make("RankConstraint-EarlyLate-v0")
rankgym.evaluate(rankgym.controllers.make("pretrained", env), env, 1)
print("torch" in sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout.strip() == "False", done.stderr


def test_one_command_trains_a_network_of_the_same_shape(cli):
    pytest.importorskip("stable_baselines3")
    sizes = "--problems", 3, "--samples", 500, "--generations", 4
    assert cli("pretrain", *sizes, "--out", "new.npz")[0] == 0
    with np.load("new.npz") as new, np.load(WEIGHTS) as shipped:
        assert {k: v.shape for k, v in new.items()} == {k: v.shape for k, v in shipped.items()}
        assert all(np.isfinite(new[name]).all() for name in ("weights0", "finish"))
        made = {"problems": 3, "samples": 500, "generations": 4, "seed": 0}
        assert json.loads(str(new["settings"])) == made
        defaults = {each.name: each.default for each in learning.pretrain.params}
        assert json.loads(str(shipped["settings"])) == {name: defaults[name] for name in made}


def test_the_generated_problems_have_one_slot_pages_sparse_items_and_dozens_of_groups():
    pytest.importorskip("stable_baselines3")
    from rankgym.agents.generated import generated_task

    tasks = [generated_task(index) for index in range(40)]
    sparse = [task for task in tasks if np.isinf(task.splits["train"]).mean() > 0.8]
    assert any(task.problem.spec.depth == 1 and task.problem.n_constraints > 24 for task in sparse)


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
