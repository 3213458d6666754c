"""The table for a paper: policies by tasks. It needs no LaTeX package."""

import itertools

import pandas as pd
from tabulate import LATEX_ESCAPE_RULES

from rankgym.evaluation.report.leaderboard import cost_text, is_privileged, number_text

_TASKS_PER_TABLE = 4  # What fits the width of a page.
# After a row's \\, LaTeX would read a leading bracket or star as part of that command.
_ESCAPES = str.maketrans(LATEX_ESCAPE_RULES | {"|": r"\textbar{}", "[": "{[}", "*": "{*}"})
_HEADER = "% Mean test regret, with its 95% interval. Bold: the least of the ordinary policies.\n"


def latex_table(board: pd.DataFrame, scores: pd.DataFrame) -> str:
    """A `tabular` of the suites' scores, then one for every few tasks' regrets."""
    columns: dict[str, dict[str, str]] = {}
    for suite, table in scores.groupby("suite", sort=False):
        columns[f"Score ({suite})"] = {
            row["policy"]: _cell(row["score"], _range(row), row["score"] == table["score"].min())
            for _, row in table.iterrows()
        }
    n_scores = len(columns)
    for (task, cost), table in board.groupby(["task", "cost"], sort=False):
        title = task if board["cost"].nunique() == 1 else f"{task}, cost {cost_text(cost)}"
        columns[str(title)] = {
            row["policy"]: _cell(row["regret"], _margin(row), row["policy"] == row["leader"])
            for _, row in table.iterrows()
        }
    cells = pd.DataFrame(columns, index=pd.concat([scores["policy"], board["policy"]]).unique())
    privileged = set(board.loc[is_privileged(board), "policy"])
    cells = cells.rename(index={policy: f"{policy} (privileged)" for policy in privileged})
    bounds = sorted({0, *range(n_scores, len(columns), _TASKS_PER_TABLE), len(columns)})
    parts = [cells.iloc[:, first:stop] for first, stop in itertools.pairwise(bounds)]
    return _HEADER + "\n\\medskip\n".join(_tabular(part.dropna(how="all")) for part in parts)


def _tabular(cells: pd.DataFrame) -> str:
    head = " & ".join(["Policy", *map(_escaped, cells)])
    rows = [" & ".join([_escaped(policy), *row.fillna("--")]) for policy, row in cells.iterrows()]
    lines = [
        r"\noindent{\scriptsize\renewcommand{\arraystretch}{1.2}\setlength{\tabcolsep}{4pt}%",
        rf"\begin{{tabular}}{{l{'r' * cells.shape[1]}}}",
        rf"\hline {head} \\ \hline",
        *(rf"{row} \\" for row in rows),
        r"\hline \end{tabular}}",
    ]
    return "\n".join(lines) + "\n"


def _cell(value: float, interval: str, is_best: bool) -> str:
    text = number_text(value)
    return (rf"\textbf{{{text}}}" if is_best else text) + interval


def _margin(row: pd.Series) -> str:
    half = row["regret_high"] - row["regret"]
    return rf"{{\tiny\,$\pm${number_text(half)}}}" if half > 0 and not row["is_oracle"] else ""


def _range(row: pd.Series) -> str:
    low, high = number_text(row["score_low"]), number_text(row["score_high"])
    return rf"{{\tiny\,({low}--{high})}}" if low != high else ""


def _escaped(text: object) -> str:
    return " ".join(str(text).split()).translate(_ESCAPES)
