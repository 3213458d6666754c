"""Turning a policy's decision into an env's action."""

from typing import Any, NamedTuple

import numpy as np

from rankgym.compiled import compiled, kernel_input, unlocked
from rankgym.policies.protocol import Decision, Lottery, Prices, Ranked
from rankgym.situations.situation import Situation, candidates_of
from rankgym.solvers.ranking import best_ranking
from rankgym.solvers.rules import Rules
from rankgym.world.aids import PriceScale, encode_prices


class ActionForm(NamedTuple):
    """The actions that an env takes."""

    name: str = "scores"
    price_scale: PriceScale | None = None

    def quickest_for(self, decision: Decision) -> "ActionForm":
        """A ranking is the same in any form. Lotteries are not, and prices may meet a ceiling."""
        kept = {"matrix": Lottery, "prices": Prices}.get(self.name, ())
        return self if isinstance(decision, kept) else RANKINGS


RANKINGS = ActionForm("ranking")


def as_action(
    decision: Decision,
    form: ActionForm,
    rules: Rules,
    situation: Situation,
    rng: np.random.Generator | None,
) -> np.ndarray:
    """A batch of actions of this `form`. Only an `rng` draws from lotteries."""
    name = form.name
    if name == "prices":
        if not isinstance(decision, Prices) or form.price_scale is None:
            raise ValueError(
                "this policy does not rank by prices alone; "
                "use action='scores', 'ranking' or 'matrix'"
            )
        return encode_prices(form.price_scale, decision.prices)
    if name == "matrix" and isinstance(decision, Lottery):
        return _as_matrices(decision)
    shape = situation.relevance.shape
    if type(decision) is Prices:
        if name == "scores":  # The usual case, in one compiled call.
            scores = np.empty(shape, np.float32)
            _score_at(rules, situation, kernel_input(decision.prices), scores)
            return scores
        rankings = np.empty(shape, np.int64)
        _rank_at(rules, situation, kernel_input(decision.prices), rankings)
    else:
        rankings = decision.rankings if type(decision) is Ranked else _rankings_of(decision, rng)
        if rankings.shape != shape:
            raise ValueError(f"decide returned rankings of shape {rankings.shape}, not {shape}")
    if name == "scores":
        scores = np.empty(shape, np.float32)
        _write_scores(rankings, scores)
        return scores
    if name == "matrix":
        return _as_matrices(Lottery(rankings[:, None], np.ones((len(rankings), 1))))
    return rankings


def _rankings_of(decision: Any, rng: np.random.Generator | None) -> np.ndarray:
    if not isinstance(decision, Lottery):
        return np.asarray(decision)
    rankings, chances = decision.rankings, decision.probabilities
    if rankings.ndim != 3 or rankings.shape[:2] != chances.shape:
        raise ValueError("decide returned a lottery without one probability for each ranking")
    draws = np.zeros(len(chances)) if rng is None else rng.random(len(chances))
    return _draw(rankings, chances, draws)


@unlocked
def _rank_at(rules: Rules, situation: Situation, prices: np.ndarray, rankings: np.ndarray) -> None:
    if prices.shape != situation.targets.shape:
        raise ValueError("decide must return a price for each episode and constraint")
    for row in range(len(prices)):
        best_ranking(rules, candidates_of(situation, row), prices[row], rankings[row])


@compiled
def _score_at(rules: Rules, situation: Situation, prices: np.ndarray, scores: np.ndarray) -> None:
    rankings = np.empty(scores.shape, np.int64)
    _rank_at(rules, situation, prices, rankings)
    _write_scores(rankings, scores)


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
