from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
import truth
from helpers import play, small_env, splits

import rankgym
from rankgym import controllers
from rankgym._core.files import sole_use
from rankgym.evaluation.scoring import dev_scores

sb3 = pytest.importorskip("stable_baselines3")
QUICK = {"ppo": {"n_steps": 2}, "a2c": {}, "sac": {"learning_starts": 1500}}
QUICK["td3"] = QUICK["sac"]


@pytest.fixture(autouse=True)
def few_episodes(monkeypatch):
    monkeypatch.setattr("rankgym.agents.episodes._MOST_EPISODES", 48)


def test_a_short_run_really_learns():
    env = gym.make("RankConstraint-Shift-v0", test_periods=50, split="test")
    untrained, trained = (rankgym.train(env, steps=n, show_progress=False) for n in (1, 400_000))
    before, after = (
        rankgym.evaluate(agent, env, 50)["regret"].mean() for agent in (untrained, trained)
    )
    assert after < 0.6 * before


@pytest.mark.parametrize("action", ["prices", "scores"])
@pytest.mark.parametrize("algo", QUICK)
def test_a_saved_agent_is_a_policy_for_the_plain_task_and_for_a_live_ranker(algo, action):
    data = splits(steps=8, unavailable=0.1)
    env = small_env(data=data, temporal=True, action="ranking")
    agent = rankgym.train(
        env, algo, action=action, steps=1100, out="run", hyperparameters=QUICK[algo]
    )
    loaded = rankgym.load_agent("run")
    table = rankgym.evaluate(loaded, env, 1)
    pd.testing.assert_frame_equal(table, rankgym.evaluate(agent, env, 1))
    rankings, total = play(loaded.for_env(env), env)
    assert total == pytest.approx(table["objective"][0])
    assert 800 < loaded.params["steps"] <= 1100
    assert dev_scores(loaded, env, 64)["regret"] == pytest.approx(loaded.curve["regret"].min())
    ranker = rankgym.LiveRanker(loaded)
    for scores, ranking in zip(data["test"], rankings, strict=True):
        shown = ranker.rank(scores)
        assert list(shown) == list(ranking[: len(shown)])
        ranker.save("live.npz")
        ranker = rankgym.load_controller("live.npz")


@pytest.mark.parametrize("action", ["prices", "scores"])
def test_your_own_run_gives_an_agent_that_acts_as_its_model_does_on_the_features(action):
    from rankgym.agents import SharedVecEnv

    env = small_env()
    envs = SharedVecEnv(env, action, seats=12)
    model = sb3.PPO("MlpPolicy", envs, n_steps=16, learning_rate=0.01, seed=0).learn(1000)
    featured = env.unwrapped.variant(observation="features", action=action)

    def by_hand(observation):
        rows = observation.reshape(-1, *envs.observation_space.shape)
        return model.predict(rows, deterministic=True)[0].ravel()

    expected = rankgym.evaluate(by_hand, featured, 3)
    pd.testing.assert_frame_equal(rankgym.evaluate(envs.as_agent(model), env, 3), expected)


def test_the_constraints_shares_add_up_to_the_regret():
    from rankgym.agents import SharedVecEnv

    envs = SharedVecEnv(small_env(cost=1), seats=2)
    batch, rng, total = envs.batches[0], np.random.default_rng(0), np.zeros(2)
    envs.reset()
    while not envs.step(np.zeros((2, 1)))[2].all():  # The first episode begins in its middle.
        pass
    world, problem, contexts = batch.dynamics.world, batch.task.problem, splits()["train"]
    rows, utility, exposure = world.rows[0].copy(), 0.0, 0.0
    for row in rows:
        total += envs.step(rng.normal(0, 0.2, (2, 1)))[1]
        gained = truth.outcome(problem, contexts[row], world.rankings[0])
        utility, exposure = utility + gained[0], exposure + gained[1]
    best = truth.lp_value(problem, contexts[rows], problem.targets)
    assert 10 * total @ batch.scales == pytest.approx(problem.objective(utility, exposure) - best, rel=1e-4)  # fmt: skip # noqa: E501


def test_an_agent_on_scores_calls_no_solver(monkeypatch):
    env = small_env()
    agent = rankgym.train(env, action="scores", steps=200, show_progress=False)
    observation, _ = env.reset(seed=0)
    for name in ("_rank_at", "_score_at"):
        monkeypatch.delattr(f"rankgym.controllers.decisions.{name}")
    assert agent.predict(observation)[0] in env.action_space


@pytest.mark.parametrize("action", ["prices", "scores"])
def test_an_agent_plays_other_targets_costs_and_groups(action):
    agent = rankgym.train(small_env(), action=action, steps=200, show_progress=False)
    data = splits(steps=200, items=9, seed=3)
    other = small_env(data=data, groups=[[0], [4, 5], [8]], boost=[1.5, 1.2, 1.4], cost=3)
    ignoring = rankgym.evaluate(controllers.make("unconstrained", other), other, 3)["regret"]
    assert rankgym.evaluate(agent, other, 3)["regret"].mean() < 0.1 * ignoring.mean()
    free = other.unwrapped.task.with_cost(0)
    free = gym.make("RankConstraint-v0", task=free, split="test")
    assert rankgym.evaluate(agent, free, 1)["regret"][0] == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize(
    "changes",
    [
        {"truth": splits(seed=1), "progress": "clicks"},
        {"season": 3, "horizon": 8, "share": 0.35},
        {"session": 4, "churn": 2},
    ],
)
def test_training_works_under_clicks_in_seasons_and_under_churn(changes):
    env = small_env(**changes)
    agent = rankgym.train(env, steps=6000, out="run", show_progress=False)
    table = rankgym.evaluate(rankgym.load_agent("run"), env, 1)
    assert play(agent, env)[1] == pytest.approx(table["objective"][0])
    assert ("correction=True" in agent.params["aids"]) == ("progress" in changes)
    assert agent.params["aids"][0] == "SharedVecEnv"
    for aid in set(agent.params["aids"][1:]) - {"early_blame=True"}:  # The env's own options.
        name, value = aid.split("=")
        env.unwrapped.variant(**{name: value == "True" or value})


def test_the_finish_learns_what_ppo_never_meets():
    env = gym.make("RankConstraint-Fatigue-v0", periods=4, test_periods=1, horizon=100)
    curve = rankgym.train(env, steps=300_000, show_progress=False).curve
    assert curve["regret"].min() < 0.5 * curve["regret"][curve["steps"] <= 90_000].min()


@pytest.mark.parametrize(
    ("algo", "plain", "force", "killed_at"),
    [
        ("ppo", False, False, 3),
        ("ppo", False, True, 8),
        ("ppo", True, False, 8),
        ("es", True, False, 8),
    ],
)
def test_a_killed_training_carries_on_from_its_last_checkpoint(
    algo, plain, force, killed_at, monkeypatch
):
    from rankgym.agents import checkpoints

    given = {"algo": algo, "steps": 12_288, "out": "run", "plain": plain}
    given["hyperparameters"] = {"n_steps": 8, "batch_size": 512} if algo == "ppo" else {}
    whole, calls = rankgym.train(small_env(), **given | {"out": None}), []

    def dying(*arguments):
        calls.append(None)
        if len(calls) == killed_at:
            raise KeyboardInterrupt
        return dev_scores(*arguments)

    monkeypatch.setattr(checkpoints, "dev_scores", dying)
    with pytest.raises(KeyboardInterrupt):
        rankgym.train(small_env(), **given)
    with pytest.raises(FileExistsError, match="another training"):
        rankgym.train(small_env(), seed=1, **given)
    resumed = rankgym.train(small_env(), force=force, **given)
    assert len(calls) == 1 + len(whole.curve)
    # Evolution strategies carry on exactly. SB3 starts new episodes.
    same = slice(None if algo == "es" or (killed_at, plain) == (8, False) else killed_at - 1)
    pd.testing.assert_frame_equal(resumed.curve[same], whole.curve[same])
    assert list(resumed.curve["steps"]) == list(whole.curve["steps"])
    assert not Path("run", checkpoints.PROGRESS).exists()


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
