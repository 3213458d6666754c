"""Turning a policy's decision into an env's action."""

from typing import NamedTuple, cast

import numpy as np

from rankgym.compiled import compiled, unlocked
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
    """A batch of actions of this `form`, for a checked `decision`. Only an `rng` draws."""
    name = form.name
    if name == "prices":
        if not isinstance(decision, Prices) or form.price_scale is None:
            raise ValueError(
                "this policy does not rank by prices alone; "
                "use action='scores', 'ranking' or 'matrix'"
            )
        return encode_prices(form.price_scale, decision.prices)
    if name == "matrix" and type(decision) is Lottery:
        return _as_matrices(decision)
    shape = situation.relevance.shape
    if type(decision) is Prices:
        if name == "scores":  # The usual case, in one compiled call.
            scores = np.empty(shape, np.float32)
            _score_at(rules, situation, decision.prices, scores)
            return scores
        rankings = np.empty(shape, np.int64)
        _rank_at(rules, situation, decision.prices, rankings)
    elif type(decision) is Lottery:
        count = len(decision.rankings)
        draws = np.zeros(count) if rng is None else rng.random(count)
        rankings = _draw(decision.rankings, decision.probabilities, draws)
    else:
        rankings = cast(Ranked, decision).rankings
    if name == "scores":
        scores = np.empty(shape, np.float32)
        _write_scores(rankings, scores)
        return scores
    if name == "matrix":
        return _as_matrices(Lottery(rankings[:, None], np.ones((len(rankings), 1))))
    return rankings


@unlocked
def _rank_at(rules: Rules, situation: Situation, prices: np.ndarray, rankings: np.ndarray) -> None:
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
        played = chances > 0
        matrices[episodes[played], rankings[played], positions] += chances[played, None]
    return np.minimum(matrices, 1.0, out=matrices)


@compiled
def _draw(rankings: np.ndarray, chances: np.ndarray, draws: np.ndarray) -> np.ndarray:
    drawn = np.empty((len(rankings), rankings.shape[2]), np.int64)
    for row in range(len(rankings)):
        chosen, passed = 0, 0.0
        for member in range(rankings.shape[1]):
            if chances[row, member] > 0 and passed <= draws[row]:
                chosen = member
            passed += chances[row, member]
        for position in range(rankings.shape[2]):
            drawn[row, position] = rankings[row, chosen, position]
    return drawn


@compiled
def _write_scores(rankings: np.ndarray, scores: np.ndarray) -> None:
    count, size = rankings.shape
    for row in range(count):
        for position in range(size):
            scores[row, rankings[row, position]] = 1 - position * (2 / size)
