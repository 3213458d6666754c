"""Nothing is scored on, or chosen by, data that it learned from."""

import gc
import json
import pickle
import sys
from pathlib import Path
from types import ModuleType
from unittest import mock

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from helpers import small_env, splits

import rankgym
from rankgym import controllers
from rankgym.evaluation.scoring import dev_scores

TASK = ["--data", "data.npz", "--groups", "1,2", "--groups", "2,3", "--boost", "1.2,1.4"]
METHODS = """
import numpy as np
from rankgym import controllers

seen = []

def lookahead(train_env, dev_env, seed):
    return controllers.make("lookahead", train_env)

def by_env(env):
    seen.append(env.unwrapped.contexts(env.unwrapped.options.split))
    return lambda observation: observation[:6]

def by_envs(train_env, dev_env, seed):
    return by_env(train_env) and by_env(dev_env)

class Learner(controllers.Controller):
    def learn(self, task):
        return {split: task.splits[split] for split in ("train", "dev")}

    def decide(self, situation, memory):
        seen.extend(self.learned.values())
        return np.argsort(-situation.relevance)

handed = []

def keeps_env(env):
    handed.append(env)
    return lambda observation: observation[:6]

def keeps_envs(train_env, dev_env, seed):
    return keeps_env(train_env) and keeps_env(dev_env)

class Keeper(Learner):
    def __init__(self, env, seed=0):
        handed.append(env)
        super().__init__(env, seed)
"""


@pytest.fixture(autouse=True)
def project(monkeypatch):
    np.savez("data.npz", **splits())
    Path("learners.py").write_text(METHODS)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    sys.modules.pop("learners", None)


@pytest.mark.parametrize("split", ["train", "dev", "test"])
@pytest.mark.parametrize("name", ["by_env", "by_envs", "Learner"])
def test_no_kind_of_policy_learns_from_the_split_that_scores_it(cli, name, split):
    assert cli("evaluate", *TASK, "-p", f"learners:{name}", "--split", split)[0] == 0
    seen = sys.modules["learners"].seen
    assert seen
    assert not any(np.array_equal(each, splits()[split]) for each in seen)


def test_lookahead_on_dev_has_learned_from_train_alone(cli):
    cli("evaluate", *TASK, "-p", "lookahead,learners:lookahead", "--split", "dev", "-o", "t.csv")
    policy = controllers.make("lookahead", small_env(), use_dev=False)
    regret = rankgym.evaluate(policy, small_env(split="dev"))["regret"].mean()
    assert list(pd.read_csv("t.csv").groupby("policy")["regret"].mean()) == pytest.approx(
        [regret] * 2
    )


def test_a_learning_figures_levels_come_from_train_alone(cli):
    Path("study.toml").write_text(
        'tasks = [{data = "data.npz", groups = [[1, 2], [2, 3]], boost = [1.2, 1.4]}]\n'
        'policies = ["lookahead", "learners:lookahead", "learners:by_envs"]'
    )
    cli("benchmark", "study.toml", "-j", 1, "--no-report", "-o", "out")
    runs = [json.loads(path.read_text()) for path in Path("out/runs").iterdir()]
    env = small_env()
    fair, flattered = (
        dev_scores(controllers.make("lookahead", env, use_dev=use), env)["regret"]
        for use in (False, True)
    )
    assert fair != flattered
    assert {run["run"]["kind"]: run["dev_regret"] for run in runs} == {
        "lookahead": fair,
        "learners:lookahead": fair,
        "learners:by_envs": None,
    }


@pytest.mark.parametrize("split", ["train", "dev", "test"])
def test_the_saved_controller_is_chosen_on_dev_and_learns_from_it(cli, split):
    # On test the targets cost nothing, so there ranking by relevance is best.
    data = splits()
    data["test"][:, 1:4] += 5
    np.savez("data.npz", **data)
    policies = "-p", "unconstrained,lookahead", "--split", split
    _, out, _ = cli("evaluate", *TASK, *policies, "--save", "best.npz")
    env = small_env(data=data)
    dev = dev_scores(controllers.make("lookahead", env, use_dev=False), env)
    assert (
        f"Saved lookahead to best.npz: it had the least regret on dev, {dev['regret']:.4g}" in out
    )
    saved, usual = (
        rankgym.load_controller("best.npz").controller,
        controllers.make("lookahead", env),
    )
    assert saved.params == usual.params
    assert all(np.array_equal(saved.learned[name], usual.learned[name]) for name in usual.learned)


def arrays_in(thing, seen):
    """Every array that can be reached from it, with those that they are views of."""
    if id(thing) in seen or isinstance(thing, type | ModuleType) or callable(thing):
        return
    seen.add(id(thing))
    if isinstance(thing, np.ndarray):
        yield thing
    for each in [thing.base] if isinstance(thing, np.ndarray) else gc.get_referents(thing):
        yield from arrays_in(each, seen)


def holds(thing, number):
    return any((each == number).any() for each in arrays_in(thing, set()) if each.dtype == float)


@pytest.mark.parametrize("command", ["evaluate", "benchmark"])
@pytest.mark.parametrize("name", ["keeps_env", "keeps_envs", "Keeper"])
def test_what_a_users_code_is_handed_holds_no_test_data(cli, name, command):
    scores = np.random.default_rng(0).random((60, 6))  # One array, which rankgym splits.
    np.save("all.npy", scores)
    whole = gym.make("RankConstraint-v0", data="all.npy", groups=[[1, 2]], boost=1.2).unwrapped
    Path("task.toml").write_text('data = "all.npy"\ngroups = [[1, 2]]\nboost = 1.2')
    Path("study.toml").write_text(
        'tasks = [{data = "all.npy", groups = [[1, 2]], boost = 1.2}]\n'
        f'policies = ["learners:{name}"]\nseeds = 1\nepisodes = 2'
    )
    arguments = {
        "evaluate": ["task.toml", "-p", f"learners:{name}"],
        "benchmark": ["study.toml", "-j", 1, "--no-report"],
    }
    with mock.patch("rankgym.evaluation.benchmark.runner._pickled", by_reference):
        assert cli(command, *arguments[command])[0] == 0
    secret, public = (np.sort(whole.contexts(split).ravel())[5] for split in ("test", "train"))
    assert sys.modules["learners"].handed
    for env in sys.modules["learners"].handed:
        assert holds(env, public) and not holds(env, secret)
        assert env.observation_space == whole.observation_space
        with pytest.raises(ValueError, match="test split is sealed"):
            env.unwrapped.contexts("test")
        with pytest.raises(ValueError, match="test split is sealed"):
            env.unwrapped.variant(split="test")


def by_reference(job):
    """So that the run uses the module that the test looks into, and no copy."""
    return pickle.dumps(job.policy)


def test_a_controller_that_a_user_makes_cannot_learn_from_test():
    class Peeker(controllers.Controller):
        def learn(self, task):
            return {"test": task.splits["test"]}

    with pytest.raises(ValueError, match="test split is sealed"):
        Peeker(small_env(split="test"))
