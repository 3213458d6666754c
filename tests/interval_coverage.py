"""How often the 95% intervals hold the truth. `python tests/interval_coverage.py` prints it.

The policies are fixed, and test splits are drawn anew. The truth is a policy's mean on episodes
whose contexts are all fresh.
"""

import numpy as np
import pandas as pd

from rankgym import RankingConstraintEnv, controllers, evaluate
from rankgym.evaluation.intervals import Scores, margin
from rankgym.evaluation.scoring import replicate_table, seeded_episodes

POLICIES = ("unconstrained", "fixed-price", "myopic", "stationary", "lookahead")
COLUMNS = ["objective", "utility", "violation", "regret"]
# The horizon, and the test split's shape before its items.
REGIMES = {
    "horizon 30 of 200 contexts": (30, (200,)),
    "horizon 40 of 40": (40, (40,)),
    "horizon 60 of 20": (60, (20,)),
    "3 periods": (30, (3, 30)),
    "5 periods": (30, (5, 30)),
    "20 periods": (30, (20, 30)),
}


def coverage(horizon, shape, test_sets, names=POLICIES, true_episodes=3000):
    """By policy, the share of `test_sets` in which each interval held; `behind` is paired."""
    rng, temporal = np.random.default_rng(2), len(shape) == 2

    def draw(count):
        level = 0.05 * rng.normal(size=(count, 1, 6)) if temporal else 0
        return rng.random((count, *shape[1:], 6)) + level

    known = {"train": draw(20 if temporal else 300), "dev": draw(10 if temporal else 100)}

    def fresh_env(count):
        data = known | {"test": draw(count)}
        goals = {"groups": [[0, 1], [2]], "boost": 1.3}
        return RankingConstraintEnv(data=data, horizon=horizon, split="test", **goals)

    plenty = fresh_env(true_episodes if temporal else true_episodes * horizon)
    policies = {name: controllers.make(name, plenty) for name in names}
    truth = {n: evaluate(p, plenty, true_episodes)[COLUMNS].mean() for n, p in policies.items()}
    count, rows = shape[0] if temporal else 20, []
    for seed in range(test_sets):
        env, regrets = fresh_env(shape[0]), {}
        for name in reversed(names):
            table = evaluate(policies[name], env, count, seed).assign(seed=0)
            replicates = replicate_table(
                policies[name], env, seeded_episodes(env, count, seed), seed
            )
            scores = {column: Scores.of(table.join(replicates), column) for column in COLUMNS}
            row = {c: abs(s.mean - truth[name][c]) <= margin(s) for c, s in scores.items()}
            regrets[name] = scores["regret"]
            if name != (last := names[-1]):
                behind = regrets[name].mean - regrets[last].mean
                error = behind - (truth[name]["regret"] - truth[last]["regret"])
                row["behind"] = abs(error) <= margin(regrets[name], regrets[last])
            rows.append(row | {"policy": name})
    return pd.DataFrame(rows).set_index("policy").astype(float).groupby("policy").mean()


if __name__ == "__main__":
    for title, regime in REGIMES.items():
        print(title, coverage(*regime, test_sets=200), sep="\n")
