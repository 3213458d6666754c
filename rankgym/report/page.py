"""The report: one HTML page, with its tables and figures beside it as files."""

import base64
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd
from matplotlib.figure import Figure

from rankgym import __version__
from rankgym.report import figures
from rankgym.report.leaderboard import cost_text, leaderboard, readable
from rankgym.report.sources import Results
from rankgym.report.tables import as_text, write_table
from rankgym.storage import write_bytes
from rankgym.tasks.settings import DEFAULT_COST


def write_report(results: Results, folder: Path) -> pd.DataFrame:
    """Write `report.html`, `leaderboard.*` and `figures/`. Returns the leaderboard as text."""
    board = leaderboard(results.episodes)
    text = readable(board)
    write_table(board, folder / "leaderboard.csv")
    _write(folder / "leaderboard.md", as_text(text, "pipe", left=5))
    _write(folder / "leaderboard.tex", as_text(text, "latex_booktabs", left=5))
    styles = figures.policy_styles(results.episodes["policy"])
    stems: set[str] = set()

    def picture(title: str, kind: str, caption: str, figure: Figure) -> dict[str, str]:
        if title:
            figure.suptitle(title, parse_math=False)
        stem = re.sub(r"[^a-z0-9]+", "-", f"{title} {kind}".lower()).strip("-")[:80]
        stems.add(stem := f"{stem}-{len(stems)}" if stem in stems else stem)
        for suffix in ("png", "pdf"):
            figures.save_figure(figure, folder / "figures" / f"{stem}.{suffix}")
        content = (folder / "figures" / f"{stem}.png").read_bytes()
        return {"caption": caption, "png": base64.b64encode(content).decode()}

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
    if (board["policy"] != "oracle").any():
        figure = figures.regret_figure(pd.concat(featured), styles)
        overview = picture("", "regret", "Regret with 95% intervals. Lower is better.", figure)
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("rankgym.report", "."), autoescape=True
    )
    page = templates.get_template("page.html").render(
        sections=sections, overview=overview, missing=results.missing, version=__version__
    )
    _write(folder / "report.html", page)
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
    gathered, curves, levels = {}, {}, {}
    for policy, seeds in by_policy.items():
        tables = [
            pd.DataFrame(run["progress"]["gathered"], run["progress"]["steps"]) for run in seeds
        ]
        gathered[policy] = pd.concat(tables).groupby(level=0).mean()
        if seeds[0]["learning_curve"]:
            curves[policy] = [pd.DataFrame(run["learning_curve"]) for run in seeds]
        elif (level := pd.Series([run["dev_regret"] for run in seeds]).median()) > 0:
            levels[policy] = level
    caption = f"Exposure over the episode at cost {cost}: the mean over seeds and test episodes."
    yield (
        "exposure",
        caption,
        figures.episode_figure(gathered, runs[0]["progress"]["targets"], styles),
    )
    if curves:
        caption = (
            f"Learning at cost {cost}: the median and range over seeds. "
            "Dotted: the other policies on the same dev episodes."
        )
        yield "learning", caption, figures.learning_figure(curves, levels, styles)


def _write(path: Path, text: str) -> None:
    write_bytes(path, f"{text}\n".encode())
