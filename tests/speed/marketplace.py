"""Logs with 200 candidates in each request, and many sellers."""

import itertools
import multiprocessing
import os
import time
from functools import partial

import gymnasium as gym
import numpy as np
import pandas as pd
from reading import peak_memory, write_log
from scipy.optimize import linear_sum_assignment
from timing import Row, cycling, once, seconds

import rankgym

KEYWORDS = {"groups": "seller_id", "period": "day", "cutoff": 20, "exposure": "impressions"}
TWO_DAYS = """
import gymnasium, rankgym
env = gymnasium.make("RankConstraint-v0", data="log.parquet", split="test", **{keywords})
rankgym.evaluate(rankgym.controllers.make("lookahead", env), env, episodes=2)"""


def small_market(items, sellers, requests=2_000, **keywords):
    """Ten days. The sellers are promised half of all exposure between them, in equal parts."""
    rng = np.random.default_rng(0)
    shelf, request = items // 200, np.repeat(np.arange(requests), 200)
    # Shelf by shelf, every item is listed if there are requests enough.
    turns = np.argsort(rng.random((requests, 200)), axis=0) % shelf
    item = (turns + shelf * np.arange(200)).ravel()
    seconds_in = np.sort(rng.integers(0, 10 * 86_400, requests))
    logits = rng.normal(-1.5, 0.5, items)[item] + rng.normal(0, 0.6, len(item))
    log = {
        "request_id": request,
        "item_id": pd.Categorical.from_codes(item, [f"sku{n}" for n in range(items)]),
        "seller_id": rng.permutation(items)[item] % sellers,
        "timestamp": np.datetime64("2025-01-06", "s") + seconds_in[request],
        "score": 1 / (1 + np.exp(-logits)),
    }
    log = pd.DataFrame(log)
    keywords = KEYWORDS | {"share": 0.5 / sellers} | keywords
    return gym.make("RankConstraint-v0", data=log, **keywords), log


def short_page():
    for exposure in ("impressions", "reciprocal"):
        env, _ = small_market(20_000, 2_000, exposure=exposure)
        problem, prices = env.unwrapped.problem, env.unwrapped.task.train_plan.prices
        observations = [env.reset(seed=0)[0]]
        observations += [env.step(env.action_space.sample())[0] for _ in range(99)]
        situations = [problem.unpack(observation) for observation in observations]
        matrices = [
            -np.outer(each.relevance, problem.utility_weights[:20])
            - np.outer(prices[each.groups[:, 0]], problem.exposure_weights[:20])
            for each in situations
        ]
        ours = cycling(partial(problem.best_ranking, prices=prices), situations)
        ours, peer = seconds(ours, cycling(linear_sum_assignment, matrices))
        what = f"Best ranking, 200 candidates, cutoff 20, 2,000 sellers, {exposure}"
        yield Row(what, ours, "SciPy's assignment solver", peer, 10)


def first_requests(log):
    first = [rows for _, rows in log[: 200 * 100].groupby("request_id")]
    return [dict(zip(rows.item_id, rows.score.tolist(), strict=True)) for rows in first]


def serving(name, env, log):
    """One live request at a time, at the log's own rate; and the dicts of scores that it ranks."""
    ranker = rankgym.LiveRanker(rankgym.controllers.make(name, env))
    requests = first_requests(log)
    clock = itertools.count(time.time(), 86_400 / env.unwrapped.problem.horizon)
    return cycling(lambda scores: ranker.rank(scores, time=next(clock)), requests), requests


def live():
    market = small_market(1_000, 20, 5_000)
    simple, requests = serving("stationary", *market)
    simple, usual, sort, many_items, many_sellers = seconds(
        simple,
        serving("lookahead", *market)[0],
        cycling(lambda scores: sorted(scores, key=scores.get, reverse=True), requests),
        serving("lookahead", *small_market(1_000_000, 20, 5_000))[0],
        serving("lookahead", *small_market(20_000, 2_000))[0],
    )
    what = "`LiveRanker.rank`, a dict of 200"
    yield Row(f"{what}, stationary", simple, "`sorted`", sort, 1 / 3)
    yield Row(f"{what}, lookahead", usual, "`sorted`", sort, 1 / 3)
    yield Row("The same out of 1,000,000 items", many_items, "1,000 items", usual, 0.9)
    yield Row("The same with 2,000 sellers", many_sellers, "20 sellers", usual, 1 / 3)


def by_the_clock(requests, ledger=None):
    ranker = rankgym.load_controller("model.npz", ledger=ledger)
    return cycling(ranker.rank, requests)


def median_seconds(*functions):
    """Each function's median time per call, over three seconds in which they take turns."""
    times, until = [[] for _ in functions], time.perf_counter() + 3
    while time.perf_counter() < until:
        for own, function in zip(times, functions, strict=True):
            own += [once(function) for _ in range(200)]
    return [np.median(own) for own in times]


def serve_for_three_seconds(requests, ledger, start):
    rank, count = by_the_clock(requests, ledger), 0
    rank()
    time.sleep(start - time.time())
    while time.time() < start + 3:
        count += len(rank()) > 0
    return count


def seconds_per_request(workers, requests, ledger):
    with multiprocessing.get_context("fork").Pool(workers) as pool:
        jobs = [(requests, ledger, time.time() + 1)] * workers
        return 3 / sum(pool.starmap(serve_for_three_seconds, jobs))


def shared():
    """A ledger, at 200 promised sellers"""
    env, log = small_market(20_000, 200)
    rankgym.controllers.make("lookahead", env).save("model.npz")
    requests = first_requests(log)
    ledgers = {"SQLite": "sqlite:///ledger.db"}
    if url := os.environ.get("RANKGYM_SPEED_LEDGER"):  # An empty database.
        ledgers["PostgreSQL"] = url
    for name, url in ledgers.items():
        ours, alone = median_seconds(by_the_clock(requests, url), by_the_clock(requests))
        yield Row(f"The median `rank` with {name}", ours, "with no ledger", alone, 1 / 1.5)
        one, two = np.min(
            [[seconds_per_request(n, requests, url) for n in (1, 2)] for _ in range(2)], 0
        )
        yield Row(f"Two workers on {name}, per request", two, "one worker", one, 1.7)


def large_log():
    write_log("log.parquet", text_ids=False, shuffled=False)
    keywords = KEYWORDS | {"targets": 5}
    loaded, peer = seconds(
        partial(gym.make, "RankConstraint-v0", data="log.parquet", **keywords),
        lambda: pd.read_parquet("log.parquet").sort_values(["timestamp", "request_id"]),
    )
    peer_name = "pandas, reading and sorting"
    yield Row("Loading a log of 10M rows", loaded, peer_name, peer, 1 / 5)
    started = time.perf_counter()
    peak = peak_memory(TWO_DAYS.format(keywords=keywords))
    what = "That, making `lookahead`, and two days against the oracle"
    yield Row(what, time.perf_counter() - started, peer_name, peer, 1 / 150)
    yield Row("Its peak memory", peak, "the limit", 3e9, 1, "B")
