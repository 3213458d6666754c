"""After a step: book its exposure, pay its reward, and close the period if that was its last."""

from rankgym.compiled import inlined, linked
from rankgym.situations.situation import usual_share
from rankgym.solvers.rules import MET_WITHIN
from rankgym.world.state import PENALTY, REWARD, UTILITY, World, period_start, show


@linked
def settle(world: World) -> None:
    """Book the measured utility and exposure, and move on a step."""
    steps, payments, exposure, gathered = (
        world.steps,
        world.payments,
        world.exposure,
        world.gathered,
    )
    prices, baseline, shares = world.reward_prices, world.baseline, world.rules.shares
    costs, amounts, horizon = world.costs, world.amounts, world.rules.horizon
    for env in range(world.first, world.stop):
        if world.over[env]:
            continue
        row, period = world.rows[env, steps[env]], world.period[env]
        supply = world.supply[row] if len(world.supply) else 0.0
        pace = _usual_pace(world, env) if len(world.elapsed) else 1.0
        reward = payments[UTILITY, env] - (baseline[env, steps[env]] if baseline.shape[1] else 0.0)
        for j in range(len(shares)):
            gathered[env, period, j] += exposure[env, j]
            due = amounts[env, j] * pace / horizon + shares[j] * supply
            costs[env, j] = due - exposure[env, j]
            reward += prices[env, period, j] * exposure[env, j]
        world.supplied[env] += supply
        steps[env] += 1
        payments[REWARD, env], payments[PENALTY, env] = reward, 0.0
        if steps[env] == world.ends[env, period]:
            _close_period(world, env)
    show(world)


@inlined
def _usual_pace(world: World, env: int) -> float:
    """How many requests a usual period has between this request's time and the next one's."""
    rules, step = world.rules, world.steps[env]
    before, after = 0.0, 1.0
    if step > period_start(world, env):
        before = usual_share(rules, world.elapsed[world.rows[env, step]])
    if step + 1 < world.ends[env, world.period[env]]:
        after = usual_share(rules, world.elapsed[world.rows[env, step + 1]])
    return (after - before) * rules.horizon


@linked
def _close_period(world: World, env: int) -> None:
    """Charge the hinge; in a season, let the groups that fell short leave."""
    rules, period, penalty = world.rules, world.period[env], 0.0
    for j in range(len(rules.shares)):
        target = world.amounts[env, j] + rules.shares[j] * world.supplied[env]
        shortfall = target - world.gathered[env, period, j]
        world.payments[REWARD, env] += world.reward_prices[env, period, j] * shortfall
        if not world.season:
            penalty += world.cost[env, j] * max(0.0, shortfall)
        elif shortfall > MET_WITHIN * abs(target):
            world.present[env, j] = False
    world.payments[PENALTY, env] = penalty
    world.payments[REWARD, env] -= penalty if world.hinged else 0.0
    if period + 1 == world.ends.shape[1]:
        world.over[env] = True
    else:
        world.period[env], world.supplied[env] = period + 1, 0.0
