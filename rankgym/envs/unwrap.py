"""Finding our env inside whatever wraps it."""

from typing import Any

from rankgym.envs.single import RankingConstraintEnv
from rankgym.envs.vector import RankingConstraintVectorEnv


def unwrap(env: Any) -> RankingConstraintEnv | RankingConstraintVectorEnv:
    """The env under Gymnasium's and SB3's wrappers; of a list of envs, the first."""
    inner = getattr(env, "unwrapped", env)
    if hasattr(inner, "envs"):
        inner = inner.envs[0].unwrapped
    inner = getattr(inner, "vector", inner)
    if not isinstance(inner, RankingConstraintEnv | RankingConstraintVectorEnv):
        raise ValueError(
            f"expected a rankgym env, such as gym.make gives, not {type(inner).__name__}"
        )
    return inner
