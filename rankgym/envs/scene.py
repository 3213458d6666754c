"""What a rendering shows: the last ranking, and each group's progress against its target."""

from typing import NamedTuple

import numpy as np

from rankgym.envs.state import World
from rankgym.solvers.lists import request_at
from rankgym.tasks.task import Task

_MOST_ROWS = 20


class Scene(NamedTuple):
    title: str
    items: list[str]  # best first, each with its groups
    relevance: np.ndarray
    grouped: np.ndarray
    clicked: np.ndarray
    constraints: list[str]
    progress: np.ndarray  # exposure so far over the target
    amounts: list[str]
    left: np.ndarray
    elapsed: float


def scene_of(task: Task, split: str, world: World, env: int) -> Scene:
    problem, situation, done = task.problem, world.situation, world.steps[env]
    row = int(world.rows[env, max(done - 1, 0)])
    relevance, groups, _ = request_at(world.estimate, row, problem.n_items)
    ranking = world.rankings[env] if done else np.argsort(-relevance, kind="stable")
    shown = (relevance > -np.inf) & np.append(_present_then(world, env), True)[groups].all(axis=1)
    ranking = ranking[shown[ranking]][: problem.spec.depth]
    grouped = groups[ranking, 0] >= 0
    clicked = situation.clicks[env, ranking] > 0 if problem.clicks else np.zeros(len(ranking), bool)
    # A long ranking shows its top, then the places of items that count or were clicked.
    top = np.arange(len(ranking)) < _MOST_ROWS // 2
    places = np.sort(np.argsort(~(top | grouped | clicked), kind="stable")[:_MOST_ROWS])

    def label(place: int) -> str:
        slot, items = ranking[place], task.requests[split].items
        item = slot if items is None else items[world.estimate.begins[row] + slot]
        name = f"item {item}" if problem.items is None else problem.items[item]
        names = ", ".join(problem.names[j] for j in groups[slot, :3] if j >= 0)
        return f"{place + 1}. {name}" + (f" [{names}]" if names else "")

    gathered, targets = world.accounts.exposure[env], situation.targets[env]
    progress = np.divide(gathered, targets, out=np.ones(len(targets)), where=targets != 0)
    behind = np.sort(np.argsort(np.where(targets < 0, -progress, progress))[:_MOST_ROWS])
    left = ~world.accounts.present[env, behind]
    return Scene(
        title=_title(task, world, env),
        items=[label(place) for place in places],
        relevance=relevance[ranking[places]],
        grouped=grouped[places],
        clicked=clicked[places],
        constraints=[problem.names[j] + (" (cap)" if targets[j] < 0 else "") for j in behind],
        progress=progress[behind],
        amounts=[
            "has left" if gone else f"{gathered[j]:.4g} / {targets[j]:.4g}"
            for j, gone in zip(behind, left, strict=True)
        ],
        left=left,
        elapsed=_share_done(task, situation.elapsed[env]),
    )


def _present_then(world: World, env: int) -> np.ndarray:
    """Who was present at the last step. Those who left at its end gathered something before."""
    just_closed = world.over[env] or (world.steps[env] and not world.situation.step[env])
    present, period = world.accounts.present[env], world.accounts.period[env]
    if not just_closed:
        return present
    return present | (world.gathered[env, period - 1 + world.over[env]] > 0)


def _share_done(task: Task, elapsed: float) -> float:
    traffic = task.problem.traffic
    if traffic is None:
        return elapsed
    return float(np.interp(elapsed, np.linspace(0, 1, len(traffic)), traffic))


def _title(task: Task, world: World, env: int) -> str:
    problem, step = task.problem, world.situation.step[env]
    title = f"Step {step} of {problem.horizon}"
    if problem.calendar:
        elapsed = world.situation.elapsed[env]
        title = f"Request {step}, {elapsed:.0%} into the {problem.calendar.period}"
    if problem.season:
        title = f"Period {world.accounts.period[env] + 1} of {problem.season}. {title}"
    return title if world.steps[env] else f"{title} (by relevance)"
