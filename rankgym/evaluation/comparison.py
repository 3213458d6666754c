"""Several policies on the same episodes of one env."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from rankgym import __version__, controllers
from rankgym.envs.single import RankingConstraintEnv
from rankgym.evaluation.episodes import seeded_episodes
from rankgym.evaluation.playing import roll_out
from rankgym.evaluation.policies import build_policy, describe
from rankgym.evaluation.tables import episode_table, running_exposure
from rankgym.policies.hindsight import Hindsight
from rankgym.world.episodes import distinct_episodes


@dataclass(frozen=True)
class Comparison:
    policies: dict[str, Any]
    episodes: pd.DataFrame  # a row for each policy and episode
    gathered: dict[str, pd.DataFrame]  # the first episode, steps by groups
    prices: dict[str, pd.DataFrame]  # likewise, for the policies that have prices

    def best_controller(self) -> str:
        """The one with the least regret, of those that can run without the env."""
        for name in self.episodes.groupby("policy")["regret"].mean().sort_values().index:
            if name in controllers.REGISTRY and not isinstance(self.policies[name], Hindsight):
                return name
        raise ValueError("none of these policies is a controller that can be saved")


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
    policies, tables, gathered, prices = {}, [], {}, {}
    for name, source in (bar := tqdm(found.items(), unit="policy", leave=False, disable=None)):
        bar.set_description(name)
        own = {key: settings[key] for key in settings if key in getattr(source, "defaults", ())}
        policies[name] = policy = build_policy(source, env, seed, own)
        played = roll_out(policy, env, drawn, seed, traced=1)
        about = {"task": task.name, "cost": task.cost_label, "policy": name, "seed": seed}
        origin = {"split": split, "data_hash": task.digest, "version": __version__}
        scores = episode_table(task, split, drawn, played).to_dict("series")
        tables.append(pd.DataFrame(about | describe(policy, env.options) | scores | origin))
        axes = range(1, len(drawn[0].rows) + 1), list(task.problem.names)
        gathered[name] = pd.DataFrame(running_exposure(drawn[0], played[0]), *axes)
        if played[0].prices is not None and not np.isnan(played[0].prices).all():
            prices[name] = pd.DataFrame(played[0].prices, *axes, copy=True)
    return Comparison(policies, pd.concat(tables, ignore_index=True), gathered, prices)
