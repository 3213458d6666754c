"""A period's accounting: what it asks for and has gathered, and what follows when it closes.

The env and the live ranker both keep their counts here. `close_period` gives the hinge.
"""

from typing import NamedTuple

import numpy as np

from rankgym._core.jit import inlined, record
from rankgym.situation import Situation
from rankgym.solvers.objective import ProblemSpec, hinge, is_met, target_so_far


class Accounts(NamedTuple):
    """The running period of each of B episodes."""

    amounts: np.ndarray  # (B, m), the targets; 0 where one follows the traffic
    shares: np.ndarray  # (m,), of the supply, for the targets that follow the traffic; else 0
    cost: np.ndarray  # (B, m), for each unit of unmet exposure
    exposure: np.ndarray  # (B, m), gathered so far
    supply: np.ndarray  # (B,), all exposure handed out so far; 0 if no target follows it
    step: np.ndarray  # (B,), the requests booked
    period: np.ndarray  # (B,), a season's periods before this one
    present: np.ndarray  # (B, m), the groups that have not left


def new_accounts(spec: ProblemSpec, count: int) -> Accounts:
    """`count` first periods, with the problem's own goals and nothing booked."""
    shape = count, len(spec.amounts)
    return record(
        Accounts(
            amounts=np.tile(spec.amounts, (count, 1)),
            shares=spec.shares,
            cost=np.tile(spec.cost, (count, 1)),
            exposure=np.zeros(shape),
            supply=np.zeros(count),
            step=np.zeros(count, np.int64),
            period=np.zeros(count, np.int64),
            present=np.ones(shape, bool),
        )
    )


@inlined
def open_period(accounts: Accounts, row: int, period: int) -> None:
    """Start counting anew. In the first `period`, every group is present again."""
    accounts.period[row], accounts.step[row], accounts.supply[row] = period, 0, 0.0
    for j in range(len(accounts.shares)):
        accounts.exposure[row, j] = 0.0
        accounts.present[row, j] |= period == 0


@inlined
def book(accounts: Accounts, row: int, exposure: np.ndarray, supply: float, steps: int) -> None:
    """Add what so many requests gave each group, and all that they handed out."""
    for j in range(len(exposure)):
        accounts.exposure[row, j] += exposure[j]
    accounts.supply[row] += supply
    accounts.step[row] += steps


@inlined
def target_of(accounts: Accounts, row: int, j: int) -> float:
    """Constraint j's target for the requests booked so far."""
    return target_so_far(accounts.amounts[row, j], accounts.shares[j], accounts.supply[row])


@inlined
def close_period(accounts: Accounts, row: int, in_season: bool) -> float:
    """The hinge for what the period left unmet. In a season there is none: those groups leave."""
    penalty = 0.0
    for j in range(len(accounts.shares)):
        target, exposure = target_of(accounts, row, j), accounts.exposure[row, j]
        if in_season:
            accounts.present[row, j] &= is_met(target, exposure)
        else:
            penalty += hinge(accounts.cost[row, j], target, exposure)
    return penalty


@inlined
def show_accounts(accounts: Accounts, row: int, supply: float, situation: Situation) -> None:
    """Write the period into the `situation` of a request that hands out this `supply`."""
    supply = situation.supply[row] = np.float64(np.float32(accounts.supply[row] + supply))
    situation.step[row], situation.period[row] = accounts.step[row], accounts.period[row]
    for j in range(len(accounts.shares)):
        target = target_so_far(accounts.amounts[row, j], accounts.shares[j], supply)
        situation.targets[row, j], situation.cost[row, j] = target, accounts.cost[row, j]
        situation.exposure[row, j] = accounts.exposure[row, j]
        situation.present[row, j] = accounts.present[row, j]
