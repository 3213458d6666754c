"""The published runs, which ship with the package, and the rules for standing beside them."""

import json
import lzma
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

Result = dict[str, Any]

FILE = Path(__file__).with_name("published.json.xz")
_SAME_WITHIN = 1e-5


def published_runs() -> list[Result]:
    """Every published run, as a benchmark's folder holds it, less what no report needs."""
    return json.loads(lzma.decompress(FILE.read_bytes()))


def beside(own: list[Result]) -> list[Result]:
    """The published runs on the tasks and costs of one's `own`, under names that are not taken."""
    taken, chosen = {result["run"]["policy"] for result in own}, []
    by_case: dict[tuple[str, Any], list[Result]] = {}
    for result in own:
        by_case.setdefault(_case(result["run"]), []).append(result)
    for result in published_runs():
        run = result["run"]
        if peers := by_case.get(_case(run)):
            for peer in peers:
                _check_alike(peer["run"], run)
                if peer["run"]["data_hash"] != run["data_hash"]:
                    _check_optima(peer, result)
            name = published_name(run["policy"]) if run["policy"] in taken else run["policy"]
            run = run | {"policy": name, "data_hash": peers[0]["run"]["data_hash"]}
            chosen.append(result | {"run": run, "is_published": True})
    return chosen


def published_name(policy: str) -> str:
    """What a published policy is called where one's own runs have taken its name."""
    return f"{policy} (published)"


def check_planned(runs: Iterable[dict[str, Any]]) -> None:
    """Refuse before any work what `beside` would refuse by the runs' settings alone."""
    published = {_case(result["run"]): result["run"] for result in published_runs()}
    for run in runs:
        if _case(run) in published:
            _check_alike(run, published[_case(run)])


def _case(run: dict[str, Any]) -> tuple[str, Any]:
    return run["task"], run["cost"]


def _check_alike(own: dict[str, Any], published: dict[str, Any]) -> None:
    if own.get("task_id") != published["task_id"]:
        raise ValueError(
            f"the published runs on {own['task']} are for {published['task_id']}, but yours are "
            f"for {own.get('task_id') or 'another version of it'}; they cannot be mixed"
        )
    for setting in ("episodes", "episode_seed"):
        if own[setting] != published[setting]:
            raise ValueError(
                f"the published runs on {own['task']} have {setting} = {published[setting]}, "
                f"but yours have {own[setting]}; they cannot be mixed"
            )


def _check_optima(own: Result, published: Result) -> None:
    """Another processor may round a task's last digits otherwise, which changes its hash."""
    mine, theirs = own["episodes"], published["episodes"]
    optima = (np.add(each["objective"], each["regret"]) for each in (mine, theirs))
    # An optimum that is only bounded may differ by its gap.
    gap = max(*mine.get("oracle_gap", [0]), *theirs.get("oracle_gap", [0]))
    if mine["contexts"] != theirs["contexts"] or not np.allclose(
        next(optima), next(optima), _SAME_WITHIN, gap
    ):
        raise ValueError(
            f"your {own['run']['task']} has other data or targets than the published runs'; "
            "they cannot be mixed, so give yours another name"
        )
