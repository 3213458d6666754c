"""The ranking problem: weights, targets and costs, and what can be computed from them alone."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rankgym._core.calendars import Calendar
from rankgym._core.checks import ReadOnlyArrays, check_array, check_count, check_limit, read_only
from rankgym._core.jit import fixed_to, kernel_input, record
from rankgym.observations import DictEncoding, FlatEncoding
from rankgym.situation import Layout, Situation, checked_tables
from rankgym.solvers.lists import group_table
from rankgym.solvers.objective import ProblemSpec, find_tilts, hinge, measure_each
from rankgym.solvers.ranking import best_rankings, rank_one

Observation = np.ndarray | Mapping[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class Problem(ReadOnlyArrays):
    """Maximise `sum of utility - cost . max(0, targets - sum of exposure)` over a period.

    An env has one as `env.unwrapped.problem`, with n slots for candidates and m constraints. Its
    arrays are read-only. Every method takes one request or a batch of them.

    Args:
        weights: `(m, n)`, what each item's exposure counts towards each constraint. For candidate
            lists it is sparse, with a column for each item or each value of the groups' column.
        targets: `(m,)`. Where one follows the traffic, what it is in a usual period.
        cost: `(m,)`, for each unit of unmet exposure.
        horizon: The requests in a period; under a calendar, in a usual one.
        utility_weights: `(n,)`, by position: non-increasing, and zero past the cutoff.
        exposure_weights: `(n,)`, likewise.
        names: The constraints' names.
        items: The catalogue's names, where the data has them.
        normalised: Whether utility is nDCG.
        impact: Whether exposure is multiplied by relevance.
        has_unavailable: Whether observations have n availability flags.
        listed: Whether each request lists candidates of its own.
        item_memberships: Where a column gives the groups: each item's column of `weights`, or -1
            if it has several.
        calendar: The period and the timezone, if periods follow the clock.
        traffic: Under a calendar: the share of a usual period's requests that has come, at evenly
            spaced times.
        shares: `(m,)`, each target as a share of all exposure; 0 where it is an amount.
        clicks: Whether impact is drawn, as clicks.
        season: The periods in an episode, after each of which groups may leave; 0 for the hinge.
        estimated: Whether the scores only estimate a hidden true relevance.
        churn: Whether users leave after worse pages.
        fatigue: Whether items wear when they are shown.
        sample_rate: The share of the traffic that the data holds. The weights by position are those
            of all the requests that one stands for, so every total is at full scale.
        score_sizes: The least and the most that a training request's largest score usually is.
        usual_supply: All the exposure that one real request hands out, on average.
        memberships: Where a column gives the groups: its value for each column of `weights`.
    """

    weights: Any
    targets: np.ndarray
    cost: np.ndarray
    horizon: int
    utility_weights: np.ndarray
    exposure_weights: np.ndarray
    names: tuple[str, ...]
    items: Sequence[str] | None = None
    normalised: bool = False
    impact: bool = False
    has_unavailable: bool = False
    listed: bool = False
    item_memberships: np.ndarray | None = None
    calendar: Calendar | None = None
    traffic: np.ndarray | None = None
    shares: np.ndarray | None = None
    clicks: bool = False
    season: int = 0
    estimated: bool = False
    churn: bool = False
    fatigue: bool = False
    sample_rate: float = 1.0
    score_sizes: tuple[float, ...] = ()
    usual_supply: float = 0.0
    memberships: Sequence[str] = ()

    def __post_init__(self) -> None:
        """Compiled code trusts these shapes and ranges, so every problem is checked when made."""
        m, n, own = len(self.names), len(self.utility_weights), vars(self)
        check_count("the number of constraints", m)
        check_count("horizon", self.horizon)
        check_count("season", self.season, least=0)
        check_limit("cells", self.horizon * (self.season or 1), "an episode's requests")
        own["sample_rate"] = float(check_array("sample_rate", self.sample_rate, (), 1e-9, 1))
        sizes = check_array("score_sizes", self.score_sizes, (2 if len(self.score_sizes) else 0,))
        own["score_sizes"] = tuple(sizes.tolist())
        own["usual_supply"] = float(check_array("usual_supply", self.usual_supply, ()))
        own["targets"] = check_array("targets", self.targets, (m,))
        own["cost"] = check_array("cost", self.cost, (m,), low=0)
        for name in ("utility_weights", "exposure_weights"):
            values = own[name] = check_array(name, own[name], (n,))
            if not n or values[0] <= 0 or values[-1] < 0 or (np.diff(values) > 0).any():
                raise ValueError(
                    f"{name} must be non-increasing, start above 0 and not be negative"
                )
        if self.shares is not None:
            own["shares"] = check_array("shares", self.shares, (m,))
        if self.calendar or self.traffic is not None:
            traffic = own["traffic"] = check_array("traffic", self.traffic, (None,), 0, 1)
            if len(traffic) < 2 or (np.diff(traffic) < 0).any():
                raise ValueError("traffic must be a rising curve")
        own["weights"] = _checked_weights(self.weights, m, None if self.listed else n)
        super().__post_init__()

    @cached_property
    def n_items(self) -> int:
        """The number of slots: all items, or the most candidates that a request lists."""
        return len(self.utility_weights)

    @cached_property
    def n_constraints(self) -> int:
        """The number of groups that have a target."""
        return len(self.targets)

    @cached_property
    def reacts(self) -> bool:
        """Whether it has churn or fatigue."""
        return self.churn or self.fatigue

    @cached_property
    def spec(self) -> ProblemSpec:
        """The problem as the compiled solvers take it."""
        shares = np.zeros(self.n_constraints) if self.shares is None else self.shares
        return record(
            ProblemSpec(
                utility_weights=self.utility_weights,
                exposure_weights=self.exposure_weights,
                depth=int(np.count_nonzero(self.utility_weights + self.exposure_weights)),
                tilts=find_tilts(self.utility_weights, self.exposure_weights),
                normalised=bool(self.normalised),
                impact=bool(self.impact),
                amounts=read_only(np.where(shares == 0, self.targets, 0.0)),
                cost=self.cost,
                shares=read_only(shares),
                usual_growth=read_only(np.where(shares == 0, 0.0, self.targets)),
                target_sizes=read_only(np.where(self.targets == 0, 1.0, np.abs(self.targets))),
                horizon=int(self.horizon),
                traffic=np.empty(0) if self.traffic is None else self.traffic,
                has_unavailable=bool(self.has_unavailable),
                sample_rate=self.sample_rate,
            )
        )

    @cached_property
    def layout(self) -> Layout:
        """The shape of its situations."""
        return Layout(
            self.n_items,
            self.n_constraints,
            *group_table(self.weights),
            listed=self.listed,
            flagged=self.has_unavailable,
            clocked=self.calendar is not None,
            follows_traffic=self.shares is not None,
            season=self.season,
            clicks=self.clicks,
            churn=self.churn,
            fatigue=self.fatigue,
        )

    @cached_property
    def flat(self) -> FlatEncoding:
        """Its flat observation. `flat.places` has each part's slice."""
        return FlatEncoding(self.layout, self.spec)

    @cached_property
    def named(self) -> DictEncoding:
        """Its dict observation."""
        return DictEncoding(self.layout, self.flat)

    def with_flags(self, has_unavailable: bool) -> "Problem":
        """The same problem, with availability flags in its observations if `has_unavailable`."""
        same = has_unavailable == self.has_unavailable
        return self if same else replace(self, has_unavailable=has_unavailable)

    def at_full_traffic(self) -> "Problem":
        """The same problem for a service, where each request stands for itself alone."""
        stands_for = 1 / self.sample_rate
        return replace(
            self,
            utility_weights=self.utility_weights / stands_for,
            exposure_weights=self.exposure_weights / stands_for,
            horizon=round(self.horizon * stands_for),
            sample_rate=1.0,
        )

    def best_ranking(self, relevance: ArrayLike | Situation, prices: ArrayLike) -> np.ndarray:
        """Slot indices, best first, that maximise `utility + prices . exposure`.

        Args:
            relevance: `(n,)` or `(batch, n)`; or a situation, which candidate lists need.
            prices: `(m,)`, or a row for each request.
        """
        relevance, groups, weights = self._candidates(relevance)
        prices = kernel_input(prices)
        if (relevance.shape, prices.shape, groups.ndim) == self._one_request:
            ranking = np.empty(self.n_items, np.int64)
            self._rank_one(self.spec, relevance, groups, weights, prices, ranking)
            return ranking
        requests = _rows(relevance, self.n_items, "relevance")
        prices = _rows(prices, self.n_constraints, "prices")
        if len(prices) not in (1, len(requests)):
            raise ValueError(f"got {len(prices)} rows of prices for {len(requests)} requests")
        rankings = np.empty(requests.shape, np.int64)
        best_rankings(self.spec, requests, _batched(groups), _batched(weights), prices, rankings)
        return rankings if relevance.ndim == 2 else rankings[0]

    def measure(
        self, relevance: ArrayLike | Situation, ranking: ArrayLike
    ) -> tuple[np.ndarray, np.ndarray]:
        """The utility and the exposure of a ranking.

        Args:
            relevance: As for `best_ranking`.
            ranking: Slot indices, best first; a row for each request.
        """
        relevance, groups, weights = self._candidates(relevance)
        requests = _rows(relevance, self.n_items, "relevance")
        rankings = _rows(np.asarray(ranking), self.n_items, "ranking")
        if rankings.shape != requests.shape or (np.sort(rankings) != range(self.n_items)).any():
            raise ValueError("each request needs one ranking, a permutation of the item indices")
        utility, exposure = np.empty(len(requests)), np.empty((len(requests), self.n_constraints))
        rankings = kernel_input(rankings, np.int64)
        groups, weights = _batched(groups), _batched(weights)
        measure_each(self.spec, requests, groups, weights, rankings, utility, exposure)
        return (utility, exposure) if relevance.ndim == 2 else (utility[0], exposure[0])

    def _candidates(self, given: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The relevance, the groups and the weights."""
        is_situation = type(given) is not np.ndarray and hasattr(given, "relevance")
        relevance = kernel_input(given.relevance if is_situation else given)
        if not self.listed:
            layout = self.layout
            return relevance, layout.groups, layout.weights
        if not is_situation:
            raise ValueError(
                "on candidate lists the groups differ by request, so pass the whole situation "
                "in place of its relevance"
            )
        return relevance, *checked_tables(given, relevance.shape, self.n_constraints)

    @cached_property
    def _rank_one(self) -> Callable[..., None]:
        floats, tables = np.empty(1), (np.empty((1, 1), np.int32), np.empty((1, 1)))
        return fixed_to(rank_one, self.spec, floats, *tables, floats, np.empty(1, np.int64))

    @cached_property
    def _one_request(self) -> tuple[tuple[int], tuple[int], int]:
        return (self.n_items,), (self.n_constraints,), 2

    def objective(
        self, utility: ArrayLike, exposure: ArrayLike, targets: ArrayLike | None = None
    ) -> np.ndarray:
        """The objective of an episode.

        Args:
            utility: Its total.
            exposure: `(m,)`, its total.
            targets: `(m,)`, where they are not the problem's: some follow the traffic.
        """
        if self.season:
            return np.asarray(utility)
        targets = self.targets if targets is None else np.asarray(targets)
        return np.asarray(utility) - hinge(self.cost, targets, np.asarray(exposure)).sum(axis=-1)

    def unpack(self, observation: Observation) -> Situation:
        """The situation that an `observation` shows: flat or a dict, one or a batch."""
        count = batch_size(observation)
        situation = self.layout.blank(count or 1)
        self.read(observation, situation)
        parts = (getattr(situation, name).copy() for name in Situation._fields)
        return Situation(*(parts if count else (part[0] for part in parts)))

    def read(self, observation: Observation, situation: Situation) -> int:
        """Unpack an `observation` into a blank `situation`, and count the episodes just begun."""
        if not isinstance(observation, np.ndarray) and isinstance(observation, Mapping):
            return self.named.decode(observation, situation)
        flat = np.asarray(observation)
        return self.flat.decode(flat if flat.ndim == 2 else flat[None], situation)


def batch_size(observation: Observation) -> int:
    """How many observations a batch holds; 0 for a single one."""
    if not isinstance(observation, np.ndarray):
        if isinstance(observation, Mapping):
            observation = observation.get("relevance", np.empty(0))
        observation = np.asarray(observation)
    if not 0 < observation.ndim <= 2 or not len(observation):
        raise ValueError(f"expected one observation or a batch, not the shape {observation.shape}")
    return len(observation) if observation.ndim == 2 else 0


def _checked_weights(weights: Any, m: int, columns: int | None) -> Any:
    """The `weights`, read-only. They are copied unless they are that already."""
    if np.ndim(weights) != 2 or np.shape(weights) != (m, columns or np.shape(weights)[1]):
        raise ValueError(
            f"weights has the shape {np.shape(weights)}, not ({m}, {columns or 'any'})"
        )
    if not hasattr(weights, "tocsc"):
        shared = isinstance(weights, np.ndarray) and not weights.flags.writeable
        return weights if shared else check_array("weights", weights, (m, None))
    if weights.format != "csc" or weights.data.flags.writeable:
        weights = weights.tocsc(copy=True)
        weights.check_format()
        weights.sum_duplicates()
        for part in ("data", "indices", "indptr"):
            setattr(weights, part, read_only(getattr(weights, part)))
    return weights


def _batched(table: np.ndarray) -> np.ndarray:
    return kernel_input(table if table.ndim == 3 else table[None], table.dtype)


def _rows(array: np.ndarray, size: int, name: str) -> np.ndarray:
    shape = array.shape
    if not 0 < len(shape) <= 2 or shape[-1] != size:
        raise ValueError(f"{name} must have shape ({size},) or (batch, {size}), not {shape}")
    return array if len(shape) == 2 else array[None]
