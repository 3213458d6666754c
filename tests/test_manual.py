"""The examples and the manual's code really run, and print what the manual shows."""

import doctest
import re
import runpy
import shlex
import sys
from importlib.util import find_spec
from pathlib import Path

import pandas as pd
import pytest

from rankgym import controllers
from rankgym.catalog import TASKS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "baselines" / "README.md", *sorted(ROOT.glob("docs/*.md"))]
WITH_CODE = [page for page in PAGES[1:] if "```python" in page.read_text("utf-8")]
# A block, and the text block right after it, if any, which shows what it prints.
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.S | re.M)
LOOSELY = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


def blocks_of(page):
    return BLOCK.findall(page.read_text("utf-8"))


@pytest.mark.parametrize("page", WITH_CODE, ids=lambda page: page.name)
def test_the_manuals_code_runs(page, monkeypatch, capsys, cli):
    """A block that starts with a file's name is written out for those after it.

    Commands run too if their output is shown. In that output, `...` stands for any text.
    """
    if page.name == "training.md" and not find_spec("stable_baselines3"):
        pytest.skip("needs the rl extra")
    monkeypatch.setattr(controllers, "REGISTRY", dict(controllers.REGISTRY))
    monkeypatch.syspath_prepend(Path.cwd())
    names = {"__name__": "manual"}
    for language, block, shown in blocks_of(page):
        printed = ""
        if file := re.match(r"# (\S+\.(?:toml|py))\n", block):
            Path(file[1]).write_text(block)
        elif language == "python":
            exec(compile(block, page.name, "exec"), names)
            printed = capsys.readouterr().out
        elif shown:
            status, printed, error = cli(*shlex.split(block)[1:])
            assert status == 0, error
        assert not shown or doctest.OutputChecker().check_output(shown, printed, LOOSELY), printed
    assert len(names) > 2


def test_the_readmes_example_scores_a_controller_and_an_agent(capsys):
    pytest.importorskip("stable_baselines3")
    (example,) = [block for language, block, _ in blocks_of(PAGES[0]) if language == "python"]
    exec(example, {})
    assert re.fullmatch(r"(regret [23]\d\.\d\n){2}", capsys.readouterr().out)


def test_the_readmes_test_command_is_the_one_that_ci_runs():
    command = re.search(r"^(.*pytest.*?) +# the tests", PAGES[0].read_text("utf-8"), re.M)[1]
    assert command in (ROOT / ".ci" / "run").read_text("utf-8")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https:)([^)#]+)", page.read_text("utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_every_task_and_controller_has_its_section():
    tasks, rules = (
        (ROOT / "docs" / f"{n}.md").read_text("utf-8") for n in ("tasks", "controllers")
    )
    assert [name for name in TASKS if f"(images/{name}.png)" not in tasks] == []
    assert [name for name in controllers.REGISTRY if f"### `{name}`" not in rules] == []


@pytest.mark.parametrize(
    ("name", "printed"),
    [
        ("plain_loop", r"objective: 18\d\d\."),
        ("ppo_vs_controllers", r"ppo +regret \d+.*lookahead +regret 0\."),
        ("lagrangian_agent", r"multipliers \[0.0[789] 0.3[23]\]"),
        ("log_to_live", r"ed: 0% .*lookahead: ([89]\d|100)% .*utility: (\S+) live, \2 in evaluate"),
    ],
)
def test_example(name, printed, monkeypatch, capsys):
    if name == "ppo_vs_controllers":
        pytest.importorskip("stable_baselines3")
    monkeypatch.setattr(sys, "argv", [name, "9000"])
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
    assert re.search(printed, capsys.readouterr().out, re.S)


def test_the_clone_of_lookahead_beats_a_fixed_price(monkeypatch, capsys, tmp_path):
    pytest.importorskip("minari")
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))
    runpy.run_path(str(ROOT / "examples" / "clone_lookahead.py"), run_name="__main__")
    clone, fixed = map(float, re.findall(r"regret (\S+)", capsys.readouterr().out))
    assert clone < fixed / 5


def test_the_example_controller_enters_a_benchmark(cli, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    cli("benchmark", ROOT / "examples" / "own_controller.toml", "-j", 1, "--no-report", "-o", "out")
    regrets = pd.read_csv("out/results.csv").groupby("policy")["regret"].mean()
    assert 0 < regrets["anchored"] < regrets["stationary"]
