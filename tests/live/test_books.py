"""One ranker's books: wrong times and names, changing promises, forecasts, and its file."""

import logging
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pandas as pd
import pytest
from helpers import small_env
from logs import log_env, random_log

import rankgym
from rankgym import controllers
from rankgym.live import books

SCORES = {"a": 0.9, "b": 0.8, "c": 0.5, "d": 0.1}
SELLERS = {"a": "s0", "b": "s1", "c": "s3", "d": "s2"}
MORNING = pd.date_range("2025-06-02T08:00", periods=12, freq="min")


@pytest.fixture
def ranker():
    return rankgym.LiveRanker(controllers.make("unconstrained", log_env()))


def serve(ranker, times):
    for time in times:
        ranker.rank(SCORES, SELLERS, time=time)


@pytest.mark.parametrize("repeats", [1, 30])
@pytest.mark.parametrize("wrong", ["2025-06-03T08:00", "2026-06-02", "2611-09-20", "1970-01-02"])
def test_wrong_times_cost_only_their_own_requests(ranker, wrong, repeats):
    serve(ranker, MORNING)
    for _ in range(repeats):
        try:
            ranker.rank(SCORES, SELLERS, time=wrong)
        except ValueError as error:
            assert "time" in str(error)
    serve(ranker, ["2025-06-02T09:00"])
    assert (ranker.step, ranker.exposure[0]) == (13, 13)


def test_a_request_that_is_late_over_midnight_goes_to_its_own_day(ranker):
    serve(ranker, ["2025-06-01T23:59:58", *MORNING - pd.Timedelta(hours=8), "2025-06-01T23:59:59"])
    assert ranker.status(period="2025-06-01")["exposure"]["s0"] == 2
    with pytest.raises(ValueError, match="has ended"):
        serve(ranker, ["2025-06-01T12:00"])


def test_a_service_books_nothing_on_a_day_to_come(ranker):
    serve(ranker, [None] * 12)
    with pytest.raises(ValueError, match="in the future"):
        serve(ranker, [datetime.now(UTC) + timedelta(days=9)])


def test_yesterday_is_yesterday_before_todays_first_request(ranker, monkeypatch):
    class Clock(datetime):
        moment = datetime(2025, 6, 2, 23, 59, tzinfo=UTC)
        now = classmethod(lambda cls, zone: cls.moment)

    monkeypatch.setattr(books, "datetime", Clock)
    serve(ranker, [None])
    Clock.moment += timedelta(hours=3)
    today, yesterday = ranker.status(), ranker.status(previous=True)
    assert (today["exposure"]["s0"], str(today["period"]["s0"].date())) == (0, "2025-06-03")
    assert (yesterday["exposure"]["s0"], str(yesterday["period"]["s0"].date())) == (1, "2025-06-02")


@pytest.mark.parametrize(
    "time", ["2025-06-02 01:30 GMT+2", "1 June 2025 23:30", 1748820600000, "20250601233000"]
)
def test_a_time_is_read_as_a_table_reads_it(ranker, time):
    serve(ranker, [time])
    assert ranker.status()["period"]["s0"] == pd.Timestamp("2025-06-01", tz="UTC")


@pytest.mark.parametrize("name", ["S0", " s 0", "s\N{NO-BREAK SPACE}0", ["S0", "nobody"]])
def test_another_case_or_spacing_is_the_promised_name(ranker, name):
    ranker.rank({"a": 1.0}, {"a": name})
    assert ranker.exposure[0] == 1


@pytest.mark.parametrize(("factor", "lines"), [(1, 0), (100, 1), (0.01, 1)])
def test_scores_far_off_the_fitted_scale_are_logged_once(ranker, caplog, factor, lines):
    with caplog.at_level(logging.WARNING, "rankgym.live"):
        for _ in range(20):
            ranker.rank({item: factor * score for item, score in SCORES.items()}, SELLERS)
    assert len(caplog.records) == lines


def test_a_correction_of_what_was_never_counted_leaves_no_negative_exposure(ranker):
    ranker.rank({"c": 1.0}, SELLERS, time=MORNING[0])
    ranker.correct(SCORES, ["a", "b"], groups=SELLERS)
    assert list(ranker.exposure) == [0, 0]
    serve(ranker, MORNING[1:2])
    assert list(ranker.exposure) == [1, 0.5]


def test_a_change_for_today_leaves_tomorrows_target(ranker):
    serve(ranker, MORNING)
    ranker.set_targets({"s0": 20})
    ranker.set_targets(cost=3, now=True)
    assert list(ranker.problem.cost) == [3, 3]
    assert [ranker.status(period=f"2025-06-0{day}")["target"]["s0"] for day in (2, 3)] == [6, 20]


def test_a_promise_to_a_seller_of_the_log_counts_that_sellers_items():
    log = random_log().assign(seller_id=lambda log: "s" + log["item_id"].str[-1])
    controllers.make("unconstrained", log_env(log)).save("model.npz")
    ranker = rankgym.load_controller("model.npz")
    ranker.add_promise("s7", target=1)
    ranker.rank({"sku17": 0.9, "sku10": 0.1, "sku5": 0.0}, time=MORNING[0])
    assert ranker.status()["exposure"].to_dict() == {"s0": 0.5, "s1": 0, "s7": 1}


@pytest.mark.parametrize(("listed", "at_risk"), [(1, False), (20, True)])
def test_a_promise_at_risk_shows_by_mid_morning(listed, at_risk):
    env = log_env(random_log(requests=(200, 201)), targets={"s0": 100})
    ranker = rankgym.LiveRanker(controllers.make("lookahead", env))
    for index, time in enumerate(pd.date_range("2025-06-02", "2025-06-02T09:00", periods=75)):
        sellers = SELLERS | ({"a": "s3"} if index % listed else {})
        ranker.rank(SCORES, sellers, time=time)
    status = ranker.status().loc["s0"]
    assert (status["at_risk"], status["forecast"] < 50) == (at_risk, at_risk)


def test_a_save_never_erases_anothers_counts(ranker):
    ranker.save("ranker.npz")
    first, second = (rankgym.load_controller("ranker.npz") for _ in range(2))
    for _ in range(2):
        serve(first, MORNING)
        first.save("ranker.npz")
    for other in (second, controllers.make("unconstrained", log_env())):
        with pytest.raises(FileExistsError, match="ledger"):
            other.save("ranker.npz")
    assert rankgym.load_controller("ranker.npz").step == 24
    second.save("ranker.npz", force=True)
    assert rankgym.load_controller("ranker.npz").step == 0


@pytest.mark.parametrize("time", ["None", "time.time()"])
def test_a_second_process_may_not_serve_by_the_clock_from_the_same_file(ranker, time):
    ranker.save("ranker.npz")
    code = (
        f"import rankgym, time; rankgym.load_controller('ranker.npz').rank({SCORES}, time={time})"
    )
    command = [sys.executable, "-c", code]
    with rankgym.load_controller("ranker.npz") as first:
        first.rank(SCORES)
        assert "ledger=" in subprocess.run(command, capture_output=True, text=True).stderr
    assert subprocess.run(command).returncode == 0


def test_a_reset_keeps_the_period_that_it_ended(ranker):
    serve(ranker, MORNING)
    ranker.reset()
    assert (ranker.step, ranker.status(previous=True)["exposure"]["s0"]) == (0, 12)


@pytest.mark.parametrize("is_timed", [True, False])
def test_equal_rankings_are_each_corrected_once(ranker, is_timed):
    serve(ranker, MORNING[:4])
    for time in MORNING[:3]:
        ranker.correct(SCORES, ["a", "b", "c"], groups=SELLERS, time=time if is_timed else None)
    assert list(ranker.exposure) == [1, 0.5]


@pytest.mark.parametrize("name", ["myopic", "lookahead", "fixed-price", "pretrained"])
def test_a_cancelled_cap_or_floor_changes_no_ranking(name):
    keywords = {"weights": [[-1, 0, 0, 0, 0, 0], [0, 0, 0, 0, 0, 1]], "targets": [-6, 14]}
    ranker = rankgym.LiveRanker(
        controllers.make(name, small_env(groups=None, boost=None, **keywords))
    )
    ranker.cancel_promise("0")
    ranker.cancel_promise("1")
    assert {tuple(ranker.rank([6, 5, 4, 3, 2, 1.0])) for _ in range(20)} == {tuple(range(6))}
    assert not ranker.status()["at_risk"].any()


def test_a_promise_from_the_afternoon_on_is_paced_and_forecast_from_there():
    ranker = rankgym.LiveRanker(controllers.make("myopic", log_env(random_log(requests=(99, 100)))))
    serve(ranker, ["2025-06-02T15:00"])
    ranker.add_promise("s2", target=40)
    times = pd.date_range("2025-06-02T15:01", "2025-06-02T23:59", periods=150)
    serve(ranker, times[:75])
    halfway = ranker.status().loc["s2"]
    serve(ranker, times[75:])
    assert (15 < halfway["exposure"] < 28, halfway["at_risk"]) == (True, False)
    assert 40 <= ranker.exposure[2] < 42


def test_a_url_in_the_place_of_deterministic_is_refused_and_not_shown():
    with pytest.raises(ValueError, match="ledger=URL") as caught:
        rankgym.LiveRanker(
            controllers.make("unconstrained", log_env()), "postgresql://u:sesame@h/d"
        )
    assert "sesame" not in str(caught.value)
