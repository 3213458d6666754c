from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from helpers import small_env, splits

from rankgym.tasks.build import build_task


def natural(contexts, items, impact=False):
    positions = np.argsort(np.argsort(-contexts)) + 1
    return ((contexts if impact else 1) / positions)[:, items].sum()


@pytest.mark.parametrize("progress", ["exposure", "impact"])
def test_targets_boosts_and_shares_by_name(progress):
    groups, train, impact = (
        {"a": [0], "b": [1, 2], "c": [3]},
        splits()["train"],
        progress == "impact",
    )
    given = {"targets": {"c": 5}, "boost": {"b": 2}, "share": {"a": 0.25}, "cost": {"b": 1}}
    problem = small_env(groups=groups, progress=progress, horizon=12, **given).unwrapped.problem
    everything = natural(train, slice(None), impact)
    assert problem.names == ("a", "b", "c")
    assert problem.targets == pytest.approx([everything / 8, natural(train, [1, 2], impact), 5])
    assert list(problem.cost) == [10, 1, 10]


def test_a_named_tasks_targets_scale_with_the_horizon():
    for name in ("EarlyLate", "KuaiRecSim"):
        whole, part = build_task(task=name).problem, build_task(task=name, horizon=100).problem
        assert part.targets == pytest.approx(whole.targets * 100 / whole.horizon)
    with pytest.raises(ValueError, match="give targets, boost or share"):
        build_task(task="EarlyLate", groups=[[0]])


def test_a_single_table_is_split_by_seed_or_by_whole_periods():
    rows = np.arange(53.0)[:, None] + np.zeros(2)
    given = {"data": rows, "groups": [[0]], "boost": 1}
    drawn = build_task(**given).splits
    assert [len(split) for split in drawn.values()] == [31, 11, 11]
    assert sorted(np.concatenate(list(drawn.values()))[:, 0]) == list(range(53))
    assert (drawn["test"] != build_task(**given, split_seed=1).splits["test"]).any()
    task = build_task(**given, temporal=True, horizon=5)
    assert [(split[0, 0], len(split)) for split in task.splits.values()] == [
        (0, 30),
        (30, 10),
        (40, 10),
    ]
    assert task.notes[0] == "3 contexts after the last whole period were left out"


def test_an_integer_id_is_never_a_position():
    frame = pd.DataFrame(splits()["train"][:, :3], columns=["2", "0", "17"])
    assert build_task(data=frame, groups=[[0, 17]], boost=1).problem.weights.tolist() == [[0, 1, 1]]
    with pytest.raises(ValueError, match="unknown item 1 in group 0"):
        build_task(data=frame, groups=[[1]], boost=1)
    lettered = frame.set_axis(list("abc"), axis=1)
    assert build_task(data=lettered, groups=[[1]], boost=1).problem.weights.tolist() == [[0, 1, 0]]
    with pytest.raises(ValueError, match="unknown item '1' in group 'x'"):
        build_task(data=lettered, groups=pd.DataFrame({"item": [1], "group": ["x"]}), boost=1)


@pytest.mark.parametrize(("names", "weights"), [("ABC", [0, 1, 0]), ("aBb", [0, 0, 1])])
def test_case_counts_only_where_it_tells_items_apart(names, weights):
    frame = pd.DataFrame(splits(items=3)["train"], columns=list(names))
    assert build_task(data=frame, groups=[["b"]], boost=1).problem.weights.tolist() == [weights]


def test_a_task_file_finds_its_data_and_yields_to_keywords():
    folder = Path("project")
    folder.mkdir()
    pd.DataFrame(splits()["train"], columns=list("abcdef")).to_csv(folder / "scores.csv")
    (folder / "providers.csv").write_text("Provider;Item ID\nindie;a\nmajor;b\nindie;b\n;c\n")
    (folder / "mine.toml").write_text(
        'data = "scores.csv"\ngroups = "providers.csv"\nboost = 1.5\ncost = 3\n'
    )
    env = gym.make(
        "RankConstraint-v0", task=folder / "mine.toml", targets=[1, 2], cost={"major": 1}
    ).unwrapped
    assert (env.task.name, env.problem.names) == ("mine", ("indie", "major"))
    assert env.problem.weights[:, :3].tolist() == [[1, 1, 0], [0, 1, 0]]
    assert list(env.problem.targets) == [1, 2]
    assert list(env.problem.cost) == [3, 1]


def test_the_task_keeps_its_own_copy_of_the_data():
    data = splits()
    env = small_env(data=data).unwrapped
    data["test"][:] = 0
    assert (env.contexts("test") == splits()["test"]).all()
    assert not env.contexts("test").flags.writeable


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"cost": -1}, "cost must not be negative"),
        ({"cost": [1, 2, 3]}, "one number or 2"),
        ({"cost": np.nan}, "NaN"),
        ({"groups": [[1], [6]]}, "unknown item 6"),
        ({"groups": [[1], [-1]]}, "unknown item -1"),
        ({"groups": {"a": [1], "none": []}}, "'none' is empty"),
        ({"groups": []}, "at least one constraint"),
        ({"groups": [1, 2]}, "must be a list of items"),
        ({"weights": np.ones((2, 6))}, "groups or weights, not both"),
        ({"groups": None, "weights": np.ones((2, 5))}, r"shape \(constraints, 6\)"),
        ({"boost": 1, "targets": 1}, "not several"),
        ({"boost": {"0": 1}}, "no targets, boost or share for 1"),
        ({"boost": {"zero": 1}}, "unknown group in boost"),
        ({"share": 30}, "at most 1"),
        ({"data": np.full((9, 6), np.nan)}, "54 of 54 pairs .* NaN"),
        ({"data": np.full((9, 6), np.inf)}, r"inf at index \[0, 0\]"),
        ({"data": np.ones(6)}, "shape"),
        ({"data": {"train": np.ones((3, 6))}}, "needs train, dev and test"),
        ({"data": splits() | {"dev": np.ones((3, 5))}}, "same items"),
        ({"data": -np.ones((9, 6)), "utility": "ndcg"}, "negative relevance"),
        ({"data": np.ones((9, 6)), "temporal": True}, "needs horizon"),
        ({"temporal": True, "horizon": 25}, "periods of 24 steps"),
        ({"horizon": 0}, "horizon must be"),
        ({"n_items": 7}, "only 6 items"),
        ({"exposure_weights": [1, 2]}, "non-increasing"),
        ({"action": "sort"}, "action must be one of"),
        ({"cutof": 3}, "did you mean 'cutoff'"),
        ({"horizon": 10**9}, "limit of 1,000,000 steps"),
        ({"data": np.ones((3, 50_000)), "action": "matrix"}, "2,000 items for matrix actions"),
        ({"data": np.broadcast_to(1.0, (10**6, 10**5))}, "limit of 250,000,000 cells"),
        ({"groups": [[0]] * 10_001, "boost": 1}, "limit of 10,000 constraints"),
    ],
)
def test_bad_settings_are_named(changes, cause):
    with pytest.raises(ValueError, match=cause):
        small_env(**changes)
