"""Tokens, the click correction as an env's aid, and the last `info`."""

import copy

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence
from helpers import keywords, play, splits
from logs import log_keywords

import rankgym
from rankgym import controllers
from rankgym.controllers.model_free import ModelFree
from rankgym.envs.tokens import ITEM_FEATURES, Tokenizer

CLICKS = {"truth": splits(seed=1), "progress": "clicks"}
KINDS = {
    "matrix": keywords(data=splits(unavailable=0.3)),
    "caps": keywords(groups=None, weights=[[-1, -2, 0, 0, 0, 0]], targets=-15),
    "clicks": keywords(**CLICKS),
    "season": keywords(season=3, horizon=8, targets=[5, 9]),
    "churn": keywords(session=4, churn=3),
    "fatigue": keywords(fatigue=2),
    "log": log_keywords(),
    "log with clicks": log_keywords(progress="clicks"),
    "log with fatigue": log_keywords(fatigue=2),
    "huge ties": keywords(data={k: 1e20 * v.round() for k, v in splits().items()}),
    "zeros": keywords(data={k: 0 * v for k, v in splits().items()}),
}
kinds = pytest.mark.parametrize("kind", KINDS)


def make(kind, **options):
    return gym.make("RankConstraint-v0", **KINDS[kind], **options)


@kinds
@pytest.mark.filterwarnings("error:.*is not within the observation space")
def test_the_envs_tokens_are_those_of_its_dict_observations_alone(kind):
    env, named = make(kind, observation="tokens"), make(kind, observation="dict")
    check_env(env.unwrapped, skip_render_check=True)
    tokenizer = Tokenizer.for_observations(named.observation_space, env.unwrapped.problem.season)
    memory = np.zeros((1, tokenizer.memory_size))
    for seed in range(2):
        tokens, seen, done = env.reset(seed=seed)[0], named.reset(seed=seed)[0], False
        while not done:
            made = tokenizer.look(tokenizer.read({k: v[None] for k, v in seen.items()}), memory)
            assert tokens in env.observation_space
            for name, values in made._asdict().items():
                assert tokens[name] == pytest.approx(values[0], abs=1e-5), name
            action = env.action_space.sample()
            (tokens, _, done, _, _), (seen, *_) = env.step(action), named.step(action)


@pytest.mark.parametrize("options", [{"observation": "tokens"}, {"correction": True}])
@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_the_vector_env_equals_single_envs_whose_episodes_end_apart(options, mode):
    given = KINDS["log with clicks"] | options
    native = gym.make_vec("RankConstraint-v0", 3, autoreset_mode=mode, **given)
    singles = [lambda: gym.make("RankConstraint-v0", **given)] * 3
    plain = gym.vector.SyncVectorEnv(singles, autoreset_mode=mode)
    assert data_equivalence(native.reset(seed=5)[0], plain.reset(seed=5)[0], exact=True)
    for _ in range(60):
        actions = native.action_space.sample()
        (*ours, infos), (*theirs, expected) = native.step(actions), plain.step(actions)
        assert data_equivalence(ours, theirs, exact=True)
        infos, expected = (each.get("final_info", each) for each in (infos, expected))
        for key in ("targets_met", "_targets_met"):
            assert data_equivalence(infos.get(key), expected.get(key))


def test_tokens_hold_what_an_items_clicks_say():
    env = make("clicks", observation="tokens", cutoff=1, temporal=True)
    env.reset(seed=0)
    clicks = expected = 0
    for scores in splits()["test"][:20]:
        tokens, _, _, _, info = env.step(np.eye(6)[1])
        clicks, expected = clicks + info["exposure"][0], expected + scores[1]
    added = tokens["items"][:, ITEM_FEATURES.index("what its clicks add to that")]
    spread = splits()["test"][:21].std(axis=1).mean()
    posterior = (4 + clicks) / (4 + expected) * splits()["test"][20, 1]
    assert added == pytest.approx(
        np.eye(6)[1] * (posterior - splits()["test"][20, 1]) / spread, 0.01
    )


def test_a_copy_in_mid_episode_shows_the_same_tokens():
    env = make("fatigue", observation="tokens")
    env.reset(seed=0)
    env.step(np.arange(6))
    assert data_equivalence(copy.deepcopy(env).step(np.arange(6)), env.step(np.arange(6)))


def test_the_networks_scores_follow_the_items_and_groups_in_any_order_and_scale():
    data, order = splits(steps=60, items=9), np.random.default_rng(0).permutation(9)
    weights, targets = np.eye(9)[[0, 3, 4]], np.array([25, 30, 28])
    given = {"groups": None, "temporal": True, "action": "ranking"}
    env = gym.make(
        "RankConstraint-v0", **keywords(data=data, weights=weights, targets=targets, **given)
    )
    given |= {"data": {k: 64 * v[:, order] for k, v in data.items()}, "cost": 640}
    given |= {"weights": weights[::-1, order], "targets": targets[::-1]}
    other = gym.make("RankConstraint-v0", **keywords(**given))
    policy = ModelFree(env)
    weights = policy.learned["weights"]
    weights += np.random.default_rng(0).normal(0, 0.1, weights.shape)
    assert np.array_equal(play(policy, env)[0], order[play(policy.for_env(other), other)[0]])


@pytest.mark.parametrize("action", ["scores", "prices"])
@pytest.mark.parametrize("kind", ["clicks", "log with clicks"])
def test_the_envs_correction_is_the_controllers(kind, action):
    env = make(kind, action=action, correction=True)
    policy = controllers.make("unconstrained", make(kind), correction=True, prior=4, optimism=0.5)
    n = env.unwrapped.problem.n_items
    by_estimate = (lambda seen: seen[:n]) if action == "scores" else (lambda _: -np.ones(2))
    corrected, uncorrected, expected = (
        list(rankgym.evaluate(*pair, 2)["objective"])
        for pair in (
            (by_estimate, env),
            (by_estimate, make(kind, action=action)),
            (policy, make(kind)),
        )
    )
    assert corrected == pytest.approx(expected)
    assert corrected != uncorrected


def test_the_correction_needs_clicks():
    with pytest.raises(ValueError, match="needs progress='clicks'"):
        make("matrix", correction=True)


@pytest.mark.parametrize(("kind", "tail"), [("season", [1, 0, 0]), ("churn", [3, 1])])
def test_the_features_show_the_season_and_the_users_churn(kind, tail):
    env = make(kind, observation="features", action="prices")
    env.reset(seed=0)
    for _ in range(8 if kind == "season" else 1):
        seen, *_ = env.step(-np.ones(2))
    assert seen in env.observation_space
    assert list(seen[-len(tail) :]) == pytest.approx(tail, abs=kind == "season")
    assert seen[-len(tail)] == tail[0]


@pytest.mark.parametrize("kind", ["matrix", "caps", "log", "churn"])
def test_only_the_last_info_says_which_targets_were_met(kind):
    env = make(kind, observation="dict")
    (seen, info), done = env.reset(seed=0), False
    while not done:
        assert "targets_met" not in info
        seen, _, done, _, info = env.step(-np.arange(len(seen["relevance"])))
    assert list(info["targets_met"]) == list(seen["exposure"] >= seen["targets"])


@pytest.mark.parametrize("observation", ["flat", "dict"])
def test_evaluate_hands_whole_batches_to_a_policy_that_asks(observation):
    env, shapes = make("churn", observation=observation), []

    def policy(seen):
        scores = seen["relevance"] if observation == "dict" else seen[..., :6]
        shapes.append(scores.shape)
        return -scores

    alone = rankgym.evaluate(policy, env, 7)
    assert set(shapes) == {(6,)}
    shapes.clear()
    assert rankgym.evaluate(policy, env, 7, batched=True).equals(alone)
    policy.batched = True
    assert rankgym.evaluate(policy, env, 7).equals(alone)
    assert set(shapes) == {(7, 6)}
    with pytest.raises(ValueError, match="one episode at a time"):
        rankgym.evaluate(policy, gym.wrappers.ClipAction(env))
