"""What a rendering shows: the last ranking, and each group's progress against its target."""

from typing import NamedTuple

import numpy as np

from rankgym.envs.state import World
from rankgym.solvers.churn import LAST
from rankgym.solvers.lists import request_at
from rankgym.tasks.task import Task

_MOST_ROWS = 20
SERVED, LEFT, LOST, TO_COME = range(4)  # LEFT: served, and then its user left


class Scene(NamedTuple):
    title: str
    items: list[str]  # best first, each with its groups
    relevance: np.ndarray  # before any wear
    wear: np.ndarray  # now, after that ranking
    grouped: np.ndarray
    clicked: np.ndarray
    constraints: list[str]
    progress: np.ndarray  # exposure so far over the target
    amounts: list[str]
    left: np.ndarray
    elapsed: float
    requests: np.ndarray  # under churn, each step's SERVED, LEFT, LOST or TO_COME
    departures: str  # under churn, who has left


def scene_of(task: Task, split: str, world: World, env: int) -> Scene:
    problem, situation, done = task.problem, world.situation, world.steps[env]
    requests = _requests(world, env) if problem.churn else np.empty(0, int)
    last = np.flatnonzero(requests <= LEFT).max(initial=0) if problem.churn else max(done - 1, 0)
    row = int(world.rows[env, last])
    relevance, groups, _ = request_at(world.estimate, row, problem.n_items)
    ranking = world.rankings[env] if done else np.argsort(-relevance, kind="stable")
    shown = (relevance > -np.inf) & np.append(_present_then(world, env), True)[groups].all(axis=1)
    ranking = ranking[shown[ranking]][: problem.spec.depth]
    grouped = groups[ranking, 0] >= 0
    clicked = situation.clicks[env, ranking] > 0 if problem.clicks else np.zeros(len(ranking), bool)
    # A long ranking shows its top, then the places of items that count or were clicked.
    top = np.arange(len(ranking)) < _MOST_ROWS // 2
    places = np.sort(np.argsort(~(top | grouped | clicked), kind="stable")[:_MOST_ROWS])

    items = task.requests[split].items
    items = ranking if items is None else items[world.estimate.begins[row] + ranking]
    wear = world.wear.stored[env, items] * world.wear.faded[env] if problem.fatigue else 0.0 * items

    def label(place: int) -> str:
        slot, item = ranking[place], items[place]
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
        wear=wear[places],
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
        requests=requests,
        departures=_departures(requests, last) if problem.churn else "",
    )


def _requests(world: World, env: int) -> np.ndarray:
    length = world.ends[env, 0]
    lost, following = world.departures.lost[env, :length], world.departures.following[env, :length]
    kinds = [lost, np.arange(length) >= world.steps[env], (following != LAST) & lost[following]]
    return np.select(kinds, [LOST, TO_COME, LEFT], SERVED)


def _departures(requests: np.ndarray, last: int) -> str:
    text = f"Users who left: {(requests == LEFT).sum()}. Requests lost: {(requests == LOST).sum()}."
    return text + " This user has just left." * int(requests[last] == LEFT)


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
