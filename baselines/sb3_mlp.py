"""Stable-Baselines3's PPO and SAC with their own `MlpPolicy`, as entries on the model-free track.

Each gets the steps that our network gets under that algorithm, normalised observations and rewards,
and long returns, since the hinge comes at the very end. Its best checkpoint on dev is kept.
"""

import copy
from typing import Any

import numpy as np
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.vec_env import VecNormalize

from rankgym.recipes import Recipe

CHECKPOINTS, DEV_EPISODES = 5, 8


def ppo(train_env: Any, dev_env: Any, seed: int) -> "Checkpoint":
    settings = {"n_steps": 128, "batch_size": 1024, "n_epochs": 4, "gae_lambda": 0.995}
    return train(PPO, train_env, dev_env, seed, settings)


def sac(train_env: Any, dev_env: Any, seed: int) -> "Checkpoint":
    settings = {"n_steps": 64, "buffer_size": 50_000, "policy_kwargs": {"net_arch": [64, 64]}}
    return train(SAC, train_env, dev_env, seed, settings)


class Checkpoint:
    """The model's policy as it is now, with the normalisation that goes with it."""

    batched = True

    def __init__(self, model: Any) -> None:
        self.normaliser = copy.deepcopy(model.get_vec_normalize_env())
        self.policy = type(model.policy)(**model.policy._get_constructor_parameters())
        self.policy.load_state_dict(model.policy.state_dict())

    def __call__(self, observations: np.ndarray) -> np.ndarray:
        normalised = self.normaliser.normalize_obs(observations)
        return self.policy.predict(normalised, deterministic=True)[0]


def train(algorithm: Any, envs: Any, dev_env: Any, seed: int, settings: Any) -> Checkpoint:
    steps, _ = Recipe(algorithm.__name__.lower(), plain=True).budget(dev_env.problem, 1)
    # Sub-env i is seeded seed + i, so neighbouring seeds would share most of their episodes.
    settings = {"gamma": 1.0, "learning_rate": 1e-3, "seed": seed * envs.num_envs} | settings
    model = algorithm("MlpPolicy", VecNormalize(envs, gamma=1.0), device="cpu", **settings)
    checkpoints = [
        Checkpoint(model.learn(steps // CHECKPOINTS, reset_num_timesteps=False))
        for _ in range(CHECKPOINTS)
    ]
    return max(checkpoints, key=lambda policy: dev_return(policy, dev_env))


def dev_return(policy: Checkpoint, env: Any) -> float:
    total = 0.0
    for episode in range(DEV_EPISODES):
        (observation, _), done = env.reset(seed=None if episode else 0), False
        while not done:
            observation, reward, done, _, _ = env.step(policy(observation))
            total += reward
    return total
