import os
import shutil
import subprocess
import sys
from pathlib import Path

import rankgym

PROGRAM = """
import numpy as np
from rankgym.solvers.rules import dot
print(int(dot(np.ones(1), np.ones(1))))
"""


def run(cache):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(cache)}
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM], env=environment, capture_output=True, text=True
    )
    return done.stdout.strip(), "compiling" in done.stderr


def test_the_first_run_says_that_it_compiles_and_a_change_in_what_it_imports_compiles_again():
    shutil.copytree(Path(rankgym.__file__).parent, "rankgym")
    assert [run("cache"), run("cache")] == [("1", True), ("1", False)]
    with Path("rankgym/solvers/sorting.py").open("a") as file:
        file.write("# changed\n")
    assert run("cache") == ("1", True)


def test_it_runs_where_no_cache_can_be_written():
    Path("file").touch()
    assert run("file/cache") == ("1", True)
