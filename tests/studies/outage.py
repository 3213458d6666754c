"""What `reserve` keeps through an evening's outage, and what it costs on a normal day.

python tests/studies/outage.py
"""

from dataclasses import replace

import gymnasium as gym
import numpy as np
import pandas as pd

import rankgym
from rankgym import controllers

DAYS = 100


def without_hours(env, first, last):
    """The same test days, in which no request comes in these hours."""
    task = env.unwrapped.task
    test = task.requests["test"]
    hours = pd.DatetimeIndex(test.times).hour
    kept = np.flatnonzero((hours < first) | (hours > last))
    test = replace(test.take(kept), periods=np.searchsorted(kept, test.periods))
    task = replace(task, requests=task.requests | {"test": test})
    return rankgym.RankingConstraintEnv(task=task, split="test")


def main():
    normal = gym.make("RankConstraint-Traffic-v0", split="test")
    outage = without_hours(normal, 17, 22)
    best = rankgym.evaluate(controllers.make("oracle", normal), normal, DAYS)["utility"].mean()
    for reserve in (0, 0.3, 0.4, 0.45):
        policy = controllers.make("lookahead", normal, reserve=reserve)
        kept = rankgym.evaluate(policy, outage, DAYS)["targets_met"].mean()
        given_up = 1 - rankgym.evaluate(policy, normal, DAYS)["utility"].mean() / best
        print(f"reserve {reserve}: {kept:.0%} kept, {given_up:.1%} of utility given up")


if __name__ == "__main__":
    main()
