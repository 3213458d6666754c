import json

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


def test_foreign_files_are_refused():
    controllers.make("myopic", small_env()).save("good.npz")
    arrays = dict(np.load("good.npz", allow_pickle=False))
    header = json.loads(str(arrays["header"]))
    for change, cause in (
        ({"header": json.dumps(header | {"format": 3})}, "upgrade rankgym"),
        ({"header": json.dumps(header | {"kind": "os:system"})}, "controllers.register"),
        ({"learned.x": np.array([print], object)}, "not a saved rankgym controller"),
    ):
        np.savez("bad.npz", **(arrays | change))
        with pytest.raises(ValueError, match=cause):
            rankgym.load_controller("bad.npz")
