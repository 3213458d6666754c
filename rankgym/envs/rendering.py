"""Drawing a scene, as text or as a picture."""

from typing import Any

import numpy as np

from rankgym.envs.scene import Scene, scene_of
from rankgym.envs.state import World
from rankgym.tasks.task import Task

_BAR_WIDTH = 20


def render(mode: str | None, task: Task, split: str, world: World, env: int) -> Any:
    if mode is None:
        return None
    scene = scene_of(task, split, world, env)
    if mode == "ansi":
        return _text(scene)
    from rankgym.envs.picture import draw  # matplotlib is slow to import.

    return draw(scene)


def _text(scene: Scene) -> str:
    width = max(map(len, scene.items + scene.constraints)) + 6
    lines = [scene.title]
    for row, item in enumerate(scene.items):
        worn = f" less {scene.wear[row]:.3g} of wear" if scene.wear[row] else ""
        clicked = "  clicked" if scene.clicked[row] else ""
        lines.append(f"{item:<{width}} {scene.relevance[row]:.4g}{worn}{clicked}")
    for name, progress, amount in zip(
        scene.constraints, scene.progress, scene.amounts, strict=True
    ):
        bar = "#" * round(_BAR_WIDTH * float(np.clip(progress, 0, 1)))
        lines.append(f"{'group ' + name:<{width}} [{bar:.<{_BAR_WIDTH}}] {amount}")
    return "\n".join(filter(None, [*lines, scene.departures])) + "\n"
