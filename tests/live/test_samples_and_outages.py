import numpy as np
import pandas as pd
import pytest
from helpers import small_env
from logs import day_of, log_env, random_log, replay

import rankgym
from rankgym import controllers

LAST_DAY = pd.Timestamp("2024-03-12", tz="UTC")


def exposure(places):
    return (1 / places["position"]).groupby(places["seller"]).sum()


@pytest.mark.parametrize(
    "keywords",
    [{}, {"utility": "ndcg"}, {"progress": "impact"}, {"session": 4, "churn": 1.5}],
    ids=str,
)
@pytest.mark.parametrize("name", ["myopic", "oracle"])
def test_a_sample_is_the_task_on_its_own_rows_at_full_scale(name, keywords):
    tables = []
    for rate in (1, 0.25):
        env = small_env(targets=np.array([9, 11]) / rate, boost=None, sample_rate=rate, **keywords)
        tables.append(rankgym.evaluate(controllers.make(name, env), env, 3))
    totals = ["objective", "utility", "violation", "regret"]
    assert np.allclose(tables[1][totals], 4 * tables[0][totals], atol=1e-6)
    assert np.allclose(tables[1]["ndcg"], tables[0]["ndcg"])


@pytest.mark.parametrize("rate", [0, -0.1, 1.5, "a tenth"])
def test_a_rate_that_is_no_share_is_refused(rate):
    with pytest.raises(ValueError, match="sample_rate"):
        small_env(sample_rate=rate)


@pytest.mark.parametrize("name", ["lookahead", "pretrained"])
def test_a_fit_on_a_tenth_serves_all_the_traffic_nearly_as_well(name):
    log, targets = random_log(days=12, requests=(1000, 1010)), {"s0": 420, "s1": 420}
    requests = log["request_id"].unique()
    tenth = log[
        log["request_id"].isin(requests[np.random.default_rng(0).random(len(requests)) < 0.1])
    ]
    whole, day = log_env(log, targets=targets), day_of(log, LAST_DAY)
    ideal, _ = replay(rankgym.LiveRanker(controllers.make("unconstrained", whole)), day)
    losses = []
    for env in (whole, log_env(tenth, targets=targets, sample_rate=0.1)):
        ranker = rankgym.LiveRanker(controllers.make(name, env))
        utility, places = replay(ranker, day)
        assert ranker.exposure == pytest.approx(exposure(places)[["s0", "s1"]])
        losses.append(ideal - ranker.problem.objective(utility, ranker.exposure))
    assert losses[1] < 1.2 * losses[0]


@pytest.mark.parametrize(("reserve", "is_kept"), [(0, False), (0.35, True)])
def test_a_reserve_keeps_the_promises_through_an_outage(reserve, is_kept):
    log = random_log(days=12, requests=(400, 420))
    env, day = log_env(log, targets={"s0": 135, "s1": 135}), day_of(log, LAST_DAY)
    controllers.make("lookahead", env, reserve=reserve).save("model.npz")
    up = day[~day["time"].dt.hour.between(17, 22)]
    _, places = replay(rankgym.load_controller("model.npz"), up)
    assert (exposure(places)[["s0", "s1"]] >= 135).all() == is_kept
