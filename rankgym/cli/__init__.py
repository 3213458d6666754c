"""The command line. Commands import what they need when they run, so that `--help` is quick."""

import atexit
import gc
import io
import sys

import click

from rankgym import __version__
from rankgym.cli.benchmark import benchmark, report
from rankgym.cli.data import compile_ahead, fetch, inspect, tasks
from rankgym.cli.evaluate import evaluate
from rankgym.cli.learning import collect, pretrain, train


@click.group(
    commands=[
        evaluate,
        train,
        collect,
        pretrain,
        benchmark,
        report,
        inspect,
        tasks,
        fetch,
        compile_ahead,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
@click.version_option(__version__)
def rankgym() -> None:
    """The Gymnasium benchmark for ranking under long-term constraints."""


def main() -> None:
    # numba and pandas load so many objects that collecting among them is a tenth of a short run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    run(sys.argv[1:])


def run(arguments: list[str]) -> None:
    """Run a command. Bad input ends in one line that names the cause."""
    try:
        sys.exit(rankgym.main(arguments, "rankgym", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message())
    except click.Abort as abort:
        if isinstance(abort.__cause__, EOFError):  # click takes any for the end of a prompt.
            _fail(f"a file ended too soon: {abort.__cause__}", 1)
        _fail("interrupted", 130)
    except click.ClickException as error:
        _fail(error.format_message(), error.exit_code)
    except (ValueError, OSError, ImportError, ArithmeticError) as error:
        _fail(str(error), 1)


def _fail(message: str, status: int) -> None:
    click.echo(f"rankgym: error: {' '.join(message.split())}", err=True)
    sys.exit(status)
