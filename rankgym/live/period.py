"""One period of a live ranker: what it has counted itself, what others have, and the total."""

import uuid
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import numpy as np

from rankgym._core.checks import check_array
from rankgym._core.jit import record
from rankgym.envs.accounting import Accounts
from rankgym.live.promises import Promise, columns_of
from rankgym.problem import Problem
from rankgym.situation import usual_share
from rankgym.solvers.objective import target_so_far

# Counts are a row of numbers: the requests, all their exposure, and then each group's.
REQUESTS, SUPPLY, GROUPS = 0, 1, slice(2, None)
ELSEWHERE = "elsewhere"  # the writer of the counts that another system has made
FROM_AN_OLD_FILE = "file:"  # begins the writer of counts whose file names none
_REMEMBERED = 50_000


@dataclass(eq=False)
class Period:
    """Its `accounts` are the sum of its `own` counts, the `others`' and the `pending` changes."""

    key: str  # its start in UTC, or its number; keys sort in time
    bounds: tuple[datetime, datetime] | None  # under a calendar
    memory: np.ndarray  # the controller's, with one row
    in_season: int = 0  # the season's periods before this one
    gone: tuple[str, ...] = ()  # the groups that have left the season
    writer: str = field(default_factory=lambda: uuid.uuid4().hex)  # of its own row in a ledger
    own: np.ndarray = field(default_factory=lambda: np.zeros(2))
    others: dict[str, np.ndarray] = field(default_factory=dict)  # by writer
    # Corrections and clicks, by their ids: those that a ledger has yet to confirm, and all seen.
    pending: dict[str, np.ndarray] = field(default_factory=dict)
    events: set[str] = field(default_factory=set)
    is_written: bool = True  # whether a ledger has its `own` counts
    is_read: bool = False  # whether it has had the others' from a ledger
    prices: np.ndarray = field(default_factory=lambda: np.zeros(0))  # behind its last ranking
    # Its latest rankings, for corrections that have no ticket: a hash, the time and the ticket.
    rankings: deque[tuple[int, Any, str]] = field(default_factory=lambda: deque(maxlen=_REMEMBERED))
    shown: set[int] = field(default_factory=set)  # under clicks, the items that it has shown
    # `set_terms` gives these.
    problem: Problem = field(init=False)
    accounts: Accounts = field(init=False)
    follows_traffic: bool = field(init=False)
    counted_from: np.ndarray = field(init=False)  # the share of the traffic at which each began
    models_accounts: Accounts = field(init=False)  # the same arrays, for the model's groups alone

    @property
    def step(self) -> int:
        return int(self.accounts.step[0])

    @property
    def targets(self) -> np.ndarray:
        accounts = self.accounts
        return target_so_far(accounts.amounts[0], accounts.shares, accounts.supply[0])

    def holds(self, moment: datetime) -> bool:
        return self.bounds is not None and self.bounds[0] <= moment < self.bounds[1]

    def set_terms(self, problem: Problem, promises: Sequence[Promise]) -> None:
        """Take up the `promises` to all groups, of which the model's `problem` has the first."""
        targets, shares, cost = columns_of(promises)
        by_group = {"amounts": np.where(shares == 0, targets, 0.0)[None], "shares": shares}
        by_group |= {"cost": cost[None], "exposure": np.zeros((1, len(cost)))}
        by_group["present"] = np.array([[each.group not in self.gone for each in promises]])
        totals = {"supply": np.zeros(1), "step": np.zeros(1, np.int64)}
        totals["period"] = np.array([self.in_season])
        models = {name: each[..., : problem.n_constraints] for name, each in by_group.items()}
        self.problem, self.accounts = problem, record(Accounts(**by_group, **totals))
        self.models_accounts = record(Accounts(**models, **totals))
        self.follows_traffic = bool(shares.any()) or problem.shares is not None
        self.counted_from = np.array(
            [p.first_share * (p.first_period == self.key) for p in promises]
        )
        self.own = widened(self.own, 2 + len(cost))
        self.prices = widened(self.prices, len(cost))

    def add_up(self, can_fall: np.ndarray) -> None:
        """Set the `accounts` to the total. Only the groups that `can_fall` may be below 0."""
        parts, accounts = (*self.others.values(), *self.pending.values()), self.accounts
        accounts.step[0], accounts.supply[0], accounts.exposure[0] = 0, 0.0, 0.0
        self.add(sum((widened(each, len(self.own)) for each in parts), self.own), can_fall)

    def add(self, counts: np.ndarray, can_fall: np.ndarray) -> None:
        """Add `counts` to the `accounts` alone."""
        accounts, exposure = self.accounts, self.accounts.exposure[0] + counts[GROUPS]
        accounts.step[0] += int(counts[REQUESTS])
        accounts.supply[0] = max(accounts.supply[0] + counts[SUPPLY], 0.0)
        accounts.exposure[0] = np.where(can_fall, exposure, np.maximum(exposure, 0.0))

    def keep_above_zero(self, change: np.ndarray, can_fall: np.ndarray) -> None:
        """Limit a `change` of counts, so that it takes back no more than there is."""
        floors = np.where(can_fall, -np.inf, -self.accounts.exposure[0])
        np.maximum(change, [0, -self.accounts.supply[0], *floors], out=change)

    def hand_over(self) -> None:
        """Count on as a new writer. What has been counted so far stays the old one's."""
        self.others[self.writer], self.own = self.own, 0 * self.own
        self.writer, self.pending, self.is_written = uuid.uuid4().hex, {}, True

    def lacks(self, writer: str, counts: np.ndarray) -> bool:
        """Whether a file's `counts` of this `writer` add anything to the others'."""
        if writer in self.others:
            return writer != ELSEWHERE and counts[REQUESTS] > self.others[writer][REQUESTS]
        old = (each for name, each in self.others.items() if name.startswith(FROM_AN_OLD_FILE))
        return not any(np.array_equal(each[: len(counts)], counts) for each in old)  # It is a copy.

    def clock(self, moment: datetime | None) -> tuple[float, int, int]:
        """The share of the period gone, the weekday and the hour, for a request at `moment`."""
        problem = self.problem
        if not (problem.calendar and moment and self.bounds):
            return min(self.step / problem.horizon, 1.0), 0, 0
        (start, end), local = self.bounds, problem.calendar.local(moment)
        return min(max((moment - start) / (end - start), 0.0), 1.0), local.weekday(), local.hour

    def share_done(self, moment: datetime | None) -> float:
        """The share of a usual period's requests that has come by this `moment`."""
        elapsed = self.clock(moment)[0]
        return usual_share(self.problem.spec, elapsed) if self.bounds else elapsed


def widened(values: np.ndarray, size: int) -> np.ndarray:
    """With zeros for the groups that have been promised something since."""
    return values if len(values) == size else np.append(values, np.zeros(size - len(values)))


def by_name(counts: np.ndarray, names: Sequence[str]) -> dict[str, Any]:
    """`counts` as a file or a ledger keeps them."""
    exposure = {
        name: each for name, each in zip(names, counts[GROUPS].tolist(), strict=False) if each
    }
    return {
        "requests": int(counts[REQUESTS]),
        "supply": float(counts[SUPPLY]),
        "exposure": exposure,
    }


def as_counts(named: Mapping[str, Any], index: Mapping[str, int], size: int) -> np.ndarray:
    """Undo `by_name`, for `size` groups that `index` finds."""
    counts = np.zeros(2 + size)
    counts[:2] = check_array("the counts", [named["requests"], named["supply"]], (2,))
    amounts = check_array("the exposure", list(named["exposure"].values()), (None,))
    np.add.at(counts[GROUPS], [index[name] for name in named["exposure"]], amounts)
    return counts
