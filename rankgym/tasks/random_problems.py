"""Small random problems of every kind that rankgym accepts, to test and to train policies on."""

from typing import Any

import numpy as np
from scipy.special import expit

from rankgym.datasets.requests import SPLITS
from rankgym.solvers.response import respond
from rankgym.tasks.build import build_task
from rankgym.tasks.constraints import natural_exposure

SCORES = ("chances", "ratings", "binary", "heavy-tailed", "negative", "rounded")
WEIGHTS = ("disjoint", "overlapping", "covering", "real", "negative")
DRIFTS = ("none", "level", "trend")
AIMS = ("slack", "mild", "hard", "unreachable")
_TEST_PERIODS = 4


def random_problem(seed: int) -> dict[str, Any]:
    """The keywords of one problem, for `gym.make("RankConstraint-v0", **keywords)`.

    It has 4 to 40 items, 1 to 12 constraints and 20 to 300 steps. Its `name` lists its kinds of
    scores, weights, drift and targets.

    Args:
        seed: The same seed always gives the same problem.
    """
    rng = np.random.default_rng(seed)
    scores, weights = str(rng.choice(SCORES)), str(rng.choice(WEIGHTS))
    drift = str(rng.choice(DRIFTS, p=[0.6, 0.25, 0.15]))
    aim = str(rng.choice(AIMS, p=[0.1, 0.45, 0.35, 0.1]))
    n_items, horizon = round(log_uniform(rng, 4, 40)), round(log_uniform(rng, 20, 300))
    count = min(int(log_uniform(rng, 1, 13)), n_items // 2)
    keywords: dict[str, Any] = {
        "name": f"{scores} scores, {weights} weights, drift {drift}, {aim} targets",
        "data": _draw_splits(rng, scores, drift, horizon, n_items),
        "horizon": horizon,
        "weights": _draw_weights(rng, weights, count, n_items),
        "cost": log_uniform(rng, 1e-3, 1e4) * rng.lognormal(0, rng.choice([0, 1]), count),
        "cutoff": int(rng.integers(1, n_items)) if rng.random() < 0.4 else None,
        "utility": "ndcg" if scores != "negative" and rng.random() < 0.25 else "dcg",
        "progress": "impact" if rng.random() < 0.2 else "exposure",
    }
    keywords["cost"] = keywords["cost"].clip(1e-3, 1e4)
    return keywords | {"targets": _draw_targets(rng, aim, keywords)}


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    """A number between `low` and `high` whose logarithm the `rng` draws evenly."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _draw_splits(
    rng: np.random.Generator, kind: str, drift: str, horizon: int, n_items: int
) -> dict[str, np.ndarray]:
    """Scores from hidden appeals: each item's quality, a few tastes, a daily cycle and noise."""
    quality = rng.normal(0, rng.uniform(0, 1), n_items)
    tastes = rng.normal(0, rng.uniform(0, 0.6), (2, n_items))
    temporal = drift == "trend" or rng.random() < 0.15
    time = np.arange(horizon)[:, None] / horizon
    swing = rng.uniform(0, 1) if temporal else 0.0
    usual = quality + swing * np.cos(2 * np.pi * (time - rng.random(n_items)))
    change = rng.normal(0, rng.uniform(0.2, 0.8), n_items)
    departure = {"none": 0 * change, "level": change, "trend": 2 * time * change}[drift]
    absent = rng.uniform(0.05, 0.5) if rng.random() < 0.2 else 0.0
    scale = log_uniform(rng, 0.01, 100) if rng.random() < 0.2 else 1.0
    past_periods = round(log_uniform(rng, 1, 8))

    splits = {}
    for split in SPLITS:
        shape = _TEST_PERIODS if split == "test" else past_periods, horizon, n_items
        appeal = usual + rng.normal(size=(*shape[:2], 2)) @ tastes + rng.normal(size=shape)
        scores = scale * _as_scores(kind, appeal + departure if split == "test" else appeal)
        scores[rng.random(shape) < absent] = -np.inf
        splits[split] = scores if temporal else scores.reshape(-1, n_items)
    return splits


def _as_scores(kind: str, appeal: np.ndarray) -> np.ndarray:
    return {
        "chances": expit(appeal - 1),
        "ratings": np.clip(np.round(3.3 + appeal), 1, 5),
        "binary": (appeal > 0.8).astype(float),
        "heavy-tailed": np.exp(1.3 * appeal),
        "negative": appeal - 0.5,
        "rounded": expit(appeal).round(1),
    }[kind]


def _draw_weights(rng: np.random.Generator, kind: str, count: int, n_items: int) -> np.ndarray:
    groups, shuffled = np.arange(count)[:, None], rng.permutation(n_items)
    if kind == "covering":
        return (shuffled % max(count, 2) == groups).astype(float)
    if kind == "disjoint":
        size = rng.integers(1, max(2, n_items // (count + 1) + 1))
        return (shuffled // size == groups).astype(float)
    members = (rng.random((count, n_items)) < rng.uniform(0.1, 0.5)) | (shuffled == groups)
    if kind == "overlapping":
        return members.astype(float)
    weights = members * rng.lognormal(0, 0.8, members.shape)
    if kind == "real":
        return weights
    # A row of negative weights is a cap; a row of both signs weighs some items against others.
    signs = rng.choice([-1, 1], (count, rng.choice([1, n_items])))
    return weights * signs


def _draw_targets(rng: np.random.Generator, aim: str, keywords: dict[str, Any]) -> np.ndarray:
    """Targets some way from the natural exposure towards what other scores would bring."""
    task = build_task(**keywords, targets=0)
    problem, natural = task.problem, natural_exposure(task, "train")
    # One set of prices reaches this for all constraints at once, so they do not conflict.
    prices = task.price_unit * rng.lognormal(1, 1, problem.n_constraints)
    reached = respond(problem.spec, task.lists("train"), prices)[1].mean(axis=0) * problem.horizon
    way = {"slack": (-0.3, 0.1), "mild": (0.1, 0.5), "hard": (0.5, 1), "unreachable": (1, 2.5)}[aim]
    if rng.random() < 0.3:  # As a user sets them: each with no thought for the others.
        return natural + 0.6 * np.abs(natural) * rng.uniform(*way, problem.n_constraints)
    return np.minimum(natural, reached) + np.maximum(reached - natural, 0) * rng.uniform(*way)
