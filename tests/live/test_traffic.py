import copy
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest
from helpers import ONLINE
from logs import day_of, log_env, random_log, replay

import rankgym
from rankgym import controllers

SCORES = {"sku1": 0.3, "new": 0.8, "other": 0.5, "last": 0.1, "fourth": 0.2}
SELLERS = {"sku1": "s0", "new": "s1", "other": "s3"}


def live(name="unconstrained", **changes):
    return rankgym.LiveRanker(controllers.make(name, log_env(**changes)))


def check_replay(policy, log, env):
    ranker, table = rankgym.LiveRanker(policy), rankgym.evaluate(policy, env)
    for start, objective in zip(table["period"], table["objective"], strict=True):
        utility, places = replay(ranker, day_of(log, start))
        exposure = (1 / places["position"]).groupby(places["seller"]).sum()
        exposure = exposure.reindex(["s0", "s1"], fill_value=0)
        targets = np.array([6, 0.3 * (1 / places["position"]).sum()])
        assert utility - 10 * np.maximum(targets - exposure, 0).sum() == pytest.approx(objective)
        status = ranker.status()
        assert list(status["exposure"]) == pytest.approx(list(exposure))
        assert list(status["target"]) == pytest.approx(targets)
        ranker.save("ranker.npz")
        ranker = rankgym.load_controller("ranker.npz") if "algo" not in policy.params else ranker


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("name", ONLINE)
def test_a_live_replay_gives_the_objective_of_evaluate(name, tied):
    log = random_log(days=20, start="2024-03-14", tied=tied)  # The clocks change in its test days.
    env = log_env(log, timezone="Europe/Berlin")
    check_replay(controllers.make(name, env), log, env)


def test_a_trained_agent_replays_live():
    pytest.importorskip("stable_baselines3")
    log = random_log()
    env = log_env(log)
    agent = rankgym.train(env, steps=2048, hyperparameters={"n_steps": 16}, show_progress=False)
    check_replay(agent, log, env)


def test_new_items_given_groups_and_the_full_order():
    ranker = live()
    assert list(ranker.rank(SCORES, SELLERS)) == ["new", "other", "sku1"]
    assert list(ranker.exposure) == pytest.approx([1 / 3, 1])
    both = SELLERS | {"other": ["s0", "s1", "unpromised"]}
    assert list(ranker.rank(SCORES, both, full=True)) == ["new", "other", "sku1", "fourth", "last"]
    assert list(ranker.exposure) == pytest.approx([2 / 3 + 1 / 2, 2 + 1 / 2])
    many = {f"item {n}": n for n in range(100)}
    assert list(ranker.rank(many, dict.fromkeys(many, "s0"))) == ["item 99", "item 98", "item 97"]
    assert ranker.exposure[0] == pytest.approx(2 / 3 + 1 / 2 + 11 / 6)


def test_an_item_keeps_its_group_from_the_data_unless_it_had_several():
    log = random_log()
    log.loc[log["item_id"] == "sku5", "seller_id"] = "s1"
    ranker = live(log=log)
    ranker.rank({"sku5": 1.0})
    assert list(ranker.exposure) == [0, 1]
    with pytest.raises(ValueError, match="'sku1' in several groups"):
        ranker.rank({"sku1": 1.0})


def test_periods_roll_over_by_the_local_clock_with_their_new_targets():
    ranker = live(timezone="America/New_York")
    ranker.rank(SCORES, SELLERS, time="2025-03-08T23:00")
    ranker.set_targets({"s0": 50}, share={"s1": 0.5})
    ranker.save("ranker.npz")
    ranker = rankgym.load_controller("ranker.npz")
    ranker.rank(SCORES, SELLERS, time=datetime(2025, 3, 9, 4, 59, tzinfo=UTC))
    assert (ranker.step, ranker.status()["target"]["s0"]) == (2, 6)
    ranker.rank(SCORES, SELLERS, time=pd.Timestamp("2025-03-09T05:00Z").timestamp())
    ranker.rank(SCORES, SELLERS, time=np.datetime64("2025-03-09T23:59"))  # A day of 23 hours.
    assert list(ranker.status()["target"]) == pytest.approx([50, 0.5 * 2 * 11 / 6])
    assert list(ranker.status(previous=True)["target"]) == pytest.approx([6, 0.3 * 2 * 11 / 6])
    ranker.rank(SCORES, SELLERS, time="2025-03-20T00:00")  # After days with no requests.
    assert (ranker.step, ranker.status()["target"]["s0"]) == (1, 50)


def test_the_hour_that_comes_twice_is_read_in_order():
    ranker = live(timezone="Europe/Berlin", period="hour", log=random_log(days=3))
    steps = []
    for time in ("02:10", "02:50", "02:05", "02:55", "03:00"):
        ranker.rank(SCORES, SELLERS, time=f"2025-10-26T{time}")
        steps.append(ranker.step)
    assert steps == [1, 2, 1, 2, 1]


@pytest.mark.parametrize("name", ["myopic", "stationary", "predictive", "lookahead"])
def test_a_controller_meets_a_new_target(name):
    log = random_log(days=20, requests=(150, 170))
    ranker = live(name, log=log, targets={"s0": 60})
    ranker.set_targets(90)
    replay(ranker, day_of(log, pd.Timestamp("2024-03-20", tz="UTC")))
    assert ranker.exposure[0] == pytest.approx(90, rel=0.08)


@pytest.mark.parametrize(("item", "key"), [(7, "7"), ("7", 7)])
def test_groups_find_an_item_by_its_number_or_its_text(item, key):
    ranker = live()
    ranker.rank({item: 0.5}, {key: "s1"}, time="2025-01-01T10:00")
    assert ranker.status()["exposure"]["s1"] == 1


def test_a_correction_leaves_the_books_as_if_that_had_been_shown():
    ranker = live()
    first = ranker.rank(SCORES, SELLERS, time="2025-01-01T10:00")
    second = ranker.rank(SCORES, SELLERS, time="2025-01-01T11:00")
    ranker.correct(SCORES, second, shown=["sku1", "new"], groups=SELLERS)
    assert list(ranker.exposure) == pytest.approx([1 / 3 + 1, 1 + 1 / 2])
    ranker.rank(SCORES, SELLERS, time="2025-01-02T00:00")
    ranker.correct(SCORES, first, groups=SELLERS, time="2025-01-01T10:00")
    status = ranker.status(previous=True)
    assert [*status["exposure"], status["target"]["s1"]] == pytest.approx([1, 1 / 2, 0.3 * 1.5])
    assert list(ranker.exposure) == pytest.approx([1 / 3, 1])


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda r: r.rank(SCORES, SELLERS, time="2125-03-29T11:00"), "in the future"),
        (lambda r: r.rank(SCORES, SELLERS, time="2025-03-30T02:30"), "does not exist"),
        (lambda r: r.rank(SCORES, SELLERS, time="01/04/2025"), "ISO 8601"),
        (lambda r: r.rank(SCORES, SELLERS, time=1234), "cannot be read"),
        (lambda r: r.rank(SCORES, SELLERS, time=pd.NaT), "ISO 8601"),
        (lambda r: r.rank({"a": np.nan}, time="2025-04-01"), "NaN"),
        (lambda r: r.rank({"a": "high"}, time="2025-04-01"), "must be numbers"),
        (lambda r: r.rank(pd.Series([1, 2], ["a", "a"]), time="2025-04-01"), "repeats an item: a"),
        (lambda r: r.rank({7: 1, "7": 2}, time="2025-04-01"), "repeats an item: 7"),
        (lambda r: r.rank(SCORES, "s0", time="2025-04-01"), "groups must be"),
        (lambda r: r.rank([0.1, 0.2]), "by id"),
        (lambda r: r.correct(SCORES, ["nothing"], groups=SELLERS), "no score for nothing"),
        (
            lambda r: r.correct(SCORES, ["new"], groups=SELLERS, time="2025-01-01"),
            "nothing has been ranked in that period",
        ),
        (lambda r: r.set_targets({"nobody": 5}), "unknown group in targets: 'nobody'"),
        (lambda r: r.set_targets({"s1": 5}), "follow the traffic"),
        (lambda r: r.click("new"), "progress='clicks'"),
    ],
)
def test_bad_input_is_named_and_leaves_the_books_as_they_were(call, cause):
    ranker = live("stationary", timezone="Europe/Berlin")
    ranker.rank(SCORES, SELLERS, time="2025-03-29T12:00")
    twin = copy.deepcopy(ranker)
    with pytest.raises(ValueError, match=cause):
        call(ranker)
    for each in (ranker, twin):
        each.rank(SCORES, SELLERS, time="2025-03-29T13:00")
    pd.testing.assert_frame_equal(ranker.status(), twin.status())
    assert ranker.step == 2
