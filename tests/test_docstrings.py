"""Every public class and function says what it does, and describes its arguments."""

import inspect
import re
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from pkgutil import resolve_name

import pytest

import rankgym
from rankgym import controllers
from rankgym.envs.options import OPTIONS
from rankgym.tasks.settings import KEYWORDS

DOCS = Path(__file__).parents[1] / "docs"
REFERENCE = [
    name
    for page in ("api.md", "environment.md")
    for name in re.findall(r"^::: (\S+)", (DOCS / page).read_text("utf-8"), re.M)
]
NEED_TORCH = ("rankgym.agents", "rankgym.envs.sb3")
HAS_TORCH = find_spec("stable_baselines3") is not None


def undescribed(thing, arguments):
    """An argument is described under `Args`, or in a sentence that quotes it."""
    text = inspect.getdoc(thing) or ""
    missing = [name for name in arguments if not re.search(rf"^ +\**{name}:|`{name}`", text, re.M)]
    return missing if text else ["it has no docstring"]


def arguments_of(function):
    return [name for name in inspect.signature(function).parameters if name not in ("self", "cls")]


@pytest.mark.parametrize("name", REFERENCE)
def test_arguments_are_described(name):
    if name.startswith(NEED_TORCH) and not HAS_TORCH:
        pytest.skip("needs the rl extra")
    thing = resolve_name(name)
    assert thing.__doc__
    is_rule = inspect.isclass(thing) and controllers.Controller in thing.__mro__[1:]
    flaws = {name: undescribed(thing, thing.defaults if is_rule else arguments_of(thing))}
    for key, member in vars(thing).items() if inspect.isclass(thing) else ():
        overrides = any(hasattr(base, key) for base in thing.__mro__[1:])
        if key.startswith("_") or overrides:
            continue
        if inspect.isfunction(member):
            flaws[key] = undescribed(member, arguments_of(member))
        elif isinstance(member, property | cached_property):
            flaws[key] = undescribed(member, [])
    assert {key: missing for key, missing in flaws.items() if missing} == {}


@pytest.mark.skipif(not HAS_TORCH, reason="needs the rl extra")
def test_the_reference_has_all_that_is_exported():
    exported = [
        getattr(module, name)
        for module in (rankgym, controllers, resolve_name("rankgym.agents"))
        for name in module.__all__
    ]
    exported += controllers.REGISTRY.values()
    listed = [resolve_name(name) for name in REFERENCE]
    assert [thing for thing in exported if callable(thing) and thing not in listed] == []


def test_the_envs_docstring_has_every_keyword():
    assert undescribed(rankgym.RankingConstraintEnv, KEYWORDS + OPTIONS) == []
