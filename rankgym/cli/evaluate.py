"""`rankgym evaluate`."""

from pathlib import Path
from typing import Any

import click

from rankgym.cli.data import FILE, SPLIT, check_outputs, introduce
from rankgym.cli.task_options import assignments, task_keywords, task_options


@click.command()
@task_options
@click.option(
    "--policy",
    "--controller",
    "-p",
    "names",
    multiple=True,
    metavar="NAMES",
    help="Controllers, agents' folders or module:name.  [default: every controller]",
)
@click.option("--agent", "agents", multiple=True, metavar="FOLDER", help="Add a saved agent.")
@click.option(
    "--param", "params", multiple=True, metavar="KEY=VALUE", help="Fix a controller's setting."
)
@click.option("--split", type=SPLIT, default="test")
@click.option(
    "--action",
    type=click.Choice(["scores", "ranking", "matrix", "prices"]),
    default="scores",
    help="matrix scores lotteries by their expectation, as the paper does.",
)
@click.option("--episodes", type=click.IntRange(1), default=20, help="At most; none is repeated.")
@click.option("--seed", type=click.IntRange(0), default=0)
@click.option("--out", "-o", type=FILE, help="Write a row per policy and episode as .csv or .json.")
@click.option("--plot", type=FILE, help="Draw exposure and prices over the first episode.")
@click.option("--save", type=FILE, help="Save the controller with the least regret, for live use.")
def evaluate(
    names: tuple[str, ...],
    agents: tuple[str, ...],
    params: tuple[str, ...],
    split: str,
    action: str,
    episodes: int,
    seed: int,
    out: Path | None,
    plot: Path | None,
    save: Path | None,
    **options: Any,
) -> None:
    """Score policies against the oracle on TASK: a name or a .toml file.  [default: KuaiRecSim]"""

    from rankgym.checks import check_known
    from rankgym.envs.single import RankingConstraintEnv
    from rankgym.evaluation.comparison import compare
    from rankgym.evaluation.policies import default_policies, find_policy
    from rankgym.evaluation.summary import summarise
    from rankgym.report.tables import as_text, write_table

    chosen = [name.strip() for listed in names for name in listed.split(",")]
    found = {name: find_policy(name, Path()) for name in (*chosen, *agents)}
    trained_on = (getattr(policy, "trained_on", None) for policy in found.values())
    keywords = task_keywords(options, default=next(filter(None, trained_on), None))
    check_outputs(keywords, table=out, plot=plot, controller=save)
    env = RankingConstraintEnv(**keywords, split=split, action=action)
    if not chosen:
        found = {name: find_policy(name, Path()) for name in default_policies(env)} | found
    settings = assignments(params)
    check_known(
        "--param",
        settings,
        {key for each in found.values() for key in getattr(each, "defaults", ())},
    )

    comparison = compare(found, env, settings, episodes, seed)
    table = comparison.episodes
    introduce(env.task)
    count, cost = table["contexts"].nunique(), table["cost"].iloc[0]
    episodes_text = "1 episode" if count == 1 else f"{count} episodes, with 95% intervals"
    click.echo(f"  {split} split, cost {cost}, {action} actions, {episodes_text}\n")
    click.echo(as_text(summarise(table)) + "\n")
    for policy, shown in table.groupby("policy", sort=False)["params"].first().items():
        if shown:
            click.echo(f"{policy}: {shown}")
    if out:
        write_table(table, out)
    if plot:
        from rankgym.report.figures import episode_figure, policy_styles, save_figure

        targets = dict(zip(env.problem.names, env.problem.targets, strict=True))
        save_figure(
            episode_figure(comparison.gathered, targets, policy_styles(found), comparison.prices),
            plot,
        )
    if save:
        winner = comparison.best_controller()
        comparison.policies[winner].save(save)
        click.echo(f"Saved {winner} to {save}")
