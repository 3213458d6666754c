"""The commands that train, benchmark and report."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rankgym.cli.files import FOLDER, force_option, task_files
from rankgym.cli.task_options import assignments, task_keywords, task_options
from rankgym.recipes import ALGORITHMS

if TYPE_CHECKING:
    from rankgym.outputs import Outputs


@click.command()
@task_options
@click.option("--algo", type=click.Choice(ALGORITHMS), default="ppo")
@click.option("--action", type=click.Choice(["prices", "scores"]), help="[default: prices]")
@click.option("--steps", type=click.IntRange(1), help="[default: by algorithm]")
@click.option("--plain", is_flag=True, help="Train on the raw env, with no learning aids.")
@click.option(
    "--param", "params", multiple=True, metavar="KEY=VALUE", help="An SB3 hyperparameter."
)
@click.option("--seed", type=click.IntRange(0), default=0)
@click.option("--out", "-o", type=FOLDER, help="[default: runs/ALGO]")
@force_option
def train(
    algo: str,
    action: str | None,
    steps: int | None,
    plain: bool,
    params: tuple[str, ...],
    seed: int,
    out: Path | None,
    force: bool,
    **options: Any,
) -> None:
    """Train an RL agent on TASK, and save its best checkpoint on dev."""
    from rankgym import agents

    out = out or Path("runs", algo)
    agent = agents.train(
        algo=algo,
        seed=seed,
        out=out,
        force=force,
        steps=steps,
        action=action,
        plain=plain,
        hyperparameters=assignments(params),
        **task_keywords(options),
    )
    regret = agent.curve["regret"].min()
    click.echo(
        f"Kept step {agent.params['best_at']:,}, with dev regret {regret:.4g}.\n"
        f"Score it with: rankgym evaluate --agent {out}"
    )


@click.command(options_metavar="[OPTIONS] [EXPERIMENT.toml] or")
@task_options
@click.option("--out", "-o", type=FOLDER, help="[default: runs/EXPERIMENT]")
@click.option("--jobs", "-j", type=click.IntRange(1), help="Local processes.  [default: all cores]")
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
@click.option("--report/--no-report", "with_report", default=True)
@force_option
def benchmark(
    out: Path | None,
    jobs: int | None,
    scheduler: str | None,
    with_report: bool,
    force: bool,
    **options: Any,
) -> None:
    """Run an experiment file, or the quick default on TASK. The same command resumes it."""
    from rankgym.benchmark.experiment import default_experiment, is_experiment, read_experiment
    from rankgym.benchmark.runner import run_benchmark
    from rankgym.benchmark.store import Store, episode_rows
    from rankgym.outputs import Outputs, sole_use
    from rankgym.report.files import is_from_a_report, report_files
    from rankgym.tables import write_table

    keywords = task_keywords(options, default={})
    if is_experiment(path := Path(keywords.get("task", ""))):
        if len(keywords) > 1:
            raise ValueError(f"{path} sets its own tasks, so it takes no task options")
        planned, name = read_experiment(path), path.stem
    else:
        planned = default_experiment(keywords)
        name = Path(planned[0].run.task).stem if keywords else "benchmark"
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
                _report([out], out, outputs)
    if failed:
        raise click.ClickException(f"{failed} of {failed + len(finished)} runs failed")


@click.command()
@click.argument("sources", nargs=-1, type=click.Path(path_type=Path))
@click.option("--out", "-o", type=FOLDER, help="[default: the benchmark's folder, or runs/report]")
@force_option
def report(sources: tuple[Path, ...], out: Path | None, force: bool) -> None:
    """Write the HTML report for SOURCES: benchmark folders, or tables from evaluate."""
    from rankgym.outputs import Outputs
    from rankgym.report.files import is_from_a_report

    paths = list(sources) or [Path("runs", "benchmark")]
    out = out or (paths[0] if len(paths) == 1 and paths[0].is_dir() else Path("runs", "report"))
    _report(paths, out, Outputs(paths, force, is_from_a_report))


def _report(sources: list[Path], out: Path, outputs: "Outputs") -> None:
    from rankgym.report.page import write_report
    from rankgym.report.sources import read_results
    from rankgym.tables import as_text

    board = write_report(read_results(sources), out, outputs)
    click.echo(as_text(board[["task", "cost", "policy", "regret", "targets met"]], left=3))
    click.echo(f"\nWrote {out / 'report.html'}")
