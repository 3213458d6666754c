"""Imports and commands, each in a new process."""

import os
import shutil
import tempfile
from functools import partial
from pathlib import Path

from timing import Row, lp_step, once, python, seconds

command = partial(python, "-m", "rankgym")
SWEEP = """
tasks = ["KuaiRecSim"]
costs = [0.01, 0.1, 1, 10, 100]
policies = ["unconstrained", "myopic", "stationary", "predictive", "cost-aware", "oracle"]
"""


def commands():
    """Commands, with the solvers already compiled"""
    bare, ours, helped, listed = seconds(
        python("-c", "import gymnasium"),
        python("-c", "import rankgym"),
        command("--help"),
        command("tasks"),
        budget=4,
    )
    yield Row("`import rankgym`", ours, "`import gymnasium`", bare, 1 / 1.3)
    yield Row("`rankgym --help`", helped, "`import gymnasium`", bare, 1 / 2)
    yield Row("`rankgym tasks`", listed, "`import gymnasium`", bare)
    for name in ("fetch KuaiRecSim", "inspect"):
        yield Row(f"`rankgym {name}`", seconds(command(*name.split())), "`import gymnasium`", bare)
    command("evaluate")()
    step = seconds(lp_step(), budget=3)
    yield Row(
        "`rankgym evaluate`",
        min(once(command("evaluate")) for _ in range(3)),
        "one LP episode",
        283 * step,
        1,
    )
    Path("sweep.toml").write_text(SWEEP)
    sweep = once(command("benchmark", "sweep.toml", "--no-report"))
    yield Row("The paper's sweep: 5 costs, 6 policies", sweep, "ten LP episodes", 2830 * step, 1)
    report = once(command("report", "runs/sweep"))
    yield Row(
        "`rankgym report` of that",
        report,
        "importing its libraries",
        seconds(python("-c", "import pandas, scipy.stats, matplotlib.figure")),
    )
    plain = "from stable_baselines3 import PPO; PPO('MlpPolicy', 'CartPole-v1').learn(20_000)"
    trained = once(command("train", "--steps", 200_000))
    yield Row(
        "`rankgym train`, per step",
        trained / 200_000,
        "SB3's PPO on CartPole-v1",
        once(python("-c", plain)) / 20_000,
    )


def cold():
    """Commands on their first run, which compiles"""
    for name in ("inspect", "evaluate", "train --steps 20000", "benchmark"):
        with tempfile.TemporaryDirectory() as folder:
            run, times = command(*name.split(), env=os.environ | {"NUMBA_CACHE_DIR": folder}), []
            for _ in range(2):
                shutil.rmtree("runs", ignore_errors=True)
                times.append(once(run))
        yield Row(f"`rankgym {name}`", times[0], "its second run", times[1])
