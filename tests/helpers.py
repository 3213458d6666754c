"""Small tasks and plain loops that many tests share."""

import gymnasium as gym
import numpy as np

import rankgym  # noqa: F401

TUNED = ["proportional", "pid", "stationary", "predictive", "cost-aware"]
ONLINE = ["unconstrained", "fixed-price", "myopic", *TUNED, "lookahead", "pretrained"]


def splits(steps=24, items=6, seed=0, unavailable=0.0):
    rng = np.random.default_rng(seed)
    data = {name: rng.random((steps, items)) for name in ("train", "dev", "test")}
    for array in data.values():
        array[rng.random(array.shape) < unavailable] = -np.inf
    return data


def keywords(**changes):
    given = {"data": splits(), "groups": [[1, 2], [2, 3]], "split": "test"} | changes
    return given if {"targets", "share"} & set(given) else {"boost": [1.2, 1.4]} | given


def small_env(**changes):
    return gym.make("RankConstraint-v0", **keywords(**changes))


def case_env(problem, contexts, **options):
    """The env for one of `truth.random_case`'s problems, or None if it is not a valid task."""
    if not problem.weights.any(axis=1).all():
        return None
    return gym.make(
        "RankConstraint-v0",
        data={"train": contexts[::-1], "dev": np.roll(contexts, 1, axis=1), "test": contexts},
        weights=problem.weights,
        targets=problem.targets,
        cost=problem.cost,
        utility_weights=problem.utility_weights,
        exposure_weights=problem.exposure_weights,
        utility="ndcg" if problem.normalised else "dcg",
        progress="impact" if problem.impact else "exposure",
        temporal=True,
        split="test",
        **options,
    )


def play(policy, env, seed=0, deterministic=True):
    """The actions and the return of one episode, through the plain Gymnasium loop."""
    observation, _ = env.reset(seed=seed)
    state, done, actions, total = None, False, [], 0.0
    while not done:
        action, state = policy.predict(observation, state=state, deterministic=deterministic)
        observation, reward, done, _, _ = env.step(action)
        actions.append(action)
        total += reward
    return np.array(actions), total


def random_episode(env, seed=0):
    """Every step's result under seeded random actions."""
    env.reset(seed=seed)
    env.action_space.seed(seed + 1)
    return [env.step(env.action_space.sample()) for _ in range(env.unwrapped.problem.horizon)]
