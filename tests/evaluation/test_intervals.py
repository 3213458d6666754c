import re

import numpy as np
import pandas as pd
import pytest
from helpers import splits
from interval_coverage import REGIMES, coverage
from scipy import stats

from rankgym.evaluation.intervals import Scores, margin

TASK = [
    "evaluate",
    "--data",
    "data.npz",
    "--groups",
    "1,2",
    "--boost",
    "1.3",
    "-p",
    "unconstrained",
    "-o",
    "table.csv",
]


@pytest.mark.parametrize("regime", ["horizon 30 of 200 contexts", "horizon 60 of 20", "5 periods"])
def test_intervals_hold_the_mean_on_fresh_data(regime):
    held = coverage(*REGIMES[regime], 40, ("unconstrained", "fixed-price"), true_episodes=1000)
    assert held.stack().mean() >= 0.88


def test_a_policy_that_scores_the_same_in_any_order_still_shows_its_splits_luck(cli):
    data = splits(steps=200)
    np.savez("data.npz", **data)
    _, out, _ = cli(*TASK, "--episodes", 100)
    halves = [float(half) for half in re.findall(r"± (\S+)", out)]
    dcgs = np.sort(data["test"])[:, ::-1] @ (1 / np.log2(np.arange(2, 8)))
    assert halves[1] == pytest.approx(1.96 * dcgs.std() * np.sqrt(200), rel=0.2)
    cli("report", "table.csv", "-o", "out")
    row = pd.read_csv("out/leaderboard.csv").iloc[0]
    assert row["regret_high"] - row["regret"] == pytest.approx(halves[-1], abs=1e-3)


@pytest.mark.parametrize("options", ["--temporal", "--episodes 1"])
def test_one_episode_has_no_interval(cli, options):
    np.savez("data.npz", **splits())
    _, out, _ = cli(*TASK, *options.split())
    assert ("so no intervals" in out, "±" in out) == (True, False)


def test_periods_without_twins_get_students_interval():
    regrets = [1.0, 4.0, 2.0, 7.0]
    runs = pd.DataFrame({"seed": 0, "contexts": list("abcd"), "regret": regrets, "split_share": 0})
    interval = stats.ttest_1samp(regrets, 0).confidence_interval()
    assert margin(Scores.of(runs, "regret")) == pytest.approx((interval.high - interval.low) / 2)
