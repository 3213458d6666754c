import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from rankgym.datasets.own import read_own
from rankgym.tasks.build import build_task

ITEMS = ("NA", "café", "x10")
SCORES = np.random.default_rng(0).normal(size=(15, 3)).round(4)
TIMES = pd.date_range("2024-01-08", periods=15)
WIDE = pd.DataFrame(SCORES, columns=ITEMS).assign(user=range(100, 115), time=TIMES)[
    ["user", "time", *ITEMS]
]
LONG = WIDE.melt(["user", "time"], var_name="item", value_name="score")


def matrix(dataset):
    requests = dataset.splits["all"]
    return requests.as_matrix(requests.scores, np.nan)


def csv(frame, **options):
    return frame.to_csv(**({"index": False} | options))


def shouted(frame):
    return frame.rename(columns=lambda name: name if name in ITEMS else f" {name.upper()} ")


SAVED = {
    "clean": lambda frame: csv(frame).encode(),
    "semicolons and decimal commas": lambda frame: csv(frame, sep=";", decimal=",").encode(),
    "quoted decimal commas": lambda frame: csv(frame, decimal=",").encode(),
    "tabs": lambda frame: csv(frame, sep="\t").encode(),
    "byte-order mark": lambda frame: csv(frame).encode("utf-8-sig"),
    "utf-16": lambda frame: csv(frame, sep="\t").encode("utf-16"),
    "windows-1252": lambda frame: csv(frame).encode("cp1252"),
    "decomposed accents": lambda frame: csv(frame).replace("é", "e\u0301").encode(),
    "crlf": lambda frame: csv(frame, lineterminator="\r\n").encode(),
    "header case and spaces": lambda frame: csv(shouted(frame)).encode(),
    "spaces after commas": lambda frame: csv(frame).replace(",", ", ").encode(),
    "empty rows": lambda frame: (csv(frame).replace("\n", "\n\n", 3) + ",,,\n \n").encode(),
    "a title": lambda frame: ("Scores, exported\n\n" + csv(frame)).encode(),
    "a padded title": lambda frame: ("Scores;;;\n;;;\n" + csv(frame, sep=";")).encode(),
    "a column of remarks": lambda frame: csv(frame.assign(remarks="checked")).encode(),
    "dates under another name": lambda frame: csv(frame.rename(columns={"time": "when"})).encode(),
    "a pandas index": lambda frame: csv(frame, index=True).encode(),
    "two pandas indexes": lambda frame: csv(
        frame.reset_index(names="Unnamed: 0"), index=True
    ).encode(),
    "day first": lambda frame: csv(frame, date_format="%d.%m.%Y").encode(),
    "month first": lambda frame: csv(frame, date_format="%m/%d/%Y %I:%M %p").encode(),
    "month names": lambda frame: csv(frame, date_format="%d %b %Y").encode(),
    "epoch seconds": lambda frame: csv(frame.assign(time=frame["time"].astype(int))).encode(),
}


@pytest.mark.parametrize("how", SAVED)
@pytest.mark.parametrize("frame", [WIDE, LONG], ids=["wide", "long"])
def test_files_as_people_save_them_give_the_clean_result(frame, how):
    Path("scores.csv").write_bytes(SAVED[how](frame.sample(frac=1, random_state=0)))
    dataset = read_own("scores.csv", temporal=True)
    assert dataset.items == ITEMS
    assert (matrix(dataset) == SCORES).all()


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.npy", lambda path: np.save(path, np.asfortranarray(SCORES))),
        ("a.npz", lambda path: np.savez_compressed(path, SCORES)),
        ("a.txt", lambda path: np.savetxt(path, SCORES)),
        ("a.csv", lambda path: np.savetxt(path, SCORES, delimiter=",")),
        ("a.csv", lambda path: pd.DataFrame(SCORES).to_csv(path)),
        ("a.csv", lambda path: pd.DataFrame(SCORES).to_csv(path, index=False)),
        ("a.csv.gz", LONG.to_csv),
        ("a.csv.zip", LONG.to_csv),
        ("a.tsv.xz", lambda path: WIDE.to_csv(path, sep="\t")),
        ("a.parquet", LONG.to_parquet),
        ("a.parquet", WIDE.set_index(["time", "user"]).to_parquet),
    ],
)
def test_every_format(name, write):
    write(name)
    assert (matrix(read_own(name)) == SCORES).all()


def test_frames_compressed_arrays_and_folders_of_splits():
    for frame in (WIDE, LONG, WIDE.set_index("user"), LONG.set_index(["user", "item"])):
        assert (matrix(read_own(frame)) == SCORES).all()
    Path("splits").mkdir()
    WIDE.to_csv("splits/train.csv")
    WIDE.iloc[:, ::-1].to_parquet("splits/dev.parquet")
    LONG.to_csv("splits/test.csv.gz")
    assert all(
        (split.scores == SCORES.ravel()).all() for split in read_own("splits").splits.values()
    )
    with gzip.open("a.npy.gz", "wb") as file:
        np.save(file, SCORES)
    assert (matrix(read_own("a.npy.gz")) == SCORES).all()


def test_columns_and_the_dialect_can_be_named():
    Path("log.csv").write_text("kunde|ware|note\n1|a|1,234\n1|b|2,500\n")
    columns = {"context": "Kunde", "item": "ware", "score": "note"}
    for decimal, expected in ((",", [1.234, 2.5]), (".", [1234, 2500])):
        found = read_own("log.csv", columns=columns, dialect={"sep": "|", "decimal": decimal})
        assert matrix(found).tolist() == [expected]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a;b\n1,234;2,500\n3,100;4,000\n", "decimal mark or a thousands mark"),
        ("a;b\n0,5;0.25\n0,5;0,1\n", "both commas .* and points"),
        ("a,b\n0.5,0.1\n0.2,high\n", "line 3, column 'b': 'high' is not a number"),
        ("a,b,c\n0.5,0.1,0.3\n0.2,0.1,0.4\n0.1,0.1\n", "Expected 3 columns, got 2"),
        ("a,b\n1,0.5,0.1\n2,0.2,0.3\n", "header on line 1 has 2 fields"),
        ("a,a\n0.5,0.1\n", "more than one column is named a"),
        ("1,2,3\n3,2,1\n2,1,3\n", "item ids or scores"),
        ("kunde,a,b\n1001,0.5,0.1\n907,0.2,0.3\n", "'kunde' looks like ids"),
        ("user,a,b\nu1,0.5,0.1\nTotal,0.5,0.1\n", "line 3 is a summary"),
        ("user,item,clicks\n1,a,2\n", "is the score"),
        ("user,item,score\n1,a,2\n,b,3\n", "line 3 has no user"),
        ("date,a,b\n01/02/2024,0.5,0.1\n02/01/2024,0.2,0.3\n", "day first or month first"),
        ("user,item,score\n", "no rows"),
        ("user,band,plays\n1,a,0.5\n1,b,0.25\n", "'band' holds text"),
        ("a,b,c\n$5,0.5,0.1\n$7,0.2,0.3\n", "'.5' is not a number"),
        ("a,b\n5%,1%\n7,2%\n", "'7' stands among percentages"),
        ("a,b\n0.5,\0\n", "NUL"),
        (
            "who,a,b\n" + "".join(f"{i * 7 % 30},{i % 3},{i % 5}\n" for i in range(30)),
            "looks? like",
        ),
        ("who,what,how\n" + "".join(f"{i // 3},{i % 3},4\n" for i in range(12)), "long table's"),
        ("member,film,rating\n1,1,4\n1,2,5\n", "is the item"),
        ("a,b,Total\n0.5,0.1,0.6\n", "'Total' looks like"),
        ("101.0,102.0\n0.5,0.1\n", "item ids or scores"),
        ("date,a\nDec-23,0.5\nJan-24,0.2\n", "not a clear time"),
        ("date,a\n12.2023,0.5\n01.2024,0.2\n", "not a clear time"),
        ("date,a\n2024-01-01,0.5\nNaT,0.2\n", "line 3 has no date"),
        ("\n", "empty"),
    ],
)
def test_what_is_ambiguous_or_broken_is_refused_with_its_cause(text, cause):
    Path("scores.csv").write_text(text)
    with pytest.raises(ValueError, match=f"scores.csv: .*{cause}"):
        read_own("scores.csv", temporal=True)


def test_missing_and_duplicate_pairs_are_counted_and_refused_until_explained():
    rows = [(1, "a", 0.25), (1, "b", 1.0), (2, "a", 0.5), (1, "a", 0.75)]
    log = pd.DataFrame(rows, columns=["user_id", "item_id", "rating"])
    with pytest.raises(ValueError, match=r"1 duplicate rows .* line 4"):
        read_own(log)
    with pytest.raises(ValueError, match="1 of 4 pairs"):
        read_own(log.drop(index=3).pivot(index="user_id", columns="item_id", values="rating"))
    for missing, expected in (
        ("unavailable", [[0.5, 1], [0.5, -np.inf]]),
        (0, [[0.5, 1], [0.5, 0]]),
        ("complete", [[0.5], [0.5]]),
    ):
        assert matrix(read_own(log, duplicates="mean", missing=missing)).tolist() == expected


def test_a_sparse_log_is_refused_before_it_is_pivoted():
    log = pd.DataFrame({"user": range(60_000), "item": range(60_000), "score": 1.0})
    with pytest.raises(ValueError, match="60,000 contexts x 60,000 items"):
        read_own(log, missing=0)


def test_nothing_is_unpickled():
    class Trap:
        def __reduce__(self):
            return Path.touch, (Path("sprung"),)

    np.save("a.npy", np.array([Trap()]))
    np.savez("a.npz", np.array([Trap()]))
    pd.to_pickle(Trap(), "a.pkl")
    for name in ("a.npy", "a.npz", "a.pkl"):
        with pytest.raises(ValueError, match=r"unpickled|not read"):
            read_own(name)
    assert not Path("sprung").exists()


def test_the_real_kuairec_logs(real_data):
    lists = read_own(real_data / "kuairec_sample.csv").splits["all"]
    assert list(np.diff(lists.starts)) == [83] * 1411
    sparse = matrix(read_own(real_data / "kuairec_sample.csv", missing="unavailable"))
    assert list(np.isfinite(sparse).sum(axis=1)) == [83] * 1411
    excerpt = real_data / "kuairec_excerpt" / "small_matrix.csv"
    item = read_own(excerpt, missing="complete").items[0]
    own = build_task(data=excerpt, missing="complete", groups=[[item]], boost=1).splits["test"]
    assert np.minimum(own / 2, 1) == pytest.approx(
        build_task(task="KuaiRec", data=excerpt).splits["test"]
    )


def test_group_names_that_may_be_one_are_refused():
    groups = pd.DataFrame({"item": ["NA", "x10"], "group": ["indie", "Indie"]})
    with pytest.raises(ValueError, match="'indie' and 'Indie' may be one group"):
        build_task(data=WIDE, groups=groups, boost=1)
