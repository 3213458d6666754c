"""The report: one HTML page, with its tables and figures beside it as files."""

import base64
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd
from matplotlib.figure import Figure

from rankgym import __version__
from rankgym.outputs import Outputs
from rankgym.report import figures, files, wording
from rankgym.report.latex import latex_table
from rankgym.report.leaderboard import at_featured_costs, interval_text, leaderboard, readable
from rankgym.report.score import REFERENCE, scores
from rankgym.report.sources import Results
from rankgym.report.styles import Styles, policy_styles
from rankgym.report.task_figures import Runs, group_rows, task_figures
from rankgym.storage import write_bytes
from rankgym.tables import as_csv, as_text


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
    folder.write("leaderboard.md", as_text(readable(board), "pipe", left=3) + "\n")
    folder.write("leaderboard.tex", latex_table(board, scored))
    folder.write("overall.csv", as_csv(scored))
    overview = None
    if not featured["is_oracle"].all():
        caption = "Each policy's regret, with its 95% interval where there is one. Lower is better."
        overview = folder.picture(
            "", files.OVERVIEW, caption, figures.regret_figure(featured, styles)
        )
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("rankgym.report", "."), autoescape=True
    )
    page = templates.get_template("page.html").render(
        sections=[
            _section(board[board["task"] == task], table, results, styles, folder)
            for task, table in featured.groupby("task", sort=False)
        ],
        scores=_score_tables(scored),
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
    text = readable(board).drop(columns="task")
    text = text.loc[:, ~text.eq("-").all()]
    episodes = results.episodes
    used = episodes[(episodes["task"] == task) & (episodes["cost"] == cost)]
    settings = used[["policy", "seed", "params"]].replace("", None).dropna().drop_duplicates()
    return {
        "task": task,
        "line": wording.task_line(task, next((seeds[0] for seeds in runs.values()), None)),
        "boards": {
            shown: rows.drop(columns="cost").to_dict("records")
            for shown, rows in text.groupby("cost", sort=False)
        },
        "figures": [
            folder.picture(task, *each) for each in task_figures(board, runs, cost, styles)
        ],
        "groups": group_rows(runs),
        "settings": settings.to_numpy().tolist(),
    }


def _score_tables(scored: pd.DataFrame) -> dict[Any, list[tuple[str, str]]]:
    return {
        suite: [(row["policy"], interval_text(row, "score")) for _, row in table.iterrows()]
        for suite, table in scored.groupby(["suite", "tasks"], sort=False)
    }


def _policy_lines(results: Results, styles: Styles) -> dict[str, str]:
    lines = {policy: wording.named_policy_line(policy) for policy in styles}
    for result in reversed(results.runs):
        origin = " Published run." if result.get("is_published") else ""
        lines[result["run"]["policy"]] = wording.policy_line(result["run"]) + origin
    return lines
