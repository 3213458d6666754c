"""A problem with its data."""

import copy
import hashlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from rankgym._core.calendars import Clock
from rankgym._core.checks import check_limit, read_only
from rankgym.datasets.requests import Requests
from rankgym.problem import Problem
from rankgym.solvers.churn import LAST
from rankgym.solvers.lists import Lists, select
from rankgym.solvers.objective import target_so_far
from rankgym.solvers.plan import MANY_CONSTRAINTS, Plan
from rankgym.solvers.planning import EXACT, best_plan
from rankgym.solvers.response import ideal_dcgs, supplies

_GAP_IF_MANY = 1e-4  # What is learned from a plan needs its prices, and not their last digits.


class BySplit(dict[str, Any]):
    """Says why a split is missing."""

    def __missing__(self, split: str) -> Any:
        if split == "test":
            raise ValueError("the test split is sealed from what learns; use train and dev")
        raise KeyError(split)


class Extent(NamedTuple):
    """What the spaces' bounds take from the data, so that they are alike in every split."""

    scores: tuple[float, float] = (0.0, 0.0)  # the least and the most
    truth: tuple[float, float] = (0.0, 0.0)
    longest_period: int = 0


@dataclass(frozen=True, eq=False)
class Task:
    """A problem, and its requests in train, dev and test. Temporal ones come in whole periods."""

    name: str
    problem: Problem
    requests: dict[str, Requests]
    temporal: bool
    notes: tuple[str, ...] = ()
    cutoff: int | None = None  # as it was given, which may be past the longest request
    # By split, the starts of the calendar periods in which no request came. They are no episodes.
    empty_periods: Mapping[str, tuple[np.datetime64, ...]] = field(default_factory=dict)
    session: int = 0  # under churn, the requests in a visit; 0 where the data names the visits
    recovery: float = 0.0  # under fatigue
    has_lulls: bool = False  # whether training episodes may lack some of their period's requests
    least_extent: Extent = field(default_factory=Extent)  # of a `sealed` task: that of the whole

    def __post_init__(self) -> None:
        vars(self)["requests"] = BySplit(self.requests)

    def __getstate__(self) -> dict[str, Any]:
        # A copied array could be written again, so only the plan, which is costly, is kept.
        kept = (*self.__dataclass_fields__, "train_plan", "digest")
        return {name: value for name, value in vars(self).items() if name in kept}

    @property
    def splits(self) -> dict[str, np.ndarray]:
        """Each split's scores, read-only: `(requests, slots)`, with -inf in an empty slot."""
        return BySplit(self._matrices)

    @cached_property
    def _matrices(self) -> dict[str, np.ndarray]:
        count, n = sum(map(len, self.requests.values())), self.problem.n_items
        check_limit("cells", count * n, f"{count:,} requests x {n:,} slots")
        matrices = {}
        for split, requests in self.requests.items():
            matrix = requests.as_matrix(requests.scores, -np.inf)
            if (missing := n - requests.width) > 0:
                matrix = np.pad(matrix, [(0, 0), (0, missing)], constant_values=-np.inf)
            matrices[split] = read_only(matrix)
        return matrices

    def lists(self, split: str, truth: bool = False) -> Lists:
        """A split as the solvers take it: with its scores, or with the `truth` if that differs."""
        requests, layout = self.requests[split], self.problem.layout
        scores = requests.truth if truth and requests.truth is not None else requests.scores
        kinds = requests.items if requests.memberships is None else requests.memberships
        kinds = np.empty(0, np.int32) if kinds is None else kinds
        starts = requests.starts
        return Lists(starts[:-1], starts[1:], scores, kinds, layout.groups, layout.weights)

    @cached_property
    def extent(self) -> Extent:
        """Over all splits."""

        def range_of(truth: bool, least: tuple[float, float]) -> tuple[float, float]:
            scores = [self.lists(split, truth).scores for split in self.requests]
            lowest = min(np.min(each, initial=least[0], where=each > -np.inf) for each in scores)
            return lowest, max(each.max(initial=least[1]) for each in scores)

        scores, truth, longest = self.least_extent
        longest = max(longest, *map(self.longest_period, self.requests))
        return Extent(range_of(False, scores), range_of(True, truth), longest)

    @cached_property
    def sealed(self) -> "Task":
        """The task with no test split, for a user's code to learn from."""
        if "test" not in self.requests:
            return self
        # Copies, since a split may be a view of an array that holds all three.
        requests = {split: copy.deepcopy(self.requests[split]) for split in ("train", "dev")}
        empty = {split: starts for split, starts in self.empty_periods.items() if split != "test"}
        return replace(self, requests=requests, empty_periods=empty, least_extent=self.extent)

    @cached_property
    def without_truth(self) -> "Task":
        """The task as a policy may know it: with no truth, and no f."""
        return self._without("truth", "fatigue")

    @cached_property
    def with_only_law(self) -> "Task":
        """The task as a policy that is told the law may know it: it can play train and dev."""
        return self._without("truth")

    @cached_property
    def without_reactions(self) -> "Task":
        """The task in a world where rankings change no request."""
        if not self.problem.reacts:
            return self
        problem = replace(self.problem, churn=False, fatigue=False)
        plain = self._without("visits", "churn", "fatigue")
        return replace(plain, problem=problem, session=0, recovery=0.0)

    def _without(self, *fields: str) -> "Task":
        if all(getattr(each, name) is None for each in self.requests.values() for name in fields):
            return self
        blanks: Any = dict.fromkeys(fields)
        known = {split: replace(requests, **blanks) for split, requests in self.requests.items()}
        return replace(self, requests=known)

    def visits(self, split: str, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each step of an episode: its visit's next step or LAST, and its requests so far."""
        steps, named = np.arange(len(rows)), self.requests[split].visits
        visit = steps // self.session if named is None else named[rows]
        order = np.argsort(visit, kind="stable")
        goes_on = np.append(np.diff(visit[order]) == 0, False)
        following, so_far = np.empty((2, len(rows)), np.int64)
        following[order] = np.where(goes_on, np.append(order[1:], LAST), LAST)
        so_far[order] = steps - np.searchsorted(visit[order], visit[order])
        return following, so_far

    @cached_property
    def ideal_utility(self) -> dict[str, np.ndarray]:
        """Each request's utility when it is ranked by the truth."""
        spec = self.problem.spec
        ideal = {split: ideal_dcgs(spec, self.lists(split, truth=True)) for split in self.requests}
        return {
            k: read_only(np.sign(dcg) / spec.sample_rate if spec.normalised else dcg)
            for k, dcg in ideal.items()
        }

    def period_starts(self, split: str) -> np.ndarray:
        """The first request of each period of a temporal split, then their count."""
        requests = self.requests[split]
        if requests.periods is None:
            return np.arange(0, len(requests) + 1, self.problem.horizon)
        return requests.periods

    def periods(self, split: str) -> int:
        return len(self.period_starts(split)) - 1

    def length_in_periods(self, split: str) -> float:
        """How many periods' worth of requests a split holds, temporal or not."""
        if self.temporal:
            return self.periods(split)
        return len(self.requests[split]) / self.problem.horizon

    def longest_period(self, split: str) -> int:
        if self.problem.calendar:
            return int(np.diff(self.period_starts(split)).max())
        return self.problem.horizon

    def empty_periods_at(self, split: str, rows: np.ndarray) -> np.ndarray:
        """The empty periods that go with an episode's `rows`: each goes with the next period."""
        empty, times = self.empty_periods.get(split, ()), self.requests[split].times
        if not len(empty) or times is None:
            return np.empty(0, "M8[ns]")
        starts = self.period_starts(split)
        following = np.minimum(np.searchsorted(times[starts[:-1]], empty), len(starts) - 2)
        return np.asarray(empty)[np.isin(following, np.searchsorted(starts, rows, "right") - 1)]

    def recorded_episodes(self, split: str) -> int:
        """How many distinct episodes a temporal split holds."""
        return self.periods(split) // (self.problem.season or 1)

    @cached_property
    def clocks(self) -> dict[str, Clock]:
        """The clock at each request; nothing without a calendar."""
        calendar = self.problem.calendar
        return {
            split: Clock(*map(read_only, calendar.clock(requests.times)))
            for split, requests in self.requests.items()
            if calendar and requests.times is not None
        }

    @cached_property
    def supply(self) -> dict[str, np.ndarray]:
        """All the exposure that each request hands out."""
        spec = self.problem.spec
        return {split: read_only(supplies(spec, self.lists(split))) for split in self.requests}

    def shares_done(self, split: str) -> np.ndarray:
        """At each request of a temporal split, the share of a usual period's requests before it."""
        traffic, horizon = self.problem.traffic, self.problem.horizon
        if traffic is None:
            return np.arange(len(self.requests[split])) % horizon / horizon
        return np.interp(self.clocks[split].elapsed, np.linspace(0, 1, len(traffic)), traffic)

    def targets_for(self, split: str, rows: np.ndarray | slice, periods: float = 1) -> np.ndarray:
        """The targets of so many `periods`, whose requests are `rows`."""
        spec = self.problem.spec
        supply = 0.0 if self.problem.shares is None else self.supply[split][rows].sum()
        return target_so_far(periods * spec.amounts, spec.shares, supply)

    @property
    def is_long(self) -> bool:
        """Whether episodes are so large that each costs much, and a few say enough."""
        problem = self.problem
        return problem.horizon * max(problem.n_items, problem.n_constraints) > 200_000

    @property
    def cost_label(self) -> float | str:
        """The cost for a table: as text where it differs by group."""
        cost = self.problem.cost
        if np.ptp(cost) == 0:
            return float(cost[0])
        if len(cost) > 12:
            return f"{cost.min():g} to {cost.max():g}"
        return "/".join(f"{each:g}" for each in cost)

    def with_cost(self, cost: float | np.ndarray) -> "Task":
        costs = np.full(self.problem.n_constraints, cost, float)
        return replace(self, problem=replace(self.problem, cost=costs))

    def plan(self, split: str, rows: np.ndarray | slice, periods: float = 1) -> Plan:
        """The best plan by the scores for the requests `rows`, with the targets of `periods`."""
        problem, need = self.problem, self.targets_for(split, rows, periods)
        tolerance = _GAP_IF_MANY if problem.n_constraints > MANY_CONSTRAINTS else EXACT
        lists = select(self.lists(split), rows)
        return best_plan(problem.spec, lists, need, problem.spec.cost, tolerance)

    @cached_property
    def train_plan(self) -> Plan:
        """The plan for the whole train split. Its prices are the ones that clear that data."""
        return self.plan("train", slice(None), self.length_in_periods("train"))

    @cached_property
    def price_unit(self) -> np.ndarray:
        """For each constraint, a price that lifts an item by the train split's spread of scores."""
        size, spread = self.score_scales
        utility_weights = self.problem.utility_weights[: self.requests["train"].width]
        ideal = size * utility_weights.sum() * self.problem.sample_rate
        ideal = ideal if self.problem.normalised else 1.0
        return read_only(spread / ideal * utility_weights[0] / self.exposure_unit)

    @cached_property
    def exposure_unit(self) -> np.ndarray:
        """For each constraint, the exposure that one typical item brings at the top."""
        layout, largest = self.problem.layout, np.zeros(self.problem.n_constraints)
        members = layout.groups >= 0
        np.maximum.at(largest, layout.groups[members], np.abs(layout.weights[members]))
        size = self.score_scales[0] if self.problem.impact else 1.0
        top = self.problem.exposure_weights[0]
        return read_only(size * top * np.where(largest > 0, largest, 1.0))

    @property
    def gain_unit(self) -> float:
        """A natural change of price for each unit of exposure."""
        return float((self.price_unit / self.exposure_unit).max())

    @cached_property
    def score_scales(self) -> tuple[float, float]:
        """The mean size and the spread of the training scores, never 0."""
        train = self.requests["train"]
        every = max(1, len(train.scores) // 200_000)
        sample = train.take(np.arange(0, len(train), every)).scores if every > 1 else train.scores
        sample = sample[sample > -np.inf]
        size = np.abs(sample).mean() if sample.any() else 1.0
        return size, sample.std() if sample.size and np.ptp(sample) else size

    @cached_property
    def digest(self) -> str:
        """A hash of the data and the problem: tasks that share it give the same results."""
        empty = [np.array(starts) for starts in self.empty_periods.values() if starts]
        others = [starts.view(np.int64) for starts in empty]
        if self.problem.reacts:
            others.append(np.array([self.session, self.recovery]))
            laws = ((each.visits, each.churn, each.fatigue) for each in self.requests.values())
            others += [values for law in laws for values in law if values is not None]
        return digest_of(self.problem, self.requests.values(), self.temporal, others)


def digest_of(
    problem: Problem, splits: Collection[Requests], temporal: bool, others: list[np.ndarray]
) -> str:
    dense = isinstance(problem.weights, np.ndarray)
    parts: list[Any] = (
        [problem.weights] if dense else [problem.layout.groups, problem.layout.weights]
    )
    parts += [problem.targets, problem.cost, problem.horizon, problem.utility_weights]
    parts += [problem.exposure_weights, problem.names]
    parts += [None if problem.items is None else tuple(problem.items)]
    parts += [problem.normalised, problem.impact, problem.has_unavailable]

    optional: list[Any] = [problem.calendar, problem.shares]
    optional += [problem.clicks or None, problem.season or None]
    shape = (-1,) if problem.listed else (-1, problem.n_items)
    for name in ("scores", "positions", "truth", "items", "memberships"):
        arrays = [getattr(requests, name) for requests in splits]
        optional += [array.reshape(shape) for array in arrays if array is not None]
    for requests in splits:
        if problem.listed:
            optional.append(requests.starts)
        if problem.calendar and requests.times is not None:
            optional.append(requests.times.view(np.int64))

    optional += others
    digest = hashlib.sha256(str(temporal).encode())
    for part in parts + [part for part in optional if part is not None]:
        digest.update(repr(part.shape if isinstance(part, np.ndarray) else part).encode())
        if isinstance(part, np.ndarray):
            digest.update(np.ascontiguousarray(part).data)
    return digest.hexdigest()[:16]
