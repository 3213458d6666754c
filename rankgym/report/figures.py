"""The figures. Users' names are drawn as they are, never as mathematics."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter

from rankgym.storage import atomic_write

Styles = dict[str, dict[str, Any]]

_MOST_GROUPS = 4
_COLOURS = [*matplotlib.color_sequences["tab10"], *matplotlib.color_sequences["Dark2"]]
_PLAIN = FuncFormatter(lambda value, _: f"{value:,.10g}")
themed = matplotlib.rc_context(
    {
        "text.parse_math": False,
        "font.size": 9,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.grid": True,
        "axes.axisbelow": True,
        "grid.alpha": 0.25,
        "legend.frameon": False,
        "figure.constrained_layout.use": True,
    }
)


@themed
def save_figure(figure: Figure, path: Path) -> None:
    with atomic_write(path) as file:
        figure.savefig(file, format=path.suffix[1:].lower(), dpi=130)
    figure.set_layout_engine("none")  # The layout is settled; a second format need not redo it.


def policy_styles(table: pd.DataFrame) -> Styles:
    """For the policies in a table of episodes."""
    oracles = table.loc[table["is_oracle"], "policy"].unique()
    others = table.loc[~table["is_oracle"], "policy"].unique()
    styles: Styles = {
        policy: {"color": _COLOURS[index % len(_COLOURS)], "linestyle": "-"}
        for index, policy in enumerate(others)
    }
    oracle_style = {"color": "black", "linestyle": "--"}
    return styles | {policy: oracle_style for policy in oracles if policy not in styles}


@themed
def regret_figure(board: pd.DataFrame, styles: Styles) -> Figure:
    """Each task's regrets at one cost, with their intervals."""
    board = board[~board["is_oracle"]]
    tasks = dict(list(board.groupby("task", sort=False)))
    columns = min(len(tasks), 3)
    rows, longest = -(-len(tasks) // columns), max(map(len, tasks.values()))
    figure = Figure((max(7, 3.8 * columns), rows * (0.9 + 0.22 * longest)))
    for index, (task, table) in enumerate(tasks.items()):
        axes = figure.add_subplot(rows, columns, index + 1, title=task, xlabel="regret")
        places, colours = range(len(table)), [styles[policy]["color"] for policy in table["policy"]]
        axes.hlines(places, table["regret_low"], table["regret_high"], colours)
        axes.scatter(table["regret"], places, 28, colours)
        axes.set_yticks(places, table["policy"])
        axes.set_ylim(len(table) - 0.5, -0.5)
        _log_if_positive(axes, "x", table["regret"])
    return figure


@themed
def cost_figure(board: pd.DataFrame, styles: Styles) -> Figure:
    """Objective, regret, utility and violation against cost, for one task."""
    figure = Figure((11, 3.6))
    for axes, column in zip(
        figure.subplots(1, 4), ("objective", "regret", "utility", "violation"), strict=True
    ):
        for policy, table in board.sort_values("cost").groupby("policy"):
            if column != "regret" or not table["is_oracle"].all():
                axes.plot(
                    table["cost"], table[column], marker="o", markersize=3, **styles[str(policy)]
                )
        axes.set(title=column, xlabel="cost")
        _log_if_positive(axes, "x", board["cost"])
    objective, regret = figure.axes[:2]
    # A policy that ignores the targets falls so far that it would flatten all the others.
    top, bottom = board["objective"].max(), board["objective"].quantile(0.2)
    if board["objective"].min() < bottom - (top - bottom) < top:
        objective.set_ylim(bottom - (top - bottom), top + 0.1 * (top - bottom))
        objective.set_title("objective (lowest cut off)")
    usual = board.loc[~board["is_oracle"], "regret"].median()
    regret.set_yscale("symlog", linthresh=10 ** np.ceil(np.log10(usual if usual > 0 else 1) - 2))
    regret.set_ylim(bottom=0)
    regret.yaxis.set_major_formatter(_PLAIN)
    _legend(figure, board["policy"], styles)
    return figure


@themed
def episode_figure(
    gathered: dict[str, pd.DataFrame],
    targets: dict[str, float],
    styles: Styles,
    prices: dict[str, pd.DataFrame] | None = None,
) -> Figure:
    """Exposure so far, and prices if given. Each table is one policy's steps by groups."""
    groups = list(targets)
    if len(groups) > _MOST_GROUPS:  # Show the groups on which the policies differ most.
        ends = pd.DataFrame([table.iloc[-1] for table in gathered.values()])
        groups = list((ends.max() - ends.min()).nlargest(_MOST_GROUPS).index)
    figure = Figure((max(8, 2.8 * len(groups)), 7.4 if prices else 5.2))
    grid = figure.subplots(2 + bool(prices), len(groups), squeeze=False, sharex=True)
    for axes, group in zip(grid.T, groups, strict=True):
        lags = {}
        for policy, table in gathered.items():
            lags[policy] = table[group] - targets[group] * table.index / table.index[-1]
            axes[0].plot(table[group], linewidth=1.2, **styles[policy])
            axes[1].plot(lags[policy], linewidth=1.2, **styles[policy])
        axes[0].axhline(targets[group], color="grey", linestyle=":")
        axes[0].set_title(f"group {group}" if group.isdigit() else group)
        _zoom(axes[1], lags.values())
        for policy, table in (prices or {}).items():
            # Prices that jump at every step go faint, or they would hide the others.
            jumpy = table[group].diff().abs().median() > 0.2 * table[group].mean()
            look = {"linewidth": 0.7, "alpha": 0.35, "zorder": 1} if jumpy else {"linewidth": 1.2}
            axes[2].plot(table[group], **look, **styles[policy])
        if prices:
            _zoom(axes[2], [table[group] for table in prices.values()], quantile=0.9)
        axes[-1].set_xlabel("step")
    for axes, label in zip(
        grid[:, 0], ("exposure (dotted: target)", "lead on an even pace", "price"), strict=False
    ):
        axes.set_ylabel(label)
    _legend(figure, gathered, styles)
    return figure


@themed
def learning_figure(
    curves: dict[str, list[pd.DataFrame]], levels: dict[str, float], styles: Styles
) -> Figure:
    """Agents' dev regret while they train, against the controllers' on the same episodes."""
    figure = Figure((8, 4.2))
    axes = figure.add_subplot(xlabel="training steps", ylabel="regret on dev")
    for policy, level in levels.items():
        axes.axhline(level, color=styles[policy]["color"], linestyle=":", linewidth=1.2)
    for policy, seeds in curves.items():
        regrets = pd.concat([curve.set_index("steps")["regret"] for curve in seeds], axis=1)
        axes.plot(regrets.median(axis=1), linewidth=2, **styles[policy])
        spread = regrets.min(axis=1), regrets.max(axis=1)
        axes.fill_between(regrets.index, *spread, color=styles[policy]["color"], alpha=0.15)
    drawn = [curve["regret"] for seeds in curves.values() for curve in seeds]
    _log_if_positive(axes, "y", pd.concat([*drawn, pd.Series(levels, dtype=float)]))
    axes.xaxis.set_major_formatter(_PLAIN)
    dotted = {policy: styles[policy] | {"linestyle": ":"} for policy in levels}
    _legend(figure, [*curves, *levels], styles | dotted)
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


def _log_if_positive(axes: Axes, name: str, values: pd.Series) -> None:
    if values.min() > 0 and values.max() >= 10 * values.min():
        getattr(axes, f"set_{name}scale")("log")
        getattr(axes, f"{name}axis").set_major_formatter(_PLAIN)
        axes.minorticks_off()


def _zoom(axes: Axes, lines: Iterable[pd.Series], quantile: float = 1.0) -> None:
    """Keep the usual lines readable, and let a few far larger ones run off the panel."""
    lines = list(lines)
    reaches = np.array([line.abs().quantile(quantile) for line in lines])
    usual = reaches[reaches <= 5 * np.median(reaches)].max()
    if usual > 0:
        low, high = axes.get_ylim()
        floor = -0.05 * usual if min(line.min() for line in lines) >= 0 else -1.3 * usual
        axes.set_ylim(max(low, floor), min(high, 1.3 * usual))


def _legend(figure: Figure, policies: Iterable[str], styles: Styles) -> None:
    shown = [policy for policy in styles if policy in set(policies)]
    lines = [Line2D([], [], **styles[policy]) for policy in shown]
    figure.legend(
        lines, shown, loc="outside lower center", ncols=len(shown) if len(shown) < 7 else 5
    )
