"""The figures of regret: by task, against cost, and while an agent learns."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from rankgym.report.drawing import PLAIN, label, legend, log_if_wide, themed
from rankgym.report.leaderboard import cost_text
from rankgym.report.styles import Styles
from rankgym.storage import atomic_write


@themed
def save_figure(figure: Figure, path: Path) -> None:
    with atomic_write(path) as file:
        figure.savefig(file, format=path.suffix[1:].lower(), dpi=130)
    figure.set_layout_engine("none")  # The layout is settled; a second format need not redo it.


@themed
def regret_figure(board: pd.DataFrame, styles: Styles) -> Figure:
    """Each task's regrets at one cost, with their intervals."""
    tasks = [table for _, table in board[~board["is_oracle"]].groupby("task", sort=False)]
    columns = min(len(tasks), 3)
    rows = [tasks[first : first + columns] for first in range(0, len(tasks), columns)]
    heights = [1.0 + 0.18 * max(map(len, row)) for row in rows]
    figure = Figure((max(7, 4.4 * columns), sum(heights)))
    strips = figure.subfigures(len(rows), squeeze=False, height_ratios=heights)[:, 0]
    for row, strip in zip(rows, strips, strict=True):
        for index, table in enumerate(row):
            task, cost = table[["task", "cost"]].iloc[0]
            title = f"{label(task)}, cost {cost_text(cost)}"
            axes = strip.add_subplot(1, columns, index + 1, title=title, xlabel="regret")
            places, colours = range(len(table)), [styles[each]["color"] for each in table["policy"]]
            axes.scatter(table["regret"], places, 28, colours)
            axes.hlines(places, table["regret_low"], table["regret_high"], colours)
            axes.set_yticks(places, map(label, table["policy"]), fontsize=8)
            axes.set_ylim(len(table) - 0.5, -0.5)
            log_if_wide(axes, "x", table["regret"])
    return figure


@themed
def cost_figure(board: pd.DataFrame, styles: Styles) -> Figure:
    """Objective, regret, utility and violation against cost, for one task."""
    figure = Figure((11, 3.9))
    for axes, column in zip(
        figure.subplots(1, 4), ("objective", "regret", "utility", "violation"), strict=True
    ):
        by_policy = board.sort_values("cost").groupby("policy")
        for rank, (policy, table) in enumerate(by_policy):
            # Each line is thinner than those under it, so that coinciding lines all show.
            size = 1 - 0.7 * rank / len(by_policy)
            look = styles[str(policy)] | {"linewidth": 2.4 * size, "markersize": 8 * size}
            if column != "regret" or not table["is_oracle"].all():
                axes.plot(table["cost"], table[column], **look)
        axes.set(title=column, xlabel="cost")
        log_if_wide(axes, "x", board["cost"])
    objective, regret = figure.axes[:2]
    # A policy that ignores the targets falls so far that it would flatten all the others.
    top, bottom = board["objective"].max(), board["objective"].quantile(0.2)
    if board["objective"].min() < bottom - (top - bottom) < top:
        objective.set_ylim(bottom - (top - bottom), top + 0.1 * (top - bottom))
        objective.set_title("objective (lowest cut off)")
    usual = board.loc[~board["is_oracle"], "regret"].median()
    regret.set_yscale("symlog", linthresh=10 ** np.ceil(np.log10(usual if usual > 0 else 1) - 2))
    regret.set_ylim(bottom=0)
    regret.yaxis.set_major_formatter(PLAIN)
    legend(figure, board["policy"], styles)
    return figure


@themed
def learning_figure(
    curves: dict[str, list[pd.DataFrame]], levels: dict[str, float], styles: Styles
) -> Figure:
    """Agents' dev regret while they train, against the controllers' on the same episodes."""
    figure = Figure((9, 4.4))
    axes = figure.add_subplot(xlabel="training steps", ylabel="regret on dev")
    dotted: Styles = {policy: styles[policy] | {"linestyle": ":"} for policy in levels}
    last = max(curve["steps"].max() for seeds in curves.values() for curve in seeds)
    for rank, (policy, level) in enumerate(levels.items(), 1):
        steps = [0, last * rank / (len(levels) + 1), last]  # Its marker has a place of its own.
        axes.plot(steps, [level] * 3, linewidth=1.2, markevery=[1], **dotted[policy])
    for policy, seeds in curves.items():
        regrets = pd.concat([curve.groupby("steps")["regret"].mean() for curve in seeds], axis=1)
        regrets = regrets.sort_index().interpolate("index", limit_area="inside")
        axes.plot(regrets.mean(axis=1), linewidth=2, **styles[policy])
        spread = regrets.min(axis=1), regrets.max(axis=1)
        axes.fill_between(regrets.index, *spread, color=styles[policy]["color"], alpha=0.15)
    drawn = [curve["regret"] for seeds in curves.values() for curve in seeds]
    log_if_wide(axes, "y", pd.concat([*drawn, pd.Series(levels, dtype=float)]))
    axes.xaxis.set_major_formatter(PLAIN)
    legend(figure, [*curves, *levels], styles | dotted)
    return figure


@themed
def target_size_figure(curve: pd.DataFrame, title: str) -> Figure:
    figure = Figure((6.5, 4))
    axes = figure.add_subplot(title=title, ylabel="best utility per episode")
    met = curve["feasible"]
    axes.plot(curve["scale"][met], curve["utility"][met], "o-", label="all targets met")
    if not met.all():
        axes.plot(curve["scale"][~met], curve["utility"][~met], "x", label="out of reach")
    axes.axvline(1, color="grey", linestyle=":", label="the task's targets")
    axes.set_xlabel("size of all targets, as a multiple of the task's")
    axes.legend()
    return figure
