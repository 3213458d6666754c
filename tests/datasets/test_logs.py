"""The named tasks whose requests come by the clock."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from films import DAY, FILMS, START, draw_ratings, write_movielens
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_flow

from rankgym.catalog import TRAFFIC_PROMISES
from rankgym.datasets.real import movielens
from rankgym.datasets.simulated import traffic
from rankgym.tasks.build import build_task
from rankgym.tasks.settings import TaskSettings
from rankgym.tasks.splits import arrange


def by_day(dataset):
    return arrange(dataset, TaskSettings(period="day"), as_defined=True)[0].splits


def test_movielens_scores_unseen_films_by_a_model_of_the_train_days():
    ratings = draw_ratings()
    write_movielens("all/ml-100k", ratings)
    dataset = movielens.load(shutil.make_archive("ml-100k", "zip", "all"))
    assert [dataset.items[film] for film in dataset.groups["Animation"]][:2] == ["3", "22"]
    splits = by_day(dataset)
    assert [len(split.periods) - 1 for split in splits.values()] == [6, 2, 2]
    asked = sorted({(time // 60, user) for user, _, _, time in ratings})
    assert sum(map(len, splits.values())) == len(asked)

    train = ratings[ratings[:, 3] < START + 6 * DAY]
    raters = {film: set(train[train[:, 1] == film, 0]) for film in range(1, FILMS + 1)}
    minute, user = asked[-1]
    seen = ratings[(ratings[:, 0] == user) & (ratings[:, 3] // 60 < minute), 1]

    def score(film):
        mine, most = raters[film], max(map(len, raters.values()))
        cosines = [len(mine & raters[s]) / (len(mine) * len(raters[s]) or 1) ** 0.5 for s in seen]
        return np.mean(cosines) + 0.1 * len(mine) / most

    last = splits["test"].take([len(splits["test"]) - 1])
    listed = [int(dataset.items[film]) for film in last.items]
    assert sorted(listed) == sorted(set(raters) - set(seen))
    assert last.scores == pytest.approx([score(film) for film in listed])
    assert splits["train"].width == 100


def test_later_ratings_change_no_earlier_movielens_request():
    ratings = draw_ratings()
    changed = ratings.copy()
    late = ratings[:, 3] >= START + 7 * DAY
    changed[late, 1] = changed[late, 1] % FILMS + 1
    first, second = (
        by_day(movielens.load(write_movielens(name, rows)))
        for name, rows in (("a", ratings), ("b", changed))
    )
    assert np.array_equal(first["train"].scores, second["train"].scores)
    days = [splits["dev"].whole_periods(0, 1).scores for splits in (first, second)]
    assert np.array_equal(*days)
    assert not np.array_equal(first["test"].scores, second["test"].scores)


def test_the_two_tasks_are_defined_by_their_keywords():
    folder = write_movielens("ml-100k", draw_ratings())
    films, shop = build_task(task="MovieLens", data=folder), build_task(task="Traffic")
    assert films.problem.names == ("Animation", "Horror", "Musical", "Mystery")
    assert dict(zip(shop.problem.names, shop.problem.targets, strict=True)) == TRAFFIC_PROMISES
    assert list(shop.problem.exposure_weights[8:12]) == [1, 1, 0, 0]
    assert build_task(task="Traffic", groups="seller", boost={"s00": 2}).problem.names == ("s00",)


def test_a_folder_without_movielens_is_named():
    Path("empty").mkdir()
    with pytest.raises(ValueError, match=r"holds no u\.data"):
        movielens.load("empty")


def test_the_real_movielens(real_movielens):
    dataset = movielens.load(real_movielens)
    splits = by_day(dataset)
    assert sum(map(len, splits.values())) == 32_061
    assert [len(split.periods) - 1 for split in splits.values()] == [127, 43, 43]
    sizes = np.diff(splits["test"].periods)
    assert (sizes.min(), sizes.max()) == (5, 662)
    top, exposure = splits["train"].items.reshape(-1, 100)[:, :10], 1 / np.arange(1, 11)
    shares = [
        np.isin(top, dataset.groups[genre]).mean(axis=0) @ exposure / exposure.sum()
        for genre in ("Animation", "Horror", "Musical", "Mystery")
    ]
    assert shares == pytest.approx([0.034, 0.029, 0.015, 0.037], abs=0.001)


def test_traffic_never_changes():
    """A change here changes published results, so it needs a new version in the env's id."""
    splits = by_day(traffic.load())
    assert [len(split.periods) - 1 for split in splits.values()] == [56, 28, 100]
    assert [len(splits["test"]), splits["test"].scores.mean()] == pytest.approx([40970, 0.21930149])
    assert (np.diff(np.sort(splits["train"].items.reshape(-1, 50))) > 0).all()


def test_traffics_promises_bind_and_can_be_kept_on_every_train_day():
    dataset = traffic.load()
    train = by_day(dataset)["train"]
    promised = [dataset.memberships.index(name) for name in TRAFFIC_PROMISES]
    targets = np.array(list(TRAFFIC_PROMISES.values()))
    sellers = train.memberships.reshape(-1, 50)
    shown = np.take_along_axis(sellers, np.argsort(-train.scores.reshape(-1, 50))[:, :10], 1)
    multiples = targets / (np.bincount(shown.ravel())[promised] / 56)
    assert len(multiples) == 12 and 1.19 < multiples.min() < multiples.max() < 1.61
    for day in np.split(sellers, train.periods[1:-1]):
        # From a source (0) through requests and sellers (2 to 13) to a sink (1).
        capacity = np.zeros((len(day) + 14,) * 2, np.int32)
        capacity[0, 14:], capacity[2:14, 1] = 10, targets
        capacity[14:, 2:14] = (day[:, :, None] == promised).sum(axis=1)
        assert maximum_flow(csr_array(capacity), 0, 1).flow_value == targets.sum()
