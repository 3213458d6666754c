"""Tables with one reading are read without a question, and no column changes them unseen."""

from pathlib import Path

import numpy as np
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
