"""Training Stable-Baselines3 agents, and loading them. Needs the `rl` extra."""

from rankgym._core.checks import require

require("stable_baselines3", "rl")

from rankgym.agents.agent import Agent, load_agent  # noqa: E402
from rankgym.agents.policy import RankingPolicy  # noqa: E402
from rankgym.agents.training import train  # noqa: E402
from rankgym.agents.vec_env import SharedVecEnv  # noqa: E402

__all__ = ["Agent", "RankingPolicy", "SharedVecEnv", "load_agent", "train"]
