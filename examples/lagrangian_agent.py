"""PPO-Lagrangian on `info["costs"]`: `python lagrangian_agent.py [STEPS]`.

The agent earns utility less `multipliers . costs`. The multipliers rise while exposure runs behind
an even pace, so the targets are met on average over episodes, but not in each one.
"""

import sys

import gymnasium as gym
import numpy as np
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecEnvWrapper

import rankgym
from rankgym.envs.sb3 import RankingVecEnv

TASK = "RankConstraint-KuaiRecSim-v0"
PLAY = {"action": "prices", "max_price": 0.6, "pacing": "only"}


class Lagrangian(VecEnvWrapper):
    def __init__(self, envs: RankingVecEnv, rate: float = 0.002) -> None:
        super().__init__(envs)
        self.rate = rate
        self.multipliers = np.zeros(envs.get_attr("problem")[0].n_constraints)

    def reset(self) -> np.ndarray:
        return self.venv.reset()

    def step_wait(self):
        observations, utilities, dones, infos = self.venv.step_wait()
        costs = np.array([info["costs"] for info in infos])
        rewards = utilities - costs @ self.multipliers
        self.multipliers = np.maximum(self.multipliers + self.rate * costs.mean(axis=0), 0)
        return observations, rewards - rewards.mean(), dones, infos


steps = int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000
envs = Lagrangian(RankingVecEnv(TASK, num_envs=64, reward="utility", **PLAY))
# With the targets priced in, each step stands alone, so there is nothing to discount.
settings = {"gamma": 0.0, "n_steps": 64, "batch_size": 1024, "n_epochs": 2}
model = PPO("MlpPolicy", envs, policy_kwargs={"log_std_init": -1.5}, seed=0, **settings)
model.learn(steps)

table = rankgym.evaluate(model, gym.make(TASK, split="test", **PLAY))
print(f"multipliers {envs.multipliers.round(3)}")
print(f"violation {table['violation'].mean():.2f}, regret {table['regret'].mean():.2f}")
