"""A little of everything, on tiny tasks: a kernel is compiled when it is first called."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from rankgym import controllers
from rankgym._core.progress import progress
from rankgym.controllers.base import runs_alone
from rankgym.envs.options import ACTIONS
from rankgym.envs.single import RankingConstraintEnv
from rankgym.evaluation.inspection import inspect_targets
from rankgym.evaluation.scoring import evaluate
from rankgym.live import LiveRanker

_REQUESTS, _ITEMS = 120, 40


def warm_up() -> None:
    """Step, decide, evaluate and rank live on each kind of task."""
    for keywords in progress(list(_kinds_of_task()), "compiling", "task"):
        env = RankingConstraintEnv(split="test", **keywords)
        inspect_targets(env.task, "test")
        for form in ACTIONS:
            _step(env.variant(action=form, reward="dense", pacing=True, render_mode="ansi"))
        for form in ("prices", "scores"):
            _step(env.variant(action=form, observation="features", reward="regret"))
        for name in controllers.REGISTRY:
            if {"logged": env.problem.listed, "informed": env.problem.reacts}.get(name, True):
                _use(controllers.make(name, env), env)
        if env.problem.clicks:
            _use(controllers.make("myopic", env, correction=True), env)


def _kinds_of_task() -> Iterator[dict[str, Any]]:
    rng = np.random.default_rng(0)
    scores = rng.random((_REQUESTS, _ITEMS))
    plain = {"data": scores, "groups": [[0, 1], [1, 2]], "share": 0.1, "horizon": 6, "cutoff": 3}
    yield {"task": "KuaiRecSim", "horizon": 6}
    yield plain | {"progress": "clicks", "truth": scores**2}
    yield plain | {"season": 2}
    yield plain | {"session": 3, "churn": 1.5}
    yield plain | {"fatigue": 1.0}
    request = np.repeat(np.arange(_REQUESTS), _ITEMS)
    item = np.tile(np.arange(_ITEMS), _REQUESTS) + request % 2
    log = {
        "request": request,
        "item": item,
        "seller": item,
        "score": scores.ravel(),
        "position": np.tile(np.arange(1, _ITEMS + 1), _REQUESTS),
        "time": np.datetime64("2025-01-06", "h") + 2 * request,
    }
    many = {"data": pd.DataFrame(log), "groups": "seller", "period": "day", "cutoff": 3}
    yield many | {"share": 0.01}


def _step(env: RankingConstraintEnv) -> None:
    action = env.action_space.sample()
    for each in (action, action.astype(float)):
        env.reset(options={"cost": 1.0})
        env.step(each)
    env.render()


def _use(policy: Any, env: RankingConstraintEnv) -> None:
    evaluate(policy, env, episodes=1)
    observation, _ = env.reset()
    policy.predict(observation)
    if runs_alone(type(policy)):
        situation = env.problem.unpack(observation)
        ranking = env.problem.best_ranking(situation, situation.cost)
        env.problem.measure(situation, ranking)
        env.problem.best_ranking(situation, situation.cost[None])
        LiveRanker(policy).rank(dict(enumerate(situation.relevance)))
