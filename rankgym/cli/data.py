"""The commands that prepare for a run: listing, fetching and inspecting tasks, and compiling."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rankgym.catalog import TASKS, env_id
from rankgym.cli.options import (
    FILE,
    PLOT,
    TABLE,
    claim,
    force_option,
    task_files,
    task_keywords,
    task_options,
)

if TYPE_CHECKING:
    from rankgym.tasks.task import Task

_MOST_GROUPS = 30
SPLIT = click.Choice(["train", "dev", "test"])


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
    from rankgym.datasets.downloads import data_folder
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
@force_option
def inspect(split: str, plot: Path | None, out: Path | None, force: bool, **options: Any) -> None:
    """Show what was read, and what the targets ask for."""
    from rankgym._core.checks import listing
    from rankgym.evaluation.inspection import inspect_targets, utility_by_target_size
    from rankgym.evaluation.table_files import as_text, write_table
    from rankgym.tasks.build import build_task

    keywords = task_keywords(options)
    outputs = claim(task_files(keywords), force, (out, TABLE), (plot, PLOT))
    task = build_task(**keywords)
    introduce(task)
    if task.problem.items:
        click.echo(f"  items: {listing(task.problem.items)}")
    groups, periods, feasible, free_utility, utility = inspect_targets(task, split)
    unneeded = (
        ["shortfall", "periods_met"] if feasible == periods else [] if feasible else ["price"]
    )
    shown = groups.drop(columns=unneeded)
    if len(shown) > _MOST_GROUPS:
        shown = shown.loc[groups.sort_values(["shortfall", "price"]).index[::-1][:_MOST_GROUPS]]
        click.echo(f"\nThe {_MOST_GROUPS} hardest of {len(groups):,} groups; --out writes all.")
    click.echo(f"\nPer period, on the {split} split:")
    click.echo(as_text(shown.map(lambda cell: cell if isinstance(cell, str) else f"{cell:z.5g}")))
    loss = 0.0 if math.isclose(free_utility, utility) else free_utility - utility
    share = f" ({loss / free_utility:.2%})" if free_utility > 0 else ""
    verdict = "can be met together" + (f" in each of {periods:,} periods" if periods > 1 else "")
    verdict += ". That"
    if feasible < periods:
        where = f" in {periods - feasible:,} of {periods:,} periods" if periods > 1 else ""
        verdict = f"cannot all be met{where}. Coming closest"
    click.echo(
        f"\nThe targets {verdict} costs {loss:z.5g} of {free_utility:.6g} in utility{share}."
    )
    if cheap := list(groups["group"][groups["price"] > groups["cost"]]):
        click.echo(f"The price is above the cost, so falling short pays, for: {listing(cheap)}.")
    if out:
        with outputs.replacing(out) as draft:
            write_table(groups, draft)
    if plot:
        from rankgym.evaluation.report.figures import save_figure, target_size_figure

        title = f"{task.name}, {split} split"
        with outputs.replacing(plot) as draft:
            save_figure(target_size_figure(utility_by_target_size(task, split), title), draft)


def introduce(task: "Task") -> None:
    from rankgym.datasets.real import kuairec
    from rankgym.solvers.response import ideal_dcgs

    problem, m = task.problem, task.problem.n_constraints
    count = task.periods if task.temporal else lambda split: len(task.requests[split])
    sizes = " / ".join(f"{count(split):,}" for split in task.requests)
    steps, unit = f"{problem.horizon:,} steps", "periods" if task.temporal else "contexts"
    if problem.calendar:
        period = problem.calendar.period
        steps, unit = f"about {problem.horizon:,} requests per {period}", f"{period}s"
    if problem.season:
        steps = f"{problem.season} periods of {steps}"
    items = f"{problem.n_items:,} items"
    if problem.listed:
        items = f"up to {problem.n_items:,} candidates of {len(problem.items or ()):,} items"
    click.echo(
        f"{task.name}: {steps} x {items}, {m:,} constraint{'s' if m > 1 else ''}; "
        f"{sizes} {unit} in train / dev / test"
    )
    if problem.sample_rate < 1:
        click.echo(
            f"  the data is {problem.sample_rate:.3g} of the traffic; totals are for all of it"
        )
    if dates := _dates(task):
        click.echo(f"  {dates}")
    for note in task.notes:
        click.echo(f"  {note}")
    if task.name == "KuaiRec" and task.splits["test"].shape == kuairec.FULL_TEST_SHAPE:
        ours = ideal_dcgs(problem.spec, task.lists("test")).mean()
        theirs = kuairec.AUTHORS_BEST_UTILITY
        click.echo(f"  mean unconstrained test utility: {ours:.6f}; the authors list {theirs}")


def _dates(task: "Task") -> str:
    """The days that each split spans, if its requests have times."""
    from rankgym._core.calendars import Calendar, as_moment

    calendar, spans = task.problem.calendar or Calendar("day"), []
    for split, requests in task.requests.items():
        if requests.times is not None:
            ends = (
                calendar.local(as_moment(t)) for t in (requests.times.min(), requests.times.max())
            )
            spans.append(f"{split} " + " to ".join(f"{moment:%Y-%m-%d}" for moment in ends))
    return f"{', '.join(spans)}; timezone {calendar.timezone}" if spans else ""


@click.command("compile")
def compile_ahead() -> None:
    """Compile the solvers now, so that no later run waits for that.

    For an image or a cluster, set NUMBA_CACHE_DIR to a folder that those runs will see too. The
    code is for this kind of processor, unless NUMBA_CPU_NAME=generic is set both now and then.
    """
    from rankgym._core.jit.disk_cache import check_writable
    from rankgym.evaluation.warm_up import warm_up

    folder = check_writable()
    warm_up()
    click.echo(f"The compiled solvers are in {folder}")
