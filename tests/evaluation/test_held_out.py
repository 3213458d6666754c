"""Nothing is scored on, or chosen by, data that it learned from."""

import json
import sys
from pathlib import Path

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
