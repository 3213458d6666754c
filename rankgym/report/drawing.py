"""What all figures share. Users' names are drawn as they are, never as mathematics."""

import textwrap
from collections.abc import Iterable

import matplotlib
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator

from rankgym.report.styles import Styles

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
