"""`lookahead` against the best other controller, on random problems. It takes a few minutes.

    python tests/studies/random_problems.py [FIRST_SEED [COUNT]]

Seeds below 10,000 are for development. The default ones give the figure in docs/lookahead.md.
"""

import sys

import gymnasium as gym
import pandas as pd

import rankgym
from rankgym import controllers
from rankgym.tasks.random_problems import random_problem

OTHERS = [
    "unconstrained",
    "fixed-price",
    "proportional",
    "myopic",
    "stationary",
    "predictive",
    "cost-aware",
]
NEGLIGIBLE = 1e-3  # of the utility that ranking by relevance earns


def regrets(seed):
    keywords = random_problem(seed)
    env = gym.make("RankConstraint-v0", split="test", **keywords)
    task = env.unwrapped.task
    episodes = task.periods("test") if task.temporal else 8
    tables = {
        name: rankgym.evaluate(controllers.make(name, env), env, episodes)
        for name in ["lookahead", *OTHERS]
    }
    utility = tables["unconstrained"]["utility"].abs().mean()
    means = {name: table["regret"].mean() for name, table in tables.items()}
    return {"seed": seed, "kind": keywords["name"], "utility": utility, **means}


def main(first=10_000, count=200):
    table = pd.DataFrame(map(regrets, range(first, first + count))).set_index("seed")
    table["best other"] = best = table[OTHERS].min(axis=1)
    ours = table["lookahead"]
    behind = ours - best > NEGLIGIBLE * table["utility"]
    close, far = ~(behind & (ours > 1.1 * best)), behind & (ours > 2 * best)
    print(table.loc[~close, ["kind", "lookahead", "best other"]].to_string())
    print(f"within 10% of the best other controller, or better: {close.sum()} of {count}")
    print(f"over twice its regret: {far.sum()} of {count}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
