"""What a policy decides, how that is checked, and how it becomes an env's action."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from rankgym._core.jit import compiled, kernel_input, unlocked
from rankgym.envs.aids import PriceScale, encode_prices
from rankgym.situation import Situation, candidates_of
from rankgym.solvers.objective import ProblemSpec
from rankgym.solvers.ranking import best_ranking

_FLOAT, _INDEX = np.dtype(np.float64), np.dtype(np.int64)
_NO_PERMUTATION = "decide returned a ranking that is not a permutation of the slots"


class Prices(NamedTuple):
    """The decision to show the best ranking at these prices.

    Args:
        prices: `(batch, m)`, what a unit of each constraint's exposure is worth in utility.
    """

    prices: np.ndarray


class Ranked(NamedTuple):
    """The decision to show these rankings.

    Args:
        rankings: `(batch, n)`, slot indices, best first.
        prices: `(batch, m)`, the prices behind them, for traces and a live ranker's status.
    """

    rankings: np.ndarray
    prices: np.ndarray | None = None


class Lottery(NamedTuple):
    """The decision to draw one of a few rankings. With no draw, the first is shown.

    Args:
        rankings: `(batch, members, n)`, slot indices, best first.
        probabilities: `(batch, members)`, each ranking's chance.
        prices: As for `Ranked`.
    """

    rankings: np.ndarray
    probabilities: np.ndarray
    prices: np.ndarray | None = None


# A bare array is `Ranked(array)`.
Decision = np.ndarray | Ranked | Prices | Lottery
_WITH_RANKINGS = Ranked, Lottery


class Policy(Protocol):
    """What the env loop, the tuner, `evaluate` and the live ranker all call."""

    def blank_memory(self) -> np.ndarray:
        """One episode's memory before its first step."""

    def act(self, situation: Situation, memory: np.ndarray, deterministic: bool) -> Decision:
        """The decision for a batch. Updates `memory`, which has a row for each episode."""


class Adapter(Protocol):
    """Changes the situation before a controller sees it. Its memory lasts a whole episode."""

    def first_memory(self) -> np.ndarray: ...

    def adapt(self, spec: ProblemSpec, situation: Situation, memory: np.ndarray) -> None: ...


def ask(policy: Policy, situation: Situation, memory: np.ndarray, deterministic: bool) -> Decision:
    """The `policy`'s decision, checked and in the types that compiled code takes."""
    decision: Any = policy.act(situation, memory, deterministic)
    if isinstance(decision, Prices):
        prices: Any = _numbers("prices", decision.prices, situation.targets.shape)
        return (
            decision if prices is decision.prices and type(decision) is Prices else Prices(prices)
        )
    if not isinstance(decision, _WITH_RANKINGS):
        decision = Ranked(decision)
    shape, prices = situation.relevance.shape, decision.prices
    prices = None if prices is None else _numbers("prices", prices, situation.targets.shape)
    if isinstance(decision, Ranked):
        _check_rankings(rankings := _numbers("rankings", decision.rankings, shape, _INDEX))
        is_ready = rankings is decision.rankings and prices is decision.prices
        return decision if is_ready else Ranked(rankings, prices)
    members = np.shape(decision.probabilities)[-1:]
    chances = _numbers("probabilities", decision.probabilities, (shape[0], *members))
    rankings = _numbers("rankings", decision.rankings, (shape[0], *members, shape[1]), _INDEX)
    _check_lottery(rankings, chances)
    return Lottery(rankings, chances, prices)


def _numbers(name: str, given: Any, shape: tuple[int, ...], dtype: np.dtype = _FLOAT) -> np.ndarray:
    if type(given) is np.ndarray and given.dtype is dtype and given.shape == shape:
        return given if given.flags.carray else np.array(given, order="C")
    try:
        values = np.asarray(given)
    except ValueError as error:
        raise ValueError(f"decide returned {name} that are not an array: {error}") from error
    if values.dtype.kind not in ("biuf" if dtype is _FLOAT else "iuf"):
        raise ValueError(
            f"decide returned {name} that are not numbers, but {type(given).__name__} of "
            f"{values.dtype}; it must return rankings, Ranked, Prices or a Lottery"
        )
    if values.shape != shape:
        raise ValueError(f"decide returned {name} of shape {values.shape}, not {shape}")
    is_rounded = dtype is _INDEX and values.dtype.kind == "f"
    if is_rounded and not ((np.abs(values) < 2**53) & (np.floor(values) == values)).all():
        raise ValueError(_NO_PERMUTATION)
    return kernel_input(values, dtype)


@compiled
def _check_rankings(rankings: np.ndarray) -> None:
    size = rankings.shape[1]
    last_row = np.full(size, -1)
    for row in range(len(rankings)):
        for slot in rankings[row]:
            if not 0 <= slot < size or last_row[slot] == row:
                raise ValueError(_NO_PERMUTATION)
            last_row[slot] = row


@compiled
def _check_lottery(rankings: np.ndarray, chances: np.ndarray) -> None:
    for row in range(len(chances)):
        total = 0.0
        for member in range(chances.shape[1]):
            total += chances[row, member] if chances[row, member] >= 0 else np.inf
            if chances[row, member] > 0:
                _check_rankings(rankings[row, member : member + 1])
        if not abs(total - 1) < 1e-6:
            raise ValueError("decide returned a lottery whose probabilities are not a distribution")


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
    spec: ProblemSpec,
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
            _score_at(spec, situation, decision.prices, scores)
            return scores
        rankings = np.empty(shape, np.int64)
        _rank_at(spec, situation, decision.prices, rankings)
    elif type(decision) is Lottery:
        count = len(decision.rankings)
        draws = np.zeros(count) if rng is None else rng.random(count)
        rankings = _draw(decision.rankings, decision.probabilities, draws)
    else:
        rankings = decision[0]
    if name == "scores":
        scores = np.empty(shape, np.float32)
        _write_scores(rankings, scores)
        return scores
    if name == "matrix":
        return _as_matrices(Lottery(rankings[:, None], np.ones((len(rankings), 1))))
    return rankings


@unlocked
def _rank_at(
    spec: ProblemSpec, situation: Situation, prices: np.ndarray, rankings: np.ndarray
) -> None:
    for row in range(len(prices)):
        best_ranking(spec, candidates_of(situation, row), prices[row], rankings[row])


@compiled
def _score_at(
    spec: ProblemSpec, situation: Situation, prices: np.ndarray, scores: np.ndarray
) -> None:
    rankings = np.empty(scores.shape, np.int64)
    _rank_at(spec, situation, prices, rankings)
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
