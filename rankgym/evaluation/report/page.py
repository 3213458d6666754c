"""The report: one HTML page, with its tables and figures beside it as files."""

import base64
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd
from matplotlib.figure import Figure

from rankgym import __version__
from rankgym._core.files import Outputs, write_bytes
from rankgym.evaluation.intervals import share_text
from rankgym.evaluation.report import figures, files, wording
from rankgym.evaluation.report.breaches import breach_notes, marked
from rankgym.evaluation.report.figures import Course, Styles, episode_figure, policy_styles
from rankgym.evaluation.report.latex import latex_table
from rankgym.evaluation.report.leaderboard import (
    at_featured_costs,
    cost_text,
    leaderboard,
    number_text,
    readable,
    room,
)
from rankgym.evaluation.report.scores import REFERENCE, readable_scores, scores
from rankgym.evaluation.report.sources import Results
from rankgym.evaluation.table_files import as_csv, as_markdown, as_text

Runs = dict[str, list[dict[str, Any]]]  # by policy, one for each seed

_MOST_LINES = 6


@dataclass(frozen=True)
class _Folder:
    path: Path
    outputs: Outputs
    stems: dict[tuple[str, str], str]

    def write(self, name: str, content: str) -> None:
        with self.outputs.replacing(self.path / name) as draft:
            write_bytes(draft, content.encode())

    def picture(self, task: str, kind: str, caption: str, figure: Figure) -> dict[str, Any]:
        """Save the `figure` in each format, and give what the page needs to show it."""
        if task:
            title = ". ".join(filter(None, (task, figure.get_suptitle())))
            figure.suptitle(title, parse_math=False, fontsize=11)
        stem = self.stems.get((task, kind), kind)
        for suffix in files.FIGURE_SUFFIXES:
            with self.outputs.replacing(files.figure_path(self.path, stem, suffix)) as draft:
                figures.save_figure(figure, draft)
        png = base64.b64encode(files.figure_path(self.path, stem, "png").read_bytes()).decode()
        return {"caption": caption, "png": png, "inches": figure.get_figwidth()}


def write_report(results: Results, path: Path, outputs: Outputs) -> tuple[pd.DataFrame, ...]:
    """Write `report.html`, its tables and `figures/`. Returns the leaderboard and the scores."""
    tasks = results.episodes["task"].unique()
    outputs.check(*files.report_files(path, tasks))
    folder = _Folder(path, outputs, files.figure_stems(tasks))
    board, styles = leaderboard(results.episodes), policy_styles(results.episodes)
    featured = at_featured_costs(board)
    scored = scores(featured)
    folder.write("leaderboard.csv", as_csv(board))
    notes = breach_notes(board)
    markdown = "\n\n".join([as_text(readable(board), "pipe", left=4), *map(as_markdown, notes)])
    folder.write("leaderboard.md", markdown + "\n")
    folder.write("leaderboard.tex", latex_table(board, scored))
    folder.write("overall.csv", as_csv(scored))
    overview = None
    if not featured["is_oracle"].all():
        caption = "Each policy's regret, with its 95% interval where there is one. Lower is better."
        overview = folder.picture(
            "", files.OVERVIEW, caption, figures.regret_figure(featured, styles)
        )
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("rankgym.evaluation.report", "."), autoescape=True
    )
    page = templates.get_template("page.html").render(
        sections=[
            _section(board[board["task"] == task], table, results, styles, folder)
            for task, table in featured.groupby("task", sort=False)
        ],
        scores={
            suite: _records(table, readable_scores(table))
            for suite, table in scored.groupby(["suite", "tasks"], sort=False)
        },
        room=room(featured).to_dict("records"),
        breaches=notes,
        policies=_policy_lines(results, styles),
        colours={policy: style["color"] for policy, style in styles.items()},
        overview=overview,
        columns=wording.COLUMNS,
        reference=REFERENCE,
        missing=results.missing,
        version=__version__,
    )
    folder.write(files.PAGE, page + "\n")
    return board, scored


def _section(
    board: pd.DataFrame, featured: pd.DataFrame, results: Results, styles: Styles, folder: _Folder
) -> dict[str, Any]:
    """One task's part of the page, from its leaderboard at all costs and at the featured one."""
    task, cost = featured[["task", "cost"]].iloc[0]
    runs: Runs = {policy: [] for policy in featured["policy"]}
    for result in results.runs:
        if (result["run"]["task"], result["run"]["cost"]) == (task, cost):
            runs[result["run"]["policy"]].append(result)
    runs = {policy: seeds for policy, seeds in runs.items() if seeds}
    text = readable(board).drop(columns=["task", "cost"]).set_index(board.index)
    names = {row["policy"]: marked(row) for _, row in featured.iterrows()}
    text = text.loc[:, ~text.eq("-").all()]
    episodes = results.episodes
    used = episodes[(episodes["task"] == task) & (episodes["cost"] == cost)]
    settings = used[["policy", "seed", "params"]].replace("", None).dropna().drop_duplicates()
    return {
        "task": task,
        "line": wording.task_line(task, next((seeds[0] for seeds in runs.values()), None)),
        "boards": {
            cost_text(each): _records(rows, text.loc[rows.index])
            for each, rows in board.groupby("cost", sort=False)
        },
        "names": names,
        "breaches": breach_notes(board),
        "figures": [
            folder.picture(task, *each) for each in task_figures(board, runs, cost, styles)
        ],
        "groups": group_rows({names[policy]: seeds for policy, seeds in runs.items()}),
        "settings": settings.to_numpy().tolist(),
    }


def _records(table: pd.DataFrame, text: pd.DataFrame) -> list[dict[str, Any]]:
    """Each row's `cells` of `text`, with what the page needs to colour and mark it."""
    about = table[["policy", "is_entrant", "breaches"]].to_dict("records")
    return [
        own | {"cells": cells} for own, cells in zip(about, text.to_dict("records"), strict=True)
    ]


def _policy_lines(results: Results, styles: Styles) -> dict[str, str]:
    lines = {policy: wording.named_policy_line(policy) for policy in styles}
    for result in reversed(results.runs):
        origin = " Published run." if result.get("is_published") else ""
        lines[result["run"]["policy"]] = wording.policy_line(result["run"]) + origin
    return lines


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
