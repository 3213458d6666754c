"""The table for a paper: policies by tasks. It needs no LaTeX package."""

import math
import unicodedata

import numpy as np
import pandas as pd
from tabulate import LATEX_ESCAPE_RULES

from rankgym.evaluation.benchmark.suites import TRACKS
from rankgym.evaluation.report.breaches import MARK, breach_notes
from rankgym.evaluation.report.leaderboard import (
    cost_text,
    is_privileged,
    number_text,
    percent_text,
    track_of,
)

_MOST_COLUMNS, _LONGEST_NAME, _LONGEST_TITLE = 5, 30, 14  # What fits the width of a page.
# After a row's \\, LaTeX would read a leading bracket or star as part of that command.
_ESCAPES = LATEX_ESCAPE_RULES | {"|": r"\textbar{}", "[": "{[}", "*": "{*}", MARK: r"\dag{}"}
_GREEK = {"α": "alpha", "β": "beta", "γ": "gamma", "ε": "epsilon", "λ": "lambda", "μ": "mu"}
_GREEK |= {"π": "pi", "σ": "sigma", "τ": "tau", "φ": "phi"}
_ESCAPES |= {letter: rf"$\{name}$" for letter, name in _GREEK.items()}
_ENTRANT, _ROOM = r"$\triangleright$", "Room"
_KEY = (
    "Mean test regret, with the ends of its 95% interval. Bold: the least of its track. "
    "Room: the least online regret, as a share of the oracle's objective."
)


def latex_table(board: pd.DataFrame, scores: pd.DataFrame) -> str:
    """The suites' scores and the tasks' regrets, in a `tabular` for every few, and then a key."""
    board = board[~board["is_oracle"]]
    privileged = set(board.loc[is_privileged(board), "policy"])
    columns, room = {}, {}
    for suite, table in scores.groupby("suite", sort=False):
        columns[f"Score ({suite})"] = _cells(table, "score", privileged)
    for (task, cost), table in board.groupby(["task", "cost"], sort=False):
        title = str(task) if board["cost"].nunique() == 1 else f"{task}, cost {cost_text(cost)}"
        columns[title] = _cells(table, "regret", privileged)
        leader = table[table["policy"] == table["leader"]]
        room[title] = _escaped(percent_text(leader["regret_share"].min()))
    order = pd.concat([scores["policy"], board["policy"]]).unique()
    cells, by_policy = pd.DataFrame(columns, order), board.groupby("policy")
    labels = {policy: _label(rows, policy in privileged) for policy, rows in by_policy}
    titles = np.array_split(list(columns), math.ceil(len(columns) / _MOST_COLUMNS) or 1)
    tracks = pd.Series({policy: track_of(rows) for policy, rows in by_policy})
    parts = [_tabular(cells[each].dropna(how="all"), labels, tracks, room) for each in titles]
    key = [_escaped(_KEY), *[f"{_ENTRANT} This entry."] * bool(board["is_entrant"].any())]
    key += map(_escaped, breach_notes(board))
    return "\n\\smallskip\n".join([*parts, rf"\noindent{{\scriptsize {' '.join(key)}\par}}" + "\n"])


def _tabular(
    cells: pd.DataFrame, labels: dict[object, str], tracks: pd.Series, room: dict[str, str]
) -> str:
    lines = [
        r"\noindent{\scriptsize\renewcommand{\arraystretch}{1.5}\setlength{\tabcolsep}{3pt}%",
        rf"\begin{{tabular}}{{l{'r' * cells.shape[1]}}}",
        rf"\hline {' & '.join(['Policy', *map(_title, cells)])} \\",
    ]
    for track in TRACKS:
        if len(own := cells[tracks[cells.index] == track]):
            lines.append(r"\hline" + rf" \emph{{The {track} track}} \\" * (tracks.nunique() > 1))
            rows = ([labels[policy], *row.fillna("--")] for policy, row in own.iterrows())
            lines += [rf"{' & '.join(row)} \\" for row in rows]
    shares = " & ".join([_ROOM, *(room.get(title, "") for title in cells)])
    return "\n".join([*lines, rf"\hline {shares} \\ \hline", r"\end{tabular}}"]) + "\n"


def _cells(table: pd.DataFrame, column: str, privileged: set[str]) -> dict[str, str]:
    is_rival = ~table["policy"].isin(privileged) & (table["breaches"] == "")
    least = table[is_rival].groupby("track")[column].min()
    cells = {}
    for _, row in table.iterrows():
        text, low, high = (number_text(row[f"{column}{end}"]) for end in ("", "_low", "_high"))
        leads = row[column] == least.get(row["track"]) and not row["breaches"]
        text = rf"\textbf{{{text}}}" if leads else text
        ends = rf"$\,^{{\mbox{{\tiny {high}}}}}_{{\mbox{{\tiny {low}}}}}$" if low != high else ""
        cells[row["policy"]] = text + ends
    return cells


def _label(rows: pd.DataFrame, is_privileged: bool) -> str:
    name = _escaped(_shortened(rows["policy"].iloc[0], _LONGEST_NAME))
    name += " (privileged)" * is_privileged + _escaped(MARK) * any(rows["breaches"])
    return rf"{_ENTRANT} \textbf{{{name}}}" if rows["is_entrant"].any() else name


def _title(title: object) -> str:
    """What follows a comma or a bracket takes a line of its own."""
    parts = str(title).replace(", ", ",\n").replace(" (", "\n(").splitlines()
    lines = [_escaped(_shortened(part, _LONGEST_TITLE)) for part in parts]
    return lines[0] if len(lines) == 1 else r"\shortstack[r]{" + r"\\".join(lines) + "}"


def _shortened(text: object, most: int) -> str:
    """Its middle goes, since names that differ often do so at the end."""
    text, half = str(text), most // 2 - 1
    return text if len(text) <= most + 2 else f"{text[:half]}...{text[-half:]}"


def _escaped(text: object) -> str:
    return "".join(map(_typeset, " ".join(str(text).split())))


def _typeset(letter: str) -> str:
    """One that LaTeX lacks without a package goes by its code point."""
    if letter in _ESCAPES:
        return _ESCAPES[letter]
    is_latin = letter in "ßæøÆØ" or unicodedata.normalize("NFD", letter)[0].isascii()
    return letter if is_latin and letter < "\u0100" else f"U+{ord(letter):04X}"
