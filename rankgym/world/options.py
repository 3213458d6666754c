"""The keywords that choose how a task is played."""

from dataclasses import dataclass, fields
from typing import Any

from rankgym.checks import check_choice, check_known
from rankgym.datasets.dataset import SPLITS
from rankgym.limits import check_limit
from rankgym.tasks.build import build_task
from rankgym.tasks.settings import KEYWORDS
from rankgym.tasks.task import Task

ACTIONS = ("scores", "ranking", "matrix", "prices")
REWARDS = ("objective", "utility", "dense", "regret", "vector")
RENDER_MODES = ("rgb_array", "ansi")


@dataclass(frozen=True)
class Options:
    """`RankingConstraintEnv` describes each."""

    split: str = "train"
    action: str = "scores"
    observation: str = "flat"
    reward: str = "objective"
    resample: bool = False
    pacing: bool | str = False
    residual: bool = False
    price_scale: str = "linear"
    max_price: Any = None
    goals: Any = None
    render_mode: str | None = None

    def __post_init__(self) -> None:
        check_choice("split", self.split, SPLITS)
        check_choice("action", self.action, ACTIONS)
        check_choice("observation", self.observation, ("flat", "dict", "features"))
        check_choice("reward", self.reward, REWARDS)
        check_choice("resample", self.resample, (False, True))
        check_choice("pacing", self.pacing, (False, True, "only"))
        check_choice("residual", self.residual, (False, True))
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
        if self.goals is not None and not callable(self.goals):
            raise ValueError("goals must be a function from a NumPy generator to reset's options")


OPTIONS = tuple(option.name for option in fields(Options))


def configure(keywords: dict[str, Any]) -> tuple[Task, Options]:
    """Sort an env's keywords into its task and its options. `task` may be a built Task."""
    check_known("keyword", keywords, KEYWORDS + OPTIONS)
    options = Options(**{name: value for name, value in keywords.items() if name in OPTIONS})
    settings = {name: value for name, value in keywords.items() if name in KEYWORDS}
    task = settings.get("task")
    if not isinstance(task, Task):
        task = build_task(**settings)
    elif len(settings) > 1:
        raise ValueError(f"a built task takes no more settings, but got {sorted(settings)}")
    if options.action == "matrix":
        check_limit("items for matrix actions", task.problem.n_items, "action='matrix'")
    return task, options
