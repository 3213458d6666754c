"""The figures. A policy keeps its colour, and users' names are never drawn as mathematics."""

import itertools
import textwrap
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator

from rankgym._core.files import atomic_write
from rankgym.evaluation.report.leaderboard import cost_text

Styles = dict[str, dict[str, Any]]

_COLOURS = {
    "unconstrained": "#8c8c8c",
    "logged": "#b5a27a",
    "fixed-price": "#8c564b",
    "proportional": "#a8a91c",
    "pid": "#5f6b0a",
    "myopic": "#17becf",
    "stationary": "#1f77b4",
    "predictive": "#9467bd",
    "cost-aware": "#e377c2",
    "lookahead": "#2ca02c",
    "pretrained": "#e6ab02",
    "ppo": "#ff7f0e",
}
_SPARE = ("#d62728", "#1b1f8a", "#00695c", "#7b1064", "#6b4f00", "#fa8072", "#4f6d7a", "#7fbf7f")
_MARKERS = "osD^vP<>X"
_DASHES = ("-", (0, (4, 1.5)), (0, (4, 1.5, 1, 1.5)), (0, (1.5, 1)))
PLAIN = FuncFormatter(lambda value, _: f"{value:,.10g}")
_LEGEND_LETTERS_PER_INCH, _LONGEST_NAME = 13, 40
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
        "legend.handlelength": 3,
        "lines.markersize": 4,
        "figure.constrained_layout.use": True,
    }
)
_MOST_GROUPS, _MARKS_PER_LINE = 4, 5


def policy_styles(table: pd.DataFrame) -> Styles:
    """For a table's policies. `name (variant)` keeps the colour of `name`, with other dashes."""
    styles: Styles = {}
    colours, spare, markers = dict(_COLOURS), itertools.cycle(_SPARE), itertools.cycle(_MARKERS)
    variants: dict[str, int] = {}
    for policy in table.loc[~table["is_oracle"], "policy"].unique():
        family = str(policy).partition(" (")[0]
        if family not in colours:
            colours[family] = next(spare)
        variants[family] = variants.get(family, 0) + (policy != family)
        dashes = _DASHES[variants[family] % len(_DASHES) if policy != family else 0]
        styles[policy] = {"color": colours[family], "linestyle": dashes, "marker": next(markers)}
    for policy in table.loc[table["is_oracle"], "policy"].unique():
        styles.setdefault(policy, {"color": "black", "linestyle": "--", "marker": "x"})
    return styles


def log_if_wide(axes: Axes, name: str, values: pd.Series) -> None:
    """A log scale for the axis `name`, if positive `values` span a factor of ten."""
    if values.min() > 0 and values.max() >= 10 * values.min():
        getattr(axes, f"set_{name}scale")("log")
        axis = getattr(axes, f"{name}axis")
        axes.autoscale_view()
        low, high = axis.get_view_interval()
        steps = (1, 2, 5) if high < 50 * low else (1, 3) if high < 700 * low else (1,)
        axis.set_major_locator(LogLocator(subs=steps, numticks=12))
        axis.set_major_formatter(PLAIN)
        axes.minorticks_off()


def legend(figure: Figure, policies: Iterable[str], styles: Styles) -> None:
    shown = [policy for policy in styles if policy in set(policies)]
    names = list(map(label, shown))
    widest = 8 + max(len(line) for name in names for line in name.splitlines() or [""])
    columns = max(1, int(figure.get_figwidth() * _LEGEND_LETTERS_PER_INCH / widest))
    lines = [Line2D([], [], **styles[policy]) for policy in shown]
    figure.legend(lines, names, loc="outside lower center", ncols=min(columns, len(shown)))


def label(name: object) -> str:
    """A name on as many lines as leave room for the plot."""
    return textwrap.fill(str(name), _LONGEST_NAME, max_lines=2, placeholder="…")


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


class Course(NamedTuple):
    """What an episode's axes need."""

    ends: Sequence[int]  # the steps done when each period ends
    unit: str = "exposure"
    step: str = "request"


@themed
def episode_figure(
    gathered: dict[str, pd.DataFrame],
    targets: dict[str, float],
    styles: Styles,
    course: Course,
    prices: dict[str, pd.DataFrame] | None = None,
) -> Figure:
    """Exposure so far, and prices if given. Each table is one policy's steps by groups."""
    groups = _telling_groups(gathered, targets)
    figure = Figure((max(9, 2.8 * len(groups)), 7.8 if prices else 5.6))
    grid = figure.subplots(2 + bool(prices), len(groups), squeeze=False, sharex=True)
    looks = _staggered(gathered, styles)
    for axes, group in zip(grid.T, groups, strict=True):
        leads = []
        for policy, table in gathered.items():
            leads.append(table[group] - targets[group] * _share_done(table.index, course.ends))
            _plot_periods(axes[0], table[group], course.ends, looks[policy])
            _plot_periods(axes[1], leads[-1], course.ends, looks[policy])
        axes[0].axhline(targets[group], color="grey", linestyle=":")
        axes[0].set_title(f"group {group}" if group.isdigit() else label(group))
        _zoom(axes[1], leads)
        for policy, table in (prices or {}).items():
            # Prices that jump at every step go faint, or they would hide the others.
            jumpy = table[group].diff().abs().median() > 0.2 * table[group].mean()
            faint = {"linewidth": 0.7, "alpha": 0.35, "zorder": 1} if jumpy else {}
            _plot_periods(axes[2], table[group], course.ends, looks[policy] | faint)
        if prices:
            _zoom(axes[2], [table[group] for table in prices.values()], quantile=0.9)
        axes[-1].set_xlabel(course.step)
        if len(course.ends) > 1:
            axes[-1].set_xticks([0, *course.ends][:: 1 + len(course.ends) // 8])
        else:
            axes[-1].locator_params("x", integer=True)
    so_far = f"{course.unit} so far" + (" in the period" if len(course.ends) > 1 else "")
    titles = f"{so_far}\n(dotted: the target)", "lead on an even pace", "price"
    for axes, title in zip(grid[:, 0], titles, strict=False):
        axes.set_ylabel(title)
    if len(groups) < len(targets):
        figure.suptitle(
            f"The {len(groups)} of {len(targets):,} groups on which the policies end furthest apart"
        )
    legend(figure, gathered, styles)
    return figure


def _telling_groups(gathered: dict[str, pd.DataFrame], targets: dict[str, float]) -> list[str]:
    if len(targets) <= _MOST_GROUPS:
        return list(targets)
    ends = pd.DataFrame([table.iloc[-1] for table in gathered.values()])
    return list((ends.max() - ends.min()).nlargest(_MOST_GROUPS).index)


def _staggered(policies: Iterable[str], styles: Styles) -> Styles:
    """Each line's markers stand at places of their own, so that coinciding lines all show."""
    policies, spacing = list(policies), 1 / _MARKS_PER_LINE
    return {
        policy: styles[policy] | {"linewidth": 1.2, "first_mark": spacing * rank / len(policies)}
        for rank, policy in enumerate(policies)
    }


def _plot_periods(axes: Axes, line: pd.Series, ends: Sequence[int], look: dict[str, Any]) -> None:
    """With a gap where a new period begins."""
    look = dict(look)
    shares = look.pop("first_mark") + np.arange(_MARKS_PER_LINE) / _MARKS_PER_LINE
    marked = line.index[(shares * len(line)).astype(int)]
    for _, part in line.groupby(np.searchsorted(ends, line.index)):
        axes.plot(part, markevery=list(part.index.isin(marked)), **look)


def _share_done(steps: pd.Index, ends: Sequence[int]) -> np.ndarray:
    """Of each step's own period."""
    bounds, period = np.array([0, *ends]), np.searchsorted(ends, steps)
    return (steps.to_numpy() - bounds[period]) / np.diff(bounds)[period]


def _zoom(axes: Axes, lines: Sequence[pd.Series], quantile: float = 1.0) -> None:
    """Keep the usual lines readable, and let a few far larger ones run off the panel."""
    reaches = np.array([line.abs().quantile(quantile) for line in lines])
    usual = reaches[reaches <= 5 * np.median(reaches)].max()
    if usual > 0:
        low, high = axes.get_ylim()
        floor = -0.05 * usual if min(line.min() for line in lines) >= 0 else -1.3 * usual
        axes.set_ylim(max(low, floor), min(high, 1.3 * usual))
