"""The examples and the manual's code really run."""

import re
import runpy
import sys
from importlib.util import find_spec
from pathlib import Path

import pandas as pd
import pytest

from rankgym import controllers
from rankgym.tasks.settings import KEYWORDS
from rankgym.world.options import OPTIONS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "baselines" / "README.md", *sorted(ROOT.glob("docs/*.md"))]
WITH_CODE = [page for page in PAGES if "```python" in page.read_text("utf-8")]


@pytest.mark.parametrize("page", WITH_CODE, ids=lambda page: page.name)
def test_the_manuals_code_runs(page, monkeypatch):
    """A TOML block that starts with its file name is written out for the code after it."""
    text, names = page.read_text("utf-8"), {"__name__": "manual"}
    if page.name == "training.md" and not find_spec("stable_baselines3"):
        pytest.skip("needs the rl extra")
    monkeypatch.setattr(controllers, "REGISTRY", dict(controllers.REGISTRY))
    for language, block in re.findall(r"^```(python|toml)\n(.*?)^```", text, re.S | re.M):
        if language == "python":
            exec(compile(block, page.name, "exec"), names)
        elif named := re.match(r"# (\S+\.toml)\n", block):
            Path(named[1]).write_text(block)
    assert len(names) > 2


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https:)([^)#]+)", page.read_text("utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_every_keyword_is_in_the_manual():
    text = (ROOT / "docs" / "environment.md").read_text("utf-8")
    assert [name for name in KEYWORDS + OPTIONS if f"`{name}`" not in text] == []


@pytest.mark.parametrize(
    ("name", "printed"),
    [
        ("plain_loop", r"objective: 18\d\d\."),
        ("ppo_vs_controllers", r"ppo +regret \d+.*lookahead +regret 0\."),
        ("lagrangian_agent", r"multipliers \[0.0[789] 0.3[23]\]"),
    ],
)
def test_example(name, printed, monkeypatch, capsys):
    if name == "ppo_vs_controllers":
        pytest.importorskip("stable_baselines3")
    monkeypatch.setattr(sys, "argv", [name, "9000"])
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"))
    assert re.search(printed, capsys.readouterr().out, re.S)


def test_the_example_controller_enters_a_benchmark(cli, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    cli("benchmark", ROOT / "examples" / "own_controller.toml", "-j", 1, "--no-report", "-o", "out")
    regrets = pd.read_csv("out/results.csv").groupby("policy")["regret"].mean()
    assert 0 < regrets["anchored"] < regrets["stationary"]
