"""`rankgym evaluate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rankgym.cli.data import SPLIT, introduce
from rankgym.cli.options import (
    CONTROLLER,
    FILE,
    PLOT,
    TABLE,
    assignments,
    claim,
    force_option,
    task_files,
    task_keywords,
    task_options,
)

if TYPE_CHECKING:
    import pandas as pd

    from rankgym.envs.single import RankingConstraintEnv

_EPISODES = 20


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
@click.option(
    "--episodes",
    type=click.IntRange(1),
    help=f"At most; none is repeated.  [default: {_EPISODES}, or every calendar period]",
)
@click.option("--seed", type=click.IntRange(0), default=0)
@click.option("--out", "-o", type=FILE, help="Write a row per policy and episode as .csv or .json.")
@click.option("--groups-out", type=FILE, help="Write a row per policy and group, likewise.")
@click.option("--plot", type=FILE, help="Draw exposure and prices over the first episode.")
@click.option("--save", type=FILE, help="Save the controller that does best on dev, for live use.")
@force_option
def evaluate(
    names: tuple[str, ...],
    agents: tuple[str, ...],
    params: tuple[str, ...],
    split: str,
    action: str,
    episodes: int | None,
    seed: int,
    out: Path | None,
    groups_out: Path | None,
    plot: Path | None,
    save: Path | None,
    force: bool,
    **options: Any,
) -> None:
    """Score policies against the oracle on TASK: a name or a .toml file.  [default: KuaiRecSim]"""

    from rankgym._core.checks import check_known
    from rankgym.envs.single import RankingConstraintEnv
    from rankgym.evaluation.comparison import choose_on_dev, compare, deployable
    from rankgym.evaluation.finding import find_policy
    from rankgym.evaluation.intervals import share_text
    from rankgym.evaluation.policies import default_policies, settings_of
    from rankgym.evaluation.table_files import write_table
    from rankgym.live.ranker import check_can_go_live

    chosen = [name.strip() for listed in names for name in listed.split(",")]
    found = {name: find_policy(name, Path()) for name in (*chosen, *agents)}
    trained_on = (getattr(policy, "trained_on", None) for policy in found.values())
    keywords = task_keywords(options, default=next(filter(None, trained_on), None))
    inputs = task_files(keywords) + [file for name in found for file in Path(name).glob("*")]
    wanted = (out, TABLE), (groups_out, TABLE), (plot, PLOT), (save, CONTROLLER)
    outputs = claim(inputs, force, *wanted)
    env = RankingConstraintEnv(**keywords, split=split, action=action)
    if not chosen:
        found = {name: find_policy(name, Path()) for name in default_policies(env)} | found
    settings = assignments(params)
    check_known(
        "--param",
        settings,
        {key for each in found.values() for key in settings_of(each, env, settings)},
    )
    if save:
        deployable(found)
        check_can_go_live(env.problem)
    episodes = episodes or (
        env.task.recorded_episodes(split) if env.problem.calendar else _EPISODES
    )

    comparison = compare(found, env, settings, episodes, seed)
    _show(comparison.episodes, env)
    for path, table in ((out, comparison.episodes), (groups_out, comparison.groups)):
        if path:
            with outputs.replacing(path) as draft:
                write_table(table, draft)
    if plot:
        from rankgym.evaluation.report.figures import (
            Course,
            episode_figure,
            policy_styles,
            save_figure,
        )

        styles = policy_styles(comparison.episodes)
        course = Course(comparison.ends, "clicks" if env.problem.clicks else "exposure")
        figure = episode_figure(
            comparison.gathered, comparison.targets, styles, course, comparison.prices
        )
        with outputs.replacing(plot) as draft:
            save_figure(figure, draft)
    if save:
        name, controller, dev = choose_on_dev(found, comparison, env, settings, seed)
        outputs.check(save)  # A live ranker may have saved its period there meanwhile.
        controller.save(save, force)
        met = {"dev": dev["targets_met"]}
        if split == "test":
            met["test"] = comparison.episodes.groupby("policy")["targets_met"].mean()[name]
        shares = ", ".join(f"{share_text(share)} on {where}" for where, share in met.items())
        click.echo(
            f"Saved {name} to {save}: it had the least regret on dev, {dev['regret']:.4g}. "
            f"Its share of targets met: {shares}."
        )


def _show(table: "pd.DataFrame", env: "RankingConstraintEnv") -> None:
    from rankgym.evaluation.intervals import summarise
    from rankgym.evaluation.policies import PRIVILEGED
    from rankgym.evaluation.table_files import as_text

    introduce(env.task)
    split, count = env.options.split, table["contexts"][table["episode"] >= 0].nunique()
    episodes = (
        f"{count} episodes, with 95% intervals" if count > 1 else "1 episode, so no intervals"
    )
    click.echo(
        f"  {split} split, cost {env.task.cost_label}, {env.options.action} actions, {episodes}"
    )
    if split == "train":
        click.echo("  the policies learned from dev, so that train is new to them")
    click.echo(f"\n{as_text(summarise(table))}\n")
    if "oracle_gap" in table:
        gap = table["oracle_gap"].mean()
        click.echo(f"Regret is counted from a bound, up to {gap:.4g} above the optimum on average.")
    for policy in table.loc[table["aids"].str.startswith(PRIVILEGED), "policy"].unique():
        click.echo(f"{policy} is privileged: it is told how the world reacts.")
    for policy, shown in table.groupby("policy", sort=False)["params"].first().items():
        if shown:
            click.echo(f"{policy}: {shown}")
