import numpy as np
import pytest
from helpers import small_env

import rankgym
from rankgym import controllers


class Scaled(controllers.Controller):
    """Its `learn` reads one of its settings, and the other is an array."""

    defaults = {"scale": None, "direction": None}
    lessons = []

    def candidates(self, task):
        directions = np.zeros(2), np.ones(2)
        return [{"scale": s, "direction": d} for s in (100, 0.4, 1e-6) for d in directions]

    @controllers.uses_settings("scale")
    def learn(self, task):
        self.lessons.append(self.params["scale"])
        return {"price": self.params["scale"]}

    def decide(self, situation, memory):
        prices = self.learned["price"] * self.params["direction"]
        return controllers.Prices(np.tile(prices, (len(memory), 1)))


def test_settings_that_learn_reads_are_tuned_and_may_be_arrays(monkeypatch):
    monkeypatch.setattr(Scaled, "lessons", [])
    policy = Scaled(small_env(boost=1.1))
    assert (policy.learned["price"], list(policy.params["direction"])) == (0.4, [1, 1])
    assert Scaled.lessons == [100, 0.4, 1e-6]
    assert Scaled(small_env(boost=1.1), direction=np.full(2, 4e5)).params["scale"] == 1e-6


def test_a_learn_that_declares_nothing_runs_for_each_candidate(monkeypatch):
    class Undeclared(Scaled):
        def learn(self, task):
            return super().learn(task)

    monkeypatch.setattr(Scaled, "lessons", [])
    assert Undeclared(small_env(boost=1.1)).learned["price"] == 0.4
    assert Scaled.lessons == [100, 100, 0.4, 0.4, 1e-6, 1e-6]


def test_candidates_may_use_what_was_learned():
    class Near(controllers.Controller):
        defaults = {"price": None}

        def learn(self, task):
            return {"usual": 0.2}

        def candidates(self, task):
            return [{"price": times * self.learned["usual"]} for times in (500, 2, 1e-6)]

        def decide(self, situation, memory):
            return controllers.Prices(np.full(situation.cost.shape, self.params["price"]))

    assert Near(small_env(boost=1.1)).params["price"] == 0.4


def test_any_controller_can_be_tuned_on_a_prices_env():
    env = small_env(action="prices")
    assert controllers.tune(controllers.REGISTRY["lookahead"], env, {"margin": [50, 0.8]}) == {
        "margin": 0.8
    }


def test_lookahead_never_learns_from_the_dev_split_that_scores_it():
    made = [controllers.make("lookahead", small_env(split=split)) for split in ("dev", "test")]
    assert [policy.params["use_dev"] for policy in made] == [False, True]


@pytest.mark.parametrize(
    ("decision", "cause"),
    [
        (lambda count: np.zeros((count, 6), int), "not a permutation"),
        (lambda count: np.zeros((count, 9), int), "shape"),
        (lambda count: controllers.Prices(np.zeros((count, 1))), "prices of shape"),
        (
            lambda count: controllers.Lottery(np.zeros((1, 2, 6)), np.ones((1, 3))),
            "rankings of shape",
        ),
    ],
)
def test_a_bad_decision_is_named_and_never_booked(decision, cause):
    class Bad(controllers.Controller):
        def decide(self, situation, memory):
            return decision(len(memory))

    env = small_env()
    ranker = rankgym.LiveRanker(Bad(env))
    for call in (lambda: rankgym.evaluate(Bad(env), env, 1), lambda: ranker.rank(np.ones(6))):
        with pytest.raises(ValueError, match=cause):
            call()
    assert ranker.step == 0
