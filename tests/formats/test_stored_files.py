"""Files that earlier releases wrote still open. Add a folder for each format; never edit one."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import splits

import rankgym

FORMAT_1 = Path(__file__).parent / "1"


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


def test_a_benchmarks_folder_gives_its_report(cli):
    assert cli("report", FORMAT_1 / "benchmark", "--out", "out")[0] == 0
    assert pd.read_csv("out/leaderboard.csv")["regret"][0] == pytest.approx(26.066716)
