"""The dynamics, compiled: check a batch of actions, play them, pay, and show what comes next.

Each `play_*` checks every action before it changes anything. Envs whose episode is over sit out.
`settle_clicks` must follow under clicks, and `settle_reactions` under churn or fatigue. Apart, they
are compiled only for tasks that have them.
"""

from collections.abc import Callable

import numpy as np

from rankgym._core.jit import compiled, inlined, linked, unlocked
from rankgym.envs.accounting import book, close_period, open_period
from rankgym.envs.reactions import leave, look_up_wear, wear_out
from rankgym.envs.rewards import step_reward, taken_back
from rankgym.envs.state import PENALTY, REWARD, UTILITY, World, current_request, show
from rankgym.situation import usual_share
from rankgym.solvers.churn import leaving_chance
from rankgym.solvers.objective import (
    ProblemSpec,
    assign,
    credit,
    fill,
    measure,
    utility_scale,
    write_by_slot,
)
from rankgym.solvers.ranking import best_ranking
from rankgym.solvers.sorting import sort_descending

_SUM_TOLERANCE = 1e-6
_NO_SLOT = -1  # A departure's draw, which is apart from those of the slots' clicks.


@unlocked
def play_scores(world: World, scores: np.ndarray) -> None:
    if holds_nan(world, scores):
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
def play_prices(world: World, prices: np.ndarray) -> None:
    for env in range(world.first, world.stop):
        assign(world.prices[env], prices[env])
    play_best_rankings(world)


@inlined
def play_best_rankings(world: World) -> None:
    """Play the best rankings, by the estimate, at `world.prices`."""
    spec, estimate, prices, rankings = world.spec, world.estimate, world.prices, world.rankings
    for env in range(world.first, world.stop):
        if not world.over[env]:
            best_ranking(spec, current_request(world, estimate, env), prices[env], rankings[env])
    _play_rankings(world)


@compiled
def play_matrix(world: World, lotteries: np.ndarray) -> None:
    count, size, _ = lotteries.shape
    heights, certain = np.zeros((count, size)), np.zeros(count, np.bool_)
    for env in range(count):
        if not world.over[env]:
            relevance = current_request(world, world.truth, env).relevance
            certain[env] = check_lottery(lotteries[env], relevance, heights[env])
    spec, reads, views = world.spec, np.empty(size), np.empty(size)
    for env in range(count):
        if not world.over[env]:
            ranking = world.rankings[env]
            sort_descending(heights[env], ranking)
            if certain[env]:
                relevance = current_request(world, world.truth, env).relevance
                write_by_slot(spec.utility_weights, relevance, ranking, reads)
                write_by_slot(spec.exposure_weights, relevance, ranking, views)
            else:
                write_expected(spec, lotteries[env], reads, views)
            _play_slots(world, env, reads, views)
    _finish(world)


@compiled
def play_positions(world: World, positions: np.ndarray) -> None:
    """Play a log's positions, from 0 and by slot. They may have gaps; -1 is not shown."""
    spec, size = world.spec, positions.shape[1]
    reads, views = np.empty(size), np.empty(size)
    for env in range(len(positions)):
        if not world.over[env]:
            for slot in range(size):
                position = positions[env, slot]
                reads[slot] = spec.utility_weights[position] if position >= 0 else 0.0
                views[slot] = spec.exposure_weights[position] if position >= 0 else 0.0
            _play_slots(world, env, reads, views)
    _finish(world)


@linked
def _play_slots(world: World, env: int, reads: np.ndarray, views: np.ndarray) -> None:
    """`measure`, given each slot's utility weight and exposure weight in place of a ranking."""
    spec, exposure, utility = world.spec, world.exposure[env], 0.0
    relevance, groups, weights = current_request(world, world.truth, env)
    fill(exposure, 0.0)
    for slot in range(len(relevance)):
        if relevance[slot] > -np.inf:
            utility += relevance[slot] * reads[slot]
            size = relevance[slot] if spec.impact else 1.0
            credit(groups, weights, slot, size * views[slot], exposure)
        else:
            views[slot] = 0.0
    world.payments[UTILITY, env] = utility * utility_scale(spec, relevance)
    if world.situation.clicks.shape[1]:
        assign(world.situation.views[env], views)
    for slot in range(world.wear.reads.shape[1]):
        world.wear.reads[env, slot] = reads[slot] if relevance[slot] > -np.inf else 0.0


@inlined
def holds_nan(world: World, actions: np.ndarray) -> bool:
    for env in range(len(actions)):
        flawed = 0
        for index in range(actions.shape[1]):
            flawed += actions[env, index] != actions[env, index]
        if flawed and not world.over[env]:
            return True
    return False


@linked
def _play_rankings(world: World) -> None:
    spec, truth, rankings, exposure = world.spec, world.truth, world.rankings, world.exposure
    payments, views, reads = world.payments, world.situation.views, world.wear.reads
    for env in range(world.first, world.stop):
        if not world.over[env]:
            candidates = current_request(world, truth, env)
            payments[UTILITY, env] = measure(spec, candidates, rankings[env], exposure[env])
            relevance = candidates.relevance
            if views.shape[1]:
                write_by_slot(spec.exposure_weights, relevance, rankings[env], views[env])
            if reads.shape[1]:
                write_by_slot(spec.utility_weights, relevance, rankings[env], reads[env])
    _finish(world)


@inlined
def _finish(world: World) -> None:
    if not world.settles_apart:
        settle(world)


@linked
def settle(world: World) -> None:
    """End a step whose utility and exposure are measured: pay for it, book it, and move on."""
    for env in range(world.first, world.stop):
        if not world.over[env]:
            _pay(world, env)
            if world.steps[env] == world.ends[env, world.accounts.period[env]]:
                _end_period(world, env)
    show(world)


@inlined
def _pay(world: World, env: int) -> None:
    payments, exposure = world.payments, world.exposure[env]
    payments[REWARD, env] = step_reward(world, env, payments[UTILITY, env], exposure)
    payments[PENALTY, env] = 0.0
    for j in range(len(exposure)):
        world.costs[env, j] = -exposure[j]
    _pass_request(world, env, exposure, 1)


@inlined
def _pass_request(world: World, env: int, exposure: np.ndarray, requests: int) -> None:
    """Book the current request as so many `requests`, with its part of the targets; and move on."""
    spec, accounts = world.spec, world.accounts
    supply = world.supply[world.rows[env, world.steps[env]]] if len(world.supply) else 0.0
    pace = _usual_pace(world, env) if len(world.elapsed) else 1.0
    for j in range(len(spec.shares)):
        due = accounts.amounts[env, j] * pace / spec.horizon + spec.shares[j] * supply
        world.costs[env, j] += due
    book(accounts, env, exposure, supply, requests)
    world.steps[env] += 1


@inlined
def _usual_pace(world: World, env: int) -> float:
    """How many requests a usual period has between this request's time and the next one's."""
    spec, step = world.spec, world.steps[env]
    before, after = 0.0, 1.0
    if world.accounts.step[env]:
        before = usual_share(spec, world.elapsed[world.rows[env, step]])
    if step + 1 < world.ends[env, world.accounts.period[env]]:
        after = usual_share(spec, world.elapsed[world.rows[env, step + 1]])
    return (after - before) * spec.horizon


@linked
def _end_period(world: World, env: int) -> None:
    """Take the period's hinge from the reward. Then open the next period, or end the episode."""
    accounts, payments, period = world.accounts, world.payments, world.accounts.period[env]
    for j in range(len(accounts.shares)):
        payments[REWARD, env] += taken_back(world, env, j)
        world.gathered[env, period, j] = accounts.exposure[env, j]
    payments[PENALTY, env] = close_period(accounts, env, world.season)
    if world.charges_hinge:
        payments[REWARD, env] -= payments[PENALTY, env]
    if period + 1 == world.ends.shape[1]:
        world.over[env] = True
    else:
        open_period(accounts, env, period + 1)


@compiled
def check_lottery(lottery: np.ndarray, relevance: np.ndarray, heights: np.ndarray) -> bool:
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


@linked
def write_expected(
    spec: ProblemSpec, lottery: np.ndarray, reads: np.ndarray, views: np.ndarray
) -> None:
    """Write each slot's expected utility weight and exposure weight."""
    utility_weights, exposure_weights = spec.utility_weights, spec.exposure_weights
    for slot in range(len(lottery)):
        read, seen = 0.0, 0.0
        for position in range(spec.depth):
            read += lottery[slot, position] * utility_weights[position]
            seen += lottery[slot, position] * exposure_weights[position]
        reads[slot], views[slot] = read, seen


@compiled
def settle_clicks(world: World) -> None:
    """End a step under clicks, whose `situation.views` are written."""
    for env in range(world.first, world.stop):
        if not world.over[env]:
            _draw_clicks(world, env)
    settle(world)


@compiled
def settle_reactions(world: World) -> None:
    """End a step under churn or fatigue, after which the user may leave, or the items wear."""
    for env in range(world.first, world.stop):
        if world.over[env]:
            continue
        if world.situation.clicks.shape[1]:
            _draw_clicks(world, env)
        step = world.steps[env]
        _pay(world, env)
        if len(world.departures.churn):
            _let_user_leave(world, env, step)
        else:
            _let_items_wear(world, env, step)
        if world.steps[env] == world.ends[env, 0]:
            _end_period(world, env)
    show(world)


@inlined
def _let_user_leave(world: World, env: int, step: int) -> None:
    """Draw whether the user of this `step` leaves, and pass the requests that will never come.

    The draw is fixed by the episode and the step, so all policies meet the same luck.
    """
    departures, row, nothing = world.departures, world.rows[env, step], world.exposure[env, :0]
    utility = world.payments[UTILITY, env]
    chance = leaving_chance(departures.churn[row], utility, departures.ideal[row])
    if _uniform(_stream(world, env, step), _NO_SLOT) < chance:
        leave(departures, env, step)
    while world.steps[env] < world.ends[env, 0] and departures.lost[env, world.steps[env]]:
        world.payments[REWARD, env] += step_reward(world, env, 0.0, nothing)
        # Without a calendar, the steps are the period's clock, which runs on.
        _pass_request(world, env, nothing, int(len(world.elapsed) == 0))


@inlined
def _let_items_wear(world: World, env: int, step: int) -> None:
    begins, ends = world.truth.begins, world.truth.ends
    row, following = world.rows[env, step], world.rows[env, min(step + 1, world.ends[env, 0] - 1)]
    wear_out(world.wear, env, world.items, begins[row], ends[row])
    look_up_wear(world.wear, env, world.items, begins[following], ends[following])


@inlined
def _draw_clicks(world: World, env: int) -> None:
    """Put drawn clicks in the place of the step's expected ones, and show them.

    Each draw is fixed by the episode, the step and the slot, so all policies meet the same luck.
    """
    situation, exposure = world.situation, world.exposure[env]
    clicks, last_relevance, views = situation.clicks, situation.last_relevance, situation.views[env]
    truth = current_request(world, world.truth, env)
    estimate = current_request(world, world.estimate, env).relevance
    stream, rate = _stream(world, env, world.steps[env]), world.spec.sample_rate
    fill(exposure, 0.0)
    for slot in range(len(views)):
        views[slot] *= rate
        seen = views[slot] > 0
        clicked = seen and _uniform(stream, slot) < views[slot] * truth.relevance[slot]
        if clicked:
            credit(truth.groups, truth.weights, slot, 1 / rate, exposure)
        clicks[env, slot], views[slot] = clicked, np.float32(min(views[slot], 1) * seen)
        last_relevance[env, slot] = np.float32(estimate[slot]) if seen else 0.0
    for slot in range(len(views) if len(world.items) else 0):
        situation.last_items[env, slot] = situation.items[env, slot]


@inlined
def _stream(world: World, env: int, step: int) -> np.uint64:
    return _mix(np.uint64(world.keys[env] ^ step))


@inlined
def _uniform(stream: np.uint64, slot: int) -> float:
    bits = _mix(stream + np.uint64(slot + 1) * np.uint64(0x9E3779B97F4A7C15))
    return float(bits >> np.uint64(11)) / 2.0**53


@inlined
def _mix(bits: np.uint64) -> np.uint64:
    """SplitMix64's output function."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


# By the form of the actions.
KERNELS: dict[str, Callable[..., None]] = {
    "scores": play_scores,
    "ranking": play_ranking,
    "matrix": play_matrix,
    "prices": play_prices,
}
