"""Which columns are items, where the header is and when a row happened. Advice is followed."""

import ast
import re
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

from rankgym.datasets.own import read_own
from rankgym.tasks.settings import TaskSettings
from rankgym.tasks.splits import arrange

ROWS, ITEMS = 60, tuple("abcd")
RNG = np.random.default_rng(0)
SCALES = {
    "fractions": RNG.random((ROWS, 4)).round(3),
    "stars": RNG.integers(1, 6, (ROWS, 4)),
    "clicks": RNG.integers(0, 2, (ROWS, 4)),
}
HOURS = pd.date_range("2024-03-12", periods=ROWS, freq="7h")


def matrix(dataset):
    requests = dataset.splits["all"]
    return requests.as_matrix(requests.scores, np.nan)


def wide(scale="fractions", items=ITEMS):
    return pd.DataFrame(SCALES[scale], columns=items)


def saved(frame, **options):
    frame.to_csv("s.csv", **({"index": False} | options))
    return "s.csv"


def advice(data, cause, **answers):
    """The keywords that the refusal of `data` offers, in its order."""
    with pytest.raises(ValueError, match=cause) as refusal:
        read_own(data, **answers)
    offers = re.findall(r"(\w+)=(\{[^}]*\}|'\w+'|\d+)", str(refusal.value))
    return [answers | {key: ast.literal_eval(value)} for key, value in offers if "..." not in value]


SIDES = {
    "age": lambda frame: RNG.integers(18, 70, ROWS),
    "income": lambda frame: RNG.lognormal(10, 1, ROWS).round(2),
    "zip": lambda frame: RNG.choice([10115, 80331], ROWS),
    "Nr": lambda frame: np.arange(ROWS),
    "Mittel": lambda frame: frame.mean(axis=1).round(2),
    "Summe": lambda frame: frame.sum(axis=1),
    "Avg": lambda frame: frame.iloc[:, :3].mean(axis=1),
}


@pytest.mark.parametrize("first", [False, True])
@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("name", SIDES)
def test_a_side_column_is_refused_and_either_advice_works(name, scale, first):
    frame = wide(scale)
    frame.insert(0 if first else 4, name, SIDES[name](frame))
    as_item, ignored = advice(saved(frame), f"'{name}'")
    assert read_own("s.csv", **as_item).items == tuple(frame)
    assert (matrix(read_own("s.csv", **ignored)) == SCALES[scale]).all()


@pytest.mark.parametrize("scale", ["fractions", "stars"])
def test_a_flag_off_the_scale_is_no_item(scale):
    advice(wide(scale).assign(female=RNG.integers(0, 2, ROWS)), "'female'")


@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("name", ["Time", "Day", "ID", "User", "Index", "Value", "Song", "All"])
def test_an_item_with_a_roles_name_is_never_dropped(name, scale):
    frame = wide(scale, ["Vogue", name, "Wired", "Elle"])
    saved(frame.assign(session_id=range(ROWS)))
    is_clear = (name, scale) == ("Song", "fractions")  # No id is a fraction.
    as_item = {} if is_clear else advice("s.csv", f"'{name}'")[0]
    found = read_own("s.csv", **as_item)
    assert found.items == tuple(frame)
    assert (matrix(found) == SCALES[scale]).all()


def test_ids_and_nested_cells_are_passed_over():
    counts = pd.DataFrame(RNG.integers(0, 1000, (ROWS, 4)), columns=ITEMS)
    sides = {"user_id": RNG.permutation(ROWS), "meta": [{"k": 1}] * ROWS, "tags": [["x"]] * ROWS}
    assert (matrix(read_own(counts.assign(**sides))) == counts).all(axis=None)
    advice(wide("stars").assign(worst=SCALES["stars"].min(axis=1)), "'worst'")


def test_items_of_many_kinds_are_not_doubted():
    rng = np.random.default_rng(1)
    for _ in range(20):
        shape = rng.integers(30, 400), rng.integers(3, 40)
        level = rng.normal(size=shape[1])
        for scores in (
            rng.normal(level, 1, shape),
            rng.poisson(5 * np.exp(level / 2), shape),
            rng.pareto(1.5, shape).round(2),
            rng.random(shape) * 0.1 ** rng.uniform(0, 3, shape[1]),
            rng.random(shape) * (rng.random(shape) < 0.1),
            np.rint(rng.normal(3 + level / 2, 1.2, shape)).clip(1, 5),
            np.rint(rng.normal(7 + level, 2, shape)).clip(1, 10) / 2,
            rng.random(shape) < rng.random(shape[1]),
        ):
            assert (matrix(read_own(pd.DataFrame(scores).add_prefix("i"))) == scores).all()


@pytest.mark.parametrize(
    "scores",
    [
        RNG.integers(0, 1000, (30, 4)),
        np.vstack([[1, 2, 3, 4], SCALES["stars"]]),
        np.vstack([[4, 2, 5, 3], SCALES["stars"] - RNG.integers(0, 2, (ROWS, 4)) / 2]),
    ],
)
def test_a_first_row_of_whole_numbers_is_asked_about(scores):
    np.savetxt("s.csv", scores, "%g", ",")
    names, data = advice("s.csv", "header")
    assert (matrix(read_own("s.csv", **names)) == scores[1:]).all()
    assert (matrix(read_own("s.csv", **data)) == scores).all()


@pytest.mark.parametrize(
    "first", ["TRUE,FALSE,TRUE", "5%,1%,2%", "NA,3,3", "?,0.5,1", "-1,2,3", "2024-01-01,3,3"]
)
def test_a_first_row_like_the_others_is_data(first):
    Path("s.csv").write_text(f"{first}\n" * 5)
    assert len(matrix(read_own("s.csv", missing=0, missing_marker="?"))) == 5


def test_a_log_with_no_header_keeps_its_first_row():
    Path("s.csv").write_text("".join(f"u{i // 3},p{i % 3},{i / 64:g}\n" for i in range(30)))
    _, data = advice("s.csv", "header")
    found = read_own("s.csv", **data, columns={"context": 0, "item": 1, "score": 2})
    assert list(64 * found.splits["all"].scores) == list(range(30))


@pytest.mark.parametrize("sep", ["\t", "::"])
def test_a_ratings_file_with_no_header(sep):
    rows = [(7 * i % 40 + 100, i % 37 + 200, i % 5 + 1, 881_250_949 - i) for i in range(400)]
    np.savetxt("u.data", rows, "%d", sep)
    advice("u.data", "header", dialect={"sep": sep})
    dialect = {"sep": sep, "header": False}
    advice("u.data", "long table's context and item", dialect=dialect)
    columns = {"context": 0, "item": 1, "score": 2, "time": 3}
    requests = read_own("u.data", dialect=dialect, columns=columns).splits["all"]
    assert (len(requests), requests.scores.sum()) == (40, 1200)
    assert requests.times[0] == np.datetime64(881_250_949 - 399, "s")


STAMPS = {
    "a date and a time": {"Order Date": "%Y-%m-%d", "Time": "%H:%M"},
    "under other names": {"Uhrzeit": "%H:%M:%S", "Datum": "%d.%m.%Y"},
    "with AM and PM": {"date": "%m/%d/%Y", "at": "%I:%M %p"},
    "an hour as a number": {"when": "%d %b %Y", "hour": "%H"},
    "a date as a number": {"date": "%Y%m%d", "time": "%H:%M"},
    "a time and its parts": {"day": "%d", "created": "%Y-%m-%dT%H:%M:%SZ", "hour": "%H"},
    "a time and its date": {"date": "%Y-%m-%d", "timestamp": "%Y-%m-%d %H:%M"},
}


@pytest.mark.parametrize("is_long", [False, True])
@pytest.mark.parametrize("how", STAMPS)
def test_a_date_and_a_time_make_one_moment(how, is_long):
    stamps = {name: HOURS.strftime(form) for name, form in STAMPS[how].items()}
    frame = wide().assign(**stamps)
    frame = frame.melt(list(stamps), var_name="item") if is_long else frame
    found = read_own(saved(frame.sample(frac=1, random_state=0)), period="day")
    assert (found.splits["all"].times == HOURS).all()
    assert (matrix(found) == SCALES["fractions"]).all()


def test_an_hour_alone_or_rival_times_are_asked_about():
    frame = wide().assign(hour=HOURS.strftime("%H:%M"))
    one_day, without = advice(saved(frame), "'hour' holds no dates")
    assert read_own("s.csv", **one_day).in_time_order
    assert not any(
        read_own("s.csv", **given).in_time_order for given in (without, {"split_seed": 0})
    )
    frame = wide().assign(date=HOURS.date, time=100 * HOURS.hour)[::-1]
    advice(frame, "which of 'date', 'time' is the time")
    frame = wide().assign(day=HOURS.day, hour=HOURS.hour)[::-1]
    advice(frame, "which of 'day', 'hour' is the time")
    found = read_own(frame, columns={"time": ["day", "hour"]})
    assert (matrix(found) == SCALES["fractions"]).all()


def test_a_table_with_times_is_split_by_time_unless_a_seed_is_given():
    frame = wide().assign(date=HOURS)[::-1]
    by_time = arrange(read_own(frame), TaskSettings())[0].splits
    assert (by_time["test"].scores == SCALES["fractions"][48:].ravel()).all()
    assert by_time["test"].periods is None
    seeded, timeless = (
        arrange(read_own(table, split_seed=3), TaskSettings(split_seed=3))[0].splits["test"].scores
        for table in (frame, frame[list(ITEMS)])
    )
    assert (seeded == timeless).all()


def test_some_of_a_contexts_times_may_be_blank():
    frame = wide().assign(user=range(ROWS), time=HOURS).melt(["user", "time"], var_name="item")
    frame["date"] = frame["time"].dt.strftime("%Y%m%d.0")
    frame["released"] = frame["item"].map(dict(zip(ITEMS, HOURS[::-15], strict=True)))
    frame.loc[frame["item"] < "c", ["time", "date"]] = None
    assert (matrix(read_own(saved(frame[::-1]))) == SCALES["fractions"]).all()


def test_a_workbook_with_a_title_dates_and_percentages():
    book = openpyxl.Workbook()
    for row in (["Click rates"], [], ["When", *ITEMS]):
        book.active.append(row)
    for time, scores in zip(HOURS[::-1], SCALES["fractions"][::-1], strict=True):
        book.active.append([time.to_pydatetime(), *scores])
        book.active.cell(book.active.max_row, 2).number_format = "0.0%"
    book.create_sheet("Notes", 0).append(["Exported today"])
    book.save("s.xlsx")
    found = read_own("s.xlsx")
    assert (matrix(found) == SCALES["fractions"]).all()
    assert (found.splits["all"].times == HOURS).all()
    book["Notes"].append(["checked", "yes"])
    book.save("s.xlsx")
    advice("s.xlsx", "the sheets Notes, Sheet")
    assert read_own("s.xlsx", dialect={"sheet": "Sheet"}).items == ITEMS


@pytest.mark.parametrize("marker", [0, 99, "?", "99", -1])
def test_a_marker_for_not_rated(marker):
    holes = RNG.random((ROWS, 4)) < [0.1, 0.3, 0.5, 0.8]
    frame = wide("stars").astype(object).mask(holes, marker)
    for data in (saved(frame), frame, frame.to_numpy())[: 2 if isinstance(marker, str) else 3]:
        found = read_own(data, missing_marker=marker, missing="unavailable")
        assert (matrix(found) == np.where(holes, -np.inf, SCALES["stars"])).all()


@pytest.mark.parametrize(
    ("text", "scores"),
    [
        ("a;b\n12,3 %;100%\n0;-1,5%\n", [[0.123, 1], [0, -0.015]]),
        ('a,b\n"1,500.5",900\n"2,000",3\n', [[1500.5, 900], [2000, 3]]),
        ("a;b\n1 500,5;900\n", [[1500.5, 900]]),
        ("a,b\nTRUE,false\nFalse,True\n", [[1, 0], [0, 1]]),
        ("user,item,score\n1,a,TRUE\n1,b,FALSE\n", [[1, 0]]),
        ("user_id:token\titem_id:token\trating:float\n1\t1\t4\n1\t2\t5\n", [[4, 5]]),
    ],
)
def test_percentages_flags_and_typed_names(text, scores):
    Path("s.csv").write_text(text)
    assert matrix(read_own("s.csv")).tolist() == scores


@pytest.mark.parametrize("name", ["€5", "é", "ß", "£", "中", "ж", "½", "😀"])
def test_short_utf8_is_never_garbled(name):
    Path("s.csv").write_text(f"{name},b\n0.5,0.25\n", "utf-8")
    assert read_own("s.csv").items == (name, "b")


def test_an_empty_column_and_a_returning_user_are_asked_about():
    *_, ignored = advice(saved(wide().assign(notes=None)), "notes: no scores at all")
    assert read_own("s.csv", **ignored).items == ITEMS
    frame = wide().assign(user=np.arange(ROWS) // 2)
    (as_wide,) = advice(frame, "repeat a context")
    mean, apart = advice(frame, "repeat a context", **as_wide)
    assert [len(matrix(read_own(frame, **given))) for given in (mean, apart)] == [30, 60]


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".parquet", ".csv.gz", ".zip"])
def test_a_damaged_file_is_named(suffix):
    frame, path = wide().assign(date=HOURS), Path(f"s{suffix}")
    {".xlsx": frame.to_excel, ".parquet": frame.to_parquet}.get(suffix, frame.to_csv)(path)
    whole, rng, refused = path.read_bytes(), np.random.default_rng(0), 0
    for place in rng.integers(len(whole), size=40):
        path.write_bytes(whole[:place] + rng.bytes(8) + whole[place + 8 :])
        try:
            read_own(path)
        except ValueError as error:
            refused += 1
            assert path.name in str(error) or "missing" in str(error)
    assert refused > 10
