"""From a shop's raw log to a live ranker that keeps two sellers' daily promises."""

import tempfile
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd

import rankgym
from rankgym import controllers

SELLERS = np.array(["acme", "bolt", "cora", "dune", "echo"])
APPEAL = np.array([0.8, 0.85, 1.0, 1.0, 1.0])
PROMISES = {"acme": 90, "bolt": 110}  # impressions a day
PAGE_SIZE, COST = 3, 2.0


def simulated_log(days: int = 40, candidates: int = 12) -> pd.DataFrame:
    """About 150 requests a day, with a row for each candidate. Use your own log in its place."""
    rng = np.random.default_rng(0)
    day = np.repeat(np.arange(days), rng.integers(110, 190, days))
    hours = np.sort(24 * day + rng.triangular(0, 19, 24, len(day)))
    times = pd.Timestamp("2025-05-05") + pd.to_timedelta(hours, "h").floor("s")
    items = np.concatenate([rng.choice(2000, candidates, replace=False) for _ in times])
    sellers = items % len(SELLERS)
    columns = {
        "request_id": np.repeat(np.arange(len(times)), candidates),
        "time": times.repeat(candidates),
        "item_id": [f"sku{item}" for item in items],
        "seller": SELLERS[sellers],
        "score": APPEAL[sellers] * rng.random(len(items)),
    }
    return pd.DataFrame(columns)


def main(folder: Path) -> None:
    log = simulated_log()
    log.to_parquet(folder / "log.parquet")

    # Fit a controller on the earlier days, and score it on the last ones.
    env = gym.make(
        "RankConstraint-v0",
        data=folder / "log.parquet",
        groups="seller",
        period="day",
        targets=PROMISES,
        exposure="impressions",
        cutoff=PAGE_SIZE,
        cost=COST,
        split="test",
    )
    for name in ("unconstrained", "lookahead"):
        policy = controllers.make(name, env)
        days = rankgym.evaluate(policy, env)
        print(f"{name}: {days['targets_met'].mean():.0%} of promises kept")
    policy.save(folder / "ranker.npz")

    # The service needs only that file. Here it is fed the last day's requests again.
    ranker = rankgym.load_controller(folder / "ranker.npz")
    last_day = log[log["time"] >= log["time"].max().normalize()]
    utility = 0.0
    for _, request in last_day.groupby("request_id"):
        rows = request.set_index("item_id")
        page = ranker.rank(rows["score"], groups=rows["seller"], time=rows["time"].iloc[0])
        utility += rows["score"][page] @ (1 / np.log2(2 + np.arange(len(page))))
    print(ranker.status()[["exposure", "target"]])
    print(f"last day's utility: {utility:.3f} live, {days['utility'].iloc[-1]:.3f} in evaluate")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
