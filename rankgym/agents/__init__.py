"""Training Stable-Baselines3 agents, and loading them. Needs the `rl` extra."""

from rankgym.extras import require

require("stable_baselines3", "rl")

from rankgym.agents.agent import Agent  # noqa: E402
from rankgym.agents.loading import load_agent  # noqa: E402
from rankgym.agents.seats import SharedVecEnv  # noqa: E402
from rankgym.agents.training import train  # noqa: E402

__all__ = ["Agent", "SharedVecEnv", "load_agent", "train"]
