"""The keywords that define a task, given directly or in a TOML file."""

import os
import tomllib
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from rankgym._core.calendars import Calendar
from rankgym._core.checks import check_array, check_choice, check_count, check_known, check_limit
from rankgym.catalog import GENERIC_ID

DEFAULT_COST = 10.0
GENERATOR_SIZES = ("users", "n_providers", "periods", "test_periods", "days")
READING = ("truth", "columns", "dialect", "missing", "missing_marker", "duplicates", "date_format")
GOALS = ("targets", "boost", "share")
EXPOSURES = ("reciprocal", "impressions", "log")
PROGRESSES = ("exposure", "impact", "clicks")
_ALTERNATIVES = ({"groups", "weights"}, set(GOALS), {"exposure", "exposure_weights"})


@dataclass(frozen=True)
class TaskSettings:
    """`RankingConstraintEnv` describes each. None means the default, or a named task's own."""

    task: str | None = None
    name: str | None = None
    data: Any = None
    truth: Any = None
    groups: Any = None
    weights: Any = None
    targets: Any = None
    boost: Any = None
    share: Any = None
    cost: Any = DEFAULT_COST
    horizon: int | None = None
    period: str | None = None
    timezone: str | None = None
    season: int | None = None
    n_items: int | None = None
    temporal: bool | None = None
    utility: str = "dcg"
    progress: str = "exposure"
    cutoff: int | None = None
    exposure: str | None = None
    utility_weights: Any = None
    exposure_weights: Any = None
    split_seed: int | None = None
    sample_rate: float = 1.0
    # How the world reacts.
    session: int | str | None = None
    churn: Any = None
    fatigue: Any = None
    recovery: float | None = None
    # How to read tables.
    columns: dict[str, Any] | None = None
    dialect: dict[str, Any] | None = None
    missing: str | float | None = None
    missing_marker: Any = None
    duplicates: str | None = None
    date_format: str | None = None
    # The generators' sizes.
    users: int | None = None
    n_providers: int | None = None
    periods: int | None = None
    test_periods: int | None = None
    days: int | None = None

    def __post_init__(self) -> None:
        check_choice("utility", self.utility, ("dcg", "ndcg"))
        check_choice("progress", self.progress, PROGRESSES)
        check_choice("exposure", self.exposure, (*EXPOSURES, None))
        check_choice("temporal", self.temporal, (True, False, None))
        if not isinstance(self.name, str | None):
            raise ValueError(f"name must be text, not {self.name!r}")
        counts = ("split_seed", "horizon", "season", "n_items", "cutoff", *GENERATOR_SIZES)
        for name, count in self.given(*counts).items():
            check_count(name, count, least=0 if name == "split_seed" else 1)
        if not isinstance(self.session, str | None):
            check_count("session, if not a column's name,", self.session)
        check_array("sample_rate", self.sample_rate, (), 1e-9, 1)
        if self.recovery is not None:
            check_array("recovery", self.recovery, (), 0, 1)
        check_limit("steps", (self.horizon or 1) * (self.season or 1), "an episode")
        check_limit("items", self.n_items or 0, "n_items")
        check_limit("constraints", self.n_providers or 0, "n_providers")
        for pair in (("groups", "weights"), ("exposure", "exposure_weights")):
            if len(self.given(*pair)) == 2:
                raise ValueError(f"give {' or '.join(pair)}, not both")
        zone = "UTC" if self.timezone is None else self.timezone
        Calendar("day" if self.period is None else self.period, zone)  # Checks both.
        clashes = list(self.given("horizon", "split_seed"))
        if self.temporal is False:
            clashes.append("temporal=False")
        if self.period is not None and clashes:
            raise ValueError(
                f"{clashes[0]} does not go with period: an episode is then one {self.period} "
                "of requests in their order, and the splits go by time"
            )

    @property
    def calendar(self) -> Calendar | None:
        return None if self.period is None else Calendar(self.period, self.timezone or "UTC")

    def given(self, *names: str) -> dict[str, Any]:
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}


KEYWORDS = tuple(setting.name for setting in fields(TaskSettings))


def expand(keywords: dict[str, Any]) -> dict[str, Any]:
    """Put a task file's settings in the place of its path. The other keywords override them."""
    keywords = {name: value for name, value in keywords.items() if value is not None}
    task = keywords.pop("task", GENERIC_ID)
    if not isinstance(task, str | os.PathLike):
        raise ValueError(f"task must be a name or the path of a .toml file, not {task!r}")
    if task == GENERIC_ID:
        return keywords
    if Path(task).suffix.lower() != ".toml":
        return {"task": str(task), **keywords}
    stored = read_toml(Path(task))
    check_known(f"keyword in {task}:", stored, KEYWORDS)
    return override({"name": Path(task).stem, **anchor_paths(stored, Path(task).parent)}, keywords)


def override(stored: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """`given` laid over `stored`, so that a given boost, say, replaces stored targets."""
    if isinstance(given.get("cost"), dict) and "cost" in stored:
        if isinstance(rest := stored["cost"], list):
            raise ValueError("the task lists its costs, so give all of them, as a list")
        given = given | {"cost": (rest if isinstance(rest, dict) else {"*": rest}) | given["cost"]}
    replaced = {name for names in _ALTERNATIVES if names & set(given) for name in names}
    return {name: value for name, value in stored.items() if name not in replaced} | given


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except ValueError as error:
        raise ValueError(f"{path} is not valid TOML: {error}") from error


def anchor_paths(keywords: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Make the keywords' paths absolute, taking relative ones from `folder`."""

    def anchored(value: Any) -> Any:
        if not isinstance(value, str | os.PathLike):
            return value
        return str((folder / Path(os.path.expandvars(value)).expanduser()).resolve())

    keywords = dict(keywords)
    is_file = str(keywords.get("task")).lower().endswith(".toml")
    for name in {"data", "truth", "groups", "targets", *(["task"] if is_file else [])}:
        value = keywords.get(name)
        if name in ("data", "truth") and isinstance(value, dict):
            keywords[name] = {split: anchored(path) for split, path in value.items()}
        elif isinstance(value, str | os.PathLike):
            may_be_column = name in ("truth", "groups") and isinstance(value, str)
            if not may_be_column or Path(anchored(value)).exists():
                keywords[name] = anchored(value)
    return keywords
