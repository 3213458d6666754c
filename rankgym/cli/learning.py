"""The commands that make data and networks to learn from."""

from pathlib import Path
from typing import Any

import click

from rankgym.cli.files import CONTROLLER, FILE, claim, force_option
from rankgym.cli.task_options import assignments, task_keywords, task_options


@click.command()
@task_options
@click.option("--policy", "-p", default="lookahead", help="A controller, a folder or module:name.")
@click.option("--param", "params", multiple=True, metavar="KEY=VALUE", help="One of its settings.")
@click.option("--split", type=click.Choice(["train", "dev", "test"]), default="train")
@click.option(
    "--action", type=click.Choice(["scores", "ranking", "matrix", "prices"]), default="scores"
)
@click.option(
    "--option", "env_options", multiple=True, metavar="KEY=VALUE", help="Such as pacing=true."
)
@click.option("--episodes", type=click.IntRange(1), default=100)
@click.option("--seed", type=click.IntRange(0), default=0)
@click.option("--id", "dataset_id", help="[default: rankgym/TASK/POLICY-v0]")
@force_option
def collect(
    policy: str,
    params: tuple[str, ...],
    split: str,
    action: str,
    env_options: tuple[str, ...],
    episodes: int,
    seed: int,
    dataset_id: str | None,
    force: bool,
    **options: Any,
) -> None:
    """Write a policy's episodes on TASK as a Minari data set."""
    from rankgym.collecting import collect_dataset

    keywords = (
        task_keywords(options) | {"split": split, "action": action} | assignments(env_options)
    )
    dataset = collect_dataset(
        policy, assignments(params), keywords, episodes, seed, dataset_id, force
    )
    click.echo(
        f"Wrote {dataset.total_episodes:,} episodes of {dataset.total_steps:,} steps in all.\n"
        f"Open them with: minari.load_dataset({dataset.id!r})"
    )


@click.command()
@click.option("--out", "-o", type=FILE, required=True, help="The weights' .npz file.")
@click.option("--problems", type=click.IntRange(1), default=64)
@click.option("--samples", type=click.IntRange(1), default=6_000_000)
@click.option("--seed", type=click.IntRange(0), default=0)
@force_option
def pretrain(out: Path, problems: int, samples: int, seed: int, force: bool) -> None:
    """Train the network of the controller `pretrained` again, on generated problems."""
    from rankgym.extras import require

    require("stable_baselines3", "rl")
    from rankgym.agents import pretraining
    from rankgym.controllers.pretrained import write_layers
    from rankgym.storage import atomic_write

    outputs = claim([], force, (out, CONTROLLER))
    layers = pretraining.pretrain(problems, samples, seed)
    with outputs.replacing(out) as draft, atomic_write(draft) as file:
        write_layers(file, layers)
    click.echo(f"Wrote {out}")
