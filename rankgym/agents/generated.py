"""The generated problems that `pretrained` learns on. None of them is a named task."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from rankgym.datasets.requests import SPLITS
from rankgym.tasks.build import build_task
from rankgym.tasks.random_problems import log_uniform, random_problem
from rankgym.tasks.task import Task

_FIRST_SEED = 1_000_000  # Far from the problems that controllers are tested on.
# Any run of problems has about these shares of the kinds.
_KINDS = ["any", "log", "allocation", "any", "clicks", "market", "any", "season", "cycles"]
_KINDS += ["allocation", "churn", "any", "log", "fatigue", "season", "cycles", "clicks"]


def generated_task(index: int) -> Task:
    """The same `index` always gives the same task."""
    seed, kind = _FIRST_SEED + index, _KINDS[index % len(_KINDS)]
    rng = np.random.default_rng([seed, 1])
    makers = {"log": _random_log, "allocation": _allocation, "market": _market}
    if kind == "any":
        keywords = random_problem(seed)
    else:
        keywords = makers[kind](rng) if kind in makers else _catalogue(rng, kind)
    task = build_task(**keywords | {"name": kind})
    if kind == "any" and rng.random() < 0.3:
        return task
    # Mostly, the targets are meant to be met.
    return task.with_cost(task.price_unit * log_uniform(rng, 10, 300))


def _allocation(rng: np.random.Generator) -> dict[str, Any]:
    """One slot, and up to dozens of advertisers, each of whom can use only some of the requests."""
    m, horizon = round(log_uniform(rng, 5, 60)), round(log_uniform(rng, 150, 900))
    eligible = np.clip(rng.lognormal(np.log(rng.uniform(1.5, 6) / m), 0.6, m), 0.02, 0.9)
    level, spread, drift = rng.normal(0, 0.4, m), rng.uniform(0.2, 0.9), rng.choice([0, 0.1, 0.2])
    data = {}
    for split in SPLITS:
        shape = 4 * horizon, m
        scores = np.exp(level + rng.normal(0, drift, m) + rng.normal(0, spread, shape))
        data[split] = np.where(rng.random(shape) < eligible, scores, -np.inf)
    even = (data["train"] > -np.inf) / np.maximum(
        (data["train"] > -np.inf).sum(1, keepdims=True), 1
    )
    targets = horizon * even.mean(axis=0) * rng.uniform(0.5, 0.95) * rng.uniform(0.7, 1.1, m)
    return {"data": data, "weights": np.eye(m), "targets": targets, "horizon": horizon, "cutoff": 1}


def _market(rng: np.random.Generator) -> dict[str, Any]:
    """Dozens of sellers with many items each, and long periods."""
    m, each, horizon = rng.integers(10, 36), rng.integers(2, 9), round(log_uniform(rng, 400, 1600))
    seller = np.arange(m).repeat(each)
    quality = rng.normal(0, 0.4, m)[seller] + rng.normal(-1, 0.4, len(seller))
    shape = 3, 2 * horizon
    tastes = rng.normal(0, 0.4, (*shape, m))[..., seller] + rng.normal(
        0, 0.6, (*shape, len(seller))
    )
    keywords = {"data": dict(zip(SPLITS, expit(quality + tastes), strict=True)), "horizon": horizon}
    keywords |= {"weights": seller == np.arange(m)[:, None], "cutoff": int(rng.integers(3, 16))}
    return keywords | {"share": rng.uniform(0.35, 0.8) / m}


def _catalogue(rng: np.random.Generator, kind: str) -> dict[str, Any]:
    """A few groups whose appeal differs by period: with cycles, or with feedback of this `kind`."""
    m, each = rng.integers(2, 6) if kind == "season" else rng.integers(1, 4), rng.integers(1, 6)
    n, season = m * each + rng.integers(8, 24), int(rng.integers(3, 8)) if kind == "season" else 1
    horizon = round(log_uniform(rng, 30, 100) if kind == "season" else log_uniform(rng, 50, 500))
    group = np.minimum(np.arange(n) // each, m)  # The last is no group.
    quality = rng.normal(-0.6, 0.4, n) - rng.uniform(0.1, 0.8) * (group < m)
    shape = 3, 24, season * horizon
    logits = quality + rng.normal(0, rng.uniform(0.3, 0.8), (*shape, n))
    logits += rng.normal(0, rng.uniform(0.05, 0.5), (3, 24, 1, m + 1))[..., group]
    keywords: dict[str, Any] = {"groups": [np.flatnonzero(group == j).tolist() for j in range(m)]}
    keywords |= {"cutoff": int(rng.integers(3, n if kind == "cycles" else 11))}
    keywords |= {"share": np.minimum(each / n * rng.uniform(0.5, 1.1, m), 0.7 / m)}

    def by_split(logits: np.ndarray) -> dict[str, np.ndarray]:
        return dict(zip(SPLITS, expit(logits).reshape(3, -1, horizon, n), strict=True))

    if kind == "cycles":
        time = rng.integers(1, 5) * np.arange(horizon)[:, None] / horizon
        logits += rng.uniform(0, 0.9) * np.cos(2 * np.pi * (time - rng.random(m + 1)[group]))
        jumps = np.arange(horizon)[:, None] > horizon * rng.random((3, 24, 1, 1))
        logits += jumps * rng.normal(0, rng.choice([0, 0.6]), (3, 24, 1, m + 1))[..., group]
    elif kind == "season":  # Some users want one group above all.
        keen = rng.random((*shape, m + 1)) < rng.uniform(0, 0.25, (3, 24, 1, m + 1))
        logits += rng.uniform(1.5, 3.5) * (keen[..., group] & (group < m))
        keywords |= {"season": season}
    elif kind == "clicks":
        truth = by_split(logits + rng.normal(0, rng.uniform(0.2, 1), (3, 24, 1, n)))
        keywords |= {"truth": truth, "progress": "clicks", "share": 0.7 * keywords["share"]}
    elif kind == "churn":
        visit = np.arange(horizon) // (session := int(rng.integers(3, 12)))
        churn = rng.uniform(0, 3, (3, 24, visit[-1] + 1)) * (
            rng.random((3, 24, visit[-1] + 1)) < 0.6
        )
        keywords |= {"session": session, "churn": dict(zip(SPLITS, churn[..., visit], strict=True))}
    else:
        fatigue = log_uniform(rng, 0.2, 2) * rng.lognormal(0, 0.7, n)
        keywords |= {"fatigue": fatigue, "recovery": log_uniform(rng, 0.02, 0.1)}
    return keywords | {"data": by_split(logits)}


def _random_log(rng: np.random.Generator) -> dict[str, Any]:
    """Days of unequal traffic, on which each user may make many requests in a row.

    Such a user's lists may lack a seller altogether, whose exposure then stalls at any price.
    """
    days, sellers, listed = 30, rng.integers(4, 12), rng.integers(8, 25)
    burst, variety = rng.choice([1, 6, 20]), log_uniform(rng, 0.3, 5)
    usual = np.exp(rng.uniform(np.log(40), np.log(300)))
    users = 1 + rng.poisson(usual / burst * rng.lognormal(0, rng.uniform(0.1, 0.5), days))
    peak = rng.uniform(1, 3, 2)
    arrivals = np.repeat(np.arange(days), users) + 0.99 * rng.beta(peak[0], peak[1], users.sum())
    user = np.repeat(np.arange(len(arrivals)), rng.geometric(1 / burst, len(arrivals)))
    seconds = 86_400 * arrivals[user] + rng.uniform(0, 600, len(user))
    mixes = rng.dirichlet(np.full(sellers, variety), len(arrivals)).cumsum(axis=1)[user, None, :-1]
    seller = (rng.random((len(user), listed, 1)) > mixes).sum(axis=2)
    liking = rng.normal(0, 0.3, sellers) + rng.normal(0, 0.5, (len(arrivals), sellers))
    log = {
        "request": np.arange(len(user)).repeat(listed),
        "time": pd.Timestamp("2024-01-01") + pd.to_timedelta(seconds.repeat(listed), "s"),
        "item": np.tile(np.arange(listed), len(user)),
        "seller": seller.ravel(),
        "score": expit(liking[user[:, None], seller] + rng.normal(-1, 0.6, seller.shape)).ravel(),
    }
    keywords = {"data": pd.DataFrame(log), "groups": "seller", "period": "day"}
    keywords |= {"cutoff": int(listed // rng.integers(3, 7) + 1)}
    keywords |= {"exposure": str(rng.choice(["reciprocal", "impressions"]))}
    boost = {str(name): rng.uniform(1.1, 1.7) for name in range(rng.integers(1, sellers // 3 + 1))}
    if rng.random() < 0.4:
        return keywords | {"boost": boost}
    usual_day = build_task(**keywords, boost=boost).problem
    return keywords | {"targets": dict(zip(usual_day.names, usual_day.targets, strict=True))}
