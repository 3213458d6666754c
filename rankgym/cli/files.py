"""The files that commands read and write."""

import itertools
import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from rankgym.outputs import Outputs

FILE = click.Path(dir_okay=False, path_type=Path)
FOLDER = click.Path(file_okay=False, path_type=Path)
TABLE, PLOT, CONTROLLER = (".csv", ".json"), (".png", ".pdf", ".svg"), (".npz",)

force_option = click.option(
    "--force", is_flag=True, help="Replace files even if that loses what they hold."
)


def claim(
    inputs: Iterable[Path], force: bool, *wanted: tuple[Path | None, tuple[str, ...]]
) -> "Outputs":
    """Refuse a bad or taken file name before the work. Each path comes with its suffixes."""
    from rankgym.outputs import Outputs, is_same_file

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
    from rankgym.datasets.dataset import SPLITS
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
    from rankgym.outputs import ADVICE
    from rankgym.policies.files import read_controller

    try:
        stored = read_controller(path) if path.suffix.lower() in CONTROLLER else None
    except ValueError:
        return False
    if stored and stored.extras.get("step"):
        raise FileExistsError(f"{path} holds a live ranker's period in progress; {ADVICE}")
    return stored is not None and not stored.kind.startswith("rankgym.agents.")
