import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numba
import numpy as np
import pytest

import rankgym
from rankgym._core.jit import record

PROGRAM = """
import numpy as np
from rankgym.solvers.objective import dot
for kind in {kinds}:
    assert dot(np.array([1, 2], kind), np.array([3, 4], kind)) == 11
{then}
print(1)
"""


def start(cache, kinds=("f8",), then=""):
    return subprocess.Popen(
        [sys.executable, "-c", PROGRAM.format(kinds=kinds, then=then)],
        env=os.environ | {"NUMBA_CACHE_DIR": str(cache)},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def run(cache, *arguments, **keywords):
    """What the program printed, and whether it compiled."""
    out, err = start(cache, *arguments, **keywords).communicate()
    return out.strip() or err, "compiling" in err


def test_only_the_first_run_says_that_it_compiles():
    assert [run("cache"), run("cache")] == [("1", True), ("1", False)]


def test_it_runs_where_no_cache_can_be_written():
    Path("file").touch()
    assert run("file/cache") == ("1", True)


def test_damaged_and_swapped_files_are_compiled_again():
    kinds = "f8", "f4", "i8", "i4", "i2", "i1"
    run("cache", kinds)
    files = sorted(Path("cache").rglob("*.nbc"))
    whole = [file.read_bytes() for file in files]
    flipped = bytearray(whole[3])
    flipped[len(flipped) // 3] ^= 1
    damaged = b"", whole[1][:500], b"\x80garbage", flipped, whole[5], whole[4]
    for file, content in zip(files, damaged, strict=True):
        file.write_bytes(content)
    assert [run("cache", kinds), run("cache", kinds)] == [("1", True), ("1", False)]
    assert all(file.read_bytes() != bad for file, bad in zip(files, damaged, strict=True))


def test_processes_that_fill_a_cold_cache_at_once_leave_it_whole():
    kinds = "f8", "i4", "f4", "i8"
    racers = [start("cache", kinds[first:] + kinds[:first]) for first in range(4)]
    assert [racer.communicate()[0] for racer in racers] == ["1\n"] * 4
    assert run("cache", kinds) == ("1", False)


def test_it_carries_on_when_the_cache_turns_unwritable():
    then = """
import shutil
shutil.rmtree("cache")
open("cache", "w").close()
assert dot(np.ones(2, "f4"), np.ones(2, "f4")) == 2
"""
    assert run("cache", then=then) == ("1", True)


def test_other_peoples_numba_code_is_left_alone():
    Path("theirs.py").write_text("import numba\ntwice = numba.njit(cache=True)(lambda x: 2 * x)\n")
    then = """
import numba, theirs
assert numba.njit(eval("lambda x: x * x", {}))(3.0) == 9 and theirs.twice(2) == 4

class Frozen(type(numba.config)):
    def __setattr__(self, name, value):
        raise AssertionError(name)

numba.config.__class__ = Frozen
import rankgym.solvers.column_generation
"""
    run("cache")
    assert run("cache", then=then) == ("1", False)
    assert [file.parent.name != "compiled" for file in Path("cache").rglob("theirs*.nbi")] == [True]


def test_a_stored_kernel_finds_those_it_links_to_even_if_their_files_are_lost():
    then = """
from rankgym.solvers.sorting import sort_rows
assert sort_rows(np.arange(3.0)[None]).tolist() == [[2, 1, 0]]
"""
    assert [run("cache", (), then), run("cache", (), then)] == [("1", True), ("1", False)]
    (linked,) = Path("cache").rglob("*_sort_by_counting*")
    linked.unlink()
    assert run("cache", (), then) == ("1", True)


class Inner(NamedTuple):
    flags: np.ndarray
    pair: tuple


class Outer(NamedTuple):
    inner: Inner
    plain: Inner
    strided: np.ndarray
    count: int
    on: bool


@numba.njit
def read_and_write(outer):
    outer.inner.flags[1] = outer.on
    strided = outer.strided
    return outer.inner.pair, outer.plain.pair, outer.count, strided[1, 2], strided.size


def test_kernels_see_each_kind_of_field_of_a_record_and_of_its_copy():
    inner, matrix = Inner(np.zeros(2, bool), (-0.1, 3)), np.arange(24, dtype="f4").reshape(4, 6)
    outer = record(Outer(record(inner), inner, matrix[::2, ::2], -(2**62), True))
    for each in (pickle.loads(pickle.dumps(outer)), outer):
        assert not inner.flags.any()
        assert read_and_write(each) == ((-0.1, 3), (-0.1, 3), -(2**62), 16, 6)
        assert each.inner.flags.tolist() == [False, True]


def test_after_compiling_ahead_other_tasks_need_no_further_kernel():
    program = """
import gymnasium as gym, rankgym
from rankgym._core.jit import disk_cache
from rankgym.cli import rankgym as command

command.main(["compile"], standalone_mode=False)
disk_cache._KernelFiles.load_overload = lambda kernel, *_: print("needs", kernel.name)
for name in ("EarlyLate", "Retention"):
    env = gym.make(f"RankConstraint-{name}-v0", split="test")
    env.reset()
    env.step(env.action_space.sample())
    rankgym.evaluate(rankgym.controllers.make("myopic", env), env, episodes=1)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("The compiled solvers are in ") and "needs" not in done.stdout


KERNEL = "from rankgym._core.jit import *\n{}\n@compiled\ndef size():\n    return {}\n"
HELPER = "from rankgym._core.jit import *\n@{}\ndef helper(x={{}}):\n    return x\n"


@pytest.mark.parametrize(
    ("imports", "use", "other"),
    [
        ("from rankgym.other import SIZE", "SIZE", "SIZE = {}"),
        ("from rankgym import other", "other.SIZE", "SIZE = {}"),
        ("from .other import SIZES as s", "s[5000]", "import numpy\nSIZES = [0] * 5000 + [{}]"),
        ("if True:\n    from .other import helper", "helper()", HELPER.format("inlined")),
        ("import rankgym.other", "rankgym.other.helper()", HELPER.format("compiled")),
    ],
)
def test_a_change_in_anything_that_a_kernel_uses_compiles_it_again(
    imports, use, other, monkeypatch
):
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    shutil.copytree(Path(rankgym.__file__).parent, "rankgym")
    Path("rankgym/kernel.py").write_text(KERNEL.format(imports, use))
    then = "from rankgym.kernel import size; print(size(), end=' ')"
    padded = "\nSIZES = numpy.array(SIZES + [0] * 5000)" if "SIZES" in other else ""
    for size in (2, 3):
        Path("rankgym/other.py").write_text(other.format(size) + padded)
        assert run("cache", (), then) == (f"{size} 1", True)
    assert run("cache", (), then) == ("3 1", False)


def test_an_exception_in_a_linked_kernel_reaches_python_from_a_new_and_a_stored_caller():
    then = """
import gymnasium as gym, pytest
problem = gym.make("RankConstraint-EarlyLate-v0").unwrapped.problem
with pytest.raises(ValueError, match="NaN"):
    problem.best_ranking(np.full(8, np.nan), [0, 0])
"""
    assert [run("cache", (), then), run("cache", (), then)] == [("1", True), ("1", False)]


def test_plain_python_gives_the_results_of_compiled_code():
    script = Path(__file__).with_name("every_kind.py")
    results = [
        subprocess.run(
            [sys.executable, "-W", "error::RuntimeWarning", script],
            env=os.environ | {"NUMBA_DISABLE_JIT": off},
            capture_output=True,
            text=True,
        )
        for off in "01"
    ]
    assert [each.returncode for each in results] == [0, 0], results[1].stderr
    with_jit, without = (np.array(each.stdout.split(), float) for each in results)
    assert len(with_jit) > 100
    assert without == pytest.approx(with_jit, rel=1e-5, abs=1e-5)
