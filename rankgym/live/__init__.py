"""Running a tuned controller on live scores, with no env."""

from rankgym.live.loading import load_controller
from rankgym.live.ranker import LiveRanker

__all__ = ["LiveRanker", "load_controller"]
