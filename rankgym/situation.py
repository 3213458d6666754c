"""The situation: all that a policy may know when it ranks a request."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np

from rankgym._core.checks import LIMITS, read_only
from rankgym._core.jit import Record, inlined, kernel_input, record
from rankgym.solvers.lists import Candidates, names_only, row_of
from rankgym.solvers.objective import ProblemSpec

LARGEST = 1e30  # Gymnasium's checker wants finite bounds.
_WRITABLE = ("relevance", "exposure", "targets", "cost")
_WHOLE = ("items", "last_items", "step", "weekday", "hour", "period", "visit_step")
_TYPES: dict[str, Any] = dict.fromkeys(_WHOLE, np.int64) | {"present": bool}
_HIGHEST = {"step": np.inf, "elapsed": 1, "weekday": 6, "hour": 23, "period": LIMITS["steps"]}
_HIGHEST |= {"visit_step": LIMITS["steps"]}


class Situation(NamedTuple):
    """All that a policy may know in B episodes, with n slots for candidates and m constraints.

    Numbers are rounded as a flat observation rounds them, so a policy does the same whether it
    is handed the situation, a flat observation or a dict. Where every request lists all items,
    `groups`, `weights` and the two `items` have one row for all episodes. From `last_items` to
    `clicks`, the fields describe the request before this one, and have no columns without clicks.

    Args:
        relevance: `(B, n)`; -inf where a slot is empty or its item unavailable.
        groups: `(B, n, G)`, the constraints that each candidate counts towards, then -1.
        weights: `(B, n, G)`, what a unit of its exposure counts for each.
        items: `(B, n)`, each candidate's index in the catalogue.
        exposure: `(B, m)`, gathered so far in this period.
        targets: `(B, m)`. One that follows the traffic grows with each request.
        cost: `(B, m)`, for each unit of unmet exposure.
        supply: `(B,)`, all exposure so far, this request's included; 0 if no target follows it.
        step: `(B,)`, the period's requests before this one.
        elapsed: `(B,)`, the share of the period gone.
        weekday: `(B,)`, where 0 is Monday; 0 without a calendar.
        hour: `(B,)`, in local time; 0 without a calendar.
        period: `(B,)`, a season's periods before this one.
        present: `(B, m)`, whether each group is still there.
        last_items: `(B, n)`, as `items`.
        last_relevance: `(B, n)`; 0 where a slot had no view.
        views: `(B, n)`, the exposure weight of the position that each slot had.
        clicks: `(B, n)`, 1 or 0.
        churn: `(B,)`, how readily this user leaves; 0 without churn.
        visit_step: `(B,)`, the visit's requests before this one; 0 without churn.
        wear: `(B, n)`, what fatigue has taken from each `relevance`; no columns without fatigue.
    """

    relevance: np.ndarray
    groups: np.ndarray
    weights: np.ndarray
    items: np.ndarray
    exposure: np.ndarray
    targets: np.ndarray
    cost: np.ndarray
    supply: np.ndarray
    step: np.ndarray
    elapsed: np.ndarray
    weekday: np.ndarray
    hour: np.ndarray
    period: np.ndarray
    present: np.ndarray
    last_items: np.ndarray
    last_relevance: np.ndarray
    views: np.ndarray
    clicks: np.ndarray
    churn: np.ndarray
    visit_step: np.ndarray
    wear: np.ndarray


@inlined
def candidates_of(situation: Situation, row: int) -> Candidates:
    return row_of(situation.relevance, situation.groups, situation.weights, row)


@inlined
def target_size(spec: ProblemSpec, constraint: int, target: float) -> float:
    """What a flat observation divides a constraint's exposure by."""
    if spec.shares[constraint] != 0:
        return spec.target_sizes[constraint]
    return abs(target) if target != 0 else 1.0


@inlined
def usual_share(spec: ProblemSpec, elapsed: float) -> float:
    """The share of a usual calendar period's traffic that has come when so much has `elapsed`."""
    traffic = spec.traffic
    place = elapsed * (len(traffic) - 1)
    knot = min(int(place), len(traffic) - 2)
    return traffic[knot] + (place - knot) * (traffic[knot + 1] - traffic[knot])


@inlined
def share_done(spec: ProblemSpec, situation: Situation, row: int, ahead: float) -> float:
    """The paper's t / T: the share of the period's requests that are done, `ahead` from now.

    Under calendar periods that is unknown, so it is the usual share by this time.
    """
    if len(spec.traffic) == 0:
        return (situation.step[row] + ahead) / spec.horizon
    return min(usual_share(spec, situation.elapsed[row]) + ahead / spec.horizon, 1.0)


@inlined
def lag(spec: ProblemSpec, situation: Situation, row: int, j: int, share: float) -> float:
    """How far constraint j's exposure is behind this `share` of its target.

    A target that follows the traffic counts in full, since it grows with the requests.
    """
    due = 1.0 if spec.shares[j] != 0 else share
    return due * situation.targets[row, j] - situation.exposure[row, j]


@inlined
def need(spec: ProblemSpec, situation: Situation, row: int, j: int, share: float) -> float:
    """The `lag`, for a policy that must not fall short.

    Float32 may have rounded the exposure up. Assuming that it did costs next to nothing, while
    falling short by the rounding is charged at the full cost.
    """
    rounding = 2.0**-24 * abs(situation.exposure[row, j]) * (2 if spec.shares[j] != 0 else 1)
    return lag(spec, situation, row, j, share) + rounding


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
    churn: bool
    fatigue: bool

    @property
    def has_negative_weight(self) -> np.ndarray:
        """For each constraint, whether some item counts against it."""
        return np.isin(np.arange(self.n_constraints), self.groups[self.weights < 0])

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
        if self.listed:
            named = ["items"] * (self.clicks or self.fatigue) + ["last_items"] * self.clicks
            parts += [Part(name, n, -1, LIMITS["items"]) for name in named]
        if self.clicks:
            parts += [Part("last_relevance", n, -LARGEST, LARGEST)]
            parts += [Part("views", n, 0, 1), Part("clicks", n, 0, 1)]
        if self.churn:
            parts += [Part("churn", 1, 0, LARGEST), Part("visit_step", 1, 0, LIMITS["steps"])]
        if self.fatigue:
            parts += [Part("wear", n, 0, LARGEST)]
        return parts

    def blank(self, count: int) -> Situation:
        """Room for the situations of `count` episodes."""
        n, m = self.n_slots, self.n_constraints
        fed_back, shape = n if self.clicks else 0, (count, n, self.groups.shape[1])
        if self.listed:
            groups, weights = np.full(shape, -1, np.int32), np.ones(shape)
        else:
            groups, weights = self.groups[None].copy(), self.weights[None].copy()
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
                churn=np.zeros(count),
                visit_step=np.zeros(count, np.int64),
                wear=np.zeros((count, n * self.fatigue)),
            )
        )


def read_part(part: Part, values: np.ndarray, situation: Situation) -> None:
    """Put an observation's `values` into the situation. Kernels use some as indices."""
    if not part.low <= values.min() <= values.max() <= part.high:
        raise ValueError(f"the observation's {part.name} is outside [{part.low:g}, {part.high:g}]")
    getattr(situation, part.name).reshape(len(values), -1)[:] = values


class _Guarded(Record):
    """A batch that is known to be safe for any problem of its `_sizes`."""

    _sizes: tuple[int, int]

    def __init__(self, fields: Situation) -> None:
        others = (name for name in Situation._fields if name not in _WRITABLE)
        super().__init__(fields._replace(**{n: read_only(getattr(fields, n)) for n in others}))
        vars(self)["_sizes"] = fields.relevance.shape[1], fields.targets.shape[1]

    def _replace(self, **changes: Any) -> Situation:
        return checked(self._tuple._replace(**changes), self._sizes)


def guarded(situation: Situation) -> Situation:
    """A batch of ours, over the same arrays, with only its scores, exposure and goals writable."""
    return cast(Situation, _Guarded(Situation(*(getattr(situation, n) for n in Situation._fields))))


def checked(situation: Any, sizes: tuple[int, int]) -> Situation:
    """Any `situation` as a guarded batch, if it suits a problem of these slots and constraints."""
    if type(situation) is _Guarded and situation._sizes == sizes:
        return cast(Situation, situation)
    if not all(hasattr(situation, name) for name in Situation._fields):
        raise ValueError(f"expected a Situation, not {type(situation).__name__}")
    parts = {name: np.array(getattr(situation, name), ndmin=1) for name in Situation._fields}
    if parts["relevance"].ndim == 1:
        parts = {k: v[None] if np.ndim(getattr(situation, k)) else v for k, v in parts.items()}
    (n, m), count, fed_back = sizes, len(parts["relevance"]), parts["clicks"].size > 0
    groups, weights = checked_tables(Situation(**parts), (count, n), m)
    shapes = dict.fromkeys(("exposure", "targets", "cost", "present"), (count, m))
    shapes |= dict.fromkeys(("last_relevance", "views", "clicks"), (count, n * fed_back))
    shapes |= {"relevance": (count, n), "items": (len(groups), n)}
    shapes |= {"last_items": (len(groups), n * fed_back)}
    shapes |= {"wear": (count, n * (parts["wear"].size > 0))}
    for name in set(parts) - {"groups", "weights"}:
        if parts[name].shape != (shape := shapes.get(name, (count,))):
            raise ValueError(
                f"the situation's {name} has the shape {parts[name].shape}, not {shape}; "
                "is it from another task?"
            )
        if name in _HIGHEST and not 0 <= parts[name].min() <= parts[name].max() <= _HIGHEST[name]:
            raise ValueError(f"the situation's {name} is outside [0, {_HIGHEST[name]}]")
        parts[name] = kernel_input(parts[name], _TYPES.get(name, float))
    return guarded(Situation(**parts | {"groups": groups, "weights": weights}))


def checked_tables(situation: Any, shape: tuple[int, ...], m: int) -> tuple[np.ndarray, np.ndarray]:
    """A `situation`'s groups and weights, for relevance of this `shape` and m constraints."""
    groups, weights = kernel_input(situation.groups, np.int32), kernel_input(situation.weights)
    by_slot = groups.shape[:-1]
    fits = by_slot == shape or (len(shape) == 2 and by_slot == (1, shape[1]))
    if not fits or not groups.size or weights.shape != groups.shape:
        raise ValueError(
            f"the situation's groups {groups.shape} and weights {weights.shape} do not fit "
            f"relevance of the shape {shape}; is it from another task?"
        )
    if not names_only(groups.reshape(-1), m):
        raise ValueError(
            f"the situation names groups from {groups.min()} to {groups.max()}, but this problem "
            f"has {m}; is it from another task?"
        )
    return groups, weights
