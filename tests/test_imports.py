"""Imports run one way, including those inside functions."""

import ast
from graphlib import TopologicalSorter
from itertools import pairwise
from pathlib import Path

import rankgym

PACKAGE = Path(rankgym.__file__).parent
# From the bottom up. Modules that are not listed may sit anywhere that makes no cycle.
LAYERS = [
    "_core",
    "solvers",
    "situation",
    "observations",
    "problem",
    "datasets",
    "tasks",
    "envs",
    "controllers",
    "live",
    "evaluation",
    "agents",
    "benchmarks",
    "cli",
]


def module_of(path):
    return ".".join(path.relative_to(PACKAGE).with_suffix("").parts).removesuffix(".__init__")


FILES = {module_of(path): path for path in PACKAGE.rglob("*.py")}


def imports_of(path):
    found = set()
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            for alias in node.names:
                whole = f"{node.module}.{alias.name}"
                found.add(whole if whole.removeprefix("rankgym.") in FILES else node.module)
    return {name.removeprefix("rankgym.") for name in found if name.startswith("rankgym.")}


IMPORTS = {module: imports_of(path) for module, path in FILES.items()}


def test_no_module_is_in_a_cycle():
    assert len(list(TopologicalSorter(IMPORTS).static_order())) == len(FILES)


def part_of(module):
    """Training scores its agents, and is itself run by benchmarks."""
    above = "benchmark", "report", "finding", "collecting"
    if module.startswith(tuple(f"evaluation.{name}" for name in above)):
        return "benchmarks"
    return module.partition(".")[0]


def test_each_part_uses_only_those_below_it():
    uses = {upper: {lower} for lower, upper in pairwise(LAYERS)}
    for module, imported in IMPORTS.items():
        uses.setdefault(part_of(module), set()).update(
            set(map(part_of, imported)) - {part_of(module)}
        )
    order = list(TopologicalSorter(uses).static_order())
    assert [part for part in order if part in LAYERS] == LAYERS
    assert {path.parent.name for path in PACKAGE.glob("*/__init__.py")} <= set(LAYERS)
