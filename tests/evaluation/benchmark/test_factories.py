import json
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import small_env, splits

import rankgym

METHODS = """
import numpy as np
import rankgym
from gymnasium.utils.env_checker import check_env

def natural(observation):
    return observation[:6]

def stepper(train_env, dev_env, seed):
    train_env.reset()
    for _ in range(3):
        actions = train_env.action_space.sample()
        train_env.step(actions if actions.ndim == 2 else actions[None].repeat(4, axis=0))
    return natural, {"steps": [4, 12], "regret": [2.0, 3.0]}, 4

def own_envs(train_env, dev_env, seed, num_envs):
    assert num_envs == 4 and not hasattr(train_env, "num_envs")
    return natural

def curious(train_env, dev_env, seed):
    for env in (train_env, dev_env):
        assert env.unwrapped.options.reward == "regret"
        assert isinstance(env.reset()[0], dict)
    return lambda observation: observation["relevance"]

def same_step(train_env, dev_env, seed):
    assert (train_env.num_envs, train_env.metadata["autoreset_mode"].value) == (4, "SameStep")
    policy = lambda observations: observations[:, :6]
    policy.batched = True
    return policy

def closed(train_env, dev_env, seed):
    single = dev_env.unwrapped
    assert train_env.unwrapped.problem is single.problem
    for env in (getattr(train_env, "vector", train_env).unwrapped, single):
        assert env.problem.n_items == 6
        for name in ("task", "contexts", "variant", "dynamics", "episode", "options"):
            try:
                getattr(env, name)
            except AttributeError as error:
                assert "model-free track" in str(error)
            else:
                raise AssertionError(name)
    check_env(single, skip_render_check=True)
    train_env.reset()
    count = getattr(train_env, "num_envs", 0)
    for _ in range(30):
        ended = train_env.step(np.zeros((count, 6) if count else 6, np.float32))[2]
        if ended is True:
            train_env.reset()
    return natural

def smuggler(train_env, dev_env, seed):
    return rankgym.load_controller("fitted.npz").controller

def by_env(env):
    env.reset()
    env.step(np.zeros(env.problem.n_items, np.float32))
    return natural

def sloppy(train_env, dev_env, seed):
    return natural, {"steps": [1], "reward": [2]}
"""


@pytest.fixture
def run(cli, monkeypatch):
    np.savez("data.npz", **splits())
    Path("methods.py").write_text(METHODS)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run(policy, task='{data="data.npz", groups=[[1, 2], [2, 3]], boost=1.3}'):
        Path("study.toml").write_text(f"tasks = [{task}]\nepisodes = 2\npolicies = [{policy}]")
        code, _, output = cli("benchmark", "study.toml", "--no-report", "-j", 1)
        files = list(Path("runs/study/runs").glob("*.json"))
        return output if code else json.loads(files[0].read_text())

    yield run
    sys.modules.pop("methods", None)


@pytest.mark.parametrize("vector", ["gymnasium", "sb3"])
def test_a_vector_envs_steps_are_counted_and_the_curve_is_kept(run, vector):
    if vector == "sb3":
        pytest.importorskip("stable_baselines3")
    result = run(f'{{policy="methods:stepper", num_envs=4, vector="{vector}"}}')
    assert (result["about"]["training_steps"], result["about"]["kept_step"]) == (12, 4)
    assert result["learning_curve"] == {"steps": [4, 12], "regret": [2, 3]}


def test_a_factorys_own_num_envs_stays_its_own_and_unseen_steps_stay_unknown(run):
    result = run('{policy="methods:own_envs", num_envs=4}')
    assert (result["about"]["training_steps"], result["run"]["task_id"]) == (None, "")


def test_the_observation_and_the_reward_reach_both_envs(run):
    result = run('{policy="methods:curious", observation="dict", reward="regret"}')
    assert result["about"]["aids"] == "reward=regret, observation=dict"


def test_a_curve_without_regret_is_refused(run):
    assert "steps and regret" in run('"methods:sloppy"')


def test_the_correction_is_a_setting_where_there_are_clicks(run):
    policy = '{policy="unconstrained", correction=true, prior=4, optimism=0}'
    assert "unknown setting of unconstrained" in run(policy)
    result = run(policy, '"Clicks"')
    assert "correction=True" in result["about"]["params"]
    assert result["run"]["task_id"] == "RankConstraint-Clicks-v0"


def test_a_factory_chooses_its_autoreset_mode_and_its_policy_may_take_batches(run):
    result = run('{policy="methods:same_step", num_envs=4, autoreset_mode="SameStep"}')
    assert result["seconds_per_decision"] > 0
    assert "autoreset_mode must be" in run('{policy="methods:same_step", autoreset_mode="Never"}')


@pytest.mark.parametrize(
    ("envs", "steps"), [("", 30), (", num_envs=2", 60), (', num_envs=2, vector="sb3"', 60)]
)
def test_model_free_envs_give_steps_spaces_and_the_problem_and_nothing_else(run, envs, steps):
    if "sb3" in envs:
        pytest.importorskip("stable_baselines3")
    assert "AssertionError" in run(f'{{policy="methods:closed"{envs}}}')
    result = run(f'{{policy="methods:closed", track="model-free"{envs}}}')
    assert (result["run"]["track"], result["about"]["training_steps"]) == ("model-free", steps)


@pytest.mark.parametrize(
    "entry",
    [
        'policy="methods:closed", reward="regret"',
        'policy="methods:closed", observation="features"',
        'policy="methods:closed", action="prices", price_scale="log"',
        'policy="lookahead"',
        'policy="methods:smuggler"',
        'policy="ppo"',
    ],
)
def test_the_model_free_track_refuses_what_draws_on_the_data(run, entry):
    if "ppo" in entry:
        pytest.importorskip("stable_baselines3")
    rankgym.controllers.make("myopic", small_env(boost=1.3)).save("fitted.npz")
    assert "belongs on the open track" in run(f'{{{entry}, track="model-free"}}')


def test_the_steps_of_a_function_of_the_env_are_counted_too(run):
    assert run('"methods:by_env"')["about"]["training_steps"] == 1
