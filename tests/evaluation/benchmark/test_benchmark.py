import contextlib
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import splits

METHODS = """
import os, pathlib, time

def sorter(train_env, dev_env, seed, sign=1):
    assert (train_env.unwrapped.options.split, dev_env.unwrapped.options.split) == ("train", "dev")
    train_env.reset(seed=seed)
    for _ in range(3):
        train_env.step(train_env.action_space.sample())
    return lambda observation: sign * observation[:6]

def gated(train_env, dev_env, seed, gate):
    for _ in range(2400):
        if seed < 2 or pathlib.Path(gate, "open").exists():
            return lambda observation: observation[:6] + seed * 0.1 * observation[1:7]
        pathlib.Path(gate, f"blocked-{os.getpid()}").touch()
        time.sleep(0.05)

def broken(train_env, dev_env, seed):
    raise RuntimeError("no luck")

def crashing(train_env, dev_env, seed):
    os._exit(1)
"""


@pytest.fixture(autouse=True)
def project(monkeypatch):
    np.savez("data.npz", **splits())
    Path("task.toml").write_text('data = "data.npz"\ngroups = [[1, 2], [2, 3]]\nboost = 1.3\n')
    Path("methods.py").write_text(METHODS)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    sys.modules.pop("methods", None)


def experiment(policies, rest="seeds = 2"):
    Path("study.toml").write_text(
        f'tasks = ["task.toml"]\nepisodes = 3\npolicies = [{policies}]\n{rest}'
    )
    return "benchmark", "study.toml", "--no-report"


def stored():
    return {path.name: path.stat().st_mtime_ns for path in Path("runs/study/runs").glob("*.json")}


def wait_for(condition):
    for _ in range(3000):
        if found := condition():
            return found
        time.sleep(0.05)
    raise TimeoutError


def test_every_run_is_stored_with_what_it_takes_to_compare_it(cli):
    policies = (
        '"stationary", "oracle", {policy="methods:sorter", name="mine", pacing=true, seeds=[7]}'
    )
    assert cli(*experiment(policies, "seeds = 2\ncosts = [0.1, 10]"), "-j", 1)[0] == 0
    table = pd.read_csv("runs/study/results.csv")
    assert len(table) == 2 * (2 + 2 + 1) * 3
    assert table.groupby("episode")["contexts"].nunique().eq(1).all()
    mine = table[table["policy"] == "mine"].iloc[0]
    assert list(mine[["seed", "action", "aids", "training_steps"]]) == [
        7,
        "scores",
        "pacing=True",
        3,
    ]
    run = json.loads(Path(f"runs/study/runs/{mine['run']}.json").read_text())
    assert (run["format"], run["version"], run["run"]["data_hash"]) == (
        1,
        mine["version"],
        mine["data_hash"],
    )


def test_changed_settings_data_or_code_never_reuse_a_result(cli):
    def run(policy):
        sys.modules.pop("methods", None)
        assert cli(*experiment(policy, ""), "-j", 1)[0] == 0
        return len(stored()), pd.read_csv("runs/study/results.csv")["objective"].tolist()

    first, kept = run('"methods:sorter"'), stored()
    assert (run('"methods:sorter"'), stored()) == (first, kept)
    flipped = run('{policy="methods:sorter", sign=-1}')
    assert (flipped[0], len(flipped[1])) == (2, 3)
    assert flipped[1] != first[1]
    Path("methods.py").write_text(METHODS.replace("sign=1", "sign=-1"))
    assert run('"methods:sorter"') == (3, flipped[1])
    np.savez("data.npz", **splits(seed=1))
    assert run('"methods:sorter"')[0] == 4


def test_failed_runs_are_reported_and_the_others_finish(cli):
    command = experiment('"methods:broken", "methods:crashing", "myopic"', "")
    status, _, err = cli(*command, "-j", 2)
    assert status == 1
    assert "methods:broken on task at cost 10.0, seed 0: RuntimeError: no luck" in err
    assert "methods:crashing on task at cost 10.0, seed 0: its process died" in err
    assert set(pd.read_csv("runs/study/results.csv")["policy"]) == {"myopic"}


def gated_experiment():
    return experiment(f"{{policy='methods:gated', gate='{Path.cwd()}'}}", "seeds = 5")


def undisturbed_table(cli, command):
    assert cli(*command, "-j", 1, "--out", "undisturbed")[0] == 0
    return Path("undisturbed/results.csv").read_text()


@pytest.mark.skipif(os.name != "posix", reason="needs process groups")
@pytest.mark.parametrize("stop", ["SIGINT", "SIGKILL"])
def test_a_stopped_benchmark_resumes_to_the_same_table(cli, stop):
    command = gated_experiment()
    process = subprocess.Popen(
        [sys.executable, "-m", "rankgym", *command, "-j", "2"],
        start_new_session=True,
        # A shell's background job ignores Ctrl-C, and its children would inherit that.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    try:
        wait_for(lambda: len(stored()) == 2)
    finally:
        os.killpg(process.pid, getattr(signal, stop))
    assert process.wait(60) != 0
    kept = stored()
    Path("open").touch()
    assert "2 of 5 runs are already stored" in cli(*command, "-j", 1)[2]
    assert kept.items() <= stored().items()
    assert Path("runs/study/results.csv").read_text() == undisturbed_table(cli, command)


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True, text=True).stdout
    return state.strip()[:1] not in ("", "Z")


@pytest.mark.skipif(os.name != "posix", reason="needs process groups")
def test_a_running_benchmark_keeps_others_out_and_its_workers_end_with_it(cli):
    command = gated_experiment()
    process = subprocess.Popen(
        [sys.executable, "-m", "rankgym", *command, "-j", "2"], start_new_session=True
    )
    try:
        wait_for(lambda: len(list(Path().glob("blocked-*"))) == 2)
        assert "is in use by a training or benchmark" in cli(*command, "--force")[2]
        process.kill()
        workers = [path.name.removeprefix("blocked-") for path in Path().glob("blocked-*")]
        wait_for(lambda: not any(map(is_running, workers)))
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
    Path("open").touch()
    assert cli(*command, "-j", 1)[0] == 0


def test_under_prices_every_policy_runs(cli):
    policies = ", ".join(f'"{name}"' for name in ("unconstrained", "stationary", "oracle"))
    assert cli(*experiment(policies, 'action = "prices"'), "-j", 1)[0] == 0
    assert len(stored()) == 3


def test_a_cluster_without_our_files_survives_losing_a_worker(cli):
    distributed = pytest.importorskip("distributed")
    command = gated_experiment()
    Path("elsewhere").mkdir()
    with distributed.LocalCluster(
        n_workers=0, host="127.0.0.1", dashboard_address=None, processes=True
    ) as cluster:
        address = cluster.scheduler_address
        worker = [sys.executable, "-m", "distributed.cli.dask_worker", address, "--nthreads", "1"]
        worker += ["--no-nanny", "--no-dashboard", "--host", "127.0.0.1"]
        processes = [subprocess.Popen(worker, cwd="elsewhere") for _ in range(2)]
        try:
            cluster.wait_for_workers(2, timeout=120)
            driver = [sys.executable, "-m", "rankgym", *command, "--scheduler", address]
            processes.append(subprocess.Popen(driver))
            busy = wait_for(lambda: [p for p in processes if Path(f"blocked-{p.pid}").exists()])
            busy[0].kill()
            Path("open").touch()
            assert processes[-1].wait(300) == 0
        finally:
            for process in processes:
                process.kill()
    assert Path("runs/study/results.csv").read_text() == undisturbed_table(cli, command)


def test_agents_are_trained_kept_and_reported(cli):
    pytest.importorskip("stable_baselines3")
    command = experiment('"myopic", {policy="ppo", steps=1280, hyperparameters={n_steps=16}}', "")
    assert cli(*command[:2], "-j", 1)[0] == 0
    row = pd.read_csv("runs/study/results.csv").query("policy == 'ppo'").iloc[0]
    assert (row["action"], row["training_steps"]) == ("prices", 1280)
    assert Path("runs/study/figures/task-learning.pdf").is_file()
    cli(
        "evaluate",
        "task.toml",
        "-p",
        f"runs/study/agents/{row['run']}",
        "--episodes",
        1,
        "-o",
        "a.csv",
    )
    assert pd.read_csv("a.csv")["objective"][0] == pytest.approx(row["objective"])


def test_the_default_benchmark_runs_on_a_task_of_your_own(cli, monkeypatch):
    Path("quick.toml").write_text('tasks = ["Shift"]\npolicies = [{policy="myopic", costs=[1]}]')
    monkeypatch.setattr("rankgym.evaluation.benchmark.experiment._QUICK", Path("quick.toml"))
    options = "--cost", 3, "-j", 1, "--no-report"
    cli("benchmark", "task.toml", *options)
    cli(
        "benchmark",
        "--data",
        "data.npz",
        "--groups",
        "1,2",
        "--groups",
        "2,3",
        "--boost",
        1.3,
        *options,
    )
    by_file, by_options = (pd.read_csv(f"runs/{name}/results.csv") for name in ("task", "data"))
    assert set(by_file["cost"]) == {3}
    assert list(by_file["objective"]) == list(by_options["objective"])
    assert "takes no task options" in cli("benchmark", "quick.toml", "--cost", 3)[2]
    assert cli("fetch", "task.toml")[1].startswith("task: 24 steps")


@pytest.mark.parametrize(
    ("policies", "rest", "cause"),
    [
        ('"miopic"', "", "did you mean 'myopic'"),
        ('"myopic"', "seed = 3", "did you mean 'seeds'"),
        ('"myopic"', "costs = [-1]", "cost must be"),
        ('"myopic", "myopic"', "", "give each a name"),
        ('{policy="stationary", rate=1}', "", "unknown setting of stationary"),
        ('"methods:absent"', "", "could not load"),
        ('"myopic" "oracle"', "", "not valid TOML"),
    ],
)
def test_a_bad_experiment_is_refused_before_anything_runs(cli, policies, rest, cause):
    status, _, err = cli(*experiment(policies, rest))
    assert (status, err.count("\n"), cause in err) == (1, 1, True)
    assert not Path("runs").exists()
