"""Each task's figures, with their captions, and its table of groups."""

from collections.abc import Iterator
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from rankgym.evaluation.summary import share_text
from rankgym.report import figures
from rankgym.report.episode_figure import Course, episode_figure
from rankgym.report.leaderboard import cost_text, number_text
from rankgym.report.styles import Styles

Runs = dict[str, list[dict[str, Any]]]  # by policy, one for each seed

_MOST_LINES = 6


def task_figures(
    board: pd.DataFrame, runs: Runs, cost: object, styles: Styles
) -> Iterator[tuple[str, str, Figure]]:
    """The kind, the caption and the figure of each.

    Args:
        board: The task's leaderboard, at all costs.
        runs: Its stored runs at `cost`, by rising regret.
        cost: The cost to feature.
        styles: How to draw each policy.
    """
    swept = board[[not isinstance(each, str) for each in board["cost"]]]
    if swept["cost"].nunique() > 1:
        caption = "What changes with the cost of each unit by which a target is missed."
        yield "cost", caption, figures.cost_figure(swept.astype({"cost": float}), styles)
    if not runs:
        return
    shown, which = _fewer(runs)
    caption = (
        f"Progress towards the targets at cost {cost_text(cost)}: the mean over seeds and test "
        "episodes. Below, the same less an even pace to the target; a line far from the rest may "
        f"leave the panel.{which}"
    )
    yield "exposure", caption, _exposure_figure(shown, styles)
    curves = {
        policy: [pd.DataFrame(run["learning_curve"]) for run in seeds if run["learning_curve"]]
        for policy, seeds in runs.items()
    }
    if curves := {policy: seeds for policy, seeds in curves.items() if seeds}:
        levels = {
            policy: pd.Series([run["dev_regret"] for run in seeds], dtype=float).mean()
            for policy, seeds in shown.items()
            if policy not in curves and not seeds[0]["about"]["is_oracle"]
        }
        caption = (
            f"Regret on the dev split during training, at cost {cost_text(cost)}: the mean and the "
            "range over seeds. Dotted: the last figure's policies, learning from train alone."
        )
        levels = {policy: level for policy, level in levels.items() if level > 0}
        yield "learning", caption, figures.learning_figure(curves, levels, styles)


def group_rows(runs: Runs) -> list[list[str]]:
    """A header, then for each group its target and each policy's exposure and targets met."""
    means = {
        policy: pd.concat(pd.DataFrame(run["groups"]) for run in seeds)
        .groupby("group", sort=False)
        .mean()
        for policy, seeds in runs.items()
        if all("groups" in run for run in seeds)  # Release 0.1.0 did not store them.
    }
    if not means:
        return []
    targets = next(iter(means.values()))["target"]
    columns = [
        table["exposure"].map(number_text) + " (" + table["targets_met"].map(share_text) + ")"
        for table in means.values()
    ]
    cells = pd.concat([targets.map(number_text), *columns], axis=1).reset_index()
    return [["group", "target", *means], *cells.to_numpy().tolist()]


def _fewer(runs: Runs) -> tuple[Runs, str]:
    """As many policies as can be told apart in one figure, and a sentence that says which."""
    if len(runs) <= _MOST_LINES + 2:
        return runs, ""
    oracles = [policy for policy, seeds in runs.items() if seeds[0]["about"]["is_oracle"]]
    best = [policy for policy in runs if policy not in oracles][:_MOST_LINES]
    own = [policy for policy, seeds in runs.items() if not seeds[0].get("is_published")]
    own = own if len(own) <= _MOST_LINES else []
    which = f" It shows the {_MOST_LINES} policies with the least regret"
    which += ", your own" if set(own) - {*best, *oracles} else ""
    which += " and the oracle." if oracles else "."
    return {policy: runs[policy] for policy in runs if policy in (*oracles, *best, *own)}, which


def _exposure_figure(runs: Runs, styles: Styles) -> Figure:
    gathered = {}
    for policy, seeds in runs.items():
        curves = [run["progress"] for run in seeds]
        tables = [pd.DataFrame(curve["gathered"], curve["steps"]) for curve in curves]
        gathered[policy] = pd.concat(tables).groupby(level=0).mean()
    first = next(iter(runs.values()))[0]
    facts, last = first.get("task", {}), first["progress"]["steps"][-1]
    length = last // (facts.get("season") or 1)
    course = Course(
        range(length, last + 1, length),
        "clicks" if facts.get("clicks") else "exposure",
        f"request, in a {facts['period']} of usual length" if facts.get("period") else "request",
    )
    return episode_figure(gathered, first["progress"]["targets"], styles, course)
