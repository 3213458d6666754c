"""Evolution strategies on the env's own return.

This env's luck is large, and repeats under a seed. So each perturbation of the weights and its
mirror image play the same episode, side by side in one vector env, and the difference between their
returns is almost all due to the weights.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rankgym.envs.vector import RankingConstraintVectorEnv

# From a row of weights for each sub-env, to a function from their observations to their actions.
Population = Callable[[np.ndarray], Callable[[Any], np.ndarray]]

_USUAL_PAIRS, _FEWEST_PAIRS, _MOST_PAIRS, _GENERATIONS = 32, 4, 48, 200
_MOMENTUM, _MEMORY = 0.7, 0.9  # Adam's betas, with one second moment for all weights


@dataclass(frozen=True)
class Strategy:
    """The hyperparameters, for 32 pairs. With fewer, the noise and the steps are smaller."""

    noise: float = 0.08  # the perturbations' standard deviation
    learning_rate: float = 0.03
    clip: float = 6.0  # the most that one pair counts for, in median differences
    decay: float = 0.0  # the share of the way back to the first weights that a generation goes
    pairs: int = 0  # in a generation; 0 for as many as leave room for 200 generations

    def pairs_for(self, steps: int, episode_length: int) -> int:
        affordable = steps // (2 * episode_length * _GENERATIONS)
        return self.pairs or int(np.clip(affordable, _FEWEST_PAIRS, _MOST_PAIRS))


@dataclass
class Evolution:
    """The state of one run. `scales` says how freely each of the `weights` moves."""

    weights: np.ndarray
    scales: np.ndarray
    strategy: Strategy
    seed: int
    generation: int = 0
    first_moment: np.ndarray = field(default_factory=lambda: np.zeros(1))
    second_moment: float = 0.0
    first_weights: np.ndarray = field(init=False)

    def __post_init__(self) -> None:
        self.first_weights = self.weights

    def improve(self, population: Population, envs: RankingConstraintVectorEnv, done: float) -> int:
        """Play a generation, when this share of the run is `done`. Returns its env steps."""
        strategy, pairs = self.strategy, envs.num_envs // 2
        rng, care = (
            np.random.default_rng([self.seed, self.generation]),
            (pairs / _USUAL_PAIRS) ** 0.5,
        )
        directions = self.scales * rng.normal(size=(pairs, len(self.weights)))
        moves = strategy.noise * care * (1 - 0.6 * done) * np.vstack([directions, -directions])
        act = population((self.weights + moves).astype(np.float32))
        returns, steps = _play(act, envs, 2 * rng.integers(2**31, size=pairs).tolist())

        gains = returns[:pairs] - returns[pairs:]
        if gains.any():
            gains = np.clip(
                gains / np.median(abs(gains[gains != 0])), -strategy.clip, strategy.clip
            )
        gradient, self.generation = gains @ directions / pairs, self.generation + 1
        self.first_moment = _MOMENTUM * self.first_moment + (1 - _MOMENTUM) * gradient
        size = gradient @ gradient / (self.scales @ self.scales)
        self.second_moment = _MEMORY * self.second_moment + (1 - _MEMORY) * size
        step = self.first_moment / (1 - _MOMENTUM**self.generation)
        step /= np.sqrt(self.second_moment / (1 - _MEMORY**self.generation)) + 1e-12
        back = strategy.decay * (self.first_weights - self.weights)
        change = strategy.learning_rate * care * step + back
        self.weights = self.weights + (1 - 0.9 * done) * change
        return steps


def _play(
    act: Callable[[Any], np.ndarray], envs: RankingConstraintVectorEnv, seeds: list[int]
) -> tuple[np.ndarray, int]:
    """The return of each sub-env's first episode, and the steps that all of them took."""
    observations, _ = envs.reset(seed=seeds)
    returns, running = np.zeros(len(seeds)), np.ones(len(seeds), bool)
    steps = 0
    while running.any():
        observations, rewards, ended, _, _ = envs.step(act(observations))
        returns, running, steps = returns + rewards * running, running & ~ended, steps + len(seeds)
    return returns, steps
