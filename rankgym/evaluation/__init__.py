"""Scoring policies against the oracle."""

from rankgym.evaluation.episodes import evaluate

__all__ = ["evaluate"]
