"""A scene as two bar charts. Pillow draws them: matplotlib would take ten times as long."""

from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.ticker import MaxNLocator
from PIL import Image, ImageDraw, ImageFont

from rankgym.envs.scene import LEFT, LOST, SERVED, TO_COME, Scene

_WIDTH, _HEIGHT, _STRIP = 800, 400, 64
_TOP, _BOTTOM, _TICK = 36, 356, 4
_MOST_PROGRESS = 1.2
_ORANGE, _WORN = "#ff7f0e", "#4a4a4a"
_REQUESTS = {
    TO_COME: "white",
    SERVED: "silver",
    LOST: "#f2a9a9",
    LEFT: "#c00000",
}  # drawn in this order


def draw(scene: Scene) -> np.ndarray:
    """`(400, 800, 3)`, and 64 rows more under churn. Fixed margins keep a video still."""
    image = Image.new("RGB", (_WIDTH, _HEIGHT + _STRIP * bool(scene.departures)), "white")
    pen = ImageDraw.Draw(image)
    _draw_ranking(pen, scene)
    _draw_progress(pen, scene)
    if scene.departures:
        _draw_departures(pen, scene)
    return np.array(image)


def _draw_ranking(pen: ImageDraw.ImageDraw, scene: Scene) -> None:
    low, high = (scene.relevance - scene.wear).min(initial=0), scene.relevance.max(initial=0)
    chart = _Chart(pen, 184, 384, 1.05 * low, 1.05 * high if low < high else 1.0, scene.items)
    for row, relevance in enumerate(scene.relevance):
        chart.bar(row, relevance, 0.8, _ORANGE if scene.grouped[row] else "silver")
        chart.bar(row, relevance, 0.4, _WORN, start=relevance - scene.wear[row])
        if scene.clicked[row]:
            _write(pen, chart.x(0) + 4, chart.y(row), "clicked", "lm", bold=True)
    chart.frame(scene.title, "relevance" + " (dark: worn away)" * int(scene.wear.any()), ticks=5)


def _draw_progress(pen: ImageDraw.ImageDraw, scene: Scene) -> None:
    chart = _Chart(pen, 496, 784, 0.0, _MOST_PROGRESS, scene.constraints)
    for row, progress in enumerate(scene.progress.clip(0, _MOST_PROGRESS)):
        if scene.left[row]:
            chart.bar(row, _MOST_PROGRESS, 0.6, "gainsboro")
        chart.bar(row, progress, 0.6, "navajowhite")
    pen.line((chart.x(1), _TOP, chart.x(1), _BOTTOM), "black", 2)
    pace = chart.x(scene.elapsed)
    for dash in range(_TOP, _BOTTOM, 10):
        pen.line((pace, dash, pace, dash + 6), "grey", 2)
    for row, amount in enumerate(scene.amounts):
        _write(pen, chart.x(0.98), chart.y(row), amount, "rm")
    chart.frame("Groups' progress", "share of the target (dashed: an even pace)", ticks=6)


def _draw_departures(pen: ImageDraw.ImageDraw, scene: Scene) -> None:
    """A strip of the episode's requests."""
    edges, top = np.linspace(16, _WIDTH - 16, len(scene.requests) + 1).round(), _HEIGHT + 12
    for kind, colour in _REQUESTS.items():
        for step in np.flatnonzero(scene.requests == kind):
            pen.rectangle((edges[step], top, edges[step + 1], top + 18), colour)
    pen.rectangle((edges[0], top, edges[-1], top + 18), outline="black")
    _write(pen, 16, top + 32, scene.departures, "lm")
    _write(pen, _WIDTH - 16, top + 32, "requests (red: the user left; pink: never came)", "rm")


class _Chart:
    """A row for each label. Values from `low` to `high` span the pixels from `left` to `right`."""

    def __init__(
        self,
        pen: ImageDraw.ImageDraw,
        left: int,
        right: int,
        low: float,
        high: float,
        labels: Sequence[str],
    ) -> None:
        self.pen, self.left, self.right, self.low, self.high = pen, left, right, low, high
        self.labels, self.row_height = labels, (_BOTTOM - _TOP) / (len(labels) + 0.2)

    def x(self, value: float) -> int:
        share = (value - self.low) / (self.high - self.low)
        return round(self.left + share * (self.right - self.left))

    def y(self, row: float) -> int:
        return round(_TOP + (row + 0.6) * self.row_height)

    def bar(self, row: int, value: float, height: float, colour: str, start: float = 0) -> None:
        if value != start:
            top, bottom = self.y(row - height / 2), self.y(row + height / 2)
            left, right = sorted((self.x(start), self.x(value)))
            self.pen.rectangle((left, top, right, bottom), colour)

    def frame(self, title: str, caption: str, ticks: int) -> None:
        pen, left, middle = self.pen, self.left, (self.left + self.right) // 2
        pen.rectangle((left, _TOP, self.right, _BOTTOM), outline="black")
        _write(pen, middle, _TOP - 13, title, "mm", size=13)
        _write(pen, middle, _BOTTOM + 31, caption, "mm")
        for row, label in enumerate(self.labels):
            pen.line((left - _TICK, self.y(row), left, self.y(row)), "black")
            _write(pen, left - 2 * _TICK, self.y(row), label[:28], "rm")
        for value in MaxNLocator(ticks, steps=[1, 2, 5, 10]).tick_values(self.low, self.high):
            if left <= (x := self.x(value)) <= self.right:
                pen.line((x, _BOTTOM, x, _BOTTOM + _TICK), "black")
                _write(pen, x, _BOTTOM + 15, f"{value:.3g}", "mm")


def _write(
    pen: ImageDraw.ImageDraw,
    x: int,
    y: int,
    text: str,
    anchor: str,
    size: int = 11,
    bold: bool = False,
) -> None:
    """`anchor` is Pillow's: "rm" puts the text's right end and its middle line at `x, y`."""
    lettering, left, top = _lettering(" ".join(text.split()), anchor, size, bold)
    pen.bitmap((x + left, y + top), lettering, "black")


@lru_cache(maxsize=4096)
def _lettering(text: str, anchor: str, size: int, bold: bool) -> tuple[Image.Image, int, int]:
    """The text as a mask, and its corner. Setting it is slow, and most of it recurs."""
    font = _font(size, bold)
    left, top, right, bottom = map(int, font.getbbox(text, anchor=anchor))
    mask = Image.new("L", (right - left, bottom - top))
    ImageDraw.Draw(mask).text((-left, -top), text, 255, font, anchor)
    return mask, left, top


@cache
def _font(size: int, bold: bool) -> ImageFont.FreeTypeFont:
    name = "DejaVuSans-Bold.ttf" if bold else "DejaVuSans.ttf"
    return ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts", "ttf", name), size)
