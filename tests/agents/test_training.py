from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from helpers import play, small_env, splits

import rankgym
from rankgym.outputs import sole_use

sb3 = pytest.importorskip("stable_baselines3")
QUICK = {"ppo": {"n_steps": 16}, "a2c": {"n_steps": 4}, "sac": {"learning_starts": 1500}}
QUICK["td3"] = QUICK["sac"]


def test_a_short_run_really_learns():
    env = gym.make("RankConstraint-KuaiRecSim-v0", horizon=30, n_items=10, boost=1.5, split="test")
    untrained, trained = (
        rankgym.train(env, steps=steps, hyperparameters={"n_steps": 64}, show_progress=False)
        for steps in (64, 120_000)
    )
    before, after = (
        rankgym.evaluate(agent, env, 50)["regret"].mean() for agent in (untrained, trained)
    )
    assert after < 0.5 * before


@pytest.mark.parametrize("action", ["prices", "scores"])
@pytest.mark.parametrize("algo", QUICK)
def test_a_saved_agent_is_a_policy_for_the_plain_task(algo, action):
    env = small_env(data=splits(steps=8, unavailable=0.1), temporal=True)
    agent = rankgym.train(
        env, algo, action=action, steps=2100, out="run", hyperparameters=QUICK[algo]
    )
    loaded = rankgym.load_agent("run")
    table = rankgym.evaluate(loaded, env, 1)
    pd.testing.assert_frame_equal(table, rankgym.evaluate(agent, env, 1))
    assert play(loaded, env)[1] == pytest.approx(table["objective"][0])
    assert "resample" in loaded.params["aids"]
    assert loaded.params["steps"] <= 2100
    from rankgym.evaluation.episodes import dev_scores

    assert dev_scores(loaded, env)["regret"] == pytest.approx(loaded.curve["regret"].min())


@pytest.mark.parametrize("action", ["prices", "scores"])
def test_the_agent_acts_as_its_model_would_in_the_training_env(action):
    env = small_env()
    agent = rankgym.train(env, action=action, steps=5000, hyperparameters={"n_steps": 8})
    aided, learned = env.unwrapped.variant(**agent.params["options"]), agent.learned

    def raw(observation):
        features = np.clip((observation - learned["mean"]) / learned["spread"], -10, 10)
        return agent.model.predict(features, deterministic=True)[0]

    pd.testing.assert_frame_equal(rankgym.evaluate(raw, aided, 3), rankgym.evaluate(agent, env, 3))


def test_training_repeats_for_a_seed_and_never_sees_the_test_split():
    other = splits() | {"test": splits(seed=9)["test"]}
    first, second, third = (
        rankgym.train(
            small_env(data=data), seed=seed, steps=3000, hyperparameters={"n_steps": 8}
        ).curve
        for data, seed in ((splits(), 0), (other, 0), (splits(), 1))
    )
    assert first.equals(second)
    assert not first.equals(third)


def test_evaluate_takes_an_sb3_model_trained_on_the_plain_env():
    env = small_env()
    model = sb3.PPO("MlpPolicy", env, n_steps=64, seed=0).learn(64)
    assert rankgym.evaluate(model, env, 2)["objective"][0] == pytest.approx(play(model, env)[1])


def test_the_commands_train_and_score_and_never_overwrite(cli):
    train = "train", "EarlyLate", "--cost", 1, "--steps", 500, "--plain", "--out", "runs/a"
    assert cli(*train)[0] == 0
    status, out, _ = cli("evaluate", "--policy", "runs/a,oracle", "--out", "scores.csv")
    assert (status, out.startswith("EarlyLate")) == (0, True)
    row = pd.read_csv("scores.csv").iloc[0]
    assert (row["cost"], row["action"], row["aids"], row["training_steps"]) == (
        1,
        "scores",
        "none",
        448,
    )
    before = Path("runs/a/model.zip").read_bytes()
    assert "already holds an agent" in cli(*train)[2]
    assert Path("runs/a/model.zip").read_bytes() == before
    assert cli(*train, "--force", "--seed", 1)[0] == 0
    assert Path("runs/a/model.zip").read_bytes() != before
    assert "learned from the train split" in cli("evaluate", "-p", "runs/a", "--split", "train")[2]


def test_training_keeps_out_of_a_folder_in_use_and_off_other_files():
    with sole_use(Path("run")), pytest.raises(FileExistsError, match="in use"):
        rankgym.train(small_env(), out="run", force=True)
    Path("run/curve.csv").write_text("mine")
    with pytest.raises(FileExistsError, match="no record of writing it"):
        rankgym.train(small_env(), out="run")
