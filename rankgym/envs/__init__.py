"""One batched dynamics, and the single, vector and Stable-Baselines3 envs that run on it."""
