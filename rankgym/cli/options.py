"""What the commands share: the options that define a task, and the files that they write."""

import itertools
import os
import tomllib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rankgym._core.checks import check_known
from rankgym.catalog import DEFAULT_TASK

_OPTIONS = [
    click.argument("task", required=False),
    click.option("--data", metavar="PATH", help="Your scores; or a named task's local archive."),
    click.option(
        "--groups",
        multiple=True,
        metavar="FILE|COLUMN|ITEMS",
        help="A table of item and group; a column of the data; or once per group, as 1,2 or "
        "indie=a17,b02.",
    ),
    click.option(
        "--targets",
        metavar="VALUES|FILE",
        help="Exposure per episode: 40, 40,60 or a=40,b=60; or a table of group, target and cost.",
    ),
    click.option("--boost", metavar="VALUES", help="Targets as multiples of the natural exposure."),
    click.option("--share", metavar="VALUES", help="Targets as shares of all exposure."),
    click.option("--cost", metavar="VALUES", help="Per unit of unmet exposure.  [default: 10]"),
    click.option("--sample-rate", type=float, help="The share of the traffic that the log holds."),
    click.option("--horizon", type=int, help="Steps in an episode."),
    click.option(
        "--period",
        type=click.Choice(["hour", "day", "week", "month"]),
        help="Make each calendar period an episode.",
    ),
    click.option(
        "--timezone", metavar="NAME", help="Such as Europe/Berlin.  [default: the log's, or UTC]"
    ),
    click.option("--season", type=int, help="Periods in an episode; a group that misses leaves."),
    click.option("--session", metavar="N|COLUMN", help="The requests in a visit, or its id."),
    click.option("--churn", metavar="C|COLUMN", help="How readily users leave after worse pages."),
    click.option("--fatigue", metavar="VALUES", help="How quickly items wear: 1, or a=1,b=2."),
    click.option("--recovery", type=float, help="From wear, with each request.  [default: 0.03]"),
    click.option(
        "--truth", metavar="PATH|COLUMN", help="True relevance, if the scores estimate it."
    ),
    click.option(
        "--exposure",
        type=click.Choice(["reciprocal", "impressions", "log"]),
        help="What a position gives.",
    ),
    click.option("--n-items", type=int, help="Items to keep."),
    click.option("--cutoff", type=int, help="Positions that earn anything."),
    click.option(
        "--temporal/--stationary", default=None, help="Whether the order of contexts counts."
    ),
    click.option("--utility", type=click.Choice(["dcg", "ndcg"])),
    click.option(
        "--progress",
        type=click.Choice(["exposure", "impact", "clicks"]),
        help="What targets count.",
    ),
    click.option(
        "--column",
        "columns",
        multiple=True,
        metavar="ROLE=NAMES",
        help="Name the context, item, score, time, position, group or items; or what to ignore.",
    ),
    click.option("--missing", metavar="HOW", help="unavailable, complete, or a number to fill in."),
    click.option(
        "--missing-marker",
        multiple=True,
        metavar="VALUE",
        help="A score that means missing, such as 0, 99 or ?.",
    ),
    click.option("--duplicates", type=click.Choice(["mean"])),
    click.option("--date-format", metavar="FORMAT", help="Such as %d/%m/%Y."),
    click.option("--sep", help="The separator, if it is not found."),
    click.option("--decimal", type=click.Choice([".", ","])),
    click.option("--group-sep", metavar="MARK", help="Between the groups in a cell.  [default: |]"),
    click.option("--encoding"),
    click.option("--sheet", metavar="NAME", help="Of a workbook that has several."),
    click.option("--header", metavar="LINE", help="The header's line, or true or false."),
    click.option(
        "--set", "others", multiple=True, metavar="KEY=VALUE", help="Any other task keyword."
    ),
]
if TYPE_CHECKING:
    from rankgym._core.files import Outputs

FILE = click.Path(dir_okay=False, path_type=Path)
FOLDER = click.Path(file_okay=False, path_type=Path)
TABLE, PLOT, CONTROLLER = (".csv", ".json"), (".png", ".pdf", ".svg"), (".npz",)

force_option = click.option(
    "--force", is_flag=True, help="Replace files even if that loses what they hold."
)


def task_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def task_keywords(given: dict[str, Any], default: dict[str, Any] | None = None) -> dict[str, Any]:
    """`gym.make`'s keywords for these options. `default` serves without a task or data."""
    from rankgym.datasets.reading import DIALECT
    from rankgym.tasks.settings import KEYWORDS, override

    given = {name: value for name, value in given.items() if value is not None and value != ()}
    for name in {"targets", "boost", "share", "cost", "fatigue"} & set(given):
        if name != "targets" or not _is_file(given[name]):
            given[name] = _numbers(name, given[name])
    if "missing_marker" in given:
        given["missing_marker"] = [_value(text) for text in given["missing_marker"] if text != "[]"]
    for name in {"missing", "header", "session", "churn"} & set(given):
        given[name] = _value(given[name])
    if "groups" in given:
        given["groups"] = _groups(given["groups"])
    if "columns" in given:
        given["columns"] = {
            role: names.split(",") for role, names in _pairs(given["columns"]).items()
        }
    if dialect := {name: given.pop(name) for name in DIALECT if name in given}:
        given["dialect"] = dialect | ({"sep": "\t"} if dialect.get("sep") in (r"\t", "tab") else {})
    others = assignments(given.pop("others", ()))
    check_known("keyword for --set:", others, KEYWORDS)
    given |= others
    if "task" in given or "data" in given:
        return given
    return override({"task": DEFAULT_TASK} if default is None else default, given)


def assignments(texts: tuple[str, ...]) -> dict[str, Any]:
    return {name.replace("-", "_"): _value(text) for name, text in _pairs(texts).items()}


def _value(text: str) -> Any:
    """A number, boolean or list as TOML spells it; else the text."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text


def _pairs(texts: Any) -> dict[str, str]:
    for text in texts:
        if "=" not in text[1:]:
            raise ValueError(f"expected NAME=VALUE, not {text!r}")
    return {name.strip(): value for name, _, value in (text.rpartition("=") for text in texts)}


def _numbers(option: str, text: str) -> Any:
    try:
        if "=" in text:
            return {name: float(value) for name, value in _pairs(text.split(",")).items()}
        return [float(value) for value in text.split(",")] if "," in text else float(text)
    except ValueError as error:
        raise ValueError(f"--{option} takes 2, or 2,3, or a=2,b=3, not {text!r}") from error


def _is_file(text: str) -> bool:
    suffixes = (".csv", ".tsv", ".txt", ".parquet", ".xlsx", ".jsonl", ".gz")
    return text.lower().endswith(suffixes) or os.path.isfile(text)  # noqa: PTH113 (never raises)


def _groups(texts: tuple[str, ...]) -> Any:
    if len(texts) == 1 and isinstance(listed := _value(texts[0]), list):
        return listed
    if len(texts) == 1 and (_is_file(texts[0]) or not {",", "="} & set(texts[0])):
        return texts[0]  # A file, a column or one item: the data settles which.
    groups: dict[str, list[str]] = {}
    for index, text in enumerate(texts):
        name, _, members = text.rpartition("=")
        groups.setdefault(name or str(index), []).extend(filter(None, members.split(",")))
    return groups


def claim(
    inputs: Iterable[Path], force: bool, *wanted: tuple[Path | None, tuple[str, ...]]
) -> "Outputs":
    """Refuse a bad or taken file name before the work. Each path comes with its suffixes."""
    from rankgym._core.files import Outputs, is_same_file

    outputs, paths = Outputs(list(inputs), force, _is_idle_controller), []
    for path, suffixes in wanted:
        if path is not None:
            if path.suffix.lower() not in suffixes:
                raise ValueError(f"{path} must end in {' or '.join(suffixes)}")
            paths.append(path)
    for first, second in itertools.combinations(paths, 2):
        if is_same_file(first, second):
            raise ValueError(f"{first} is named for two outputs")
    outputs.check(*paths)
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        if not os.access(path.parent, os.W_OK):
            raise PermissionError(f"cannot write into {path.parent}")
    return outputs


def task_files(keywords: dict[str, Any]) -> list[Path]:
    """The files that these keywords read, or would read if they existed."""
    from rankgym.datasets.requests import SPLITS
    from rankgym.tasks.settings import expand

    named, settings = [keywords.get("task")], expand(keywords)
    for value in (settings.get(name) for name in ("data", "truth", "groups", "targets")):
        named += value.values() if isinstance(value, dict) else [value]
    files = [Path(os.path.expanduser(each)) for each in named if isinstance(each, str)]  # noqa: PTH111
    for folder in list(filter(os.path.isdir, files)):
        suffixes = TABLE + CONTROLLER
        files += [folder / f"{split}{suffix}" for split in SPLITS for suffix in suffixes]
    return files


def _is_idle_controller(path: Path) -> bool:
    """Controllers are known by their contents, since Python and live rankers save them too."""
    from rankgym._core.files import ADVICE
    from rankgym.controllers.files import controller_at

    stored = controller_at(path) if path.suffix.lower() in CONTROLLER else None
    if stored and stored.holds_counts:
        raise FileExistsError(f"{path} holds a live ranker's period in progress; {ADVICE}")
    return stored is not None and not {"agent", "plain-agent", "model-free-agent"} & set(
        stored.names
    )
