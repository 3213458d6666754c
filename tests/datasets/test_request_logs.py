"""Request logs: candidate lists, sellers, calendar periods, truth and tables of targets."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from rankgym.cli.options import task_keywords
from rankgym.tasks.build import constrain, load_source
from rankgym.tasks.splits import arrange


def draw_log():
    """Ten days of unequal traffic out of twelve. A product may stand twice, with two sellers."""
    rng, rows = np.random.default_rng(0), []
    days = np.repeat([0, 1, 2, 3, 5, 6, 7, 9, 10, 11], [3, 5, 2, 4, 6, 4, 1, 3, 2, 5])
    for request, day in enumerate(days):
        time = pd.Timestamp("2024-05-13") + pd.Timedelta(
            days=day, minutes=200 * int(request - np.argmax(days == day))
        )
        for rank, offer in enumerate(rng.choice(24, rng.integers(2, 7), replace=False)):
            ids = f"r{request}", f"u{request % 4}", time, f"p{offer // 2}", f"s{offer % 5}"
            rows.append((*ids, *rng.random(2).round(4), rank + 1))
    names = ["request_id", "user_id", "timestamp", "item", "seller", "score", "bought", "position"]
    return pd.DataFrame(rows, columns=names)


LOG = draw_log()
LISTS = LOG.groupby(["request_id", "user_id", "timestamp"], sort=False).agg(list).reset_index()
LISTS = LISTS.rename(columns={"item": "candidates", "score": "scores", "position": "positions"})


def load(data=LOG, **changes):
    keywords = {"data": data, "groups": "seller", "period": "day", "targets": 1} | changes
    settings, source, named = load_source(keywords)
    dataset, horizon = arrange(source, settings)
    return *constrain(dataset, settings, named), horizon


def joined(dataset, field):
    return np.concatenate([getattr(split, field) for split in dataset.splits.values()])


def as_json(frame):
    return frame.map(lambda cell: json.dumps(cell) if isinstance(cell, list) else cell)


def written(frame, name):
    frame.to_parquet(name) if name.endswith("parquet") else frame.to_csv(name, index=False)
    return name


FORMS = {
    "rows": lambda: LOG,
    "interleaved rows": lambda: LOG[::-1].sort_values("position", kind="stable"),
    "categories": lambda: LOG.astype({"item": "category", "seller": "category"}),
    "parquet": lambda: written(LOG, "log.parquet"),
    "csv": lambda: written(LOG, "log.csv"),
    "list cells": lambda: LISTS[::-1],
    "list cells with no ids": lambda: LISTS.drop(columns="request_id"),
    "parquet lists": lambda: written(LISTS, "log.parquet"),
    "python lists in a csv": lambda: written(LISTS, "log.csv"),
    "json lists in a csv": lambda: written(as_json(LISTS), "log.csv"),
    "users and times": lambda: LOG.drop(columns="request_id"),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_log_keeps_every_row_in_its_request_and_its_day(form):
    _, dataset, names, weights, horizon = load(FORMS[form](), truth="bought")
    assert [dataset.items[item] for item in joined(dataset, "items")] == list(LOG["item"])
    for field, column in (("scores", "score"), ("truth", "bought"), ("positions", "position")):
        assert list(joined(dataset, field)) == list(LOG[column])
    sellers = weights.toarray()[:, joined(dataset, "memberships")]
    assert (sellers == (np.array(names)[:, None] == LOG["seller"].to_numpy())).all()
    assert (joined(dataset, "times") == LISTS["timestamp"]).all()
    days = [list(np.diff(split.periods)) for split in dataset.splits.values()]
    assert (days, horizon) == ([[3, 5, 2, 4, 6, 4], [1, 3], [2, 5]], 4)
    assert sum(map(len, dataset.empty_periods.values())) == 2


def test_given_splits_share_one_catalogue():
    day = LOG["timestamp"].dt.day
    parts = {"train": LOG[day < 19], "dev": LOG[(day >= 19) & (day < 23)], "test": LOG[day >= 23]}
    _, dataset, *_ = load(parts)
    assert [dataset.items[item] for item in joined(dataset, "items")] == list(LOG["item"])
    assert [dataset.memberships[c] for c in joined(dataset, "memberships")] == list(LOG["seller"])
    assert [len(split.periods) - 1 for split in dataset.splits.values()] == [5, 3, 2]


def test_only_named_groups_are_constrained_and_a_row_may_have_several_or_none():
    log = LOG.assign(seller=LOG["seller"].replace({"s0": "s1 | s2", "s3": None}))
    _, dataset, names, weights, _ = load(log, targets={"s2": 3}, boost={"s1": 2})
    assert names == ("s1", "s2")
    for name, row in zip(names, weights.toarray()[:, joined(dataset, "memberships")], strict=True):
        assert list(row) == list(LOG["seller"].isin(["s0", name]))


def test_a_catalogue_may_have_more_columns_more_items_and_lists_of_groups():
    catalogue = pd.DataFrame({"sku": ["P1", "p2", "gone", "p3"], "title": list("wxyz")})
    catalogue = catalogue.assign(genres=["new|big", "big", "old", None], seller="s")
    given = {"groups": written(catalogue, "c.csv"), "duplicates": "mean", "targets": None}
    with pytest.raises(ValueError, match="which of 'genres', 'seller' is the group"):
        load(**given, boost=1)
    given["columns"] = {"group": "genres"}
    _, dataset, names, weights, _ = load(**given, boost=1)
    members = [{dataset.items[item] for item in np.flatnonzero(row)} for row in weights.toarray()]
    assert dict(zip(names, members, strict=True)) == {"new": {"p1"}, "big": {"p1", "p2"}}
    for targets in ({"old": 1}, 1):
        with pytest.raises(ValueError, match=r"never appears.*'old'|old, which never appears"):
            load(**given | {"targets": targets})


def test_targets_come_from_a_table_in_a_task_file_and_on_the_command_line():
    Path("shop").mkdir()
    written(LOG, "shop/log.csv")
    Path("shop/promises.csv").write_text("Seller;Target;Cost\ns3;2,5;\ns1;4;7\n")
    Path("shop/t.toml").write_text('data = "log.csv"\ngroups = "seller"\ntargets = "promises.csv"')
    options = {"data": "shop/log.csv", "groups": ("seller",), "targets": "shop/promises.csv"}
    for keywords in (
        task_keywords(options),
        {"task": "shop/t.toml", "data": None, "targets": None},
    ):
        settings, _, names, *_ = load(**keywords, cost=3)
        assert (names, settings.targets) == (("s1", "s3"), {"s3": 2.5, "s1": 4})
        assert settings.cost == {"s1": 7, "*": 3}


@pytest.mark.parametrize(
    "spell",
    [
        lambda local: local.dt.tz_localize(None),
        lambda local: local.dt.strftime("%d.%m.%Y %H:%M"),
        lambda local: local.astype(str),
        lambda local: local.dt.tz_convert("Asia/Tokyo"),
        *(
            lambda local, unit=u: local.dt.as_unit(unit).astype(int)
            for u in ("s", "ms", "us", "ns")
        ),
    ],
)
def test_days_are_local_even_when_the_clocks_change(spell):
    hours = pd.Series(pd.date_range("2024-03-29", periods=119, freq="h", tz="Europe/Berlin"))
    frame = pd.DataFrame({"time": spell(hours), "a": 0.5, "b": 0.25})
    for data in (frame, written(frame, "s.csv")):
        _, dataset, *_ = load(data, groups=[["a"]], timezone="Europe/Berlin")
        assert (joined(dataset, "times") == hours.dt.tz_convert(None)).all()
        assert list(np.diff(dataset.splits["train"].periods)) == [24, 24, 23]


def test_truth_is_matched_by_name_or_by_place():
    rng = np.random.default_rng(0)
    truth = pd.DataFrame(rng.random((20, 3)), columns=list("abc"), index=range(100, 120))
    truth = truth.rename_axis("user")
    data = (truth / 2).assign(date=pd.date_range("2024-01-01", periods=20)[::-1])
    long = truth.reset_index().melt("user", var_name="item")
    for given in (truth.to_numpy(), truth.iloc[::-1, ::-1], written(long[::-1], "truth.csv")):
        _, dataset, *_ = load(data, truth=given, groups=[["a"]], period=None)
        assert (joined(dataset, "truth") == 2 * joined(dataset, "scores")).all()
    _, dataset, *_ = load(truth=LOG.assign(score=LOG["bought"])[::-1])
    assert list(joined(dataset, "truth")) == list(LOG["bought"])
    arrays = {name: rng.random((2, 4, 3)) for name in ("train", "dev", "test")}
    doubled = {name: 2 * array for name, array in arrays.items()}
    _, dataset, *_ = load(arrays, truth=doubled, groups=[[0]], period=None)
    assert (joined(dataset, "truth") == 2 * joined(dataset, "scores")).all()


def test_an_empty_list_is_no_request():
    lists = LISTS.map(lambda cell: [] if isinstance(cell, list) and len(cell) == 2 else cell)
    _, dataset, *_ = load(lists[::-1])
    assert list(joined(dataset, "scores")) == [score for row in lists["scores"] for score in row]
    assert min(np.diff(split.starts).min() for split in dataset.splits.values()) == 3


ARRAY = {"data": np.random.default_rng(0).random((9, 3)), "groups": [[0]], "period": None}


def at(time):
    return LOG.assign(timestamp=LOG["timestamp"].mask(LOG["request_id"] == "r0", time))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"groups": "vendor"}, "'vendor' is neither a file nor one of its columns: 'request_id'"),
        ({"truth": "sold"}, "'sold' is neither a file nor one of its columns"),
        ({"targets": {"s1": 1, "s9": 1}}, "never appears in the data.*'s9'"),
        ({"targets": pd.DataFrame({"group": ["s1", "s1"], "target": 1})}, "line 2.* already"),
        ({"targets": pd.DataFrame({"group": ["s1"], "target": None})}, "no target for 's1'"),
        ({"targets": pd.DataFrame({"group": ["s1"], "target": "5%"})}, "use share"),
        ({"data": LOG.replace({"seller": {"s0": "S1"}})}, "may be one group"),
        ({"horizon": 5}, "horizon does not go with period"),
        ({"split_seed": 0}, "split_seed does not go with period"),
        ({"temporal": False}, "temporal=False does not go with period"),
        ({"period": "month"}, "need 3 whole periods"),
        ({"period": "year"}, "period must be one of"),
        ({"timezone": "Berlin"}, "unknown timezone"),
        ({"season": 0}, "season must be"),
        ({"n_items": 3}, "candidate lists"),
        ({"exposure": "log", "exposure_weights": [1]}, "not both"),
        ({"data": LOG.drop(columns="timestamp")}, "needs each request's time"),
        ({"data": LOG.assign(timestamp=LOG.index // 9)}, "needs dates or Unix times"),
        ({"data": LOG.assign(request_id=LOG["user_id"])}, "more than an hour apart"),
        ({"data": LOG.assign(request_id=LOG.index // 40)}, "is the context"),
        ({"data": LOG.assign(request_id=LOG.index)}, "nothing to rank"),
        ({"data": at(None)}, "line 1 has no timestamp"),
        ({"data": at("2024-03-31 02:30"), "timezone": "Europe/Berlin"}, "line 1.* daylight"),
        ({"data": at("2024-10-27 02:30"), "timezone": "Europe/Berlin"}, "line 1.* daylight"),
        ({"data": pd.concat([LOG, LOG[:1]])}, "1 duplicate rows"),
        ({"data": LISTS.assign(scores=[[1.0]] * 35)}, "line 1 lists .* but 1 in column 'scores'"),
        ({"data": LOG.assign(score=LOG["score"].shift())}, "1 of .* missing"),
        ({"data": LISTS.assign(scores=0.5)}, "only one holds lists"),
        ({"data": LISTS.assign(candidates=[[{"id": 1}]] * 35)}, "not a plain list"),
        ({"truth": LOG[1:]}, "lacks 1 of the pairs"),
        ({"truth": "position", "progress": "clicks"}, r"\[0, 1\].* the truth is 1 to 6"),
        (ARRAY | {"data": ARRAY["data"] - 1, "progress": "clicks"}, r"\[0, 1\].* the scores"),
        (ARRAY | {"truth": np.ones((3, 9))}, r"shape of the data, \(9, 3\), but .* \(3, 9\)"),
        (ARRAY | {"data": ARRAY["data"] + 1e7}, "scores .* subtract their offset"),
        (ARRAY | {"data": ARRAY["data"] * 1e-46}, "scale tiny scores up"),
    ],
)
def test_bad_logs_and_settings_are_named(changes, cause):
    with pytest.raises(ValueError, match=cause):
        load(**changes)


@pytest.mark.parametrize(("scale", "offset"), [(1e-30, 0), (1, 1e4), (0, 0.1), (1e20, 0)])
def test_scores_that_float32_tells_apart_are_taken_and_their_range_is_noted(scale, offset):
    scores = ARRAY["data"] * scale + offset
    _, dataset, *_ = load(**ARRAY | {"data": scores})
    assert dataset.notes == (f"scores run from {scores.min():.6g} to {scores.max():.6g}",)


def test_movielens_as_distributed(real_data):
    folder = real_data / "ml-latest-small"
    given = {"groups": folder / "movies.csv", "period": None, "targets": None, "boost": 1}
    _, dataset, names, weights, _ = load(folder / "ratings.csv", **given)
    assert (len(names), dataset.n_items, len(joined(dataset, "scores"))) == (20, 9724, 100_836)
    toy_story = weights.toarray()[:, dataset.items.index("1")]
    assert "|".join(np.array(names)[toy_story > 0]) == "Adventure|Animation|Children|Comedy|Fantasy"
