"""The commands about tasks and their data."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rankgym.catalog import TASKS, env_id
from rankgym.cli.task_options import task_keywords, task_options

if TYPE_CHECKING:
    from rankgym.tasks.task import Task

SPLIT = click.Choice(["train", "dev", "test"])
_SUFFIXES = {"table": (".csv", ".json"), "plot": (".png", ".pdf", ".svg"), "controller": (".npz",)}
FILE = click.Path(dir_okay=False, path_type=Path)


@click.command()
def tasks() -> None:
    """List the named tasks."""
    from tabulate import tabulate

    rows = [
        (env_id(name), task.size, "download" if task.downloaded else "built in", task.summary)
        for name, task in TASKS.items()
    ]
    click.echo(tabulate(rows, ["id", "steps x items", "data", ""]))


@click.command()
@click.argument("names", metavar="[TASK]...", nargs=-1)
@click.option("--data", metavar="PATH", help="A local archive to prepare in place of the download.")
def fetch(names: tuple[str, ...], data: str | None) -> None:
    """Download and prepare real data ahead of time: all of it by default."""
    from rankgym.datasets.download import data_folder
    from rankgym.tasks.build import build_task

    if data and len(names) != 1:
        raise ValueError("--data needs exactly one task")
    for name in names or [name for name in TASKS if TASKS[name].downloaded]:
        introduce(build_task(task=name, data=data))
    click.echo(f"Ready. Downloads and prepared arrays are kept in {data_folder()}")


@click.command()
@task_options
@click.option("--split", type=SPLIT, default="train")
@click.option("--plot", type=FILE, help="Draw utility against the targets' size.")
@click.option("--out", "-o", type=FILE, help="Write the table of groups as .csv or .json.")
def inspect(split: str, plot: Path | None, out: Path | None, **options: Any) -> None:
    """Show what was read, and what the targets ask for."""
    from rankgym.checks import listing
    from rankgym.evaluation.inspection import inspect_targets, utility_by_target_size
    from rankgym.report.tables import as_text, write_table
    from rankgym.tasks.build import build_task

    keywords = task_keywords(options)
    check_outputs(keywords, table=out, plot=plot)
    task = build_task(**keywords)
    introduce(task)
    if task.problem.items:
        click.echo(f"  items: {listing(task.problem.items)}")
    groups, feasible, free_utility, utility = inspect_targets(task, split)
    shown = groups.drop(columns="shortfall" if feasible else "price")
    click.echo(f"\nPer episode, on the {split} split:")
    click.echo(as_text(shown.map(lambda cell: cell if isinstance(cell, str) else f"{cell:z.5g}")))
    loss = 0.0 if math.isclose(free_utility, utility) else free_utility - utility
    share = f" ({loss / free_utility:.2%})" if free_utility > 0 else ""
    verdict = "can be met together. That" if feasible else "cannot all be met. Coming closest"
    click.echo(
        f"\nThe targets {verdict} costs {loss:z.5g} of {free_utility:.6g} in utility{share}."
    )
    if cheap := list(groups["group"][groups["price"] > groups["cost"]]):
        click.echo(f"The price is above the cost, so falling short pays, for: {listing(cheap)}.")
    if out:
        write_table(groups, out)
    if plot:
        from rankgym.report.figures import save_figure, target_size_figure

        title = f"{task.name}, {split} split"
        save_figure(target_size_figure(utility_by_target_size(task, split), title), plot)


def check_outputs(keywords: dict[str, Any], **outputs: Path | None) -> None:
    """Refuse a bad file name before the work, and never write over the task's own files."""
    from rankgym.tasks.settings import expand

    settings = expand(keywords)
    data = settings.get("data")
    named = [*(data.values() if isinstance(data, dict) else [data]), settings.get("groups")]
    inputs = [Path(path).expanduser().resolve() for path in named if isinstance(path, str)]
    for kind, path in outputs.items():
        if path is not None:
            if path.suffix.lower() not in _SUFFIXES[kind]:
                raise ValueError(f"{path} must end in {' or '.join(_SUFFIXES[kind])}")
            is_split = path.resolve().parent in inputs and path.stem in ("train", "dev", "test")
            if path.resolve() in inputs or is_split:
                raise ValueError(f"{path} is this task's input; choose another name for the {kind}")
            path.parent.mkdir(parents=True, exist_ok=True)


def introduce(task: "Task") -> None:
    from rankgym.datasets import kuairec

    problem, test = task.problem, task.splits["test"]
    count = task.periods if task.temporal else lambda split: len(task.splits[split])
    sizes = " / ".join(f"{count(split):,}" for split in task.splits)
    click.echo(
        f"{task.name}: {problem.horizon:,} steps x {problem.n_items:,} items, "
        f"{problem.n_constraints} constraint{'s' * (problem.n_constraints > 1)}; "
        f"{sizes} {'periods' if task.temporal else 'contexts'} in train / dev / test"
    )
    for note in task.notes:
        click.echo(f"  {note}")
    if task.name == "KuaiRec" and test.shape == kuairec.FULL_TEST_SHAPE:
        ours = problem.respond(test, 0 * problem.cost)[0].mean()
        theirs = kuairec.AUTHORS_BEST_UTILITY
        click.echo(f"  mean unconstrained test utility: {ours:.6f}; the authors list {theirs}")
