import json
import runpy
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from rankgym.catalog import TASKS, env_id
from rankgym.evaluation.benchmark.published import published_runs
from rankgym.evaluation.benchmark.suites import SUITES, TRACKS, is_as_in_a_suite, read_suite
from rankgym.evaluation.report.sources import read_results

ROOT = Path(__file__).parents[3]
ENTRY = "benchmark", "--suite", "core", "--only", "KuaiRecSim,Shift", "-j", 1, "--param", "seeds=1"


def published(task, policy):
    by_name = {(each["run"]["task"], each["run"]["policy"]): each for each in published_runs()}
    return by_name[task, policy]


def test_the_readmes_hold_the_tables_that_the_published_runs_give():
    pages = runpy.run_path(str(ROOT / "baselines" / "publish.py"))["pages"]
    for path, text in pages(read_results([], published=True)).items():
        assert path.read_text("utf-8") == text, "run python baselines/publish.py"


def test_the_published_runs_keep_to_the_protocol():
    suites, results = [read_suite(name) for name in SUITES], published_runs()
    assert {task for suite in suites for task in suite["tasks"]} == set(TASKS)
    for result in results:
        run = result["run"]
        assert run["task_id"] == env_id(run["task"].removesuffix(" excerpt"))
        assert run["track"] in TRACKS
        assert "use_dev=True" not in result["about"]["params"]
        assert (result["about"]["training_steps"] or 0) <= 4_000_000
        for suite in suites:
            assert [run["cost"]] == suite["costs"]
            assert (run["episodes"], run["episode_seed"]) == (100, suite["episode_seed"])
    assert "KuaiRec" not in {result["run"]["task"] for result in results}


@pytest.mark.parametrize(
    ("task", "policy"),
    [
        ("KuaiRecSim", "stationary"),
        ("Seasonal", "pid"),
        ("Shift", "pretrained"),
        ("EarlyLate", "cost-aware"),
        ("Traffic", "lookahead"),
        ("Shift", "myopic"),
    ],
)
def test_a_published_run_comes_out_the_same_today(cli, task, policy):
    stored = published(task, policy)
    params = [f"--param={k}={json.dumps(v)}" for k, v in stored["run"]["settings"].items()]
    command = "benchmark", "--suite", "core", "--only", task, "-p", stored["run"]["kind"], *params
    assert cli(*command, "--param", "seeds=1", "-j", 1, "--no-report", "-o", "out")[0] == 0
    table = pd.read_csv("out/results.csv")
    assert list(table["contexts"]) == stored["episodes"]["contexts"]
    assert table["regret"].mean() == pytest.approx(np.mean(stored["episodes"]["regret"]), rel=1e-3)


@pytest.fixture
def entered(cli):
    """The file of one of an entry's runs."""
    assert cli(*ENTRY, "-p", "unconstrained", "--no-report", "-o", "out")[0] == 0
    return next(Path("out/runs").glob("*.json"))


def test_an_entry_runs_alone_and_is_reported_beside_the_published_runs(cli, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("entry.py").write_text(
        "def natural(train_env, dev_env, seed):\n"
        "    n = train_env.action_space.shape[0]\n"
        "    return lambda observation: observation[:n]\n"
    )
    status, out, _ = cli(*ENTRY, "--policy", "entry:natural")
    assert (status, "Score (core, 2 of 7)" in out) == (0, True)
    folder = Path("runs/core-entry-natural")
    assert set(pd.read_csv(folder / "results.csv")["policy"]) == {"entry:natural"}
    scores = pd.read_csv(folder / "overall.csv").set_index("policy")["score"]
    assert scores["entry:natural"] == pytest.approx(scores["unconstrained"], rel=1e-4)
    assert r"$\triangleright$ \textbf{entry:natural}" in (folder / "leaderboard.tex").read_text()
    assert scores["stationary"] < scores["myopic"] == pytest.approx(1)


def edit(path, change):
    result = json.loads(path.read_text())
    change(result)
    path.write_text(json.dumps(result))


def test_data_that_differs_only_in_its_rounding_still_joins(entered):
    edit(entered, lambda result: result["run"].update(data_hash="rounded otherwise"))
    policies = set(read_results([Path("out")], published=True).episodes["policy"])
    assert {"unconstrained", "unconstrained (published)", "myopic"} <= policies


def other_data(result):
    result["run"]["data_hash"] = "other"
    result["episodes"]["objective"][0] += 1


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda result: result["run"].update(task_id="RankConstraint-Shift-v9"), "Shift-v9"),
        (lambda result: result["run"].update(episodes=20), "episodes = 100"),
        (other_data, "other data or targets"),
    ],
)
def test_versions_of_a_task_are_never_mixed(cli, entered, change, cause):
    edit(entered, change)
    status, _, err = cli("report", "out", "--published")
    assert (status, cause in err) == (1, True)


def test_a_changed_task_is_refused_before_it_runs(cli, monkeypatch):
    monkeypatch.setitem(TASKS, "Shift", replace(TASKS["Shift"], version=9))
    assert "cannot be mixed" in cli(*ENTRY, "-p", "myopic")[2]
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("--suite", "core"), "go together"),
        (("-p", "myopic"), "go together"),
        (("--track", "open"), "go together"),
        (("--suite", "core", "-p", "myopic", "--param", "costs=1"), "cost is fixed"),
        (("--suite", "core", "-p", "myopic", "--track", "model-free"), "the open track"),
        (("--suite", "core", "-p", "myopic", "--cost", 1), "no task options"),
        (("--suite", "core", "-p", "myopic", "--only", "Shfit"), "did you mean 'Shift'"),
    ],
)
def test_a_bad_entry_is_refused(cli, arguments, cause):
    assert cause in cli("benchmark", *arguments)[2]


@pytest.mark.parametrize("change", [{"cost": 1.0}, {"episodes": 20}, {"task_id": ""}, {}])
def test_only_a_suites_own_task_cost_and_episodes_earn_its_name(change):
    assert is_as_in_a_suite(published("Shift", "myopic")["run"] | change) == (not change)
