"""Whatever a user's Python does ends in a clear error, and leaves the task as it was."""

import contextlib
import copy
import pickle
import tracemalloc
from dataclasses import replace

import gymnasium as gym
import joblib
import numpy as np
import pytest
from helpers import ONLINE, small_env, splits
from logs import log_env

import rankgym
from rankgym import controllers
from rankgym.controllers import Lottery, Prices, Ranked

ENVS = {
    "matrix": lambda: small_env(truth=splits(seed=1), progress="clicks"),
    "log": lambda: log_env(),
}


def own(decide=None, learn=None):
    methods = {"decide": lambda self, situation, memory: decide(situation)}
    return type("Own", (controllers.Controller,), methods | ({"learn": learn} if learn else {}))


def arrays_in(value, depth=5):
    """Every array that public names lead to."""
    if isinstance(value, np.ndarray):
        yield value
    elif isinstance(value, dict | list | tuple) and depth:
        for part in value.values() if isinstance(value, dict) else value:
            yield from arrays_in(part, depth - 1)
    elif type(value).__module__.startswith(("rankgym", "scipy.sparse")) and depth:
        is_sparse = hasattr(value, "indptr")
        for name in ("data", "indices", "indptr") if is_sparse else dir(value):
            if not name.startswith("_"):
                yield from arrays_in(getattr(value, name), depth - 1)


def scribble_on(value):
    count = 0
    for count, array in enumerate(arrays_in(value), 1):  # noqa: B007
        with contextlib.suppress(ValueError):
            array.setflags(write=True)
        with contextlib.suppress(ValueError):
            array[...] = 77
    return count


def results(env):
    return [rankgym.evaluate(controllers.make(n, env), env, 2) for n in ("lookahead", "oracle")]


@pytest.mark.parametrize("copied", [False, True])
@pytest.mark.parametrize("kind", ENVS)
def test_no_array_that_a_controller_can_reach_changes_the_task(kind, copied):
    def decide(situation):
        assert scribble_on(situation) >= 18
        return Prices(np.zeros(situation.cost.shape))

    def learn(self, task):
        assert scribble_on(task) > 20
        return {}

    env = copy.deepcopy(ENVS[kind]()) if copied else ENVS[kind]()
    policy = own(decide, learn)(env)
    rankgym.evaluate(policy, env, 1)
    policy.predict(env.reset(seed=0)[0])
    rankgym.LiveRanker(policy).rank({"0": 1.0})
    scribble_on([env.unwrapped.problem, env.unwrapped.contexts("test")])
    assert all(a.equals(b) for a, b in zip(results(env), results(ENVS[kind]()), strict=True))


def test_a_field_is_changed_in_place_or_in_a_copy_and_never_assigned():
    def assign(situation):
        situation.relevance = -situation.relevance

    def in_place(situation):
        situation.relevance[...] *= -1
        return Prices(0 * situation.cost)

    env = small_env()
    with pytest.raises(AttributeError, match="_replace"):
        rankgym.evaluate(own(assign)(env), env, 1)
    plain = controllers.make("proportional", env, gain=0)
    memory = plain.blank_memory()[None].copy()
    copied = own(lambda s: plain.decide(s._replace(relevance=-s.relevance), memory))
    for cls in (own(in_place), copied):
        observation, _ = env.reset(seed=0)
        assert list(np.argsort(-cls(env).predict(observation)[0])) == list(
            observation[:6].argsort()
        )


@pytest.mark.parametrize("name", ONLINE[2:])
@pytest.mark.parametrize(
    "change",
    [
        lambda s: {"groups": s.groups + 5},
        lambda s: {"groups": s.groups - 5},
        lambda s: {"weights": s.weights[:2]},
        lambda s: {"relevance": np.tile(s.relevance, 9)},
        lambda s: {"targets": s.targets[:1]},
        lambda s: {"hour": 99},
        lambda s: {"elapsed": np.nan},
        lambda s: {"step": -1},
    ],
)
def test_a_situation_or_a_memory_that_does_not_fit_is_refused(name, change):
    env = log_env()
    settings = {"lr": 0.1, "optimizer": "sgd", "momentum": 0, "gain": 1, "forecasts": 2}
    known = controllers.REGISTRY[name].defaults
    policy = controllers.make(name, env, **{k: v for k, v in settings.items() if k in known})
    situation = env.unwrapped.problem.unpack(env.reset(seed=0)[0])
    memory = policy.blank_memory()[None].copy()
    policy.decide(situation, memory)
    with pytest.raises(ValueError, match="situation"):
        policy.decide(situation._replace(**change(situation)), memory)
    with pytest.raises(ValueError, match="memory"):
        policy.decide(situation, np.zeros((1, memory.size + 1)))


def test_another_tasks_situation_is_refused():
    many, one = (
        log_env(targets=dict.fromkeys(names, 1)) for names in (["s0", "s1", "s2", "s3"], ["s0"])
    )
    situation, problem = many.unwrapped.problem.unpack(many.reset(seed=0)[0]), one.unwrapped.problem
    with pytest.raises(ValueError, match="another task"):
        problem.measure(situation, np.arange(7))
    with pytest.raises(ValueError, match="another task"):
        problem.best_ranking(situation, [1.0])


@pytest.mark.parametrize(
    "change",
    [
        {"cost": np.ones(1)},
        {"weights": np.ones((9, 6))},
        {"exposure_weights": np.ones(2)},
        {"horizon": 0},
    ],
)
def test_a_problem_whose_parts_do_not_fit_is_refused(change):
    with pytest.raises(ValueError, match=next(iter(change))):
        replace(small_env().unwrapped.problem, **change)


ORDER = np.arange(6)[None]


@pytest.mark.parametrize("action", ["scores", "ranking", "matrix", "prices"])
@pytest.mark.parametrize(
    "decision",
    [
        None,
        "best",
        ORDER[0],
        ORDER - 6,
        ORDER + 0.5,
        ORDER + 1,
        ORDER * np.nan,
        [[0, 1], [2]],
        Ranked(ORDER, np.zeros(5)),
        Prices(0.5),
        Prices(np.zeros(2)),
        Prices([["a", "b"]]),
        Lottery(ORDER[None], np.full((1, 1), 3.0)),
        Lottery(np.stack([ORDER, ORDER], 1), [[1.5, -0.5]]),
        Lottery(np.stack([ORDER, 0 * ORDER], 1), [[0.5, 0.5]]),
        Lottery(ORDER, np.ones(1)),
    ],
)
def test_a_malformed_decision_is_named_in_every_form(decision, action):
    env = small_env(action=action)
    policy = own(lambda _: decision)(env)
    for call in (
        lambda: policy.predict(env.reset(seed=0)[0]),
        lambda: rankgym.evaluate(policy, env, 1),
        lambda: rankgym.LiveRanker(policy).rank(np.ones(6)),
    ):
        with pytest.raises(ValueError, match="decide returned"):
            call()


@pytest.mark.parametrize(
    "decision",
    [
        ORDER.tolist(),
        ORDER.astype(np.uint8),
        Ranked(ORDER.astype(float), [[0, 1]]),
        Lottery([[[9] * 6, list(range(6))]], [[0, 1]]),
    ],
)
@pytest.mark.parametrize("action", ["scores", "matrix"])
def test_a_right_decision_may_be_of_any_type(decision, action):
    env = small_env(action=action)
    observation, _ = env.reset(seed=0)
    reward = env.step(own(lambda _: decision)(env).predict(observation)[0])[1]
    assert reward == pytest.approx(observation[:6] @ (1 / np.log2(np.arange(6) + 2)))


@pytest.mark.parametrize("kind", ENVS)
def test_joblibs_read_only_maps_change_nothing(kind):
    def work(env, envs, policy, ranker):
        actions = np.ones(envs.action_space.shape, np.float32)
        rewards = envs.step(actions)[1].tolist(), env.step(actions[0])[1]
        return rewards, rankgym.evaluate(policy, env, 2).to_dict(), list(ranker.rank({"0": 1.0}))

    env = ENVS[kind]()
    envs = rankgym.RankingConstraintVectorEnv(3, task=env.unwrapped.task)
    policy = controllers.make("lookahead", env)
    envs.reset(seed=0), policy.predict(env.reset(seed=0)[0])
    arguments = env, envs, policy, rankgym.LiveRanker(policy)
    (mapped,) = joblib.Parallel(2, max_nbytes=0)([joblib.delayed(work)(*arguments)])
    assert mapped == work(*pickle.loads(pickle.dumps(arguments))) == work(*arguments)


HUGE = np.broadcast_to(0.5, (3, 11_000_000))


@pytest.mark.parametrize(
    "keywords",
    [
        {"task": "KuaiRecSim", "horizon": 100, "season": 100_000},
        {"task": "KuaiRecSim", "season": 100_000},
        {"task": "KuaiRecSim", "users": 200_000_000, "n_items": 1},
        {"task": "Retention", "season": 100_000},
        {"task": "Shift", "n_items": 10**10},
        {"task": "Seasonal", "horizon": 10**10},
        {"task": "Marketplace", "n_items": 10**10},
        {"task": "Marketplace", "n_items": 20_000, "n_providers": 20_000},
        {"data": HUGE, "groups": [[0]], "boost": 1},
        {"data": dict.fromkeys(splits(), np.broadcast_to(0.5, (10**4, 10**4))), "groups": [[0]]},
        {"data": splits(), "weights": np.broadcast_to(1.0, (10**8, 6)), "targets": 1},
    ],
)
def test_input_past_a_limit_is_refused_before_it_is_allocated(keywords):
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="limit"):
            gym.make("RankConstraint-v0", **keywords)
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()


def test_a_live_ranker_refuses_impact_that_it_cannot_see():
    env = small_env(truth=splits(seed=1), progress="impact")
    policy = controllers.make("myopic", env)
    policy.save("ranker.npz")
    for call in (lambda: rankgym.LiveRanker(policy), lambda: rankgym.load_controller("ranker.npz")):
        with pytest.raises(ValueError, match="true relevance"):
            call()


def test_a_write_that_ignores_the_read_only_flag_changes_no_task():
    def decide(situation):
        np.add.at(situation.weights, (0, 1, 0), 1.0)
        return Prices(np.zeros(situation.cost.shape))

    def learn(self, task):
        np.add.at(task.requests.pop("train").scores, 0, 1.0)
        return {}

    env = small_env()
    rankgym.evaluate(own(decide, learn)(env), env, 1)
    assert all(a.equals(b) for a, b in zip(results(env), results(small_env()), strict=True))
