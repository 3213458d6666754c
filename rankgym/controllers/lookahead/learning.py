"""Learning the forecast from past requests."""

from typing import Any

import numpy as np

from rankgym.controllers.lookahead.forecast import BASE_KNOT, KNOTS, TIE, Forecast
from rankgym.solvers.lists import select
from rankgym.solvers.plan import MANY_CONSTRAINTS
from rankgym.solvers.response import respond
from rankgym.tasks.response import Probes, from_each_slot_on
from rankgym.tasks.task import Task
from rankgym.tasks.traffic import learn_traffic

_MOST_TEAMS = 48
_RUN, _RUN_CELLS = 16, 2_000_000  # requests in a row; requests x constraints
_BLUR = 0.2  # in price units: slopes are measured over this much, so that ties have one too
_DAMPING = 1.1  # Others' effects count a little less, so that opposed prices cannot rise for ever.
_NEARLY_ALL = 0.9
_LAST_SHARE = 0.02  # of a period's supply: what all constraints together may expect of one request
_PROBES = 6_000  # requests x constraints
_FEWEST_PROBES, _MOST_FOR_RARE_GROUPS, _PROBES_PER_CALENDAR_SLOT = 500, 2_000, 500
_TABLE_CELLS = 4_000_000
_DITHERS = 64


class _AroundBase(Probes):
    """Ranks past requests at prices moved away from their `base`, by so many `units`.

    Each request has its own tiny dither on the prices, so that tied rankings come up evenly.
    """

    def __init__(
        self,
        task: Task,
        splits: tuple[str, ...],
        base: np.ndarray,
        units: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        problem, m, count = task.problem, len(base), sum(len(task.requests[s]) for s in splits)
        budget = max(_FEWEST_PROBES, _PROBES // m, min(m // 2, _MOST_FOR_RARE_GROUPS))
        finest = min(count, budget) // _PROBES_PER_CALENDAR_SLOT if problem.calendar else count
        n_slots = min(problem.horizon, budget, finest, _TABLE_CELLS // (m * len(KNOTS)))
        n_slots = max(1, n_slots) if task.temporal else 1
        super().__init__(
            task, splits, np.bincount(np.arange(count) * n_slots // count), budget, rng
        )
        half = rng.uniform(-1, 1, (_DITHERS // 2, m))
        self.dithers = np.stack([half, -half], axis=1).reshape(_DITHERS, m)
        self.base, self.units, self.count = base, units, count

    def moved(
        self, move: np.ndarray, columns: Any, blur: float = TIE / 2, rows: np.ndarray | None = None
    ) -> np.ndarray:
        """Each sampled request's exposure, or that of `rows`, with a dither of the size `blur`."""
        rows = self.sample.ravel() if rows is None else rows
        prices = self.base + self.units * (move + blur * self.dithers)
        return self.exposure(rows, prices, rows % _DITHERS, columns)

    def base_rates(self) -> np.ndarray:
        """The mean exposure of all requests at the base prices, by slot: `(S, m)`."""
        slots, totals = np.empty(self.count, int), np.zeros((len(self.by_slot), len(self.base)))
        for slot, members in enumerate(self.by_slot):
            slots[members] = slot
        for first, dither in enumerate(self.dithers):
            rows, prices = slice(first, None, _DITHERS), self.base + self.units * (TIE / 2 * dither)
            lists, prices = select(self.lists, rows), self.felt(prices, rows)
            totals += respond(self.spec, lists, prices, slots[rows], len(totals))[1]
        return totals / np.bincount(slots)[:, None]


def learn_forecast(
    task: Task,
    splits: tuple[str, ...],
    rng: np.random.Generator,
    base: np.ndarray | None = None,
    worth: np.ndarray | None = None,
) -> Forecast:
    """The forecast that these `splits` give, around the `base` prices: by default, train's.

    A unit of each request's utility counts for its `worth`, by default 1.
    """
    base = task.train_plan.prices if base is None else base
    units = np.clip(base / 2, task.price_unit, 2 * task.price_unit)
    utility_units = units * task.exposure_unit
    probes = _AroundBase(task, splits, base, units, rng)
    probes.worth = worth
    rates, variances = _own_curves(probes)
    if task.problem.calendar or worth is not None:
        variances *= _persistence(probes, variances[:, BASE_KNOT])[:, None]
    if task.problem.clicks:  # A click is drawn, which adds about its mean to the variance.
        largest_weights = task.exposure_unit / task.score_scales[0]
        variances += np.abs(rates.mean(axis=0)) * largest_weights[:, None]
    if len(base) > MANY_CONSTRAINTS:
        rates, variances = _crowded(task, rates, variances)
    to_come = np.maximum.accumulate(from_each_slot_on(rates) / len(rates), axis=2)
    if len(base) <= MANY_CONSTRAINTS:
        slopes = np.array([_slopes(probes, move) for move in np.eye(len(base))]).T
        effects = pairwise_effects(slopes, utility_units)
    else:
        effects = _common_effect(probes, to_come[0])
    curves = np.ascontiguousarray(to_come), np.sqrt(variances), responsive_range(to_come[0])
    return Forecast(base, units, utility_units, *curves, *effects, *learn_traffic(task, splits))


def _own_curves(probes: _AroundBase) -> tuple[np.ndarray, np.ndarray]:
    """One request's mean exposure `(S, m, K)` and its variance `(m, K)`."""

    def exposure_at(team: np.ndarray, knots: np.ndarray) -> np.ndarray:
        move = np.zeros(len(probes.base))
        move[team] = KNOTS[knots]
        return probes.moved(move, team)

    def variance_of(by_slot: np.ndarray) -> np.ndarray:
        """A slot may hold one request, so this comes from the differences between neighbours."""
        exposure = by_slot.reshape(-1, by_slot.shape[2])
        return (np.diff(exposure, axis=0) ** 2).sum(axis=0) / len(exposure) / 2

    rates, variances = probes.curves(
        len(KNOTS), _MOST_TEAMS, BASE_KNOT - 2, exposure_at, variance_of
    )
    # The sample gives the curves their shape, and all requests give them their level. Where
    # exposure hardly varies, as at the top, the sample was right already.
    at_base = variances[:, [BASE_KNOT]]
    doubt = np.divide(variances, at_base, out=np.ones_like(variances), where=variances < at_base)
    rates += (probes.base_rates() - rates[..., BASE_KNOT])[..., None] * np.sqrt(doubt)
    return rates, variances


def _crowded(task: Task, rates: np.ndarray, variances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The curves, with a limit on what a higher price adds to one request's exposure.

    Alone, any constraint could take the top position. If all counted on that, they would all wait
    for the last requests, which have room for few of them.
    """
    problem, priced = task.problem, max(np.count_nonzero(task.train_plan.prices), 1)
    top = problem.exposure_weights[0] * (task.score_scales[0] if problem.impact else 1.0)
    room = task.supply["train"].mean() / top * max(_LAST_SHARE * problem.horizon, 0.5) / priced
    limited = np.minimum(
        rates, rates[..., [BASE_KNOT]] + np.abs(room) * task.exposure_unit[:, None]
    )
    usual = rates.mean(axis=0)
    kept = np.divide(limited.mean(axis=0), usual, out=np.ones_like(usual), where=usual > 0)
    return limited, variances * kept.clip(0, 1)


def _persistence(probes: _AroundBase, variances: np.ndarray) -> np.ndarray:
    """How many times more a run of requests varies than independent ones would.

    In a log, one user often makes several requests in a row.
    """
    m = len(variances)
    runs = min(probes.count, _RUN_CELLS // m) // _RUN
    if runs < 2:
        return np.ones(m)
    exposure = probes.moved(np.zeros(m), np.arange(m), rows=np.arange(runs * _RUN))
    of_runs = exposure.reshape(runs, _RUN, m).sum(axis=1).var(axis=0) / _RUN
    ratios = np.divide(of_runs, variances, out=np.ones(m), where=variances > 0)
    return ratios.clip(1, _RUN)


def _slopes(probes: _AroundBase, direction: np.ndarray) -> np.ndarray:
    """How each exposure, times its price unit, rises as the prices move in this `direction`."""
    everyone = np.arange(len(direction))
    up, down = (probes.moved(step * direction, everyone, _BLUR) for step in (_BLUR, -_BLUR))
    return (up - down).mean(axis=0) * probes.units / (2 * _BLUR)


def pairwise_effects(
    slopes: np.ndarray, utility_units: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A forecast's `feels` and `exerts`, from the slope of each exposure in each price."""
    # True slopes are symmetric and positive semidefinite, which keeps prices from running away.
    vectors, sizes, _ = np.linalg.svd(slopes)
    slopes = vectors * sizes @ vectors.T
    own = np.diag(slopes) * _DAMPING + 1e-3 * utility_units
    return slopes / own[:, None], np.eye(len(own))


def _common_effect(probes: _AroundBase, curves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`pairwise_effects` for many constraints, which all compete for the same positions."""
    signs = np.where(curves[:, 0] + curves[:, -1] < 0, -1.0, 1.0)  # A cap's price makes room.
    alone = np.array([slope_at_base(KNOTS, curve) for curve in curves]) * probes.units
    total = alone.sum() or 1.0
    crowding = np.clip(1 - signs @ _slopes(probes, signs) / total, 0, 1)
    return -crowding / _DAMPING * signs[:, None], (signs * alone / total)[:, None]


def slope_at_base(knots: np.ndarray, curve: np.ndarray) -> float:
    """How a `curve` rises for each price unit, around the base price."""
    below, above = np.interp([-_BLUR, _BLUR], knots, curve)
    return (above - below) / (2 * _BLUR)


def responsive_range(curves: np.ndarray) -> np.ndarray:
    """The knots below and above the base by which each of the `curves` has nearly flattened."""
    rises = curves - curves[:, [BASE_KNOT]]
    lowest = (rises <= _NEARLY_ALL * rises[:, :1]).sum(axis=1) - 1
    highest = (rises < _NEARLY_ALL * rises[:, -1:]).sum(axis=1)
    return KNOTS[np.stack([np.minimum(lowest, BASE_KNOT), np.maximum(highest, BASE_KNOT)], axis=1)]
