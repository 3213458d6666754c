"""Train PPO, and compare it with the controllers: `python ppo_vs_controllers.py [STEPS]`."""

import sys

import gymnasium as gym

import rankgym
from rankgym import controllers

steps = int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000
env = gym.make("RankConstraint-KuaiRecSim-v0", split="test", cost=10.0)

# Training reads the env's train and dev splits, whichever split the env itself shows.
policies = {"ppo": rankgym.train(env, "ppo", steps=steps, seed=0)}
for name in ("myopic", "stationary", "lookahead"):
    policies[name] = controllers.make(name, env)

for name, policy in policies.items():
    table = rankgym.evaluate(policy, env, episodes=20, seed=0)
    print(f"{name:<12} regret {table['regret'].mean():.2f}")
