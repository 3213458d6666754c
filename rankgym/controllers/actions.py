"""Turning a controller's decision into an env's action."""

from typing import NamedTuple

import numpy as np

from rankgym.compiled import compiled


class Lottery(NamedTuple):
    """A few rankings for each episode. The first is the one to play if there is no draw."""

    rankings: np.ndarray  # (batch, members, n)
    probabilities: np.ndarray  # (batch, members)


def as_action(
    decision: np.ndarray | Lottery, form: str, rng: np.random.Generator | None
) -> np.ndarray:
    """A batch of `scores`, `ranking` or `matrix` actions. Only an `rng` draws from lotteries."""
    if form == "matrix":
        if not isinstance(decision, Lottery):
            decision = Lottery(decision[:, None], np.ones((len(decision), 1)))
        return _as_matrices(decision)
    if isinstance(decision, Lottery):
        count = len(decision.rankings)
        decision = _draw(*decision, np.zeros(count) if rng is None else rng.random(count))
    if form == "ranking":
        return decision
    scores = np.empty(decision.shape, np.float32)
    _write_scores(decision, scores)
    return scores


def _as_matrices(lottery: Lottery) -> np.ndarray:
    count, _, size = lottery.rankings.shape
    matrices = np.zeros((count, size, size))
    episodes, positions = np.arange(count)[:, None], np.arange(size)
    for rankings, chances in zip(
        lottery.rankings.swapaxes(0, 1), lottery.probabilities.T, strict=True
    ):
        matrices[episodes, rankings, positions] += chances[:, None]
    return np.minimum(matrices, 1.0, out=matrices)


@compiled
def _draw(rankings: np.ndarray, chances: np.ndarray, draws: np.ndarray) -> np.ndarray:
    drawn = np.empty((len(rankings), rankings.shape[2]), np.int64)
    for row in range(len(rankings)):
        chosen, passed = 0, 0.0
        for member in range(rankings.shape[1]):
            if chances[row, member] > 0 and passed <= draws[row]:
                chosen = member
            passed += chances[row, member] if chances[row, member] >= 0 else np.inf
        if not abs(passed - 1) < 1e-6:
            raise ValueError("decide returned a lottery whose probabilities are not a distribution")
        for position in range(rankings.shape[2]):
            drawn[row, position] = rankings[row, chosen, position]
    return drawn


@compiled
def _write_scores(rankings: np.ndarray, scores: np.ndarray) -> None:
    count, size = rankings.shape
    for row in range(count):
        for item in range(size):
            scores[row, item] = 2.0
        for position in range(size):
            item = rankings[row, position]
            if not 0 <= item < size or scores[row, item] != 2.0:
                raise ValueError("decide returned a ranking that is not a permutation")
            scores[row, item] = 1 - position * (2 / size)
