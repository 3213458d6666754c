"""The model-free network, under evolution strategies and under Stable-Baselines3."""

import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from helpers import play, small_env, splits
from logs import log_env

import rankgym
from rankgym import controllers
from rankgym.controllers.model_free import ModelFree
from rankgym.envs.vector import RankingConstraintVectorEnv

sb3 = pytest.importorskip("stable_baselines3")
torch = pytest.importorskip("torch")

from rankgym.agents import RankingPolicy  # noqa: E402
from rankgym.agents.evolution import Evolution, Strategy  # noqa: E402
from rankgym.envs.sb3 import RankingVecEnv  # noqa: E402

QUICK = {"ppo": {"n_steps": 4, "batch_size": 128}, "a2c": {"n_steps": 4}, "es": {}}
QUICK |= {name: {"learning_starts": 400, "batch_size": 16} for name in ("sac", "td3")}
CLICKS = {"truth": splits(seed=1), "progress": "clicks"}


def regret(policy, env, episodes=10):
    return rankgym.evaluate(policy, env, episodes)["regret"].mean()


def test_evolution_learns_to_rest_items_from_the_env_alone(monkeypatch):
    env = gym.make(
        "RankConstraint-Fatigue-v0", periods=4, test_periods=6, horizon=150, split="test"
    )
    blind = regret(controllers.make("lookahead", env), env, 6)
    for model_based in ("controllers.decisions._rank_at", "envs.features.learn_curves"):
        monkeypatch.delattr(f"rankgym.{model_based}")
    monkeypatch.setattr("rankgym.agents.checkpoints.DEV_EPISODES", 4)
    untrained, trained = (rankgym.train(env, "es", steps=n) for n in (1, 300_000))
    assert regret(trained, env, 6) < blind / 3 < regret(untrained, env, 6)
    assert 0.99 * 300_000 < trained.params["steps"] <= 300_000


def test_a_perturbation_and_its_mirror_play_the_same_episode():
    envs, seen = RankingConstraintVectorEnv(6, task=small_env(**CLICKS).unwrapped.task), []

    def population(weights):
        seen.append(weights)
        return lambda observations: seen.append(observations) or observations[:, :6]

    evolution = Evolution(np.ones(5), np.ones(5), Strategy(), seed=0)
    assert evolution.improve(population, envs, 0.0) == 6 * 24
    weights, *observations = seen
    assert weights[:3] + weights[3:] == pytest.approx(np.full((3, 5), 2))
    assert all(np.array_equal(each[:3], each[3:]) for each in observations)
    assert not np.array_equal(observations[0][0], observations[0][1])
    assert list(evolution.weights) == [1] * 5  # Equal returns say nothing.


@pytest.mark.parametrize("algo", QUICK)
def test_a_plain_agent_of_any_algorithm_is_saved_plays_any_task_and_runs_live(algo):
    data = splits(steps=8, unavailable=0.1)
    env = small_env(data=data, temporal=True, action="ranking")
    agent = rankgym.train(env, algo, plain=True, steps=900, out="run", hyperparameters=QUICK[algo])
    loaded = rankgym.load_agent("run")
    loaded.save("run")
    assert Path("run/model.zip").exists() == (algo != "es")
    assert loaded.curve["objective"].nunique() > 1
    for other in (env, log_env(), small_env(data=splits(items=11), season=2)):
        pd.testing.assert_frame_equal(
            *(rankgym.evaluate(each, other, 2) for each in (agent, loaded))
        )
    ranker = rankgym.LiveRanker(loaded)
    for scores, ranking in zip(data["test"], play(loaded.for_env(env), env)[0], strict=True):
        shown = ranker.rank(scores)
        assert list(shown) == [item for item in ranking if scores[item] > -np.inf]
        ranker.save("live.npz")
        ranker = rankgym.load_controller("live.npz")


def test_its_live_ranker_needs_no_torch():
    rankgym.LiveRanker(rankgym.train(small_env(), "es", steps=1)).save("live.npz")
    program = """import sys, rankgym
print(len(rankgym.load_controller("live.npz").rank(range(6))), "torch" in sys.modules)"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout.split() == ["6", "False"], done.stderr


@pytest.mark.parametrize("changes", [CLICKS, {"season": 3, "horizon": 8}, {"fatigue": 1}])
@pytest.mark.parametrize("observation", ["dict", "tokens"])
def test_ranking_policy_is_the_same_network_with_the_same_memory(changes, observation):
    env = small_env(observation=observation, **changes)
    model = sb3.PPO(RankingPolicy, env, n_steps=64, learning_rate=0.01, seed=0).learn(128)
    model.save("model")
    network = ModelFree(env.unwrapped.variant(observation="flat"))
    network.learned["weights"] = model.policy.features_extractor.weights.detach().numpy()
    expected = list(rankgym.evaluate(network, env, 3)["objective"])
    for each in (model, sb3.PPO.load("model")):
        assert list(rankgym.evaluate(each, env, 3)["objective"]) == pytest.approx(expected)
    other = log_env(observation=observation)
    assert regret(model, other) == pytest.approx(regret(network, other))


def test_it_learns_from_each_observation_with_the_memory_that_it_acted_on():
    envs = RankingVecEnv(small_env(**CLICKS).unwrapped.task, 3, observation="dict")
    model = sb3.PPO(RankingPolicy, envs, n_steps=40, batch_size=30, learning_rate=0, seed=0)
    model.learn(240)
    for batch in model.rollout_buffer.get(30):
        values, chances, _ = model.policy.evaluate_actions(batch.observations, batch.actions)
        assert torch.allclose(chances, batch.old_log_prob, atol=1e-4)
        assert torch.allclose(values.flatten(), batch.old_values, atol=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [({}, "observation='dict'"), ({"observation": "dict", "action": "prices"}, "action='scores'")],
)
def test_ranking_policy_says_what_env_it_needs(options, message):
    with pytest.raises(ValueError, match=message):
        sb3.PPO(RankingPolicy, small_env(**options))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"algo": "es", "action": "prices"}, "has no solver"),
        ({"algo": "es", "hyperparameters": {"sigma": 1}}, "unknown hyperparameter of es"),
        ({"algo": "es", "hyperparameters": {"pairs": 0.5}}, "pairs must be a whole number"),
        ({"algo": "es", "steps": 20}, "a generation takes"),
        ({"device": "abacus"}, "the device 'abacus'"),
        ({"callback": 3}, "callback must be"),
    ],
)
def test_train_refuses_what_it_cannot_do(given, message):
    with pytest.raises(ValueError, match=message):
        rankgym.train(small_env(), **given)


@pytest.mark.parametrize("algo", ["es", "ppo"])
def test_a_callback_hears_of_the_training_and_can_stop_it(algo):
    class Stop(sb3.common.callbacks.BaseCallback):
        def _on_step(self):
            return self.n_calls < 3

    agent = rankgym.train(
        small_env(), algo, steps=500_000, callback=(stop := Stop()), device="auto"
    )
    assert stop.n_calls == 3
    assert 0 < agent.params["steps"] < 10_000


def test_sb3s_checkpoint_callback_saves_agents_under_evolution_strategies():
    callback = sb3.common.callbacks.CheckpointCallback(2, "saved")
    rankgym.train(small_env(), "es", steps=3000, callback=callback)
    assert rankgym.load_agent(next(Path("saved").iterdir())).params["algo"] == "es"


def test_an_agent_lists_the_aids_that_it_gains_on_another_task():
    agent = rankgym.train(small_env(), steps=1)
    assert "correction=True" in agent.for_env(small_env(**CLICKS)).params["aids"]
    assert "correction=True" not in agent.params["aids"]


def test_the_return_and_the_dev_regret_go_to_tensorboard():
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    agent = rankgym.train(small_env(), "es", steps=3000, out="run")
    log = EventAccumulator("run/tensorboard").Reload()
    assert [each.step for each in log.Scalars("train/return")] == list(agent.curve["steps"])
    regrets = [each.value for each in log.Scalars("dev/regret")]
    assert regrets == pytest.approx(list(agent.curve["regret"]), rel=1e-5)
