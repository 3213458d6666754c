"""Turning a policy's decision into an env's action."""

from typing import NamedTuple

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
    if form.name == "prices":
        if not isinstance(decision, Prices) or form.price_scale is None:
            raise ValueError(
                "this policy does not rank by prices alone; "
                "use action='scores', 'ranking' or 'matrix'"
            )
        return encode_prices(form.price_scale, decision.prices)
    if form.name == "matrix" and isinstance(decision, Lottery):
        return _as_matrices(decision)
    rankings = _as_rankings(decision, rules, situation, rng)
    if rankings.shape != situation.relevance.shape:
        raise ValueError(
            f"decide returned rankings of shape {rankings.shape}, not {situation.relevance.shape}"
        )
    if form.name == "ranking":
        return rankings
    if form.name == "matrix":
        return _as_matrices(Lottery(rankings[:, None], np.ones((len(rankings), 1))))
    scores = np.empty(rankings.shape, np.float32)
    _write_scores(rankings, scores)
    return scores


def _as_rankings(
    decision: Decision, rules: Rules, situation: Situation, rng: np.random.Generator | None
) -> np.ndarray:
    if isinstance(decision, Prices):
        prices, shape = kernel_input(decision.prices), situation.exposure.shape
        if prices.shape != shape:
            raise ValueError(f"decide returned prices of shape {prices.shape}, not {shape}")
        rankings = np.empty(situation.relevance.shape, np.int64)
        _rank_at(rules, situation, prices, rankings)
        return rankings
    if isinstance(decision, Lottery):
        rankings, chances = decision.rankings, decision.probabilities
        if rankings.ndim != 3 or rankings.shape[:2] != chances.shape:
            raise ValueError("decide returned a lottery without one probability for each ranking")
        draws = np.zeros(len(chances)) if rng is None else rng.random(len(chances))
        return _draw(rankings, chances, draws)
    return decision.rankings if isinstance(decision, Ranked) else np.asarray(decision)


@unlocked
def _rank_at(rules: Rules, situation: Situation, prices: np.ndarray, rankings: np.ndarray) -> None:
    for row in range(len(prices)):
        best_ranking(rules, candidates_of(situation, row), prices[row], rankings[row])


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
