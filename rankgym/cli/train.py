"""`rankgym train`."""

from pathlib import Path
from typing import Any

import click

from rankgym.cli.files import FOLDER, force_option
from rankgym.cli.task_options import assignments, task_keywords, task_options
from rankgym.recipes import ALGORITHMS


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
