"""Showing the last ranking, and each constraint's progress against its target."""

from typing import Any, NamedTuple

import numpy as np

from rankgym.envs.game import Game
from rankgym.problem import Problem

_MOST_ROWS = 20
_BAR_WIDTH = 20


class _Scene(NamedTuple):
    title: str
    items: list[str]  # best first, each with its groups
    relevance: np.ndarray
    grouped: np.ndarray
    constraints: list[str]
    progress: np.ndarray  # exposure so far over the target
    amounts: list[str]
    elapsed: float


def render(mode: str | None, problem: Problem, game: Game, env: int) -> Any:
    if mode is None:
        return None
    scene = _scene(problem, game, env)
    return _text(scene) if mode == "ansi" else _picture(scene)


def _scene(problem: Problem, game: Game, env: int) -> _Scene:
    step, gathered, targets = game.steps[env], game.gathered[env], problem.targets
    relevance = game.contexts[game.rows[env, max(step - 1, 0)]]
    ranking = game.rankings[env] if step else np.argsort(-relevance, kind="stable")
    ranking = ranking[relevance[ranking] > -np.inf][: problem.rules.depth]
    grouped = np.count_nonzero(problem.weights[:, ranking], axis=0) > 0
    # A long ranking shows its top, then the places of items that count towards a target.
    top = np.arange(len(ranking)) < _MOST_ROWS // 2
    places = np.sort(np.argsort(~(top | grouped), kind="stable")[:_MOST_ROWS])

    def label(place: int) -> str:
        item = ranking[place]
        groups = ", ".join(problem.names[j] for j in np.flatnonzero(problem.weights[:, item])[:3])
        name = problem.items[item] if problem.items else f"item {item}"
        return f"{place + 1}. {name}" + (f" [{groups}]" if groups else "")

    progress = np.divide(gathered, targets, out=np.ones(len(targets)), where=targets != 0)
    shown = np.sort(np.argsort(np.where(targets < 0, -progress, progress))[:_MOST_ROWS])
    return _Scene(
        title=f"Step {step} of {problem.horizon}" + ("" if step else " (by relevance)"),
        items=[label(place) for place in places],
        relevance=relevance[ranking[places]],
        grouped=grouped[places],
        constraints=[problem.names[j] + " (cap)" * int(targets[j] < 0) for j in shown],
        progress=progress[shown],
        amounts=[f"{gathered[j]:.4g} / {targets[j]:.4g}" for j in shown],
        elapsed=step / problem.horizon,
    )


def _text(scene: _Scene) -> str:
    width = max(map(len, scene.items + scene.constraints)) + 6
    lines = [scene.title]
    for item, relevance in zip(scene.items, scene.relevance, strict=True):
        lines.append(f"{item:<{width}} {relevance:.4g}")
    for name, progress, amount in zip(
        scene.constraints, scene.progress, scene.amounts, strict=True
    ):
        bar = "#" * round(_BAR_WIDTH * float(np.clip(progress, 0, 1)))
        lines.append(f"{'group ' + name:<{width}} [{bar:.<{_BAR_WIDTH}}] {amount}")
    return "\n".join(lines) + "\n"


def _picture(scene: _Scene) -> np.ndarray:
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
        rows = range(len(scene.constraints))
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
