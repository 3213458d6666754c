"""The plain Gymnasium loop, with a tuned controller as the policy."""

import gymnasium as gym

from rankgym import controllers

env = gym.make("RankConstraint-KuaiRecSim-v0", split="test", cost=10.0, render_mode="ansi")
policy = controllers.make("stationary", env)

observation, info = env.reset(seed=0)
state, done, objective = None, False, 0.0
while not done:
    action, state = policy.predict(observation, state=state)
    observation, reward, done, _, info = env.step(action)
    objective += float(reward)

print(env.render())
print(f"settings: {policy.params}")
print(f"objective: {objective:.2f}, after a penalty of {info['cost']:.2f}")
