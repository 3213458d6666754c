"""Plans: one lottery for each request, chosen together to maximise the objective."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from rankgym._core.checks import ReadOnlyArrays, read_only
from rankgym._core.jit import compiled
from rankgym.solvers.lists import UNPADDED, Candidates, Lists, request_at, select
from rankgym.solvers.objective import ProblemSpec, write_by_slot
from rankgym.solvers.ranking import best_ranking
from rankgym.solvers.response import best_earnings, respond

MANY_CONSTRAINTS = 32  # Past this, nothing dense of constraints x constraints is built.
_ROUNDING = 1e-11


@dataclass(frozen=True)
class Plan(ReadOnlyArrays):
    """A lottery over rankings for each request. A subclass says how it holds them."""

    spec: ProblemSpec
    lists: Lists  # N requests
    need: np.ndarray  # (m,), the exposure to gather
    cost: np.ndarray  # (m,), for each unit of it that is unmet
    prices: np.ndarray  # (m,), what one more unit of each target would cost
    gap: float  # certified: no plan has an objective higher by more than this

    def __post_init__(self) -> None:
        super().__post_init__()
        begins, ends = read_only(self.lists.begins), read_only(self.lists.ends)
        vars(self)["lists"] = self.lists._replace(begins=begins, ends=ends)

    def outcome(
        self, bins: np.ndarray | None = None, n_bins: int | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each request's expected utility, and the expected exposure by bin. See `respond`."""
        raise NotImplementedError

    def lottery(self, index: int, width: int) -> tuple[np.ndarray, np.ndarray]:
        """One request's rankings of `width` slots, and their chances."""
        raise NotImplementedError

    def reads(self) -> np.ndarray:
        """Each candidate's expected utility weight, where no request is listed twice."""
        raise NotImplementedError

    def of(self, rows: np.ndarray) -> "Plan":
        """What the plan does for the requests `rows`."""
        raise NotImplementedError

    def respond_at(
        self, prices: np.ndarray, bins: np.ndarray | None, n_bins: int | None, chances: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """What the best response to `prices` gives, times each request's chance. See `respond`."""
        return respond(self.spec, self.lists, prices, bins, n_bins, chances)

    @cached_property
    def came(self) -> np.ndarray | None:
        """The chance that each request comes, unless all are sure to."""
        return None

    @cached_property
    def totals(self) -> tuple[np.ndarray, np.ndarray]:
        """Each request's expected utility `(N,)`, and the expected exposure of all `(m,)`."""
        utility, exposure = self.outcome(np.zeros(len(self.lists.begins), np.int64), 1)
        return read_only(utility), read_only(exposure[0])

    @cached_property
    def shortfall(self) -> np.ndarray:
        """What it leaves unmet of its need, beyond the rounding of its sums."""
        short = self.need - self.totals[1]
        return read_only(np.where(short > _ROUNDING * np.abs(self.need).max(), short, 0.0))

    @cached_property
    def size(self) -> float:
        """The size of the terms in its objective, against which its gap is judged."""
        return float(np.abs(self.totals[0]).sum() + self.prices @ np.abs(self.need))

    @cached_property
    def bound(self) -> float:
        """The dual bound at its prices: no plan for these requests has a higher objective."""
        everyone = np.ones(len(self.lists.begins))
        utility, (exposure,) = self.respond_at(self.prices, 0 * everyone, 1, everyone)
        return float(utility.sum() + self.prices @ (exposure - self.need))

    @cached_property
    def earnings(self) -> np.ndarray:
        """The most `utility + prices . exposure` that each request can earn."""
        return read_only(best_earnings(self.spec, self.lists, self.prices))


@dataclass(frozen=True)
class PricedPlan(Plan):
    """Request i plays its best ranking at `member_prices[k]` with `chances[k, block[i]]`."""

    member_prices: np.ndarray  # (members, m); for S sequences, (members, S * m)
    chances: np.ndarray  # (members, blocks)
    block: np.ndarray  # (N,)
    shares: Any = None  # for S sequences, sparse (N, S): see `draw_counts`

    def outcome(
        self, bins: np.ndarray | None = None, n_bins: int | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        utility: Any = 0.0
        exposure: Any = 0.0
        for prices, chances in zip(self.member_prices, self.chances, strict=True):
            if chances.any():
                if self.shares is not None:
                    prices = self.shares @ prices.reshape(-1, len(self.prices))
                gained = self.respond_at(prices, bins, n_bins, chances[self.block])
                utility, exposure = utility + gained[0], exposure + gained[1]
        return utility, exposure

    def lottery(self, index: int, width: int) -> tuple[np.ndarray, np.ndarray]:
        prices, chances = self.members_of(index)
        rankings, candidates = (
            np.empty((len(prices), width), np.int64),
            request_at(self.lists, index, width),
        )
        write_members(self.spec, candidates, prices, chances, rankings, chances)
        return rankings, chances

    def members_of(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        """The prices and the chances of one request's members."""
        chances = self.chances[:, self.block[index]]
        return self.member_prices[chances > 0], chances[chances > 0]

    def reads(self) -> np.ndarray:
        reads = np.zeros(len(self.lists.scores))
        _add_reads(self.spec, self.lists, self.member_prices, self.chances, self.block, reads)
        return reads

    def of(self, rows: np.ndarray) -> Plan:
        return replace(self, lists=select(self.lists, rows), block=self.block[rows])


@compiled
def write_members(
    spec: ProblemSpec,
    candidates: Candidates,
    member_prices: np.ndarray,
    probabilities: np.ndarray,
    rankings: np.ndarray,
    chances: np.ndarray,
) -> None:
    """Write the `rankings` at the members' prices, and their `chances`. Any spare ones get 0."""
    for member in range(len(chances)):
        chances[member] = probabilities[member] if member < len(probabilities) else 0.0
        if chances[member] > 0:
            best_ranking(spec, candidates, member_prices[member], rankings[member])
        else:
            for position in range(rankings.shape[1]):
                rankings[member, position] = position


@compiled
def _add_reads(
    spec: ProblemSpec,
    lists: Lists,
    member_prices: np.ndarray,
    chances: np.ndarray,
    block: np.ndarray,
    reads: np.ndarray,
) -> None:
    for t in range(len(block)):
        candidates = request_at(lists, t, UNPADDED)
        ranking, own = np.empty(len(candidates.groups), np.int64), np.empty(len(candidates.groups))
        for member in range(len(chances)):
            if chances[member, block[t]] > 0:
                best_ranking(spec, candidates, member_prices[member], ranking)
                write_by_slot(spec.utility_weights, candidates.relevance, ranking, own)
                for slot in range(len(own)):
                    reads[lists.begins[t] + slot] += chances[member, block[t]] * own[slot]
