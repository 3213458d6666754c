"""The keywords that choose how a task is played, and the goals that one episode may have."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

import numpy as np

from rankgym._core.checks import check_choice, check_known, check_limit, listing
from rankgym.datasets.requests import SPLITS
from rankgym.envs.drift import can_drift, drifting
from rankgym.problem import Problem
from rankgym.tasks.build import build_task
from rankgym.tasks.constraints import per_constraint
from rankgym.tasks.settings import KEYWORDS
from rankgym.tasks.task import Task

ACTIONS = ("scores", "ranking", "matrix", "prices")
REWARDS = ("objective", "utility", "dense", "regret", "vector")
RENDER_MODES = ("rgb_array", "ansi")


@dataclass(frozen=True)
class EnvOptions:
    """`RankingConstraintEnv` describes each."""

    split: str = "train"
    action: str = "scores"
    observation: str = "flat"
    reward: str = "objective"
    resample: bool = False
    drift: bool = False
    pacing: bool | str = False
    residual: bool = False
    correction: bool = False
    price_scale: str = "linear"
    max_price: Any = None
    goals: Any = None
    render_mode: str | None = None

    def __post_init__(self) -> None:
        check_choice("split", self.split, SPLITS)
        check_choice("action", self.action, ACTIONS)
        check_choice("observation", self.observation, ("flat", "dict", "features", "tokens"))
        check_choice("reward", self.reward, REWARDS)
        check_choice("resample", self.resample, (False, True))
        check_choice("drift", self.drift, (False, True))
        check_choice("pacing", self.pacing, (False, True, "only"))
        check_choice("residual", self.residual, (False, True))
        check_choice("correction", self.correction, (False, True))
        check_choice("price_scale", self.price_scale, ("linear", "log"))
        check_choice("render_mode", self.render_mode, (None, *RENDER_MODES))
        if self.observation == "dict" and self.pacing == "only":
            raise ValueError("a dict observation holds the whole situation; use pacing=True")
        own_terms = self.pacing or self.residual or self.price_scale != "linear" or self.max_price
        if self.observation == "features" and (own_terms or self.action in ("ranking", "matrix")):
            raise ValueError(
                "observation='features' takes 'prices' or 'scores' actions in terms of its own, "
                "so without pacing, residual, price_scale or max_price"
            )
        if self.observation == "tokens" and (self.pacing or self.correction):
            raise ValueError(
                "tokens hold the pace and the clicks, so they take no other aid for those"
            )
        if self.goals is not None and not callable(self.goals):
            raise ValueError("goals must be a function from a NumPy generator to reset's options")

    def for_controllers(self) -> "EnvOptions":
        """These options without the aids that hide the situation or change what a score means."""
        observation = {"features": "flat", "tokens": "dict"}.get(self.observation, self.observation)
        aids: Any = {"residual": False, "correction": False, "pacing": self.pacing is True}
        return replace(self, observation=observation, **aids)


OPTIONS = tuple(option.name for option in fields(EnvOptions))


def configure(keywords: dict[str, Any]) -> tuple[Task, EnvOptions]:
    """Sort an env's keywords into its task and its options. `task` may be a built Task."""
    check_known("keyword", keywords, KEYWORDS + OPTIONS)
    options = EnvOptions(**{name: value for name, value in keywords.items() if name in OPTIONS})
    settings = {name: value for name, value in keywords.items() if name in KEYWORDS}
    task = settings.get("task")
    if not isinstance(task, Task):
        task = build_task(**settings)
    elif len(settings) > 1:
        raise ValueError(f"a built task takes no more settings, but got {sorted(settings)}")
    if options.action == "matrix":
        check_limit("items for matrix actions", task.problem.n_items, "action='matrix'")
    if options.correction and not task.problem.clicks:
        raise ValueError("correction=True corrects by the clicks, so it needs progress='clicks'")
    if options.drift and not can_drift(task):
        raise ValueError("drift=True needs a period if the task has a season, churn or fatigue")
    return task, options


def as_played(task: Task, options: EnvOptions) -> Task:
    """The `task` whose episodes an env with these `options` plays."""
    return drifting(task) if options.drift and options.split == "train" else task


class Goals(NamedTuple):
    """Each is `(m,)`, or has a row for each env."""

    amounts: np.ndarray  # the targets; 0 where one follows the traffic
    cost: np.ndarray


def read_goals(problem: Problem, options: Any, count: int | None = None) -> Goals | None:
    """The goals that `options` set, if any. With a `count` of envs, each may have a row."""
    if options is None:
        return None
    if not isinstance(options, Mapping):
        raise ValueError(f"options must be a dict, not {options!r}")
    check_known("reset option", options, ("targets", "cost"))
    if not options:
        return None

    def read(name: str) -> np.ndarray:
        given: Any = options.get(name)
        by_env = count and np.ndim(given) == 2
        if by_env and len(given) != count:
            raise ValueError(f"{name} has {len(given)} rows for {count} envs")
        rows = [per_constraint(name, row, problem.names) for row in (given if by_env else [given])]
        return np.broadcast_to(rows, (count or 1, problem.n_constraints))

    spec, targets, cost = problem.spec, read("targets"), read("cost")
    if (cost < 0).any():
        raise ValueError(f"cost must not be negative, but it is {np.nanmin(cost):g}")
    if (following := (spec.shares != 0) & ~np.isnan(targets).all(axis=0)).any():
        raise ValueError(
            f"the targets of {listing(np.array(problem.names)[following])} follow the traffic, "
            "so an episode cannot set them"
        )
    return Goals(
        np.where(np.isnan(targets), spec.amounts, targets),
        np.where(np.isnan(cost), spec.cost, cost),
    )


def drawn_goals(problem: Problem, draw: Any, rngs: Sequence[np.random.Generator]) -> Goals | None:
    """A row for each of the `rngs`, from the env's `goals` function, if it has one."""
    if draw is None:
        return None
    own = Goals(problem.spec.amounts[None], problem.spec.cost[None])
    rows = [read_goals(problem, draw(rng)) or own for rng in rngs]
    return Goals(*map(np.concatenate, zip(*rows, strict=True)))
