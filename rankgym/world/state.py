"""The world's state, and what it shows of itself."""

from typing import Any, NamedTuple

import numpy as np

from rankgym.compiled import compiled, inlined, linked
from rankgym.situations.flat import pack_rows
from rankgym.situations.situation import Situation
from rankgym.solvers.lists import Candidates, Lists, request_at, without_groups
from rankgym.solvers.rules import Rules
from rankgym.world.aids import PriceScale

REWARD, UTILITY, PENALTY = range(3)


class World(NamedTuple):
    """B episodes of at most T steps and of K periods each, over one split's N requests."""

    rules: Rules
    price_scale: PriceScale
    hinged: bool  # the reward charges the hinge
    season: bool
    paced: bool  # observations end in the pace
    # The split.
    estimate: Lists
    truth: Lists
    items: np.ndarray  # (C,), by candidate; empty for a matrix
    supply: np.ndarray  # (N,); empty if no target follows the traffic
    elapsed: np.ndarray  # (N,); this and the next two are empty without a calendar
    weekday: np.ndarray
    hour: np.ndarray
    # The episodes.
    rows: np.ndarray  # (B, T)
    ends: np.ndarray  # (B, K), the steps done when each period ends
    keys: np.ndarray  # (B,), for the clicks
    amounts: np.ndarray  # (B, m), the targets that do not follow the traffic
    cost: np.ndarray  # (B, m)
    reward_prices: np.ndarray  # (B, K, m); for this and the next, see `rewards`
    baseline: np.ndarray  # (B, T); no columns where it is 0
    # How far each has come.
    steps: np.ndarray  # (B,), done so far
    over: np.ndarray  # (B,)
    period: np.ndarray  # (B,)
    present: np.ndarray  # (B, m)
    gathered: np.ndarray  # (B, K, m), each period's exposure
    supplied: np.ndarray  # (B,), this period's supply before this request
    # What the last step left.
    rankings: np.ndarray  # (B, n)
    prices: np.ndarray  # (B, m), under price actions
    payments: np.ndarray  # (3, B), by REWARD, UTILITY and PENALTY
    exposure: np.ndarray  # (B, m)
    costs: np.ndarray  # (B, m), the even pace less the exposure
    situation: Situation
    observations: np.ndarray  # (B, size), flat, with the extras yet to be added
    # The envs that kernels play. Each thread has a record of its own, over the same arrays.
    first: int
    stop: int


@inlined
def current_row(world: World, env: int) -> Any:
    """The env's request; after the last step, that step's."""
    return np.int64(world.rows[env, world.steps[env] - world.over[env]])


@inlined
def current_request(world: World, lists: Lists, env: int) -> Candidates:
    """The candidates of `current_row`, by the world's `estimate` or its `truth`."""
    candidates = request_at(lists, current_row(world, env), world.rankings.shape[1])
    return without_groups(candidates, world.present[env]) if world.season else candidates


@inlined
def period_start(world: World, env: int) -> int:
    period = world.period[env]
    return world.ends[env, period - 1] if period else 0


@compiled
def observe(world: World) -> None:
    """Write the situation, and from it the observations."""
    show(world)
    if len(world.items):
        show_lists(world)


@linked
def show(world: World) -> None:
    """`observe` without `show_lists`, which only tasks with lists should have to compile."""
    rules, situation, estimate = world.rules, world.situation, world.estimate
    shown, targets, exposure = situation.relevance, situation.targets, situation.exposure
    n, m = shown.shape[1], targets.shape[1]
    for env in range(world.first, world.stop):
        row, period = current_row(world, env), world.period[env]
        candidates = current_request(world, estimate, env)
        for slot in range(n):
            shown[env, slot] = candidates.relevance[slot]
        supply = 0.0
        if len(world.supply):
            supply = world.supplied[env] + (0.0 if world.over[env] else world.supply[row])
            supply = situation.supply[env] = float(np.float32(supply))
        for j in range(m):
            targets[env, j] = world.amounts[env, j] + rules.shares[j] * supply
            exposure[env, j] = world.gathered[env, period, j]
            situation.cost[env, j] = world.cost[env, j]
            situation.present[env, j] = world.present[env, j]
        step = situation.step[env] = world.steps[env] - period_start(world, env)
        situation.period[env], elapsed = period, step / rules.horizon
        if len(world.elapsed):
            elapsed = 1.0 if world.over[env] else world.elapsed[row]
            situation.weekday[env], situation.hour[env] = world.weekday[row], world.hour[row]
        situation.elapsed[env] = elapsed
    pack_rows(rules, situation, world.paced, world.observations, world.first, world.stop)


@compiled
def begin(world: World, envs: np.ndarray) -> None:
    """Put these `envs` at the start of the episodes that their `rows` and `ends` hold.

    They get the problem's own goals.
    """
    situation = world.situation
    for env in envs:
        world.steps[env] = world.period[env] = world.over[env] = world.supplied[env] = 0
        for kind in range(len(world.payments)):
            world.payments[kind, env] = 0.0
        for j in range(world.present.shape[1]):
            world.present[env, j], world.exposure[env, j], world.costs[env, j] = True, 0.0, 0.0
            world.amounts[env, j], world.cost[env, j] = world.rules.amounts[j], world.rules.cost[j]
            for period in range(world.ends.shape[1]):
                world.gathered[env, period, j] = 0.0
        for slot in range(situation.clicks.shape[1]):
            situation.clicks[env, slot] = situation.views[env, slot] = 0.0
            situation.last_relevance[env, slot] = 0.0
        for slot in range(situation.clicks.shape[1] if len(world.items) else 0):
            situation.last_items[env, slot] = -1
    show(world)


@compiled
def show_lists(world: World) -> None:
    """Write the candidates' items and groups, where each request lists its own."""
    situation, items = world.situation, world.items
    groups, weights, shown_items = situation.groups, situation.weights, situation.items
    for env in range(len(groups)):
        row, candidates = current_row(world, env), current_request(world, world.estimate, env)
        begin, end = world.estimate.begins[row], world.estimate.ends[row]
        for slot in range(groups.shape[1]):
            shown_items[env, slot] = items[begin + slot] if begin + slot < end else -1
            for entry in range(groups.shape[2]):
                groups[env, slot, entry] = candidates.groups[slot, entry]
                weights[env, slot, entry] = np.float32(candidates.weights[slot, entry])
