import itertools

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
import truth
from helpers import small_env, splits

import rankgym
from rankgym import controllers
from rankgym.controllers.fixed_price import clearing
from rankgym.tasks.build import build_task
from rankgym.tasks.random_problems import random_problem

PAPERS = ["myopic", "stationary", "predictive", "cost-aware"]


def score(name, env, **params):
    return rankgym.evaluate(controllers.make(name, env, **params), env, episodes=10)


@pytest.mark.parametrize(
    ("task", "data", "most"),
    [
        ("TvAudience", "zf_tv.zip", 0.3),
        ("KuaiRec", "kuairec_excerpt", 0.3),
        ("LastFM", "lastfm_len_top_10.tar.gz", 8),
        ("EarlyLate", None, 0.6),
    ],
)
def test_regret_on_the_papers_tasks(task, data, most, request):
    data = data and request.getfixturevalue("real_data") / data
    env = gym.make(f"RankConstraint-{task}-v0", split="test", data=data)
    assert score("lookahead", env)["regret"].mean() <= most


@pytest.mark.parametrize(
    "constraints",
    [
        {"groups": [[0, 1], [1, 2], [3], [4, 5], [0, 6]], "boost": 1.3},
        {"groups": [[0, 1], [2]], "boost": 1.5, "progress": "impact", "cutoff": 5},
        {
            "groups": None,
            "weights": [[-1] * 3 + [0] * 9, np.linspace(1, 0, 12) ** 3],
            "boost": [0.7, 1.0],
        },
    ],
)
def test_it_meets_the_targets_and_beats_the_papers_controllers(constraints):
    env = small_env(data=splits(steps=300, items=12), horizon=100, cost=100, **constraints)
    table = score("lookahead", env)
    assert table["violation"].max() < 1e-3
    assert table["regret"].mean() < 0.75 * min(score(name, env)["regret"].mean() for name in PAPERS)


@pytest.mark.parametrize(
    "constraints",
    [
        {"weights": [np.arange(50) < 2, -1.0 * (np.arange(50) < 2)], "boost": [1.5, 1.52]},
        {"groups": [range(25), range(25, 50)], "share": [0.6, 0.4]},
    ],
)
def test_constraints_that_leave_each_other_no_room(constraints):
    env = gym.make("RankConstraint-KuaiRecSim-v0", split="test", **constraints)
    assert score("lookahead", env)["regret"].mean() < 0.2 * score("myopic", env)["regret"].mean()


def test_it_corrects_its_forecast_when_the_episode_departs_from_training():
    data = splits(steps=300, items=12)
    data["test"][:, :2] -= 0.4
    env = small_env(data=data, groups=[[0, 1]], boost=1.6)
    corrected, trusting = score("lookahead", env), score("lookahead", env, evidence=1e9)
    assert corrected["violation"].max() < 1e-3
    assert corrected["regret"].mean() < 0.3 * trusting["regret"].mean()


@pytest.mark.parametrize("seed", range(8))
def test_the_last_step_maximises_the_true_objective(seed):
    data = splits(steps=1, items=5, seed=seed)
    env = small_env(data=data, groups=[[seed % 5]], targets=0.3, action="ranking")
    problem = env.unwrapped.problem
    outcomes = (
        truth.outcome(problem, data["test"][0], r) for r in itertools.permutations(range(5))
    )
    best = max(problem.objective(*outcome) for outcome in outcomes)
    assert score("lookahead", env)["objective"][0] == pytest.approx(best)


def regret(name, env, **params):
    return score(name, env, **params)["regret"].mean()


def star_ratings(items, **constraints):
    ratings = np.random.default_rng(0).integers(1, 6, (1000, items))
    return gym.make("RankConstraint-v0", data=ratings, split="test", **constraints)


def test_tied_scores_cost_it_next_to_nothing():
    env = star_ratings(20, groups=np.arange(20).reshape(10, 2).tolist(), share=0.095)
    assert regret("lookahead", env) < 0.002 * regret("unconstrained", env)


def test_fixed_price_shares_out_ties():
    env = star_ratings(40, groups=[[37, 38, 39]], boost=2)
    assert regret("fixed-price", env) < 0.2 * regret("unconstrained", env)


def test_the_clearing_prices_meet_targets_that_no_single_price_meets():
    task = small_env(data=np.ones((300, 3)), groups=[[0], [1], [2]], share=0.33).unwrapped.task
    problem, (turns, exposure) = task.problem, clearing(task)
    rankings = [problem.best_ranking(np.ones(3), prices) for prices in turns]
    gathered = np.mean([truth.outcome(problem, np.ones(3), r)[1] for r in rankings], axis=0)
    assert exposure == pytest.approx(gathered * problem.horizon)
    assert (exposure >= problem.targets).all()


@pytest.mark.parametrize("seed", range(12))
def test_it_holds_on_random_problems(seed):
    env = gym.make("RankConstraint-v0", split="test", **random_problem(seed))
    table = score("lookahead", env)
    others = min(regret(name, env) for name in ("unconstrained", "myopic", "stationary"))
    assert table["regret"].mean() <= 2 * others + 1e-2 * table["utility"].abs().mean()


def test_a_seed_gives_one_problem():
    seeds = (1, 1, 2)
    first, again, other = (build_task(**random_problem(seed)).digest for seed in seeds)
    assert first == again != other


def test_a_larger_margin_keeps_more_in_hand():
    env = small_env(data=splits(steps=300, items=12), horizon=100, groups=[[0, 1]], boost=1.5)
    lean, safe = (score("lookahead", env, margin=margin) for margin in (0.8, 10))
    assert safe["utility"].mean() < lean["utility"].mean()


def test_it_reads_its_goals_from_the_situation():
    data = splits(steps=300, items=12)
    shared = {"data": data, "horizon": 100, "groups": [[0, 1], [2, 3]], "observation": "dict"}
    policy = controllers.make("lookahead", small_env(**shared, targets=[55, 55], cost=1e-3))
    env = small_env(**shared, targets=[75, 99], cost=[100, 0])
    (observation, _), state = env.reset(seed=0), None
    gathered = np.zeros(2)
    for _ in range(100):
        action, state = policy.predict(observation, state)
        ranking = np.argsort(-action)
        gathered += truth.outcome(policy.problem, observation["relevance"], ranking)[1]
        observation, *_ = env.step(action)
    assert 75 - 1e-6 <= gathered[0] < 76
    assert gathered[1] < 55


def test_many_sellers_in_short_lists():
    rng, sellers, requests, listed = np.random.default_rng(0), 100, 4000, 20
    items = np.concatenate([rng.choice(1000, listed, replace=False) for _ in range(requests)])
    scores = rng.random(len(items)) + 0.3 * rng.random(sellers)[items % sellers]
    log = pd.DataFrame({"request": np.arange(len(items)) // listed, "item": items, "score": scores})
    log["seller"] = items % sellers
    env = small_env(data=log, groups="seller", share=0.008, cutoff=5, horizon=800)
    table = score("lookahead", env)
    assert table["targets_met"].mean() > 0.97
    assert table["regret"].mean() < 0.5 * regret("stationary", env)


def test_it_keeps_daily_promises_whatever_the_traffic():
    env = gym.make("RankConstraint-Traffic-v0", split="dev")
    table = score("lookahead", env)
    assert table["targets_met"].mean() > score("oracle", env)["targets_met"].mean() - 0.05
    assert table["regret"].mean() < 0.5 * regret("stationary", env)


@pytest.mark.parametrize(("m", "horizon"), [(64, 20), (65, 20), (110, 20)])
def test_it_leads_however_many_groups_want_the_top(m, horizon):
    rng = np.random.default_rng(1)
    scores, groups = rng.random((100, m)) * rng.random(m), [[item] for item in range(m)]
    env = small_env(data=scores, groups=groups, share=0.5 / m, horizon=horizon)
    ours, plain = (
        rankgym.evaluate(controllers.make(name, env), env, 1)["regret"][0]
        for name in ("lookahead", "proportional")
    )
    assert ours < 0.7 * plain
