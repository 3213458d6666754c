"""Plans: one lottery for each request, chosen together to maximise the objective."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from rankgym._core.checks import ReadOnlyArrays, read_only
from rankgym.solvers.lists import Lists, select
from rankgym.solvers.objective import ProblemSpec
from rankgym.solvers.response import best_earnings, respond

MANY_CONSTRAINTS = 32  # Past this, nothing dense of constraints x constraints is built.
_ROUNDING = 1e-11


@dataclass(frozen=True)
class Plan(ReadOnlyArrays):
    """Request i plays its best ranking at `member_prices[k]` with `chances[k, block[i]]`."""

    spec: ProblemSpec
    lists: Lists  # N requests
    need: np.ndarray  # (m,), the exposure to gather
    cost: np.ndarray  # (m,), for each unit of it that is unmet
    member_prices: np.ndarray  # (members, m); for S sequences, (members, S * m)
    chances: np.ndarray  # (members, blocks)
    block: np.ndarray  # (N,)
    prices: np.ndarray  # (m,), what one more unit of each target would cost
    gap: float  # certified: no plan has an objective higher by more than this
    shares: Any = None  # for S sequences, sparse (N, S): see `draw_counts`

    def __post_init__(self) -> None:
        super().__post_init__()
        begins, ends = read_only(self.lists.begins), read_only(self.lists.ends)
        vars(self)["lists"] = self.lists._replace(begins=begins, ends=ends)

    def outcome(
        self, bins: np.ndarray | None = None, n_bins: int | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each request's expected utility, and the expected exposure by bin. See `respond`."""
        utility: Any = 0.0
        exposure: Any = 0.0
        for prices, chances in zip(self.member_prices, self.chances, strict=True):
            if chances.any():
                if self.shares is not None:
                    prices = self.shares @ prices.reshape(-1, len(self.prices))
                gained = self.respond_at(prices, bins, n_bins, chances[self.block])
                utility, exposure = utility + gained[0], exposure + gained[1]
        return utility, exposure

    def respond_at(
        self, prices: np.ndarray, bins: np.ndarray | None, n_bins: int | None, chances: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """What one member gives, if each request plays it with its chance. See `respond`."""
        return respond(self.spec, self.lists, prices, bins, n_bins, chances)

    @cached_property
    def came(self) -> np.ndarray | None:
        """The chance that each request comes, unless all are sure to."""
        return None

    @cached_property
    def totals(self) -> tuple[np.ndarray, np.ndarray]:
        """Each request's expected utility `(N,)`, and the expected exposure of all `(m,)`."""
        utility, exposure = self.outcome(np.zeros_like(self.block), 1)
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
        utility, (exposure,) = self.respond_at(
            self.prices, 0 * self.block, 1, np.ones(len(self.block))
        )
        return float(utility.sum() + self.prices @ (exposure - self.need))

    @cached_property
    def earnings(self) -> np.ndarray:
        """The most `utility + prices . exposure` that each request can earn."""
        return read_only(best_earnings(self.spec, self.lists, self.prices))

    def of(self, rows: np.ndarray) -> "Plan":
        """What the plan does for the requests `rows`."""
        return replace(self, lists=select(self.lists, rows), block=self.block[rows])

    def lottery(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        """The prices and the chances of one request's members."""
        chances = self.chances[:, self.block[index]]
        return self.member_prices[chances > 0], chances[chances > 0]
