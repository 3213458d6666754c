import itertools

import gymnasium as gym
import numpy as np
import pytest
import truth
from helpers import small_env, splits

import rankgym
from rankgym import controllers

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
