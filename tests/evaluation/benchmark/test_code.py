"""A resumed benchmark reuses a run only if all of its code is as it was."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import splits

import rankgym
from rankgym.evaluation.benchmark.code import code_of

PLAY = "def play(observation):\n    {}\n    return SIGN * observation[:6]\n"


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def benchmark(policies, jobs=1):
    """The mean objectives, and what it said."""
    np.savez("data.npz", **splits())
    task = '{data = "data.npz", groups = [[1]], boost = 1.3}'
    write({"study.toml": f"tasks = [{task}]\nepisodes = 2\npolicies = {policies}"})
    command = f"-m rankgym benchmark study.toml --no-report -o out -j {jobs}".split()
    done = subprocess.run([sys.executable, *command], capture_output=True, text=True, check=True)
    return pd.read_csv("out/results.csv").groupby("policy")["objective"].mean(), done.stderr


def test_the_code_of_a_policy_is_all_that_its_imports_reach(monkeypatch):
    reached = {
        "mine.py": "import first, numpy\ndef play(_):\n    from pack.inner import lazy",
        "first.py": "import mine\ntry:\n    import absent\nexcept ImportError:\n    import broken",
        "broken.py": "def (",
        "pack/__init__.py": "from . import eager",
        "pack/eager.py": "SCRIPT = 'script.py'",
        "pack/script.py": "",
        "pack/inner/lazy.py": "from ..sibling import name",
        "pack/sibling.py": "raise SystemExit",
    }
    write(reached | {"unused.py": "", "pack/unused.py": ""})
    monkeypatch.syspath_prepend(Path.cwd())
    code = code_of("mine:play", None, Path())
    assert set(code.own) == {Path.cwd() / name for name in reached}
    assert (code.libraries, code.is_dynamic) == ((Path(np.__file__),), False)


def test_changed_modules_outdate_their_runs_however_they_were_imported():
    load = "SIGN = importlib.import_module('sign_' + '{}').SIGN"
    write(
        {
            "lazy.py": PLAY.format("from sign_a import SIGN"),
            "late.py": "import importlib\n" + PLAY.format(load.format("b")),
            "early.py": f"import importlib\n{load.format('c')}\n" + PLAY.format("pass"),
        }
    )
    policies, signs = ["lazy:play", "late:play", "early:play", "myopic"], "abc"
    write({f"sign_{letter}.py": "SIGN = 1" for letter in signs})
    before, _ = benchmark(policies, jobs=2)
    assert "4 of 4 runs are already stored" in benchmark(policies)[1]
    write({f"sign_{letter}.py": "SIGN = -1.0" for letter in signs[1:]})
    after, said = benchmark(policies)
    assert list(before.index[before != after]) == ["early:play", "late:play"]
    assert "2 of 4 runs are already stored" in said
    write({"sign_a.py": "SIGN = -1.0"})
    assert benchmark(policies)[0]["lazy:play"] == pytest.approx(after["late:play"])


def test_a_change_in_rankgym_outdates_every_run():
    shutil.copytree(Path(rankgym.__file__).parent, "rankgym")
    benchmark(["unconstrained"])
    assert "already stored" in benchmark(["unconstrained"])[1]
    with Path("rankgym/evaluation/tables.py").open("a") as file:
        file.write("# changed\n")
    assert "already stored" not in benchmark(["unconstrained"])[1]


READ = "float(open('sign.txt').read())"


@pytest.mark.parametrize(
    "code",
    [
        f"SIGN = {READ}\n" + PLAY.format("pass"),
        PLAY.format(f"SIGN = {READ}"),
        PLAY.format("from once import SIGN"),  # Only the first seed's run opens the file.
    ],
)
def test_a_changed_file_that_a_policy_has_read_outdates_all_of_its_runs(code):
    write({"mine.py": code, "once.py": f"SIGN = {READ}", "sign.txt": "1"})
    policies = '[{policy = "mine:play", seeds = 2}, "unconstrained"]'
    before, _ = benchmark(policies)
    write({"sign.txt": "-1"})
    after, said = benchmark(policies)
    assert list(before.index[before != after]) == ["mine:play"]
    assert "1 of 3 runs are already stored" in said


def test_a_file_that_a_policy_writes_itself_outdates_nothing():
    write({"mine.py": PLAY.format(f"open('sign.txt', 'w').write('1'); SIGN = {READ}")})
    benchmark(["mine:play"])
    write({"sign.txt": "of another seed"})
    assert "1 of 1 runs are already stored" in benchmark(["mine:play"])[1]
