"""Small request logs, and their optimum as one LP that is built from the table alone."""

import gymnasium as gym
import numpy as np
import pandas as pd
from scipy import sparse
from scipy.optimize import linprog

import rankgym  # noqa: F401


def random_log(seed=0, days=10, requests=(3, 25), sellers=4, start="2024-03-01", tied=False):
    """Days of unequal length, lists of 2 to 7 candidates, and products with several sellers."""
    rng, rows = np.random.default_rng(seed), []
    for day in range(days):
        for second in np.sort(rng.choice(86_400, rng.integers(*requests), replace=False)):
            time = pd.Timestamp(start, tz="UTC") + pd.Timedelta(days=day, seconds=int(second))
            for item in rng.choice(40, rng.integers(2, 8), replace=False):
                seller = (item + rng.integers(2)) % sellers
                score = rng.random() * (0.7 if seller < 2 else 1)
                score = round(4 * score) / 4 if tied else score
                rows.append((f"r{day}-{second}", time, f"sku{item}", f"s{seller}", score))
    return pd.DataFrame(rows, columns=["request_id", "time", "item_id", "seller_id", "score"])


def log_keywords(log=None, **changes):
    given = {"groups": "seller_id", "period": "day", "cutoff": 3, "split": "test"} | changes
    if not {"targets", "boost", "share"} & set(given):
        given |= {"targets": {"s0": 6}, "share": {"s1": 0.3}}
    return {"data": random_log() if log is None else log} | given


def log_env(log=None, **changes):
    return gym.make("RankConstraint-v0", **log_keywords(log, **changes))


def day_of(log, start):
    return log[(log["time"] >= start) & (log["time"] < start + pd.DateOffset(days=1))]


def day_optimum(day, views, amounts, shares, cost):
    """The best objective of one day's rows. `views` are the exposure weights down to the cutoff."""
    names, gains, gathered, at_most_one, filled = [*amounts, *shares], [], [], [], []
    supply = 0.0
    for _, request in day.groupby("request_id"):
        count = len(request)
        shown = min(count, len(views))
        supply += sum(views[:shown])
        gains.append(np.outer(request["score"], 1 / np.log2(np.arange(shown) + 2)).ravel())
        gathered.append([np.outer(request["seller_id"] == n, views[:shown]).ravel() for n in names])
        at_most_one.append(np.kron(np.eye(count), np.ones(shown)))
        filled.append(np.kron(np.ones(count), np.eye(shown)))
    targets = np.array([*amounts.values(), *(supply * share for share in shares.values())])
    slacks = np.zeros((0, len(names)))
    at_most_one, filled = (sparse.block_diag([*rows, slacks]) for rows in (at_most_one, filled))
    result = linprog(
        np.concatenate([-np.concatenate(gains), np.full(len(names), cost)]),
        A_ub=sparse.vstack([at_most_one, -np.hstack([*gathered, np.eye(len(names))])]),
        b_ub=np.concatenate([np.ones(at_most_one.shape[0]), -targets]),
        A_eq=filled,
        b_eq=np.ones(filled.shape[0]),
    )
    assert result.success
    return -result.fun


def replay(ranker, day):
    """Rank a day's requests live. Returns the utility, and what each seller was shown in places."""
    utility, places = 0.0, []
    for _, request in day.groupby("request_id", sort=False):
        scores, sellers = (
            dict(zip(request["item_id"], request[column], strict=True))
            for column in ("score", "seller_id")
        )
        shown = ranker.rank(scores, groups=sellers, time=request["time"].iloc[0])
        utility += sum(scores[item] / np.log2(place + 2) for place, item in enumerate(shown))
        places += [(sellers[item], place + 1) for place, item in enumerate(shown)]
    return utility, pd.DataFrame(places, columns=["seller", "position"])
