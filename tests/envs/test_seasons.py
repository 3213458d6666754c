import dataclasses
import itertools

import gymnasium as gym
import numpy as np
import pytest
import truth
from gymnasium.utils.env_checker import data_equivalence
from helpers import ONLINE, keywords, play, small_env, splits
from logs import log_env, random_log

import rankgym
from rankgym import controllers


def season_keywords(**changes):
    given = {"groups": [[0], [1, 2]], "targets": [4, 5], "season": 3, "horizon": 8}
    return keywords(**given | {"temporal": True} | changes)


def season_env(**changes):
    return gym.make("RankConstraint-v0", **season_keywords(**changes))


def random_season(seed):
    rng = np.random.default_rng(seed)
    m, periods, steps, n = rng.integers(1, 4), rng.integers(1, 4), rng.integers(2, 5), 5
    scores = rng.random((periods, steps, n)) ** 3 * rng.choice([0.3, 1, 3], (periods, 1, n))
    scores = np.round(scores, 1) if seed % 3 == 0 else scores
    scores[rng.random(scores.shape) < 0.1] = -np.inf
    weights = np.maximum(rng.random((m, n)) < 0.2, np.eye(m, n)) * rng.choice([1, 0.5], (m, n))
    env = small_env(
        data=dict.fromkeys(("train", "dev", "test"), scores),
        groups=None,
        weights=weights,
        targets=steps * rng.choice([0, 0.2, 0.35, 0.6, 3], m),
        season=int(periods),
        cutoff=int(rng.integers(2, 6)),
        progress=rng.choice(["exposure", "impact"]),
        action="matrix",
    )
    return env, scores


def brute_force(problem, periods, present):
    """The most utility over every choice of whom to keep, each period being one LP."""
    if not len(periods):
        return 0.0
    gone = problem.weights[~present].any(axis=0)
    contexts, best = np.where(gone, -np.inf, periods[0]), -np.inf
    for kept in map(np.array, itertools.product(*([False, True][: 1 + p] for p in present))):
        insisting = dataclasses.replace(problem, cost=1e6 * kept)
        utility = truth.lp_value(insisting, contexts, problem.targets * kept)
        best = max(best, utility + brute_force(problem, periods[1:], kept))
    return best


@pytest.mark.parametrize("seed", range(30))
def test_the_oracle_matches_brute_force_over_lps_and_can_be_played(seed):
    env, scores = random_season(seed)
    problem, oracle = env.unwrapped.problem, controllers.make("oracle", env)
    best = brute_force(problem, scores, np.ones(problem.n_constraints, bool))
    assert rankgym.evaluate(oracle, env, 1)["objective"][0] == pytest.approx(best, abs=1e-6)
    assert play(oracle, env)[1] == pytest.approx(best, abs=1e-6)
    for name in ("unconstrained", "myopic", "lookahead"):
        assert play(controllers.make(name, env), env)[1] <= best + 1e-6


@pytest.mark.parametrize("action", ["scores", "ranking", "matrix"])
def test_a_group_that_falls_short_leaves_and_nothing_is_charged(action):
    env = season_env(action=action, render_mode="ansi")
    problem, ranking = env.unwrapped.problem, np.array([1, 2, 3, 4, 5, 0])
    places = np.argsort(ranking)
    played = {"scores": -places, "ranking": ranking, "matrix": np.eye(6)[places]}[action]
    env.reset(seed=0)
    steps = [env.step(played) for _ in range(24)]
    seen = [problem.unpack(observation) for observation, *_ in steps]
    assert [list(each.present) for each in seen] == [[True, True]] * 7 + [[False, True]] * 17
    assert [each.relevance[0] == -np.inf for each in seen] == [False] * 7 + [True] * 17
    assert (seen[7].period, seen[7].step, list(seen[7].exposure)) == (1, 0, [0, 0])
    scores = np.where(
        (np.arange(24) >= 8)[:, None] & (np.arange(6) == 0), -np.inf, splits()["test"]
    )
    utilities = [truth.outcome(problem, row, ranking)[0] for row in scores]
    assert [reward for _, reward, *_ in steps] == pytest.approx(utilities)
    assert [step[2] for step in steps] == [False] * 23 + [True]
    assert "has left" in env.render()
    assert "item 0" not in env.render()


def test_prices_are_solved_among_those_who_are_left():
    env = season_env(action="prices", targets=[8.5, 0])
    env.reset(seed=0)
    exposure = [env.step([1, -1])[4]["exposure"][0] for _ in range(24)]
    assert exposure == [1] * 8 + [0] * 16


@pytest.mark.parametrize("temporal", [True, False])
def test_the_vector_env_equals_single_envs(temporal):
    given = season_keywords(temporal=temporal, observation="dict", reward="dense")
    native, looped = (
        gym.make_vec("RankConstraint-v0", 3, mode, **given) for mode in (None, "sync")
    )
    assert data_equivalence(native.reset(seed=5), looped.reset(seed=5), exact=True)
    for actions in (native.action_space.sample() for _ in range(30)):
        assert data_equivalence(native.step(actions), looped.step(actions), exact=True)


@pytest.mark.parametrize("name", ONLINE)
def test_controllers_stop_paying_in_the_last_period_everywhere_alike(name):
    env = season_env(action="ranking")
    policy = controllers.make(name, env)
    rankings, total = play(policy, env)
    assert rankgym.evaluate(policy, env, 1)["objective"][0] == pytest.approx(total)
    ranker = rankgym.LiveRanker(policy)
    for step, (scores, ranking) in enumerate(zip(splits()["test"], rankings, strict=True)):
        shown = ranker.rank(scores)
        assert list(shown) == list(ranking[: len(shown)])
        assert step < 16 or (np.diff(scores[shown]) < 0).all()


def test_lookahead_lets_go_of_the_group_that_costs_more_than_it_brings():
    """Item 0 is worthless, and item 1 is the best by far for one user in ten."""
    rng = np.random.default_rng(0)
    scores = rng.uniform(0.4, 0.5, (15 * 3, 60, 6))
    scores[..., 0], scores[..., 1] = 0.0, np.where(rng.random((45, 60)) < 0.1, 5, 0.35)
    given = {"data": scores, "groups": [[0], [1]], "targets": 20, "cutoff": 2, "horizon": 60}
    env = season_env(**given)
    letting, keeping = (
        rankgym.evaluate(controllers.make("lookahead", env, let_go=flag), env, 3)
        for flag in (True, False)
    )
    assert (letting["shortfall_0"] > 55).all()
    assert (letting["shortfall_1"] < 20).all()  # It falls short only in the last period.
    assert letting["regret"].mean() < 0.5 * keeping["regret"].mean()


def test_a_season_of_calendar_days_on_a_log():
    env = log_env(random_log(days=30), season=3, action="matrix")
    oracle = controllers.make("oracle", env)
    table = rankgym.evaluate(oracle, env)
    assert [start.day for start in table["period"]] == [25, 28]
    assert play(oracle, env)[1] == pytest.approx(table["objective"][0])
    assert (rankgym.evaluate(controllers.make("lookahead", env), env)["regret"] > 0).all()


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"groups": [[0]] * 9, "targets": 1}, "at most 8 groups, not 9"),
        ({"data": {k: v - 0.5 for k, v in splits().items()}}, "negative relevance"),
        ({"truth": {k: v - 0.5 for k, v in splits().items()}}, "negative relevance"),
        ({"groups": None, "weights": -np.eye(2, 6)}, "negative weights"),
        ({"utility": "ndcg"}, "ndcg"),
        ({"progress": "clicks"}, "luck"),
        ({"season": 4}, "only 3 periods"),
    ],
)
def test_what_the_oracle_cannot_solve_is_refused(changes, cause):
    with pytest.raises(ValueError, match=cause):
        season_env(**changes)
