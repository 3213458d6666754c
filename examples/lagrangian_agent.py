"""A Lagrangian agent on `info["costs"]`.

It maximises utility less `multipliers . costs`, and raises the multipliers while exposure runs
behind an even pace. So it meets the targets on average over training episodes, but not in each.
"""

import gymnasium as gym
import numpy as np

import rankgym

TASK = "RankConstraint-KuaiRecSim-v0"
MAX_PRICE, RATE, STEPS = 1.0, 0.02, 1000


def act(multipliers: np.ndarray) -> np.ndarray:
    """Pricing exposure at the multipliers maximises that reward. A learner could do this part."""
    return 2 * multipliers / MAX_PRICE - 1


envs = gym.make_vec(TASK, 64, action="prices", max_price=MAX_PRICE, reward="utility")
envs.reset(seed=0)
multipliers = np.zeros(envs.single_action_space.shape)
for _ in range(STEPS):
    *_, infos = envs.step(np.tile(act(multipliers), (envs.num_envs, 1)))
    multipliers = np.clip(multipliers + RATE * infos["costs"].mean(axis=0), 0, MAX_PRICE)

env = gym.make(TASK, split="test", action="prices", max_price=MAX_PRICE)
table = rankgym.evaluate(lambda observation: act(multipliers), env, episodes=5)
print(f"multipliers {multipliers.round(2)}")
print(f"violation {table['violation'].mean():.2f}, regret {table['regret'].mean():.2f}")
