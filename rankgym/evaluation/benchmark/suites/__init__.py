"""The suites: fixed tasks, cost, episodes and seeds, so that results can stand side by side."""

from pathlib import Path
from typing import Any

from rankgym._core.checks import check_choice
from rankgym.catalog import env_id

SUITES = ("core", "real", "reactive")
OPEN, MODEL_FREE = TRACKS = ("open", "model-free")
SEEDS, MOST_STEPS = 5, 4_000_000  # that the protocol gives an entry on each task
UNSCORED = ("EarlyLate",)  # Its test episode is its training episode, so it can be memorised.


def read_suite(name: str) -> dict[str, Any]:
    """An experiment's settings, all but its policies."""
    from rankgym.tasks.settings import read_toml

    check_choice("suite", name, SUITES)
    return read_toml(Path(__file__).with_name(f"{name}.toml"))


def is_as_in_a_suite(run: dict[str, Any]) -> bool:
    """Whether a stored `run` has a suite's task, with its cost and its episodes."""
    return any(
        run["task"] in suite["tasks"]
        and run.get("task_id") == env_id(run["task"])
        and [run["cost"]] == suite["costs"]
        and all(run[name] == suite[name] for name in ("episodes", "episode_seed"))
        for suite in map(read_suite, SUITES)
    )
