"""Tables with one reading are read without a question, and no column changes them unseen."""

import json
import re
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

from rankgym.datasets.own import read_own
from rankgym.datasets.tables.groups import read_groups

ROWS = 40
RNG = np.random.default_rng(0)
SCORES = RNG.random((ROWS, 3)).round(3)
COUNTS = RNG.integers(0, 101, (ROWS, 3))
WIDE = pd.DataFrame(SCORES, columns=list("abc"))
TIMES = pd.date_range("1999-11-13", periods=ROWS, freq="53h")
MONTHS = pd.period_range("2020-01", periods=ROWS, freq="M")


def read(data, **answers):
    requests = read_own(data, **answers).splits["all"]
    return requests.as_matrix(requests.scores, np.nan).tolist()


def saved(frame, index=False):
    frame.to_csv("s.csv", index=index)
    return "s.csv"


def log(**sides):
    frame = WIDE.assign(user=range(ROWS), **sides)
    return frame.melt(["user", *sides], var_name="item", value_name="score")


def latest_first(frame):
    return frame.sort_values("user", ascending=False, kind="stable")


@pytest.mark.parametrize(
    "sides",
    [
        {"sent": TIMES.strftime("%a, %d %b %Y %H:%M:%S")},
        {"sent": TIMES.strftime("%A, %B %d, %Y")},
        {"sent": MONTHS},
        {"week": MONTHS.start_time.strftime("%G-W%V")},
        {"sent_at": (TIMES + pd.Timedelta(days=999)).strftime("%Y%m%dT%H%M%S")},
        {"sent_at": TIMES.as_unit("s").astype(int)},
        {"created_at": range(ROWS)},
    ],
)
def test_times_are_found_under_other_names(sides):
    assert read(saved(latest_first(log(**sides)))) == SCORES.tolist()


@pytest.mark.parametrize("every", "WM")
def test_an_index_of_periods_is_a_time(every):
    periods = pd.period_range("2020-01", periods=ROWS, freq=every)
    assert read(WIDE.set_index(periods)[::-1]) == SCORES.tolist()


@pytest.mark.parametrize("cell", ["2.10.1", "10.0.0.1", "555-12-3456", "12 Baker 221"])
def test_other_text_with_three_parts_is_no_date(cell):
    for frame in (log(note=cell), WIDE.assign(note=cell)):
        assert read(saved(frame)) == SCORES.tolist()


def test_months_are_not_ordered_without_their_year():
    frame = latest_first(log(year=MONTHS.year, month=MONTHS.month))
    with pytest.raises(ValueError, match="which of 'month', 'year' is the time"):
        read(frame)
    assert read(frame, columns={"time": ["year", "month"]}) == SCORES.tolist()


def test_the_request_is_the_id_that_settles_the_others():
    frame = log(query="shoes", session_id=np.arange(ROWS) // 2)
    assert read(frame) == SCORES.tolist()
    frame = frame.assign(impression=RNG.integers(0, 2, len(frame)))
    with pytest.raises(ValueError, match=r"'impression', 'user' is the context"):
        read(frame)
    assert read(frame, columns={"context": "user"}) == SCORES.tolist()


def test_each_row_of_lists_is_a_request():
    frame = pd.DataFrame({"query": "shoes", "items": [list("abc")] * ROWS, "scores": list(SCORES)})
    assert read(frame) == SCORES.tolist()


def test_ids_on_the_scale_of_the_scores_are_no_items():
    ids, frame = RNG.permutation(100)[:ROWS], pd.DataFrame(COUNTS, columns=list("abc"))
    for table in (
        frame.set_axis(ids),
        frame.set_axis(pd.Index(ids, name="user")),
        frame.set_axis(ids).set_axis([7, 31, 90], axis=1),
    ):
        assert read(saved(table, index=True)) == COUNTS.tolist()


def test_items_of_unequal_scale_are_read_but_a_constant_among_them_is_asked_about():
    frame = WIDE * [0.5, 2, 8]
    assert read(frame) == frame.to_numpy().tolist()
    with pytest.raises(ValueError, match="'shop'"):
        read(frame.assign(shop=7))


def test_an_item_id_may_look_like_a_fraction():
    frame = log().replace({"item": {"a": "2008.101", "b": "2008.102", "c": "2008.103"}})
    assert read(frame.rename(columns={"item": "doc_id"})) == SCORES.tolist()


@pytest.mark.parametrize("days", [1, 4])
def test_a_date_is_the_requests_even_if_each_item_has_one_day(days):
    dates = pd.date_range("2024-05-01", periods=days).repeat(ROWS // days)
    frame = log(shown=dates)
    frame["item"] += frame["shown"].astype(str)
    assert (read_own(frame, period="day").splits["all"].times == dates).all()


def test_titles_above_a_very_wide_table():
    scores = RNG.random((12, 5000)).round(3)
    table = pd.DataFrame(scores).add_prefix("item ").to_csv(index=False)
    Path("s.csv").write_text("A title\n" * 7 + table)
    assert read("s.csv") == scores.tolist()


def test_a_table_of_groups_is_not_sent_to_the_datas_dialect():
    with pd.ExcelWriter("s.xlsx") as book:
        WIDE.to_excel(book, sheet_name="scores")
        pd.DataFrame({"item": ["a"], "group": ["x"]}).to_excel(book, sheet_name="groups")
    with pytest.raises(ValueError, match="sheets scores, groups; save this table alone"):
        read_groups("s.xlsx", {}, {})


@pytest.mark.parametrize("mark", [-np.inf, -3.4e38])
def test_an_item_that_is_mostly_unavailable_is_an_item(mark):
    frame = WIDE.assign(c=WIDE["c"].where(WIDE["a"] > 0.7, mark))
    assert read(saved(frame)) == frame.to_numpy().tolist()


@pytest.mark.parametrize("name", ["Sessions", "requests", "impression", "qid"])
def test_usual_names_of_a_context(name):
    assert read(log().rename(columns={"user": name})) == SCORES.tolist()


def test_a_few_rows_of_stars_show_no_scale():
    stars = pd.DataFrame({"a": [4, 5, 5] * 3, "b": [5, 4, 4] * 3, "c": [1, 3, 2] * 3})
    assert read(stars) == stars.to_numpy().tolist()


@pytest.mark.parametrize(
    ("markers", "dtype"),
    [
        ([-(2**31)], int),
        ([9999999], int),
        ([99.9], "f4"),
        ([98, 99], int),
        ([-9, -8], int),
        ([-1], int),
    ],
)
def test_the_advice_on_markers_leaves_none_among_the_scores(markers, dtype):
    rng = np.random.default_rng(0)
    ratings = rng.integers(1, 6, (200, 8)) * (rng.random((200, 8)) < 0.7)
    frame = pd.DataFrame(np.where(ratings, ratings, rng.choice(markers, (200, 8)))).astype(dtype)
    frame.columns = list("abcdefgh")
    with pytest.raises(ValueError, match="missing_marker=") as error:
        read(frame)
    advised = json.loads(re.search("missing_marker=(.*?) if", str(error.value))[1])
    assert read(frame, missing_marker=advised, missing=0) == ratings.tolist()


def test_a_log_with_unusual_names_is_not_taken_as_wide():
    log = WIDE.assign(timestamp=TIMES[:4].repeat(10), offer=[f"o{i}" for i in range(10)] * 4)
    with pytest.raises(ValueError, match=r"repeat a context.*'offer'"):
        read(log[["timestamp", "offer", *"abc"]])


def test_a_databases_null_is_no_group_and_an_error_in_any_language_is_refused():
    table = pd.DataFrame({"item": list("abcd"), "group": ["NA", "NULL", r"\N", "#sale"]})
    assert list(read_groups(table, {}, {})[1]) == ["NA", "#sale"]
    for cell, cause in (("#NV", "error"), ("#¡REF!", "error"), ("rock, pop", "several")):
        with pytest.raises(ValueError, match=cause):
            read_groups(table.assign(group=["x", cell, "x", "x"]), {}, {})


def test_hashes_in_json_lines_keep_every_digit_and_as_floats_are_refused():
    hashes = {name: 2**63 + index for index, name in enumerate("abc")}
    frame = log().assign(item=lambda frame: frame["item"].map(hashes).astype("u8"))
    frame.to_json("log.jsonl", orient="records", lines=True)
    assert list(read_own("log.jsonl").items) == list(map(str, hashes.values()))
    with pytest.raises(ValueError, match="lost digits"):
        read(frame.astype({"item": float}))


@pytest.mark.parametrize("keys", ["date={0:%Y-%m-%d}", "year={0.year}/month={0.month}/day={0.day}"])
def test_partitions_give_the_date_whether_or_not_the_parts_hold_it_too(keys):
    for day, rows in log(date=TIMES[::-1].date).groupby("date"):
        (folder := Path("parts", keys.format(day))).mkdir(parents=True)
        rows.drop(columns=["date"] * ("year" in keys)).to_parquet(folder / "0.parquet", index=False)
    assert read("parts") == SCORES[::-1].tolist()


def test_a_far_cell_that_is_only_formatted_does_not_stretch_a_sheet():
    WIDE.to_excel("wide.xlsx", index=False)
    book = openpyxl.load_workbook("wide.xlsx")
    book.active["XFD1048576"].number_format = "0.0"
    book.save("wide.xlsx")
    assert read("wide.xlsx") == SCORES.tolist()
