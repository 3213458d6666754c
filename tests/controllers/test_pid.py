import numpy as np
import pytest
import truth
from helpers import play, small_env

import rankgym
from rankgym import controllers


@pytest.mark.parametrize("start", ["zero", "clearing"])
@pytest.mark.parametrize("gains", [(0.2, 0, 0), (0.1, 0.05, 0), (0.1, 0.03, 0.2)])
def test_it_follows_its_rule(gains, start):
    (kp, ki, kd), cost = gains, np.array([0.25, 10.0])  # The first bonus meets its ceiling.
    env = small_env(boost=[1.5, 1.05], cost=cost, action="ranking", observation="dict").unwrapped
    rankings, _ = play(controllers.make("pid", env, kp=kp, ki=ki, kd=kd, start=start), env)
    problem, requests = env.problem, env.contexts("test")[env.episode.rows]
    integral, last, exposure = env.task.train_plan.prices * (start == "clearing"), 0, 0
    for t, (relevance, ranking) in enumerate(zip(requests, rankings, strict=True), 1):
        lag = t / problem.horizon * problem.targets - exposure
        integral = np.clip(integral + ki * lag, 0, cost)
        bonus, last = np.clip(kp * lag + integral + kd * (lag - last), 0, cost), lag
        assert list(ranking) == list(np.argsort(-(relevance + bonus @ problem.weights)))
        exposure += truth.outcome(problem, relevance, ranking)[1]


def test_its_integral_closes_the_lag_that_proportional_needs():
    env = small_env(horizon=400, boost=[1.5, 1.4])
    violations = [
        rankgym.evaluate(controllers.make(name, env, **settings), env, 3)["violation"].mean()
        for name, settings in [
            ("proportional", {"gain": 0.02}),
            ("pid", {"kp": 0.02, "ki": 0.001, "kd": 0}),
        ]
    ]
    assert violations[1] < 0.2 * violations[0]


@pytest.mark.parametrize("name", ["pid", "stationary", "predictive", "cost-aware"])
def test_a_tuned_start_is_the_one_that_does_better_on_dev(name):
    env = small_env(boost=[1.6, 1.6])
    # With steps this small, a price stays where it starts.
    still = {"kp": 0, "ki": 0, "kd": 0} if name == "pid" else {"optimizer": "sgd", "lr": 1e-9}
    assert controllers.make(name, env, start="tune", **still).params["start"] == "clearing"
    assert controllers.make(name, env, **still).params["start"] == "zero"
