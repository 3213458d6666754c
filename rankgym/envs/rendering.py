"""Drawing a scene, as text or as a picture."""

from typing import Any

import numpy as np

from rankgym.envs.scene import Scene, scene_of
from rankgym.tasks.task import Task
from rankgym.world.state import World

_BAR_WIDTH = 20


def render(mode: str | None, task: Task, split: str, world: World, env: int) -> Any:
    if mode is None:
        return None
    scene = scene_of(task, split, world, env)
    return _text(scene) if mode == "ansi" else _picture(scene)


def _text(scene: Scene) -> str:
    width = max(map(len, scene.items + scene.constraints)) + 6
    lines = [scene.title]
    for item, relevance, clicked in zip(scene.items, scene.relevance, scene.clicked, strict=True):
        lines.append(f"{item:<{width}} {relevance:.4g}" + ("  clicked" if clicked else ""))
    for name, progress, amount in zip(
        scene.constraints, scene.progress, scene.amounts, strict=True
    ):
        bar = "#" * round(_BAR_WIDTH * float(np.clip(progress, 0, 1)))
        lines.append(f"{'group ' + name:<{width}} [{bar:.<{_BAR_WIDTH}}] {amount}")
    return "\n".join(lines) + "\n"


def _picture(scene: Scene) -> np.ndarray:
    from matplotlib import rc_context
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    with rc_context({"text.parse_math": False, "font.size": 8}):
        figure = Figure(figsize=(8, 4), dpi=100)
        # Fixed margins keep a video still, and cost far less than a layout engine.
        ranking = figure.add_axes((0.23, 0.11, 0.25, 0.8), title=scene.title, xlabel="relevance")
        targets = figure.add_axes((0.62, 0.11, 0.36, 0.8), title="Groups' progress")
        colours = ["tab:orange" if grouped else "silver" for grouped in scene.grouped]
        ranking.barh(range(len(colours)), scene.relevance, color=colours)
        for place in np.flatnonzero(scene.clicked).tolist():
            ranking.text(0, place, " clicked", va="center", weight="bold")
        rows = range(len(scene.constraints))
        targets.barh(rows, 1.2 * scene.left, height=0.6, color="gainsboro")
        targets.barh(rows, scene.progress.clip(0, 1.2), height=0.6, color="navajowhite")
        targets.axvline(1, color="black")
        targets.axvline(scene.elapsed, color="grey", linestyle="--")
        targets.set(xlim=(0, 1.2), xlabel="share of the target (dashed: an even pace)")
        for row, amount in enumerate(scene.amounts):
            targets.text(0.98, row, amount, ha="right", va="center")
        for axes, labels in ((ranking, scene.items), (targets, scene.constraints)):
            axes.set_yticks(range(len(labels)), [label[:28] for label in labels])
            axes.set_ylim(len(labels) - 0.4, -0.6)
        canvas = FigureCanvasAgg(figure)
        canvas.draw()
    return np.array(canvas.buffer_rgba())[..., :3].copy()
