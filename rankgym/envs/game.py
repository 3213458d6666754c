"""The dynamics, compiled: check a batch of actions, play them, pay, and show what comes next.

Each `play_*` checks every action before it changes anything. Envs whose episode is over sit out.
"""

from typing import NamedTuple

import numpy as np

from rankgym.compiled import compiled, inlined
from rankgym.envs.aids import PriceScale, Reward, decode_prices
from rankgym.observations import pack
from rankgym.solvers.ranking import best_ranking
from rankgym.solvers.rules import Rules, hinge, measure, measure_lottery
from rankgym.solvers.sorting import sort_descending

REWARD, UTILITY, PENALTY = range(3)
_SUM_TOLERANCE = 1e-6


class Game(NamedTuple):
    """B episodes of T steps over one split's N contexts."""

    rules: Rules
    reward: Reward
    price_scale: PriceScale
    contexts: np.ndarray  # (N, n)
    rows: np.ndarray  # (B, T), each episode's contexts
    steps: np.ndarray  # (B,), done so far
    gathered: np.ndarray  # (B, m), exposure so far
    # What the last step left:
    rankings: np.ndarray  # (B, n)
    prices: np.ndarray  # (B, m), under price actions
    payments: np.ndarray  # (3, B), by REWARD, UTILITY and PENALTY
    exposure: np.ndarray  # (B, m)
    costs: np.ndarray  # (B, m), the even pace less the exposure
    observations: np.ndarray  # (B, observation size), float32, pacing features last


@compiled
def play_scores(game: Game, scores: np.ndarray) -> None:
    if _holds_nan(game, scores):
        raise ValueError("the action's scores hold NaN")
    for env in range(len(scores)):
        sort_descending(scores[env], game.rankings[env])
    _play_rankings(game)


@compiled
def play_ranking(game: Game, rankings: np.ndarray) -> None:
    count, size = rankings.shape
    last_seen = np.full(size, -1)
    for env in range(count):
        if game.steps[env] < game.rules.horizon:
            for item in rankings[env]:
                if not 0 <= item < size:
                    raise ValueError("the ranking is not a permutation: it names an unknown item")
                if last_seen[item] == env:
                    raise ValueError("the ranking is not a permutation: it repeats an item")
                last_seen[item] = env
    for env in range(count):
        for position in range(size):
            game.rankings[env, position] = rankings[env, position]
    _play_rankings(game)


@compiled
def play_prices(game: Game, actions: np.ndarray) -> None:
    if _holds_nan(game, actions):
        raise ValueError("the action's prices hold NaN")
    decode_prices(game.price_scale, actions, game.prices)
    for env in range(len(actions)):
        if game.steps[env] < game.rules.horizon:
            best_ranking(game.rules, _context(game, env), game.prices[env], game.rankings[env])
    _play_rankings(game)


@compiled
def play_matrix(game: Game, lotteries: np.ndarray) -> None:
    count, size, _ = lotteries.shape
    heights, certain = np.zeros((count, size)), np.zeros(count, np.bool_)
    for env in range(count):
        if game.steps[env] < game.rules.horizon:
            certain[env] = _check_lottery(lotteries[env], _context(game, env), heights[env])
    for env in range(count):
        if game.steps[env] < game.rules.horizon:
            context, ranking, exposure = _context(game, env), game.rankings[env], game.exposure[env]
            sort_descending(heights[env], ranking)
            game.payments[UTILITY, env] = (
                measure(game.rules, context, ranking, exposure)
                if certain[env]
                else measure_lottery(game.rules, context, lotteries[env], exposure)
            )
    _settle(game)


@compiled
def observe(game: Game) -> None:
    rules, observations, gathered, steps = game.rules, game.observations, game.gathered, game.steps
    for env in range(len(steps)):
        pack(rules, _context(game, env), gathered[env], steps[env], observations[env])


@inlined
def _context(game: Game, env: int) -> np.ndarray:
    """The env's current context; after the last step, that step's."""
    return game.contexts[game.rows[env, min(game.steps[env], game.rules.horizon - 1)]]


@compiled
def _holds_nan(game: Game, actions: np.ndarray) -> bool:
    for env in range(len(actions)):
        flawed = 0
        for index in range(actions.shape[1]):
            flawed += actions[env, index] != actions[env, index]
        if flawed and game.steps[env] < game.rules.horizon:
            return True
    return False


@compiled
def _check_lottery(lottery: np.ndarray, relevance: np.ndarray, heights: np.ndarray) -> bool:
    """Write minus each item's expected position. Returns whether the lottery is one ranking."""
    size = len(relevance)
    column_sums = np.zeros(size)
    shown, certain, misplaced = 0, 0, 0.0
    for item in range(size):
        shown += relevance[item] > -np.inf
    for item in range(size):
        row_sum, lowest, highest, height = 0.0, 0.0, 0.0, 0.0
        for position in range(size):
            chance = lottery[item, position]
            row_sum += chance
            column_sums[position] += chance
            height -= chance * position
            lowest, highest = min(lowest, chance), max(highest, chance)
        if np.isnan(row_sum):
            raise ValueError("the matrix holds NaN")
        if lowest < -_SUM_TOLERANCE:
            raise ValueError("the matrix is not doubly stochastic: it has a negative entry")
        if abs(row_sum - 1) > _SUM_TOLERANCE:
            raise ValueError("the matrix is not doubly stochastic: a row does not sum to 1")
        heights[item] = height
        certain += highest == 1
        if relevance[item] == -np.inf:
            for position in range(shown):
                misplaced += lottery[item, position]
    for position in range(size):
        if abs(column_sums[position] - 1) > _SUM_TOLERANCE:
            raise ValueError("the matrix is not doubly stochastic: a column does not sum to 1")
    # One ranking can skip its unavailable items. For a mix, that has no single meaning.
    if certain < size and misplaced > _SUM_TOLERANCE:
        raise ValueError("a lottery must place unavailable items last")
    return certain == size


@compiled
def _play_rankings(game: Game) -> None:
    rules, rankings, exposure, payments = game.rules, game.rankings, game.exposure, game.payments
    for env in range(len(rankings)):
        if game.steps[env] < rules.horizon:
            context = _context(game, env)
            payments[UTILITY, env] = measure(rules, context, rankings[env], exposure[env])
    _settle(game)


@compiled
def _settle(game: Game) -> None:
    """Book the measured utility and exposure, and move on a step."""
    rules, steps, payments = game.rules, game.steps, game.payments
    exposure, gathered, costs = game.exposure, game.gathered, game.costs
    targets, prices, baseline = rules.targets, game.reward.prices, game.reward.baseline
    for env in range(len(steps)):
        if steps[env] == rules.horizon:
            continue
        reward = payments[UTILITY, env] - baseline[game.rows[env, steps[env]]]
        for constraint in range(len(targets)):
            gathered[env, constraint] += exposure[env, constraint]
            costs[env, constraint] = targets[constraint] / rules.horizon - exposure[env, constraint]
            reward += prices[constraint] * exposure[env, constraint]
        steps[env] += 1
        penalty = 0.0
        if steps[env] == rules.horizon:
            penalty = hinge(rules.cost, targets, gathered[env])
            reward -= penalty * game.reward.hinged
            for constraint in range(len(targets)):
                reward -= prices[constraint] * (gathered[env, constraint] - targets[constraint])
        payments[REWARD, env], payments[PENALTY, env] = reward, penalty
    observe(game)
