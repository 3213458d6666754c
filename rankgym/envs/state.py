"""The world's state, which holds all that a policy may not know, and what it shows of itself."""

from typing import Any, NamedTuple

import numpy as np

from rankgym._core.jit import compiled, inlined, linked, record
from rankgym.envs.accounting import Accounts, new_accounts, open_period, show_accounts
from rankgym.envs.reactions import Departures, Wear, new_departures, new_wear, worn
from rankgym.observations import pack
from rankgym.situation import Situation
from rankgym.solvers.lists import Candidates, Lists, request_at, without_groups
from rankgym.solvers.objective import ProblemSpec
from rankgym.tasks.task import Task

REWARD, UTILITY, PENALTY = range(3)


class World(NamedTuple):
    """B episodes of at most T steps and of K periods each, over one split's N requests."""

    spec: ProblemSpec
    charges_hinge: bool  # in the reward
    season: bool
    settles_apart: bool  # see `stepping`
    # The split.
    estimate: Lists
    truth: Lists
    items: np.ndarray  # (C,), by candidate; empty for a matrix
    supply: np.ndarray  # (N,); empty if no target follows the traffic
    elapsed: np.ndarray  # (N,); this and the next two are empty without a calendar
    weekday: np.ndarray
    hour: np.ndarray
    # The episodes.
    rows: np.ndarray  # (B, T), each step's request
    ends: np.ndarray  # (B, K), the steps done when each period ends
    keys: np.ndarray  # (B,), from which clicks and departures are drawn
    reward_prices: np.ndarray  # (B, K, m); for this and the next, see `rewards`
    baseline: np.ndarray  # (B, T); no columns where it is 0
    # How far each has come.
    steps: np.ndarray  # (B,), done so far, with the requests that never came
    over: np.ndarray  # (B,)
    accounts: Accounts
    gathered: np.ndarray  # (B, K, m), the exposure of each period that has closed
    departures: Departures
    wear: Wear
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


def new_world(task: Task, split: str, reward: str, count: int, longest: int) -> World:
    """Room for `count` episodes of at most `longest` steps. None has begun."""
    problem = task.problem
    n, m, periods = problem.n_items, problem.n_constraints, problem.season or 1
    items, clock = task.requests[split].items, task.clocks.get(split)
    no_numbers, no_counts = np.empty(0), np.empty(0, np.int64)
    return record(
        World(
            spec=problem.spec,
            charges_hinge=reward != "utility",
            season=bool(problem.season),
            settles_apart=bool(problem.clicks or problem.reacts),
            estimate=task.lists(split),
            truth=task.lists(split, truth=True),
            items=np.empty(0, np.int32) if items is None else items,
            supply=no_numbers if problem.shares is None else task.supply[split],
            elapsed=clock.elapsed if clock else no_numbers,
            weekday=clock.weekday if clock else no_counts,
            hour=clock.hour if clock else no_counts,
            rows=np.zeros((count, longest), np.uint32),
            ends=np.ones((count, periods), np.int64),
            keys=np.zeros(count, np.int64),
            reward_prices=np.zeros((count, periods, m)),
            baseline=np.zeros((count, longest if reward in ("dense", "regret") else 0)),
            steps=np.ones(count, np.int64),
            over=np.ones(count, bool),
            accounts=new_accounts(problem.spec, count),
            gathered=np.zeros((count, periods, m)),
            departures=new_departures(task, split, count, longest),
            wear=new_wear(task, split, count),
            rankings=np.zeros((count, n), np.int64),
            prices=np.zeros((count, m)),
            payments=np.zeros((3, count)),
            exposure=np.zeros((count, m)),
            costs=np.zeros((count, m)),
            situation=problem.layout.blank(count),
            observations=np.zeros((count, problem.flat.size), np.float32),
            first=0,
            stop=count,
        )
    )


@inlined
def current_row(world: World, env: int) -> Any:
    """The env's request; after the last step, that step's."""
    return np.int64(world.rows[env, world.steps[env] - world.over[env]])


@inlined
def current_request(world: World, lists: Lists, env: int) -> Candidates:
    """The candidates of `current_row`, by the world's `estimate` or its `truth`."""
    candidates = request_at(lists, current_row(world, env), world.rankings.shape[1])
    if len(world.wear.fatigue):
        return worn(candidates, world.wear.by_slot[env])
    return without_groups(candidates, world.accounts.present[env]) if world.season else candidates


@compiled
def begin(world: World, envs: np.ndarray) -> None:
    """Put these `envs` at the start of the episodes that their `rows` and `ends` hold.

    They get the problem's own goals.
    """
    situation, accounts = world.situation, world.accounts
    for env in envs:
        world.steps[env] = world.over[env] = 0
        open_period(accounts, env, world.steps[env])
        for kind in range(len(world.payments)):
            world.payments[kind, env] = 0.0
        for j in range(len(accounts.shares)):
            world.exposure[env, j], world.costs[env, j] = 0.0, 0.0
            accounts.amounts[env, j] = world.spec.amounts[j]
            accounts.cost[env, j] = world.spec.cost[j]
        for slot in range(situation.clicks.shape[1]):
            situation.clicks[env, slot] = situation.views[env, slot] = 0.0
            situation.last_relevance[env, slot] = 0.0
        for slot in range(situation.clicks.shape[1] if len(world.items) else 0):
            situation.last_items[env, slot] = -1
    show(world)


@linked
def show(world: World) -> None:
    """Write the situation, and from it the observations. On lists, `show_lists` must follow."""
    spec, situation, accounts = world.spec, world.situation, world.accounts
    shown = situation.relevance
    for env in range(world.first, world.stop):
        row, candidates = current_row(world, env), current_request(world, world.estimate, env)
        for slot in range(shown.shape[1]):
            shown[env, slot] = candidates.relevance[slot]
        supply = world.supply[row] if len(world.supply) and not world.over[env] else 0.0
        show_accounts(accounts, env, supply, situation)
        situation.elapsed[env] = accounts.step[env] / spec.horizon
        if len(world.elapsed):
            situation.elapsed[env] = 1.0 if world.over[env] else world.elapsed[row]
            situation.weekday[env], situation.hour[env] = world.weekday[row], world.hour[row]
        if len(world.departures.churn):
            situation.churn[env] = np.float32(world.departures.churn[row])
            step = world.steps[env] - world.over[env]
            situation.visit_step[env] = world.departures.visit_steps[env, step]
        for slot in range(situation.wear.shape[1]):
            situation.wear[env, slot] = np.float32(world.wear.by_slot[env, slot])
    pack(spec, situation, world.observations, world.first, world.stop)


@compiled
def show_lists(world: World) -> None:
    """Write the candidates' items and groups. Apart from `show`, only lists need it compiled."""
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
