"""The report: one HTML page, with its tables and figures beside it as files."""

import base64
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd
from matplotlib.figure import Figure

from rankgym import __version__
from rankgym.outputs import Outputs
from rankgym.report import figures, files
from rankgym.report.leaderboard import cost_text, leaderboard, readable
from rankgym.report.sources import Results
from rankgym.storage import write_bytes
from rankgym.tables import as_csv, as_text
from rankgym.tasks.settings import DEFAULT_COST


def write_report(results: Results, folder: Path, outputs: Outputs) -> pd.DataFrame:
    """Write `report.html`, `leaderboard.*` and `figures/`. Returns the leaderboard as text."""
    tasks = results.episodes["task"].unique()
    outputs.check(*files.report_files(folder, tasks))
    board = leaderboard(results.episodes)
    text = readable(board)
    styles, stems = figures.policy_styles(results.episodes), files.figure_stems(tasks)

    def write(name: str, content: str) -> None:
        with outputs.replacing(folder / name) as draft:
            write_bytes(draft, content.encode())

    def picture(title: str, kind: str, caption: str, figure: Figure) -> dict[str, str]:
        if title:
            figure.suptitle(title, parse_math=False)
        stem = stems.get((title, kind), kind)
        for suffix in files.FIGURE_SUFFIXES:
            with outputs.replacing(files.figure_path(folder, stem, suffix)) as draft:
                figures.save_figure(figure, draft)
        content = files.figure_path(folder, stem, "png").read_bytes()
        return {"caption": caption, "png": base64.b64encode(content).decode()}

    write("leaderboard.csv", as_csv(board))
    write("leaderboard.md", as_text(text, "pipe", left=5) + "\n")
    write("leaderboard.tex", as_text(text, "latex_booktabs", left=5) + "\n")
    sections, featured = [], []
    for task, table in board.groupby("task", sort=False):
        costs = list(table["cost"].unique())
        cost = DEFAULT_COST if DEFAULT_COST in costs else costs[-1]
        featured.append(table[table["cost"] == cost].assign(task=f"{task}, cost {cost_text(cost)}"))
        runs = [
            run for run in results.runs if (run["run"]["task"], run["run"]["cost"]) == (task, cost)
        ]
        drawn = _task_figures(table, runs, cost_text(cost), styles)
        boards = text.loc[table.index].drop(columns="task").groupby("cost", sort=False)
        sections.append(
            {
                "task": task,
                "boards": {
                    cost: rows.drop(columns="cost").to_dict("records") for cost, rows in boards
                },
                "figures": [picture(task, *each) for each in drawn],
            }
        )
    overview = None
    if not (overall := pd.concat(featured))["is_oracle"].all():
        figure = figures.regret_figure(overall, styles)
        caption = "Regret, with 95% intervals where there are any. Lower is better."
        overview = picture("", files.OVERVIEW, caption, figure)
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("rankgym.report", "."), autoescape=True
    )
    page = templates.get_template("page.html").render(
        sections=sections, overview=overview, missing=results.missing, version=__version__
    )
    write(files.PAGE, page + "\n")
    return text


def _task_figures(
    board: pd.DataFrame, runs: list[dict[str, Any]], cost: str, styles: figures.Styles
) -> Iterator[tuple[str, str, Figure]]:
    swept = board[[not isinstance(each, str) for each in board["cost"]]]
    if swept["cost"].nunique() > 1:
        caption = "Against the cost of a unit of unmet exposure."
        yield "cost", caption, figures.cost_figure(swept.astype({"cost": float}), styles)
    if not runs:
        return
    by_policy: dict[str, list[dict[str, Any]]] = {}
    for run in runs:
        by_policy.setdefault(run["run"]["policy"], []).append(run)
    gathered, curves, levels = {}, {}, dict[str, float]()
    for policy, seeds in by_policy.items():
        tables = [
            pd.DataFrame(run["progress"]["gathered"], run["progress"]["steps"]) for run in seeds
        ]
        gathered[policy] = pd.concat(tables).groupby(level=0).mean()
        if seeds[0]["learning_curve"]:
            curves[policy] = [pd.DataFrame(run["learning_curve"]) for run in seeds]
        elif not seeds[0]["about"]["is_oracle"]:
            level = pd.Series([run["dev_regret"] for run in seeds], dtype=float).median()
            levels |= {policy: level} if level > 0 else {}
    caption = f"Exposure over the episode at cost {cost}: the mean over seeds and test episodes."
    yield (
        "exposure",
        caption,
        figures.episode_figure(gathered, runs[0]["progress"]["targets"], styles),
    )
    if curves:
        caption = (
            f"Learning at cost {cost}: the median and range over seeds. "
            "Dotted: the other policies on the same dev episodes, having learned from train alone."
        )
        yield "learning", caption, figures.learning_figure(curves, levels, styles)
