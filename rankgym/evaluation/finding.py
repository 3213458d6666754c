"""Policies by name: a controller, a saved agent's folder, or the user's own `module:name`."""

import sys
from importlib import import_module
from operator import attrgetter
from pathlib import Path
from typing import Any

from rankgym import controllers
from rankgym._core.checks import check_known


def find_policy(name: str, folder: Path) -> Any:
    """A controller's factory, an agent from under `folder`, or whatever `module:name` is."""
    if name in controllers.REGISTRY:
        return controllers.REGISTRY[name]
    if (folder / name).is_dir():
        from rankgym.agents import load_agent

        return load_agent(folder / name)
    module, _, attribute = name.rpartition(":")
    if not module:
        check_known("policy", [name], [*controllers.REGISTRY, "an agent's folder", "module:name"])
    for place in (Path.cwd(), folder.resolve()):
        if str(place) not in sys.path:
            sys.path.insert(0, str(place))
    try:
        return attrgetter(attribute)(import_module(module))
    except (ImportError, AttributeError, SyntaxError) as error:
        raise ValueError(f"could not load the policy {name}: {error}") from error
