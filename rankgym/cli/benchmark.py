"""The commands that benchmark and report."""

import re
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rankgym.cli.options import (
    FOLDER,
    assignments,
    force_option,
    task_files,
    task_keywords,
    task_options,
)
from rankgym.evaluation.benchmark.suites import SUITES, TRACKS

if TYPE_CHECKING:
    from rankgym._core.files import Outputs
    from rankgym.evaluation.benchmark.experiment import Job


@click.command(options_metavar="[OPTIONS] [EXPERIMENT.toml] or")
@click.option(
    "--suite", type=click.Choice(SUITES), help="Run --policy alone, beside the published runs."
)
@click.option("--policy", "-p", metavar="NAME", help="For --suite: module:factory, or any policy.")
@click.option("--param", "params", multiple=True, metavar="KEY=VALUE", help="The policy's setting.")
@click.option("--only", metavar="TASKS", help="Some of the suite's tasks, such as Shift,Clicks.")
@click.option(
    "--track", type=click.Choice(TRACKS), help="For --suite: what its envs give.  [default: open]"
)
@task_options
@click.option("--out", "-o", type=FOLDER, help="[default: runs/EXPERIMENT]")
@click.option("--jobs", "-j", type=click.IntRange(1), help="Local processes.  [default: all cores]")
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
@click.option("--report/--no-report", "with_report", default=True)
@force_option
def benchmark(
    suite: str | None,
    policy: str | None,
    params: tuple[str, ...],
    only: str | None,
    track: str | None,
    out: Path | None,
    jobs: int | None,
    scheduler: str | None,
    with_report: bool,
    force: bool,
    **options: Any,
) -> None:
    """Run a suite, an experiment file, or the quick default on TASK. The same command resumes."""
    from rankgym._core.files import Outputs, sole_use
    from rankgym.evaluation.benchmark.published import check_planned
    from rankgym.evaluation.benchmark.runner import run_benchmark
    from rankgym.evaluation.benchmark.store import Store, episode_rows
    from rankgym.evaluation.report.files import is_from_a_report, report_files
    from rankgym.evaluation.table_files import write_table

    keywords = task_keywords(options, default={})
    if suite or policy or params or only or track:
        planned, name, published = _plan_entry(suite, policy, params, only, track, keywords)
    else:
        planned, name, published = _plan_experiment(keywords)
    if published and with_report:
        check_planned(asdict(job.run) for job in planned)
    out = out or Path("runs", name)
    store = Store(out)
    reported = report_files(out, [job.run.task for job in planned]) if with_report else []
    tasks = {job.run.task: job.keywords for job in planned}
    inputs = [file for task in tasks.values() for file in task_files(task)]
    outputs = Outputs(
        inputs,
        force,
        lambda file: store.wrote(file) or (file in reported and is_from_a_report(file)),
    )
    outputs.check(store.index, store.table, *reported)
    with sole_use(out):
        failed = run_benchmark(planned, store, jobs, scheduler)
        finished, _ = store.results()
        if finished:
            with outputs.replacing(store.table) as draft:
                write_table(episode_rows(finished), draft)
            click.echo(f"Wrote {store.table}")
            if with_report:
                _report([out], published, out, outputs)
    if failed:
        raise click.ClickException(f"{failed} of {failed + len(finished)} runs failed")


def _plan_entry(
    suite: str | None,
    policy: str | None,
    params: tuple[str, ...],
    only: str | None,
    track: str | None,
    keywords: dict[str, Any],
) -> tuple[list["Job"], str, bool]:
    """The jobs, their folder's name, and whether the published runs stand beside them."""
    from rankgym.evaluation.benchmark.experiment import suite_experiment

    if not (suite and policy):
        raise ValueError(
            "--suite and --policy go together, and --param, --only and --track need both"
        )
    if keywords:
        raise ValueError("a suite's tasks are fixed, so it takes no task options; see --only")
    entry = assignments(params) | {"policy": policy} | ({"track": track} if track else {})
    tasks = [name.strip() for name in only.split(",")] if only else None
    name = re.sub(r"[^\w.]+", "-", f"{suite} {entry.get('name', policy)}")
    return suite_experiment(suite, entry, tasks), name, True


def _plan_experiment(keywords: dict[str, Any]) -> tuple[list["Job"], str, bool]:
    """As `_plan_entry`, for an experiment file or the quick default."""
    from rankgym.evaluation.benchmark.experiment import (
        default_experiment,
        is_experiment,
        read_experiment,
    )
    from rankgym.tasks.settings import read_toml

    if is_experiment(path := Path(keywords.get("task", ""))):
        if len(keywords) > 1:
            raise ValueError(f"{path} sets its own tasks, so it takes no task options")
        return read_experiment(path), path.stem, "suite" in read_toml(path)
    planned = default_experiment(keywords)
    return planned, Path(planned[0].run.task).stem if keywords else "benchmark", False


@click.command()
@click.argument("sources", nargs=-1, type=click.Path(path_type=Path))
@click.option(
    "--published",
    is_flag=True,
    help="Add the published runs on the same tasks; alone, all of them.",
)
@click.option("--out", "-o", type=FOLDER, help="[default: the benchmark's folder, or runs/report]")
@force_option
def report(sources: tuple[Path, ...], published: bool, out: Path | None, force: bool) -> None:
    """Write the HTML report for SOURCES: benchmark folders, or tables from evaluate."""
    from rankgym._core.files import Outputs
    from rankgym.evaluation.report.files import is_from_a_report

    paths = list(sources) if sources or published else [Path("runs", "benchmark")]
    out = out or (paths[0] if len(paths) == 1 and paths[0].is_dir() else Path("runs", "report"))
    _report(paths, published, out, Outputs(paths, force, is_from_a_report))


def _report(sources: list[Path], published: bool, out: Path, outputs: "Outputs") -> None:
    from rankgym.evaluation.report.breaches import breach_notes
    from rankgym.evaluation.report.leaderboard import readable
    from rankgym.evaluation.report.page import write_report
    from rankgym.evaluation.report.scores import MEANING, readable_scores
    from rankgym.evaluation.report.sources import read_results
    from rankgym.evaluation.table_files import as_text

    board, scores = write_report(read_results(sources, published), out, outputs)
    notes = breach_notes(board)
    if published and sources:  # One's own rows, each under the task's leader.
        board = board[board["is_entrant"] | (board["policy"] == board["leader"])]
    shown = ["task", "cost", "policy", "regret", "of the objective", "targets met"]
    click.echo(as_text(readable(board)[shown], left=3))
    for suite, table in scores.groupby("suite", sort=False):
        click.echo(f"\nScore ({suite}): {MEANING}")
        click.echo(as_text(readable_scores(table), left=2))
    for note in notes:
        click.echo(note)
    click.echo(f"\nWrote {out / 'report.html'}")
