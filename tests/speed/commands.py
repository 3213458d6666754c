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
ONE_SORT = """
import gymnasium, numba, numpy as np
numba.njit(lambda keys: np.argsort(keys))(np.ones(3))
"""
ONE_STEP = """
import gymnasium
env = gymnasium.make("rankgym:RankConstraint-KuaiRecSim-v0")
env.reset()
env.step(env.action_space.sample())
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
    yield Row("`import rankgym`", ours, "`import gymnasium`", bare)
    yield Row("`rankgym --help`", helped, "`import gymnasium`", bare)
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
    )
    Path("sweep.toml").write_text(SWEEP)
    sweep = once(command("benchmark", "sweep.toml", "--no-report"))
    yield Row("The paper's sweep: 5 costs, 6 policies", sweep, "ten LP episodes", 2830 * step)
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


def on_an_empty_cache(*arguments):
    with tempfile.TemporaryDirectory() as folder:
        return once(python(*arguments, env=os.environ | {"NUMBA_CACHE_DIR": folder}))


def first_calls():
    floor = min(on_an_empty_cache("-c", ONE_SORT) for _ in range(3))
    step = min(on_an_empty_cache("-c", ONE_STEP) for _ in range(2))
    yield Row("The first `gym.make` and `step`", step, "compiling one sort", floor, 1 / 3)
    evaluated = on_an_empty_cache("-m", "rankgym", "evaluate")
    yield Row("The first `rankgym evaluate`", evaluated, "compiling one sort", floor, 1 / 10)


def cold():
    """Commands on their first run, which compiles"""
    for name in ("compile", "inspect", "train --steps 20000"):
        with tempfile.TemporaryDirectory() as folder:
            run, times = command(*name.split(), env=os.environ | {"NUMBA_CACHE_DIR": folder}), []
            for _ in range(2):
                shutil.rmtree("runs", ignore_errors=True)
                times.append(once(run))
        yield Row(f"`rankgym {name}`", times[0], "its second run", times[1])
