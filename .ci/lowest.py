"""Print each requirement that users install, pinned to its lower bound in pyproject.toml."""

import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
extras = project["optional-dependencies"]
for requirement in [*project["dependencies"], *extras["rl"], *extras["cluster"], *extras["data"]]:
    name, lowest = requirement.partition(",<")[0].split(">=")
    print(f"{name}=={lowest}")
