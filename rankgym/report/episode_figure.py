"""The figure of how policies gather exposure through an episode."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rankgym.report.drawing import label, legend, themed
from rankgym.report.styles import Styles

_MOST_GROUPS, _MARKS_PER_LINE = 4, 5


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
