import re
import sys
from pathlib import Path

import pandas as pd
import pytest
from helpers import ONLINE, splits

import rankgym
from rankgym._core import checks
from rankgym.catalog import TASKS, env_id
from rankgym.tasks.build import build_task


@pytest.fixture
def own_files():
    frame = pd.DataFrame(splits(steps=60)["train"], columns=[f"a{i}" for i in range(6)])
    frame.to_csv("scores.csv", index=False)
    Path("providers.csv").write_text("item,group\na1,=1+1\na2,=1+1\na3,<b>x</b>\n")
    return "--data", "scores.csv", "--groups", "providers.csv"


def test_tasks_lists_every_id(cli):
    _, out, _ = cli("tasks")
    assert all(env_id(name) in out for name in TASKS)


def test_evaluate_scores_every_controller_on_your_own_data(cli, own_files):
    outputs = "--out", "out/table.csv", "--plot", "out/plot.png", "--save", "out/best.npz"
    status, out, _ = cli("evaluate", *own_files, "--boost", 1.3, "--episodes", 5, *outputs)
    regrets = pd.read_csv("out/table.csv").groupby("policy", sort=False)["regret"].mean()
    assert (status, list(regrets.index)) == (
        0,
        [*ONLINE[:2], "proportional", "pid", "myopic", *ONLINE[5:], "oracle"],
    )
    assert all(word in out for word in ("objective", "utility", "nDCG", "violation", "regret", "±"))
    assert re.search(r"Saved \S+ .* targets met: \d+% on dev, \d+% on test", out)
    assert rankgym.load_controller("out/best.npz").problem.names == ("=1+1", "<b>x</b>")
    assert Path("out/plot.png").read_bytes().startswith(b"\x89PNG")


def test_evaluate_scores_every_calendar_period_and_writes_a_row_for_each_group(cli):
    command = "evaluate Traffic -p myopic,oracle -o days.json --groups-out groups.csv"
    status, out, _ = cli(*command.split())
    days, groups = pd.read_json("days.json"), pd.read_csv("groups.csv")
    periods = build_task(task="Traffic").periods("test")
    assert (status, len(days), len(groups), periods > 20) == (0, 2 * periods, 2 * 12, True)
    met = [table.groupby("policy")["targets_met"].mean() for table in (days, groups)]
    assert list(met[0]) == pytest.approx(list(met[1]))
    assert re.search(rf"^myopic .* {met[0]['myopic']:.0%}$", out, re.M)


def test_evaluate_takes_your_own_policies(cli, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("my_policies.py").write_text(
        "from rankgym import controllers\n"
        "def act(observation): return observation[:8]\n"
        "def make(env): return controllers.make('unconstrained', env)\n"
    )
    cli(
        "evaluate",
        "EarlyLate",
        "--cost",
        1,
        "-p",
        "my_policies:act,my_policies:make",
        "-o",
        "t.json",
    )
    assert list(pd.read_json("t.json")["objective"]) == pytest.approx([848.922373] * 2)


def test_inspect_says_whether_the_targets_can_be_met(cli, own_files):
    _, out, _ = cli(
        "inspect", *own_files, "--share", "=1+1=0.4,<b>x</b>=0.2", "--plot", "a.pdf", "-o", "a.csv"
    )
    assert "a wide table of 60 rows" in out
    assert "can be met together" in out
    assert list(pd.read_csv("a.csv")["group"]) == ["'=1+1", "<b>x</b>"]
    assert Path("a.pdf").read_bytes().startswith(b"%PDF")
    assert "cannot all be met" in cli("inspect", *own_files, "--share", "0.6,0.4")[1]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("evaluate Nowhere", "unknown task 'Nowhere'"),
        ("evaluate --cost -1", "cost must not be negative"),
        ("evaluate --cost cheap", "--cost takes"),
        ("evaluate --episodes 0", "--episodes"),
        ("evaluate --groups 1,99 --boost 2", "unknown item '99'"),
        ("evaluate --data absent.csv", "no such file"),
        ("evaluate --out table.xlsx", "must end in .csv or .json"),
        ("evaluate -p stationery", "did you mean 'stationary'"),
        ("evaluate -p myopic --param lr=1", "unknown --param 'lr'"),
        ("evaluate KuaiRec", "KuaiRecSim, which needs no download"),
        ("inspect --data scores.csv --out scores.csv", "this task's input"),
        ("evaluate -p oracle --save best.npz", "controller that can be saved"),
        ("evaluate -o a.csv --groups-out ./a.csv", "named for two outputs"),
        ("evaluate --split dev --param use_dev=true -p lookahead", "learns from the dev split"),
        ("evaluate --set split=dev", "unknown keyword for --set"),
        ("inspect absent.toml", "absent.toml"),
        ("report absent", "no such file"),
        ("bench", "No such command"),
    ],
)
def test_bad_input_gives_one_line_and_a_failing_status(cli, arguments, cause):
    status, out, err = cli(*arguments.split())
    assert (status > 0, out, err.count("\n")) == (True, "", 1)
    assert cause in err


def test_without_the_rl_extra_the_error_gives_the_install_command(cli, monkeypatch):
    monkeypatch.setattr(checks, "find_spec", lambda module: None)
    monkeypatch.delitem(sys.modules, "rankgym.agents", raising=False)
    monkeypatch.delitem(vars(rankgym), "agents", raising=False)
    assert 'pip install ".[rl]"' in cli("train")[2]
    assert 'pip install ".[rl]"' in cli("benchmark")[2]
