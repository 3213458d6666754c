"""The commands that train, and that record episodes to learn from."""

from pathlib import Path
from typing import Any

import click

from rankgym.cli.options import (
    CONTROLLER,
    FILE,
    FOLDER,
    assignments,
    claim,
    force_option,
    task_keywords,
    task_options,
)
from rankgym.recipes import ALGORITHMS


@click.command()
@task_options
@click.option("--algo", type=click.Choice(ALGORITHMS), default="ppo")
@click.option("--action", type=click.Choice(["prices", "scores"]), help="[default: prices]")
@click.option("--steps", type=click.IntRange(1), help="[default: by algorithm]")
@click.option("--plain", is_flag=True, help="Train the model-free network, as --algo es does.")
@click.option("--param", "params", multiple=True, metavar="KEY=VALUE", help="A hyperparameter.")
@click.option("--seed", type=click.IntRange(0), default=0)
@click.option("--device", default="cpu", help="For Stable-Baselines3, such as cuda.")
@click.option("--out", "-o", type=FOLDER, help="[default: runs/ALGO]")
@force_option
def train(
    algo: str,
    action: str | None,
    steps: int | None,
    plain: bool,
    params: tuple[str, ...],
    seed: int,
    device: str,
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
        device=device,
        hyperparameters=assignments(params),
        **task_keywords(options),
    )
    regret = agent.curve["regret"].min()
    click.echo(
        f"Kept step {agent.params['best_at']:,}, with dev regret {regret:.4g}.\n"
        f"Score it with: rankgym evaluate --agent {out}"
    )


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
    from rankgym.evaluation.collecting import collect_dataset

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
@click.option("--problems", type=click.IntRange(1), default=68)
@click.option("--samples", type=click.IntRange(1), default=6_000_000)
@click.option("--generations", type=click.IntRange(0), default=2_400)
@click.option("--seed", type=click.IntRange(0), default=0)
@force_option
def pretrain(out: Path, force: bool, **settings: int) -> None:
    """Train the network of the controller `pretrained` again, on generated problems."""
    from rankgym._core.checks import require

    require("stable_baselines3", "rl")
    from rankgym._core.files import atomic_write
    from rankgym.agents import pretraining
    from rankgym.controllers.pretrained import write_network

    outputs = claim([], force, (out, CONTROLLER))
    network = pretraining.pretrain(**settings)
    with outputs.replacing(out) as draft, atomic_write(draft) as file:
        write_network(file, *network, settings)
    click.echo(f"Wrote {out}")
