"""Which parts of the situation a problem has, and their sizes."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rankgym.compiled import record
from rankgym.limits import LIMITS
from rankgym.situations.situation import Situation

LARGEST = 1e30  # Gymnasium's checker wants finite bounds.


class Part(NamedTuple):
    """A field of the situation that observations hold as it is, flattened."""

    name: str
    size: int
    low: float
    high: float


@dataclass(frozen=True, eq=False)
class Layout:
    """The shape of a problem's situations."""

    n_slots: int
    n_constraints: int
    groups: np.ndarray  # (K, G), the problem's table; K is `n_slots` unless `listed`
    weights: np.ndarray  # (K, G)
    listed: bool  # each request has candidates of its own
    flagged: bool  # a slot may be empty or unavailable
    clocked: bool  # periods follow the calendar
    follows_traffic: bool
    season: int  # 0 for none
    clicks: bool

    @cached_property
    def membership(self) -> list[Part]:
        """The candidates' groups, and their weights unless those are all 1."""
        size = self.n_slots * self.groups.shape[1]
        parts = [Part("groups", size, -1, self.n_constraints - 1)]
        if (self.weights[self.groups >= 0] != 1).any():
            parts.append(Part("weights", size, -LARGEST, LARGEST))
        return parts

    @cached_property
    def extras(self) -> list[Part]:
        """What this problem adds to the paper's: relevance, exposure and the time gone."""
        n, parts = self.n_slots, []
        if self.listed:
            parts += self.membership
        if self.clocked:
            parts += [Part("step", 1, 0, LIMITS["steps"])]
            parts += [Part("weekday", 1, 0, 6), Part("hour", 1, 0, 23)]
        if self.follows_traffic:
            parts += [Part("supply", 1, -LARGEST, LARGEST)]
        if self.season:
            parts += [Part("period", 1, 0, self.season), Part("present", self.n_constraints, 0, 1)]
        if self.clicks and self.listed:
            parts += [Part(name, n, -1, LIMITS["items"]) for name in ("items", "last_items")]
        if self.clicks:
            parts += [Part("last_relevance", n, -LARGEST, LARGEST)]
            parts += [Part("views", n, 0, 1), Part("clicks", n, 0, 1)]
        return parts

    def blank(self, count: int) -> Situation:
        """Room for the situations of `count` episodes."""
        n, m = self.n_slots, self.n_constraints
        fed_back, shape = n if self.clicks else 0, (count, n, self.groups.shape[1])
        if self.listed:
            groups, weights = np.full(shape, -1, np.int32), np.ones(shape)
        else:
            groups, weights = self.groups[None], self.weights[None]
        items = np.tile(np.arange(n), (len(groups), 1))
        return record(
            Situation(
                relevance=np.zeros((count, n)),
                groups=groups,
                weights=weights,
                items=items,
                exposure=np.zeros((count, m)),
                targets=np.zeros((count, m)),
                cost=np.zeros((count, m)),
                supply=np.zeros(count),
                step=np.zeros(count, np.int64),
                elapsed=np.zeros(count),
                weekday=np.zeros(count, np.int64),
                hour=np.zeros(count, np.int64),
                period=np.zeros(count, np.int64),
                present=np.ones((count, m), bool),
                last_items=items[:, :fed_back].copy(),
                last_relevance=np.zeros((count, fed_back)),
                views=np.zeros((count, fed_back)),
                clicks=np.zeros((count, fed_back)),
            )
        )


def read_part(part: Part, values: np.ndarray, situation: Situation) -> None:
    """Put an observation's `values` into the situation. Kernels use some as indices."""
    if not part.low <= values.min() <= values.max() <= part.high:
        raise ValueError(f"the observation's {part.name} is outside [{part.low:g}, {part.high:g}]")
    getattr(situation, part.name).reshape(len(values), -1)[:] = values
