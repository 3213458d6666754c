import json
import re
from pathlib import Path

import numpy as np
import pytest
from helpers import ONLINE, small_env, splits
from logs import log_env

import rankgym
from rankgym import controllers

FORMAT_1 = Path(__file__).parents[1] / "formats" / "1"


class Keeper(controllers.Controller):
    defaults = {"prices": np.array([0.1, 0.2])}
    lesson = {}

    def learn(self, task):
        return self.lesson

    def decide(self, situation, memory):
        return self.problem.best_ranking(situation, self.params["prices"])


@pytest.fixture
def registered(monkeypatch):
    monkeypatch.setitem(controllers.REGISTRY, "keeper", Keeper)


def test_saving_keeps_every_learned_value_and_setting(registered, monkeypatch):
    lesson = {"a": 1.5, "b": 3, "c": np.float32(2), "d": [1, (2, "x")], "e": {4: None}, "f": True}
    monkeypatch.setattr(Keeper, "lesson", lesson | {"g": np.arange(3), "h": float("inf")})
    Keeper(small_env()).save("k.npz")
    loaded = rankgym.load_controller("k.npz").controller
    assert repr(loaded.learned) == repr(Keeper.lesson)
    assert repr(loaded.params) == repr(Keeper.defaults)


def test_what_cannot_be_kept_is_refused_and_the_old_file_stays(registered, monkeypatch):
    Keeper(small_env()).save("k.npz")
    monkeypatch.setattr(Keeper, "lesson", {"model": print})
    with pytest.raises(ValueError, match=r"learned\.model .* cannot be saved"):
        Keeper(small_env()).save("k.npz")
    assert rankgym.load_controller("k.npz").controller.learned == {}


def test_foreign_files_are_refused():
    controllers.make("myopic", small_env()).save("good.npz")
    arrays = dict(np.load("good.npz", allow_pickle=False))
    header = json.loads(str(arrays["header"]))
    for change, cause in (
        ({"header": json.dumps(header | {"format": 99})}, "upgrade rankgym"),
        ({"header": json.dumps(header | {"names": ["os:system"]})}, "controllers.register"),
        ({"learned.x": np.array([print], object)}, "not a saved rankgym controller"),
    ):
        np.savez("bad.npz", **(arrays | change))
        with pytest.raises(ValueError, match=cause):
            rankgym.load_controller("bad.npz")


def damaged(path):
    """Copies of a file in which one array is missing, empty, of another shape, or no numbers."""
    arrays = dict(np.load(path))
    for name in arrays.keys() - {"header"}:
        array = arrays[name]
        others = {key: value for key, value in arrays.items() if key != name}
        yield name, others
        shorter = [array[:0], array[..., :-1], array.astype(str)] if array.ndim else []
        shorter = shorter[::2] if name == "problem.traffic" else shorter  # Any grid will do.
        shorter = [] if name.endswith(".events") else shorter  # There may be any number.
        for change in (*shorter, array[None]):
            yield name, others | {name: change}
        if array.dtype.kind == "f" and array.size and not re.match(r"extras.*\.prices", name):
            yield name, others | {name: array * np.nan}


def assert_refused(path):
    for name, arrays in damaged(path):
        np.savez("bad.npz", **arrays)
        with pytest.raises(ValueError, match=r"bad\.npz is damaged"):
            rankgym.load_controller("bad.npz")
            pytest.fail(f"a file with a bad {name} was opened")


@pytest.mark.parametrize("name", ONLINE)
def test_a_damaged_file_never_reaches_compiled_code(name):
    ranker = rankgym.LiveRanker(controllers.make(name, small_env()))
    ranker.rank(splits()["test"][0])
    ranker.save("good.npz")
    assert_refused("good.npz")


def test_nor_does_a_damaged_file_for_a_log():
    ranker = rankgym.LiveRanker(controllers.make("myopic", log_env()))
    ranker.rank({"new": 1.0})
    ranker.save("good.npz")
    assert_refused("good.npz")


@pytest.mark.parametrize("path", sorted(FORMAT_1.glob("*.npz")), ids=lambda path: path.stem)
def test_nor_does_a_damaged_file_of_format_1(path):
    assert_refused(path)
