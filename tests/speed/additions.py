"""The model-free agents' path, the worlds that react, and a live ranker's other calls."""

import itertools
from functools import partial

import gymnasium as gym
import numpy as np
import pandas as pd
from marketplace import KEYWORDS, first_requests, small_market
from stepping import SIM, episode_of
from timing import Row, cycling, once, seconds, shaped, stepping

import rankgym


def per_step(name, count, **keywords):
    envs = gym.make_vec(f"RankConstraint-{name}-v0", count, **keywords)
    return seconds(episode_of(envs, 200, partial(envs.reset, seed=0))[0]) / 200 / count


def learning():
    """What a learner calls"""
    from rankgym.agents import train

    plain = per_step("KuaiRecSim", 256)
    for name in ("Churn", "Fatigue"):
        yield Row(f"256 envs of {name}, per step", per_step(name, 256), "KuaiRecSim", plain)
    for name in ("KuaiRecSim", "Retention", "Marketplace"):
        floor, env = per_step(name, 256), gym.make(f"RankConstraint-{name}-v0")
        ours = per_step(name, 256, observation="tokens")
        yield Row(f"256 envs of {name} with tokens, per step", ours, "flat", floor)
        run = partial(train, env, "es", show_progress=False)
        run(steps=1)
        ours = (once(partial(run, steps=500_000)) - once(partial(run, steps=1))) / 500_000
        yield Row(f"`train` by `es` on {name}, per step", ours, "the envs alone", floor)
    for items in (50, 2000):
        envs = [shaped(items, ("large", 5), 200, 10, observation=o) for o in ("tokens", "dict")]
        ours, peer = seconds(*map(stepping, envs))
        yield Row(f"`step` with tokens, {items:,} items", ours, "with a dict", peer)
    score = partial(rankgym.evaluate, lambda seen: seen[..., :50], gym.make(SIM), 100)
    score()  # So that neither pays for the oracle.
    ours, peer = seconds(partial(score, batched=True), score)
    yield Row("`evaluate` of a function, in batches", ours, "one at a time", peer)


def keeping_books():
    """A live ranker's other calls, on SQLite"""
    for sellers in (20, 2000):
        env, log = small_market(20_000, sellers)
        rankgym.controllers.make("stationary", env).save("model.npz")
        load = partial(rankgym.load_controller, "model.npz")
        shared, requests = partial(load, ledger=f"sqlite:///{sellers}.db"), first_requests(log)
        ours, peer = seconds(lambda shared=shared: shared().close(), load)
        yield Row(f"{sellers:,} sellers: loading", ours, "with no ledger", peer)
        with shared() as ranker:
            names = map("new{}".format, itertools.count())
            calls = {
                "`rank` and `correct`": cycling(
                    lambda scores, r=ranker: r.correct(scores, r.rank(scores)), requests
                ),
                "`status`": ranker.status,
                "`set_targets`": partial(ranker.set_targets, share={"1": 0.1 / sellers}),
                "`add_promise`": lambda r=ranker, names=names: r.add_promise(next(names), 1),
            }
            rank = seconds(cycling(ranker.rank, requests))
            for what, call in calls.items():
                yield Row(f"{sellers:,} sellers: {what}", seconds(call), "`rank`", rank)


def warehouses():
    """A log of a million rows as warehouses write it, through `gym.make`"""
    log = small_market(20_000, 200, 5_000)[1].astype({"item_id": str})
    log.to_json("log.jsonl", orient="records", lines=True, date_format="iso")
    log.assign(day=np.datetime_as_string(log["timestamp"].to_numpy(), "D")).to_parquet(
        "parts", partition_cols=["day"]
    )
    peers = {"log.jsonl": partial(pd.read_json, lines=True, engine="pyarrow")}
    for path, read in (peers | {"parts": pd.read_parquet}).items():
        make = partial(gym.make, "RankConstraint-v0", data=path, share=0.001, **KEYWORDS)
        ours, peer = seconds(make, partial(read, path))
        yield Row(path, ours, "pandas, reading it", peer)
