"""A log's times, periods and positions mean what they say."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

import rankgym
from rankgym import controllers
from rankgym.datasets.own import read_own

DAILY = {"groups": "seller", "period": "day", "exposure": "impressions", "cutoff": 2}


def log_at(times, seed=0):
    """Four candidates at each of the `times`. The first is acme's."""
    slot = np.tile(np.arange(4), len(times))
    log = {"request_id": np.arange(len(times)).repeat(4), "timestamp": pd.Index(times).repeat(4)}
    log |= {"item_id": slot, "seller": np.where(slot, "other", "acme")}
    return pd.DataFrame(log | {"score": np.random.default_rng(seed).random(len(slot))})


def hourly(hours, start="2025-05-05"):
    return pd.date_range(start, periods=hours, freq="h")


def make(log, **changes):
    keywords = DAILY | {"targets": {"acme": 15}, "split": "test"} | changes
    return gym.make("RankConstraint-v0", data=log, **keywords)


def sizes(log, **changes):
    task = make(log, **changes).unwrapped.task
    return [size for split in task.requests for size in np.diff(task.period_starts(split)).tolist()]


def moments(log, **answers):
    return list(read_own(log, period="day", **answers).splits["all"].times)


UTC = hourly(24 * 20, "2025-03-20").tz_localize("UTC")  # Berlin's clocks change on the 30th.
BERLIN, INDIA, FIXED = (UTC.tz_convert(z) for z in ("Europe/Berlin", "Asia/Kolkata", "Etc/GMT+3"))
SPELLINGS = {
    "basic": UTC.strftime("%Y%m%dT%H%M%SZ"),
    "lower case": UTC.strftime("%Y-%m-%dt%H:%M:%Sz"),
    "AM and PM": BERLIN.strftime("%Y-%m-%d %I:%M:%S %p %z"),
    "month first": BERLIN.strftime("%m/%d/%Y %I:%M %p %z"),
    "hours alone": BERLIN.strftime("%Y-%m-%d %H:%M:%S%z").str[:-2],
    "no minutes": BERLIN.strftime("%Y-%m-%dT%H%z"),
    "mail": BERLIN.strftime("%a, %d %b %Y %H:%M:%S %z"),
    "web": UTC.strftime("%a, %d %b %Y %H:%M:%S GMT"),
    "in the middle": BERLIN.strftime("%a %b %d %H:%M:%S %z %Y"),
    "GMT+": BERLIN.strftime("%Y-%m-%d %H:%M GMT%z"),
    "GMT-3": FIXED.strftime("%Y-%m-%d %H:%M:%S GMT-3"),
    "UTC+5:30": INDIA.strftime("%Y-%m-%d %H:%M:%S UTC+5:30"),
    "a minus sign": FIXED.strftime("%Y-%m-%d %H:%M:%S −03:00"),
    "JavaScript": INDIA.strftime("%a %b %d %Y %H:%M:%S GMT%z (India Standard Time)"),
    "Java": BERLIN.strftime("%Y-%m-%dT%H:%M%z[Europe/Berlin]"),
    "a zone's name": INDIA.strftime("%Y-%m-%d %H:%M Asia/Kolkata"),
    "some local": np.where(
        UTC.hour < 9, UTC.tz_convert("Asia/Tokyo").strftime("%F %T"), UTC.strftime("%F %TZ")
    ),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_time_with_an_offset_is_that_moment(spelling):
    log = log_at(SPELLINGS[spelling])
    assert moments(log, timezone="Asia/Tokyo") == list(UTC.tz_convert(None))


def test_an_offset_counts_in_a_format_and_in_a_column_of_clock_times():
    expected, tokyo = list(UTC.tz_convert(None)), {"timezone": "Asia/Tokyo"}
    form = "%d.%m.%Y %H:%MZ"
    assert moments(log_at(UTC.strftime(form)), date_format=form, **tokyo) == expected
    log = log_at(BERLIN.strftime("%F")).assign(at=BERLIN.strftime("%H:%M:%S%z").repeat(4))
    assert moments(log, **tokyo) == expected


@pytest.mark.parametrize("form", ["%Y-%m-%d %H:%M EST", "%d %b %Y %H:%M IST"])
def test_a_zones_abbreviation_is_asked_about(form):
    with pytest.raises(ValueError, match="zone"):
        moments(log_at(UTC.strftime(form)))


@pytest.mark.parametrize("times", [BERLIN, SPELLINGS["Java"]])
def test_a_named_zone_is_the_default_timezone(times):
    log_at(times).to_parquet("log.parquet")
    for data in (log_at(times), "log.parquet"):
        assert make(data).unwrapped.problem.calendar.timezone == "Europe/Berlin"
        assert sorted(set(sizes(data))) == [23, 24]
        assert sizes(data, timezone="UTC") == [24] * 20


@pytest.mark.parametrize(
    ("zone", "start"), [("America/Santiago", "2025-09-03"), ("America/Havana", "2025-10-29")]
)
@pytest.mark.parametrize("as_text", [False, True])
def test_a_date_names_its_day_where_midnight_is_skipped_or_repeated(zone, start, as_text):
    days = pd.date_range(start, periods=10).repeat(3)
    log = log_at(days.strftime("%F") if as_text else days.date)
    assert sizes(log, timezone=zone) == [3] * 10
    ranker = rankgym.LiveRanker(controllers.make("myopic", make(log, timezone=zone)))
    for day in days.strftime("%F"):
        ranker.rank({"0": 1.0}, time=day)
    assert ranker.step == 3


@pytest.mark.parametrize(
    ("period", "start", "hours", "expected"),
    [
        ("day", "2025-05-05", 24 * 10 + 7, [24] * 10),
        ("day", "2025-05-05 09:00", 24 * 10, [24] * 9),
        ("day", "2025-05-05", 24 * 30 - 2, [24] * 29),
        ("week", "2025-05-05", 168 * 5 + 10, [168] * 5),
        ("week", "2025-05-07", 168 * 6, [168] * 5),
        ("month", "2024-12-01", 24 * (31 + 31 + 28), [24 * 31, 24 * 31, 24 * 28]),
    ],
)
def test_a_period_that_the_log_covers_only_in_part_is_left_out(period, start, hours, expected):
    assert sizes(log_at(hourly(hours, start)), period=period) == expected


def test_whole_periods_are_kept_and_cut_ones_left_out_whatever_the_traffic():
    kept = cut = 0
    for seed in range(60):
        rng = np.random.default_rng(seed)
        days = np.repeat(
            np.arange(12), rng.poisson(rng.choice([60, 300]) * rng.lognormal(0, 0.5, 12)) + 20
        )
        hours = rng.normal(14, 3, len(days)).clip(0, 23)
        hours = [hours, rng.uniform(0, 24, len(days)), rng.uniform(8, 18, len(days))][seed % 3]
        times = pd.Timestamp("2025-05-05") + pd.to_timedelta(np.sort(24 * days + hours), "h")
        kept += len(sizes(log_at(times))) == 12
        cut += len(sizes(log_at(times[times < "2025-05-16 14:00"]))) == 11
    assert kept >= 58 and cut >= 58


def test_dates_alone_and_closed_weekends_are_no_sign_of_a_cut():
    assert (
        sizes(log_at(pd.bdate_range("2025-05-05", periods=25).repeat(9)), period="week") == [45] * 5
    )
    months = pd.date_range("2024-11-01", "2025-02-28").repeat(9)
    assert len(sizes(log_at(months), period="month")) == 4


@pytest.mark.parametrize("day", [21, 22, 25])  # The first, a middle and the last of the test split.
def test_a_day_with_no_requests_is_a_missed_promise_everywhere(day, cli):
    times = hourly(24 * 21 + 5)
    log_at(times[times.day != day]).to_csv("log.csv", index=False)
    env = make("log.csv", cost=2)
    table = rankgym.evaluate(controllers.make("myopic", env), env)
    assert sorted(table["period"].dt.day) == [21, 22, 23, 24, 25]
    dead = table[table["requests"] == 0].iloc[0]
    assert (dead["period"].day, dead["objective"], dead["violation"], dead["regret"]) == (
        day,
        -30,
        15,
        0,
    )
    assert table["targets_met"].mean() == 0.8
    options = "--data log.csv --groups seller --period day --targets acme=15 --cutoff 2"
    options = *options.split(), "--exposure", "impressions"
    _, out, _ = cli("evaluate", *options, "-p", "myopic", "--groups-out", "groups.csv")
    assert f"the day 2025-05-{day}" in out and " 80%" in out and " - " not in out
    assert pd.read_csv("groups.csv")[["targets_met", "worst_shortfall"]].values.tolist() == [
        [0.8, 15]
    ]
    _, out, _ = cli("inspect", *options, "--split", "test")
    for part in (
        "in 1 of 5 periods",
        "train 2025-05-05 to 2025-05-16",
        "timezone UTC",
        "left out the day 2025-05-26",
    ):
        assert part in out
    keywords = 'data="log.csv", groups="seller", period="day", targets={acme=15}'
    Path("study.toml").write_text(f'tasks = [{{{keywords}}}]\npolicies = ["myopic", "oracle"]')
    assert cli("benchmark", "study.toml", "-j", 1)[0] == 0
    assert set(pd.read_csv("runs/study/leaderboard.csv")["targets_met"]) == {0.8}


@pytest.mark.parametrize("target", [20, 24])  # At 24, acme needs every one of its candidates.
def test_inspects_price_is_what_the_last_unit_costs(target, cli):
    log = log_at(hourly(24 * 5))
    log.to_csv("log.csv", index=False)
    line = f"inspect --data log.csv --groups seller --period day --targets acme={target} --cutoff 1"
    assert cli(*line.split(), "-o", "groups.csv")[0] == 0
    scores = log["score"].to_numpy().reshape(5, 24, 4)[:3]
    losses = np.sort(scores.max(axis=2) - scores[..., 0])
    assert pd.read_csv("groups.csv")["price"][0] == pytest.approx(
        losses[:, target - 1].mean(), 1e-4
    )


@pytest.mark.parametrize("name", ["time", "hour", "day"])
@pytest.mark.parametrize(
    "form", [float, int, lambda s: pd.Timedelta(seconds=s), lambda s: f"00:00:{s:02.0f}"]
)
def test_a_duration_orders_nothing_unless_it_is_named(name, form):
    dwell = pd.Index([form(each) for each in np.random.default_rng(0).uniform(1, 23, 50)]).repeat(4)
    log = log_at(hourly(50)).drop(columns="timestamp").assign(**{name: dwell})
    with pytest.raises(ValueError, match=f"'{name}' holds no dates"):
        read_own(log)
    assert not read_own(log, columns={"ignore": name}).in_time_order
    assert read_own(log, columns={"time": name}).in_time_order


def test_a_duration_neither_splits_a_request_nor_completes_a_date():
    log = log_at(hourly(50)).rename(columns={"request_id": "user"})
    assert moments(log.assign(time=np.arange(200) % 7)) == list(hourly(50))
    days = pd.date_range("2025-05-05", periods=50)
    assert moments(log_at(days).assign(duration="3:45")) == list(days)


@pytest.mark.parametrize("zero_based", [1, 30, 100])  # requests, of 120
def test_positions_that_count_from_0_in_only_some_requests_are_refused(zero_based):
    log = log_at(hourly(120)).assign(position=np.tile([1, 2, 3, 4], 120))
    clean, shifted = (
        rankgym.evaluate(controllers.make("logged", env), env)
        for env in (make(log), make(log.assign(position=log["position"] - 1)))
    )
    assert clean.equals(shifted)
    log["position"] -= log["request_id"] < zero_based
    with pytest.raises(ValueError, match=f"{zero_based} of 120 requests have a position 0"):
        controllers.make("logged", make(log))


@pytest.mark.parametrize(
    "strays",
    [["2025-07-20 10:00"], ["1970-01-01"], ["2025-05-25 23:50"], ["2025-04-01", "2025-08-01"]],
)
def test_stray_requests_make_no_period_whole_and_no_promise_missed(strays):
    times = pd.date_range("2025-05-05", "2025-05-25 07:00", freq="30min")
    log = log_at(times.append(pd.to_datetime(strays)).sort_values())
    assert sizes(log) == [48] * 20
    assert not any(make(log).unwrapped.task.empty_periods.values())


def test_a_last_day_with_dates_alone_is_judged_by_its_count():
    days = pd.date_range("2025-05-05", periods=20 * 48 + 14, freq="30min").normalize()
    assert sizes(log_at(days)) == [48] * 20


def test_weekly_closing_hours_are_no_sign_of_a_cut():
    times = pd.date_range("2025-03-01", "2025-11-30 23:00", freq="h")
    assert len(sizes(log_at(times[times.day_of_week < 5]), period="month")) == 9
    times = pd.date_range("2025-05-05", periods=21 * 288, freq="5min")
    is_open = (times.hour >= 9) & (times.hour < np.where(times.day_of_week == 6, 16, 21))
    assert sizes(log_at(times[is_open])) == ([144] * 6 + [84]) * 3


def test_an_empty_day_stands_in_its_place_after_the_last_whole_one():
    env = make(log_at(hourly(19 * 24).append(hourly(7, "2025-05-25"))))
    table = rankgym.evaluate(controllers.make("unconstrained", env), env)
    assert table["period"].dt.day.tolist() == [20, 21, 22, 23, 24]


@pytest.mark.parametrize(
    ("form", "given"),
    [("%F %T (UTC)", False), ("%F %T +0000 UTC", False), ("%d/%m/%Y %I:%M %p UTC", True)],
)
def test_utc_in_words_is_utc_in_any_timezone(form, given):
    log = log_at(UTC.strftime(form))
    found = moments(log, timezone="Asia/Tokyo", date_format=form if given else None)
    assert found == list(UTC.tz_localize(None).to_numpy())


@pytest.mark.parametrize("zone", ["PDT", "America/Los_Angeles"])
def test_a_zone_in_parentheses_is_never_dropped(zone):
    with pytest.raises(ValueError, match="does not read as times"):
        moments(log_at(UTC.strftime(f"%F %T ({zone})")))


def test_a_duration_of_any_name_beside_a_date_is_asked_about():
    seconds = np.random.default_rng(0).integers(600, size=240).repeat(4)
    log = log_at(hourly(240).normalize())
    log["time_on_page"] = [f"00:{each // 60:02}:{each % 60:02}" for each in seconds]
    with pytest.raises(ValueError, match=r"'ignore': \['time_on_page'\]"):
        moments(log)
    assert moments(log, columns={"ignore": ["time_on_page"]}) == list(hourly(240).normalize())
