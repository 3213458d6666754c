"""Files that earlier releases wrote still open. Add a folder for each format; never edit one."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import ONLINE, small_env, splits
from logs import random_log, replay

import rankgym

FORMAT_1, FORMAT_2 = Path(__file__).parent / "1", Path(__file__).parent / "2"
EXPECTED = json.loads((FORMAT_2 / "expected.json").read_text())  # What 0.2.0 did with each file.


@pytest.mark.parametrize(
    ("name", "exposure"),
    [
        ("cost-aware", [23.433333, 27.566667]),
        ("stationary", [24.316667, 27.716667]),
        ("predictive", [23.05, 26.616667]),
        ("proportional", [23.45, 27.366667]),
        ("myopic", [22.916667, 27.016667]),
        ("fixed-price", [22.083333, 29.883333]),
    ],
)
def test_a_controller_saved_in_mid_period_finishes_it(name, exposure):
    ranker = rankgym.load_controller(FORMAT_1 / f"{name}.npz")
    for scores in splits(seed=5)["test"][10:]:
        ranker.rank(scores)
    assert ranker.exposure == pytest.approx(exposure)


def test_lookahead_finishes_its_period_as_well_as_the_release_that_saved_it():
    objectives = []
    for seed in range(40):
        ranker, utility = rankgym.load_controller(FORMAT_1 / "lookahead.npz"), 0.0
        for scores in np.random.default_rng(seed).random((14, 6)):
            utility += ranker.problem.measure(scores, ranker.rank(scores))[0]
        assert (ranker.exposure >= ranker.problem.targets).all()
        objectives.append(ranker.problem.objective(utility, ranker.exposure))
    assert np.mean(objectives) == pytest.approx(26.761, abs=0.01)  # What 0.1.0 reaches.


@pytest.mark.parametrize(("folder", "regret"), [(FORMAT_1, 26.066716), (FORMAT_2, 0.5720869)])
def test_a_benchmarks_folder_gives_its_report(cli, folder, regret):
    assert cli("report", folder / "benchmark", "--out", "out")[0] == 0
    assert pd.read_csv("out/leaderboard.csv")["regret"][0] == pytest.approx(regret)


@pytest.mark.parametrize("saved_again", [False, True])
@pytest.mark.parametrize(
    "name",
    [*sorted(set(ONLINE) - {"pid"}), "cost-aware-clicks", "proportional-season", "live-agent"],
)
def test_a_live_ranker_of_format_2_goes_on_as_the_release_that_saved_it(name, saved_again):
    ranker = rankgym.load_controller(FORMAT_2 / f"{name}.npz")
    if saved_again:
        ranker.save("again.npz")
        ranker = rankgym.load_controller("again.npz")
    assert [ranker.rank(scores).tolist() for scores in splits(seed=5)["test"][10:]] == EXPECTED[
        name
    ]


def test_format_2_keeps_a_day_in_progress_the_day_before_and_new_targets():
    ranker, log = rankgym.load_controller(FORMAT_2 / "daily.npz"), random_log()
    assert ranker.step and ranker.status(previous=True)["target"]["s0"] == 6
    later = log[log["request_id"].isin(log["request_id"].unique()[30:70])]
    assert replay(ranker, later)[0] == pytest.approx(EXPECTED["daily"])
    assert ranker.status()["target"]["s0"] == 8


def test_a_controller_of_format_2_that_never_ran_starts_a_period():
    ranker = rankgym.load_controller(FORMAT_2 / "idle.npz")
    rankings = [ranker.rank(scores).tolist() for scores in splits(seed=5)["test"]]
    assert rankings[10:] == EXPECTED["stationary"]


@pytest.mark.parametrize("name", ["agent", "plain-agent"])
def test_an_agent_of_format_2_scores_as_it_did(name):
    pytest.importorskip("stable_baselines3")
    rankgym.load_agent(FORMAT_2 / name).save("again")
    for folder in (FORMAT_2 / name, "again"):
        table = rankgym.evaluate(rankgym.load_agent(folder), small_env(), 2)
        assert list(table["objective"]) == pytest.approx(EXPECTED[name])
