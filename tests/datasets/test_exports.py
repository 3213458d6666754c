"""Files as warehouses and spreadsheets write them, and files that only look like wide tables."""

import json
import uuid
from decimal import Decimal
from pathlib import Path

import gymnasium as gym
import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from logs import log_env, random_log
from pyarrow import parquet

import rankgym
from rankgym import controllers
from rankgym.datasets.own import read_own

RNG = np.random.default_rng(0)
LOG = random_log()
WIDE = pd.DataFrame(RNG.random((60, 6)).round(3), columns=list("abcdef"))


def result(data, **keywords):
    env = log_env(data, timezone="Asia/Tokyo", **keywords)
    return rankgym.evaluate(controllers.make("myopic", env), env).filter(["period", "objective"])


def members(groups, **keywords):
    env = gym.make("RankConstraint-v0", data=WIDE, groups=groups, boost=1, **keywords)
    problem = env.unwrapped.problem
    rows = zip(problem.names, problem.weights, strict=True)
    return {name: "".join(WIDE.columns[row > 0]) for name, row in rows}


@pytest.mark.parametrize("name", ["log.jsonl", "log.ndjson.gz", "part-0.json"])
def test_json_lines_keep_their_offsets(name):
    times = LOG["time"].dt.tz_convert("America/Lima").map(pd.Timestamp.isoformat)
    LOG.assign(time=times).to_json(name, orient="records", lines=True, double_precision=15)
    pd.testing.assert_frame_equal(result(name), result(LOG))


def test_a_json_array_and_a_folder_of_other_files_say_what_is_read():
    LOG.to_json("log.json", orient="records", date_format="iso")
    Path("folder").mkdir()
    LOG.to_csv("folder/part-0.csv")
    for name, advice in (("log.json", "JSON Lines"), ("folder", "train.*only Parquet")):
        with pytest.raises(ValueError, match=advice):
            read_own(name)


def test_partitions_are_columns_whose_values_stay_text():
    log = LOG.assign(seller_id=LOG["seller_id"].str.replace("s", "00"), dt=LOG["time"].dt.date)
    log.to_parquet("log.parquet", partition_cols=["dt", "seller_id"])
    Path("log.parquet/_SUCCESS").touch()
    goals = {"targets": {"000": 6}}
    pd.testing.assert_frame_equal(result("log.parquet", **goals), result(log, **goals))


def test_each_split_may_be_a_folder_of_parts():
    for split, rows in zip(("train", "dev", "test"), np.split(np.arange(60), 3), strict=True):
        Path("data", split).mkdir(parents=True)
        for part, half in enumerate(np.split(rows, 2)):
            WIDE.iloc[half].to_parquet(f"data/{split}/part-{part}.parquet", index=False)
    assert list(read_own("data").splits["test"].scores) == list(WIDE[40:].to_numpy().ravel())


@pytest.mark.parametrize(
    ("stored", "spelled", "kind"),
    [
        (
            lambda n: uuid.UUID(int=2**127 + n).bytes,
            lambda n: uuid.UUID(int=2**127 + n),
            pa.binary(16),
        ),
        (lambda n: uuid.UUID(int=2**127 + n), lambda n: uuid.UUID(int=2**127 + n), None),
        (lambda n: f"id{n}".encode(), lambda n: f"id{n}", pa.binary()),
        (lambda n: b"\xff" + bytes([n]), lambda n: f"ff{n:02x}", pa.large_binary()),
        (lambda n: Decimal(10**20 * n + n), lambda n: 10**20 * n + n, pa.decimal128(38, 9)),
    ],
)
def test_ids_of_any_type_are_found_by_their_text_and_by_their_values(stored, spelled, kind):
    codes = {
        name: pd.factorize(LOG[name])[0].tolist() for name in ("request_id", "item_id", "seller_id")
    }
    ids = {name: [stored(code) for code in each] for name, each in codes.items()}
    data = LOG.assign(**ids)
    if kind:
        table = pa.table({name: pa.array(each, kind) for name, each in ids.items()})
        parquet.write_table(
            table.append_column("time", [LOG["time"]]).append_column("score", [LOG["score"]]),
            data := "log.parquet",
        )
    goals, plain = ({"targets": {str(name): 6}} for name in (spelled(0), LOG["seller_id"][0]))
    pd.testing.assert_frame_equal(result(data, **goals), result(LOG, **plain))
    ranker = rankgym.LiveRanker(controllers.make("myopic", log_env(data, **goals)))
    ranker.rank({stored(1): 1.0}, groups=[stored(0)])
    assert list(ranker.exposure) == [1]


def test_a_cell_may_list_very_many_candidates():
    scores = RNG.random((3, 30_000)).round(4)
    lists = {
        "items": json.dumps(list(range(30_000))),
        "scores": [json.dumps(list(r)) for r in scores],
    }
    pd.DataFrame(lists).to_csv("log.csv", index=False)
    assert list(read_own("log.csv").splits["all"].scores) == list(scores.ravel())


def workbook(rows, *merged):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    book.save("g.xlsx")
    return "g.xlsx"


def test_a_merged_cell_counts_for_each_of_its_rows_and_a_merged_title_for_none():
    rows = [
        ["Our sellers"],
        ["group", "item", "note"],
        *([g, i, 1] for g, i in zip("xxxyy", "abcde", strict=True)),
    ]
    assert members(workbook(rows, "A1:C1", "A3:A5", "A6:A7")) == {"x": "abc", "y": "de"}


@pytest.mark.parametrize("cell", ["#N/A", "#REF!", "#NAME?", "=VLOOKUP(A3,D:E,2)"])
def test_an_error_in_a_cell_that_is_read_is_refused_and_any_other_passed_over(cell):
    rows = [["item", "group", "note"], ["a", "x", cell], ["b", "y", 1]]
    assert members(workbook(rows)) == {"x": "a", "y": "b"}
    rows[2][1] = cell
    for groups in [workbook(rows)] + [pd.DataFrame(rows[1:], columns=rows[0])] * (cell[0] == "#"):
        with pytest.raises(ValueError, match=r"column 'group': '#.*error"):
            members(groups)


@pytest.mark.parametrize("mark", [",", ", ", ";"])
def test_tags_that_a_mark_joins_are_asked_about_and_either_answer_works(mark):
    tags = pd.DataFrame({"item": list("abc"), "group": ["x", f"x{mark}y", "y"]})
    with pytest.raises(ValueError, match="one group or several"):
        members(tags)
    assert members(tags, dialect={"group_sep": mark[0]}) == {"x": "ab", "y": "bc"}
    assert members(tags, dialect={"group_sep": "|"}) == {"x": "a", f"x{mark}y": "b", "y": "c"}
    log = LOG.replace({"s2": f"s0{mark}s1"})
    with pytest.raises(ValueError, match="one group or several"):
        result(log)
    assert result(log, dialect={"group_sep": mark[0]}).equals(result(LOG.replace({"s2": "s0|s1"})))


def test_names_with_commas_are_names():
    tags = pd.DataFrame({"item": list("ab"), "group": ["Acme, Inc.", "Bolt, Inc."]})
    assert members(tags) == {"Acme, Inc.": "a", "Bolt, Inc.": "b"}


def test_a_learning_to_rank_file_is_asked_about_and_read_as_advised():
    labels, x = RNG.integers(3, size=60), RNG.random((60, 3)).round(3)
    lines = (
        f"{labels[i]} qid:{i // 6} 1:{a} #docid = D{i} inc = {b} prob = {c}\n"
        for i, (a, b, c) in enumerate(x)
    )
    Path("s.txt").write_text("".join(lines))
    with pytest.raises(ValueError, match=r"'1' \(qid:0\).*'5' \(D0\).*'context'"):
        read_own("s.txt", dialect={"header": False})
    found = read_own(
        "s.txt", dialect={"header": False}, columns={"context": 1, "item": 5, "score": 0}
    )
    assert (len(found.splits["all"]), list(found.splits["all"].scores)) == (10, list(labels))


@pytest.mark.parametrize("item", ["authorID", "artist", "shop_id"])
@pytest.mark.parametrize("user", ["userID", "shopper"])
def test_a_long_table_with_unusual_names_is_asked_for_its_roles(user, item):
    table = pd.DataFrame({user: np.arange(600) // 10, item: RNG.permutation(600)})
    with pytest.raises(ValueError, match=rf"{item}.*'score': \.\.\.") as refusal:
        read_own(table.assign(plays=RNG.integers(900, size=600)))
    assert "duplicates" not in str(refusal.value)


@pytest.mark.parametrize(
    ("marker", "low", "high"), [(99, -10, 10), (-1, 0, 1), (9, 1, 5), (255, 0, 10)]
)
@pytest.mark.parametrize("is_long", [False, True])
def test_a_value_far_from_the_scores_is_asked_about(marker, low, high, is_long):
    holes = RNG.random(WIDE.shape) < 0.3
    table = (low + (high - low) * WIDE).round(2).mask(holes, marker)
    table = (
        table.rename_axis("user").reset_index().melt("user", var_name="item") if is_long else table
    )
    with pytest.raises(ValueError, match=f"missing_marker={marker} "):
        read_own(table)
    marked, kept = (read_own(table, missing_marker=each, missing=0) for each in (marker, []))
    assert ((kept.splits["all"].scores != marked.splits["all"].scores) == holes.ravel()).all()


@pytest.mark.parametrize("count", [4, 40])
def test_a_count_of_ratings_is_no_item(count):
    stars = pd.DataFrame(RNG.integers(1, 6, (80, count))).add_prefix("i")
    stars = stars.mask(RNG.random(stars.shape) < 0.3)
    with pytest.raises(ValueError, match="'rated'"):
        read_own(stars.assign(rated=stars.notna().sum(axis=1)), missing=0)
