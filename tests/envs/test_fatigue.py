"""Items that wear: the law against a plain simulation, and the bound against brute force."""

import itertools

import gymnasium as gym
import numpy as np
import pytest
from helpers import play, small_env, splits
from hypothesis import given, settings
from hypothesis import strategies as st
from logs import log_env, random_log

import rankgym
from rankgym import controllers


def brute_force(problem, scores, fatigue, recovery):
    """The best objective of all sequences of rankings."""
    n = scores.shape[1]
    wear, utility = np.zeros((1, n)), np.zeros(1)
    exposure = np.zeros((1, problem.n_constraints))
    for row in scores:
        (available,) = np.nonzero(row > -np.inf)
        orders = np.array(list(itertools.permutations(available)), int)
        reads, views = np.zeros((2, len(orders), n))
        np.put_along_axis(reads, orders, problem.utility_weights[: len(available)], axis=1)
        np.put_along_axis(views, orders, problem.exposure_weights[: len(available)], axis=1)
        utility = (utility[:, None] + (np.where(row > -np.inf, row, 0) - wear) @ reads.T).ravel()
        exposure = (exposure[:, None] + views @ problem.weights.T).reshape(len(utility), -1)
        wear = ((1 - recovery) * wear[:, None] + recovery * fatigue * reads).reshape(-1, n)
    return (utility - np.maximum(problem.targets - exposure, 0) @ problem.cost).max()


def random_env(seed, **options):
    """With ties, negative scores, caps, unavailable items, and any recovery."""
    rng = np.random.default_rng(seed)
    scores = rng.normal(0.5, rng.choice([0.1, 1]), (6, 3)).round(rng.choice([1, 6]))
    scores[rng.random(scores.shape) < rng.choice([0, 0.15])] = -np.inf
    fatigue = rng.choice([0, 0.3, 2, 20], 3) + np.array([0.1, 0, 0])
    recovery, sign = rng.choice([0.03, 0.3, 0.9, 1]), rng.choice([1, 1, -1])
    env = gym.make(
        "RankConstraint-v0",
        data=dict.fromkeys(("train", "dev", "test"), scores),
        weights=[[1, 0, 0], [0, sign, 0]],
        targets=rng.uniform(0, 4, 2) * [1, sign],
        cost=rng.choice([0, 0.3, 10, 1e7]),
        cutoff=int(rng.integers(1, 4)),
        temporal=True,
        fatigue=fatigue,
        recovery=recovery,
        **options,
    )
    return env, (env.unwrapped.problem, scores, fatigue, recovery)


@settings(max_examples=60)
@given(st.integers(0, 2**32))
def test_the_bound_is_never_below_brute_force_and_the_plan_earns_what_it_says(seed):
    env, case = random_env(seed, action="matrix")
    oracle = controllers.make("oracle", env)
    row = rankgym.evaluate(oracle, env, 1).iloc[0]
    best, rounding = brute_force(*case), 1e-6 + 1e-12 * case[0].cost.max()
    assert row["objective"] + row["regret"] >= best - rounding - 1e-6 * abs(best)
    assert row["regret"] == pytest.approx(row.get("oracle_gap", 0), abs=rounding)
    assert play(oracle, env)[1] == pytest.approx(row["objective"], rel=1e-6, abs=1e-4)


def test_the_gap_on_the_named_task_is_far_below_a_hundredth():
    env = gym.make("RankConstraint-Fatigue-v0", split="dev")
    table = rankgym.evaluate(controllers.make("oracle", env), env, 5)
    assert (table["oracle_gap"] / table["objective"]).between(0, 0.002).all()
    assert list(env.unwrapped.problem.targets) == pytest.approx([45, 45])


@pytest.mark.parametrize("recovery", [None, 0.9, 1])
@pytest.mark.parametrize("action", ["scores", "ranking", "matrix", "prices"])
def test_each_step_follows_the_law(action, recovery):
    data, fatigue = splits(steps=150, unavailable=0.1), np.array([0, 0.5, 1, 2, 4, 8])
    given = {"data": data, "temporal": True, "cutoff": 3, "observation": "dict", "action": action}
    env = small_env(fatigue=fatigue, recovery=recovery, **given)
    problem, rng, rate = env.unwrapped.problem, np.random.default_rng(0), recovery or 0.03
    for _ in range(2):  # The second episode starts fresh.
        (seen, _), wear = env.reset(), np.zeros(6)
        for scores in data["test"]:
            worn = scores - wear
            assert seen["wear"] == pytest.approx(wear, abs=1e-6)
            assert seen["relevance"] == pytest.approx(np.where(worn > -np.inf, worn, 0), abs=1e-6)
            assert seen in env.observation_space
            ranking = np.argsort(-worn) if action == "prices" else rng.permutation(6)
            places = np.argsort(ranking)
            forms = {"scores": -places, "ranking": ranking, "matrix": np.eye(6)[places]}
            seen, _, _, _, info = env.step(forms.get(action, -np.ones(2)))
            shown, reads = ranking[worn[ranking] > -np.inf], np.zeros(6)
            reads[shown] = problem.utility_weights[: len(shown)]
            assert info["utility"] == pytest.approx(worn[shown] @ reads[shown])
            wear = (1 - rate) * wear + rate * fatigue * reads


def test_on_candidate_lists_wear_goes_by_item():
    log = random_log(requests=(30, 40))
    env = log_env(log, fatigue={"sku3": 5, "*": 1}, recovery=0.1, observation="dict")
    (seen, _), wear, worn_at_all = env.reset(seed=0), {}, 0
    for _, request in log[log["time"].dt.day == 9].groupby("time"):
        expected = [wear.get(item, 0) for item in request["item_id"]]
        assert seen["wear"][: len(request)] == pytest.approx(expected, abs=1e-6)
        worn_at_all += any(expected)
        seen, *_ = env.step(-np.arange(7))
        wear = {item: 0.9 * each for item, each in wear.items()}
        for place, item in enumerate(request["item_id"][:3]):
            wear[item] = wear.get(item, 0) + (0.5 if item == "sku3" else 0.1) / np.log2(place + 2)
    assert worn_at_all > 20
    by_matrix = env.unwrapped.variant(action="matrix")
    oracle = controllers.make("oracle", by_matrix)
    row = rankgym.evaluate(oracle, by_matrix, 1).iloc[0]
    assert play(oracle, by_matrix)[1] == pytest.approx(row["objective"])
    assert row["regret"] < 0.05 * abs(row["objective"])


def test_no_policy_is_shown_f():
    seen = []

    class Curious(controllers.Controller):
        def learn(self, task):
            seen.extend(requests.fatigue for requests in task.requests.values())
            return {}

    weak, strong = (small_env(fatigue=each, observation="dict") for each in (0.1, 7))
    Curious(weak)
    assert seen == [None] * 2
    assert weak.observation_space == strong.observation_space
    assert gym.utils.env_checker.data_equivalence(weak.reset(seed=0), strong.reset(seed=0))


def test_the_rendering_says_what_is_worn():
    env = small_env(fatigue=2, recovery=0.25, render_mode="ansi")
    env.reset(seed=0)
    assert "wear" not in env.render()
    env.step(-np.arange(6))
    assert "less 0.5 of wear" in env.render().splitlines()[1]
