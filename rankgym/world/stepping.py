"""The dynamics, compiled: check a batch of actions, play them, pay, and show what comes next.

Each `play_*` checks every action before it changes anything. Envs whose episode is over sit out.
Under clicks, `settle_clicks` must follow: apart, it is compiled only for tasks that have them.
"""

import numpy as np

from rankgym.compiled import compiled, inlined, linked, unlocked
from rankgym.solvers.ranking import best_ranking
from rankgym.solvers.rules import assign, credit, fill, measure, utility_scale
from rankgym.solvers.sorting import sort_descending
from rankgym.world.aids import decode_prices
from rankgym.world.books import settle
from rankgym.world.lotteries import check_lottery, write_expected
from rankgym.world.state import UTILITY, World, current_request


@unlocked
def play_scores(world: World, scores: np.ndarray) -> None:
    if _holds_nan(world, scores):
        raise ValueError("the action's scores hold NaN")
    rankings = world.rankings
    for env in range(world.first, world.stop):
        sort_descending(scores[env], rankings[env])
    _play_rankings(world)


@compiled
def play_ranking(world: World, rankings: np.ndarray) -> None:
    count, size = rankings.shape
    last_seen, played = np.full(size, -1), world.rankings
    for env in range(count):
        if not world.over[env]:
            for item in rankings[env]:
                if not 0 <= item < size:
                    raise ValueError("the ranking is not a permutation: it names an unknown item")
                if last_seen[item] == env:
                    raise ValueError("the ranking is not a permutation: it repeats an item")
                last_seen[item] = env
    for env in range(count):
        for position in range(size):
            played[env, position] = rankings[env, position]
    _play_rankings(world)


@unlocked
def play_prices(world: World, actions: np.ndarray) -> None:
    if _holds_nan(world, actions):
        raise ValueError("the action's prices hold NaN")
    first, stop = world.first, world.stop
    decode_prices(world.price_scale, actions[first:stop], world.prices[first:stop])
    play_at_prices(world)


@inlined
def play_at_prices(world: World) -> None:
    """Play the best rankings, by the estimate, at `world.prices`."""
    rules, estimate, prices, rankings = world.rules, world.estimate, world.prices, world.rankings
    for env in range(world.first, world.stop):
        if not world.over[env]:
            best_ranking(rules, current_request(world, estimate, env), prices[env], rankings[env])
    _play_rankings(world)


@compiled
def play_matrix(world: World, lotteries: np.ndarray) -> None:
    count, size, _ = lotteries.shape
    heights, certain = np.zeros((count, size)), np.zeros(count, np.bool_)
    for env in range(count):
        if not world.over[env]:
            relevance = current_request(world, world.truth, env).relevance
            certain[env] = check_lottery(lotteries[env], relevance, heights[env])
    rules, reads, views = world.rules, np.empty(size), np.empty(size)
    for env in range(count):
        if not world.over[env]:
            ranking = world.rankings[env]
            sort_descending(heights[env], ranking)
            if certain[env]:
                relevance = current_request(world, world.truth, env).relevance
                _write_by_slot(rules.utility_weights, relevance, ranking, reads)
                _write_by_slot(rules.exposure_weights, relevance, ranking, views)
            else:
                write_expected(rules, lotteries[env], reads, views)
            _play_slots(world, env, reads, views)
    _finish(world)


@compiled
def play_positions(world: World, positions: np.ndarray) -> None:
    """Play a log's positions, from 0 and by slot. They may have gaps; -1 is not shown."""
    rules, size = world.rules, positions.shape[1]
    reads, views = np.empty(size), np.empty(size)
    for env in range(len(positions)):
        if not world.over[env]:
            for slot in range(size):
                position = positions[env, slot]
                reads[slot] = rules.utility_weights[position] if position >= 0 else 0.0
                views[slot] = rules.exposure_weights[position] if position >= 0 else 0.0
            _play_slots(world, env, reads, views)
    _finish(world)


@linked
def _play_slots(world: World, env: int, reads: np.ndarray, views: np.ndarray) -> None:
    """`measure`, given each slot's utility weight and exposure weight in place of a ranking."""
    rules, exposure, utility = world.rules, world.exposure[env], 0.0
    relevance, groups, weights = current_request(world, world.truth, env)
    fill(exposure, 0.0)
    for slot in range(len(relevance)):
        if relevance[slot] > -np.inf:
            utility += relevance[slot] * reads[slot]
            size = relevance[slot] if rules.impact else 1.0
            credit(groups, weights, slot, size * views[slot], exposure)
        else:
            views[slot] = 0.0
    world.payments[UTILITY, env] = utility * utility_scale(rules, relevance)
    if world.situation.clicks.shape[1]:
        assign(world.situation.views[env], views)


@linked
def _write_by_slot(
    by_position: np.ndarray, relevance: np.ndarray, ranking: np.ndarray, by_slot: np.ndarray
) -> None:
    """Write the weight of each slot's position. Unavailable items are skipped."""
    position = 0
    for slot in ranking:
        by_slot[slot] = by_position[position] if relevance[slot] > -np.inf else 0.0
        position += relevance[slot] > -np.inf


@inlined
def _holds_nan(world: World, actions: np.ndarray) -> bool:
    for env in range(len(actions)):
        flawed = 0
        for index in range(actions.shape[1]):
            flawed += actions[env, index] != actions[env, index]
        if flawed and not world.over[env]:
            return True
    return False


@linked
def _play_rankings(world: World) -> None:
    rules, truth, rankings, exposure = world.rules, world.truth, world.rankings, world.exposure
    payments, views = world.payments, world.situation.views
    for env in range(world.first, world.stop):
        if not world.over[env]:
            candidates = current_request(world, truth, env)
            payments[UTILITY, env] = measure(rules, candidates, rankings[env], exposure[env])
            if views.shape[1]:
                _write_by_slot(
                    rules.exposure_weights, candidates.relevance, rankings[env], views[env]
                )
    _finish(world)


@inlined
def _finish(world: World) -> None:
    if not world.situation.clicks.shape[1]:
        settle(world)
