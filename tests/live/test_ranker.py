import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from helpers import ONLINE, play, small_env, splits

import rankgym
from rankgym import controllers


@pytest.mark.parametrize("name", ONLINE)
def test_a_saved_controller_ranks_as_it_did_in_the_env(name):
    env = small_env(temporal=True, action="ranking")
    policy = controllers.make(name, env)
    policy.save("controller.npz")
    ranker, (expected, _) = rankgym.load_controller("controller.npz"), play(policy, env)
    for _ in range(2):  # A new period begins by itself.
        assert [list(ranker.rank(scores)) for scores in splits()["test"]] == expected.tolist()


@pytest.mark.parametrize("name", ONLINE)
def test_saved_in_mid_period_it_carries_on_identically(name):
    ranker = rankgym.LiveRanker(controllers.make(name, small_env()), deterministic=False)
    scores = splits(seed=5, unavailable=0.2)["test"]
    for row in scores[:10]:
        ranker.rank(row)
    ranker.save("controller.npz")
    loaded = rankgym.load_controller("controller.npz")
    for row in scores[10:]:
        assert list(loaded.rank(row)) == list(ranker.rank(row))
    assert (loaded.step, list(loaded.exposure)) == (24, list(ranker.exposure))


def test_items_go_by_name_and_bad_scores_change_nothing():
    frame = pd.DataFrame(splits()["train"], columns=list("abcdef"))
    env = small_env(data=frame, groups={"indie": ["b"]}, boost=1)
    ranker = rankgym.LiveRanker(controllers.make("unconstrained", env))
    assert list(ranker.rank({"f": 0.9, "a": 0.1, "b": 0.5})) == ["f", "b", "a"]
    for scores, cause in (({"a": 1, " a": 2}, "repeats"), ([np.nan] * 6, "NaN"), ([1], "shape")):
        with pytest.raises(ValueError, match=cause):
            ranker.rank(scores)
    assert (ranker.step, list(ranker.exposure)) == (1, [0.5])


def test_ids_come_back_as_they_were_given_and_new_ones_are_welcome():
    frame = pd.DataFrame(splits()["train"], columns=range(10, 70, 10))
    env = small_env(data=frame, groups={"g": [20]}, boost=1, cutoff=3)
    ranker = rankgym.LiveRanker(controllers.make("unconstrained", env))
    scores = {10: 0.9, np.int32(20): 0.5, "30": 0.4, ("a", 1): 0.7, 40.0: 0.1}
    ranking = ranker.rank(scores, groups={("a", 1): "g"}, full=True)
    assert [(item, type(item)) for item in ranking] == [
        (item, type(item)) for item in sorted(scores, key=scores.get, reverse=True)
    ]
    assert ranker.exposure == pytest.approx([1 / 2 + 1 / 3])


def test_a_new_item_of_a_capped_group_counts_against_the_cap():
    env = small_env(groups=None, weights={"ads": [-2, -2, 0, 0, 0, 0]}, targets=-10)
    ranker = rankgym.LiveRanker(controllers.make("unconstrained", env))
    ranker.rank({"new": 1.0}, groups={"new": "ads"})
    assert list(ranker.exposure) == [-2]


@pytest.mark.parametrize("name", ["myopic", "stationary", "lookahead"])
def test_threads_lose_no_exposure(name):
    env = small_env(horizon=2000)
    ranker, rows = rankgym.LiveRanker(controllers.make(name, env)), splits(steps=1999)["test"]
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as threads:
            rankings = list(threads.map(ranker.rank, rows))
    finally:
        sys.setswitchinterval(interval)
    assert ranker.step == 1999
    assert ranker.exposure == pytest.approx(ranker.problem.measure(rows, rankings)[1].sum(axis=0))
