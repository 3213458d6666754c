"""Several policies on the same episodes of one env, and the choice of one to deploy."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from rankgym import __version__, controllers
from rankgym._core.progress import progress
from rankgym.controllers.base import runs_alone
from rankgym.envs.episodes import distinct_episodes, targets_of
from rankgym.envs.single import RankingConstraintEnv
from rankgym.evaluation.playing import roll_out
from rankgym.evaluation.policies import (
    build_held_out,
    build_policy,
    describe,
    settings_of,
    without_dev,
)
from rankgym.evaluation.scoring import dev_scores, replicate_table, seeded_episodes
from rankgym.evaluation.tables import (
    episode_table,
    group_table,
    running_exposure,
    with_empty_periods,
)


@dataclass(frozen=True)
class Comparison:
    policies: dict[str, Any]
    episodes: pd.DataFrame  # a row for each policy and episode
    groups: pd.DataFrame  # a row for each policy and group
    targets: dict[str, float]  # the first episode's
    ends: tuple[int, ...]  # the steps done when each of its periods ends
    gathered: dict[str, pd.DataFrame]  # the first episode, steps by groups
    prices: dict[str, pd.DataFrame]  # likewise, for the policies that have prices


class Choice(NamedTuple):
    name: str
    controller: Any
    dev: dict[str, float]  # as `dev_scores` gives them


def compare(
    found: dict[str, Any],
    env: RankingConstraintEnv,
    settings: dict[str, Any],
    episodes: int,
    seed: int,
) -> Comparison:
    """Build and score what `find_policy` found. Each controller takes the `settings` it knows."""
    task, split = env.task, env.options.split
    drawn = seeded_episodes(
        env, distinct_episodes(task, split, env.options.resample, episodes), seed
    )
    policies, tables, groups, gathered, prices = {}, [], [], {}, {}
    for name, source in progress(found.items(), "scoring", "policy"):
        policies[name] = policy = build_held_out(source, env, seed, _known(source, env, settings))
        played = roll_out(policy, env, drawn, seed, traced=1)
        about = {"task": task.name, "cost": task.cost_label, "policy": name, "seed": seed}
        origin = {"split": split, "data_hash": task.digest, "version": __version__}
        scores = episode_table(task, split, drawn, played).to_dict("series")
        replicates = replicate_table(policy, env, drawn, seed).to_dict("series")
        table = pd.DataFrame(about | describe(policy, env.options) | scores | origin | replicates)
        tables.append(with_empty_periods(task, split, drawn, table))
        groups.append(group_table(task, split, drawn, played))
        groups[-1].insert(0, "policy", name)
        axes = range(1, len(drawn[0].rows) + 1), list(task.problem.names)
        gathered[name] = pd.DataFrame(running_exposure(drawn[0], played[0]), *axes)
        if played[0].prices is not None and not np.isnan(played[0].prices).all():
            prices[name] = pd.DataFrame(played[0].prices, *axes, copy=True)
    targets = dict(zip(task.problem.names, targets_of(task, split, drawn[:1])[0, 0], strict=True))
    by_episode, by_group = (pd.concat(parts, ignore_index=True) for parts in (tables, groups))
    return Comparison(policies, by_episode, by_group, targets, drawn[0].ends, gathered, prices)


def deployable(found: dict[str, Any]) -> dict[str, Any]:
    """The registered controllers that can run without the env."""
    kept = {
        name: source
        for name, source in found.items()
        if name in controllers.REGISTRY and runs_alone(source)
    }
    if not kept:
        raise ValueError("none of these policies is a controller that can be saved")
    return kept


def choose_on_dev(
    found: dict[str, Any],
    comparison: Comparison,
    env: RankingConstraintEnv,
    settings: dict[str, Any],
    seed: int,
) -> Choice:
    """The controller that does best on dev when it has learned from train alone.

    It is returned as it would be made for the test split, whichever split was compared.
    """
    choices, test = [], env.variant(split="test")
    for name, source in progress(deployable(found).items(), "choosing on dev", "policy"):
        controller = comparison.policies[name]
        if env.options.split != "test":
            controller = build_policy(source, test, seed, _known(source, env, settings))
        choices.append(
            Choice(name, controller, dev_scores(without_dev(controller, env, seed), env))
        )
    return max(choices, key=lambda choice: choice.dev["objective"])


def _known(source: Any, env: RankingConstraintEnv, settings: dict[str, Any]) -> dict[str, Any]:
    return {key: settings[key] for key in settings_of(source, env, settings) if key in settings}
