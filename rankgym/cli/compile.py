"""`rankgym compile`."""

import click


@click.command("compile")
def compile_ahead() -> None:
    """Compile the solvers now, so that no later run waits for that.

    For an image or a cluster, set NUMBA_CACHE_DIR to a folder that those runs will see too. The
    code is for this kind of processor, unless NUMBA_CPU_NAME=generic is set both now and then.
    """
    from rankgym.evaluation.rehearsal import rehearse
    from rankgym.kernel_cache import check_writable

    folder = check_writable()
    rehearse()
    click.echo(f"The compiled solvers are in {folder}")
