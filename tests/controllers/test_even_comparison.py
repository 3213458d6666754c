import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from helpers import small_env

import rankgym
from rankgym import controllers
from rankgym.controllers import cost_aware

PRICED = ["stationary", "predictive", "cost-aware"]
STEP = {"optimizer": "sgd", "lr": 0.01}


def first_prices(policy, env):
    trace = rankgym.evaluate(policy, env, episodes=1, trace=True)
    return trace.filter(like="price_").iloc[0].to_numpy()


@pytest.mark.parametrize("name", PRICED)
def test_prices_start_at_zero_or_where_they_clear_the_training_data(name):
    env = small_env()
    clearing = env.unwrapped.task.train_plan.prices
    assert clearing.any()
    assert not first_prices(controllers.make(name, env, **STEP), env).any()
    policy = controllers.make(name, env, start="clearing", **STEP)
    assert first_prices(policy, env) == pytest.approx(clearing)
    policy.save("saved.npz")
    loaded = rankgym.load_controller("saved.npz").controller
    assert first_prices(loaded, env) == pytest.approx(clearing)


def test_an_unknown_start_is_refused():
    with pytest.raises(ValueError, match="start must be"):
        controllers.make("stationary", small_env(), start="warm")


def test_a_file_from_before_the_setting_starts_at_zero():
    arrays = dict(np.load(Path(__file__).parents[1] / "formats" / "2" / "idle.npz"))
    header = json.loads(str(arrays["header"]))
    header["params"]["dict"].remove(["start", "zero"])
    np.savez("older.npz", **arrays | {"header": json.dumps(header)})
    assert rankgym.load_controller("older.npz").controller.params["start"] == "zero"


@pytest.fixture
def planned(monkeypatch):
    counts, plan = [], cost_aware.forecasts_from_draws

    def noting(task, count, rng):
        counts.append(count)
        return plan(task, count, rng)

    monkeypatch.setattr(cost_aware, "forecasts_from_draws", noting)
    return counts


def test_the_number_of_forecasts_is_tuned_with_one_plan_for_each(planned):
    policy = controllers.make("cost-aware", small_env())
    assert planned == [5, 20, 50]
    assert policy.learned["to_come"].shape[1] == policy.params["forecasts"]


def test_a_given_number_or_a_lone_training_period_leaves_nothing_to_tune(planned):
    controllers.make("cost-aware", small_env(), forecasts=7)
    controllers.make("cost-aware", gym.make("RankConstraint-EarlyLate-v0"), **STEP)
    assert planned == [7, 1]


def test_the_step_is_tuned_with_each_number_of_forecasts():
    env = small_env()
    grid = controllers.make("cost-aware", env, **STEP).candidates(env.unwrapped.task)
    assert pd.DataFrame(grid).groupby(["optimizer", "lr", "momentum"]).size().eq(3).all()


def test_sequences_mix_the_training_periods_step_by_step_as_in_the_first_release():
    env = gym.make("RankConstraint-Shift-v0", split="dev")
    policy = controllers.make("cost-aware", env, forecasts=20, optimizer="sgd", lr=0.03108)
    assert rankgym.evaluate(policy, env, 32)["regret"].mean() == pytest.approx(8.583, rel=0.03)
