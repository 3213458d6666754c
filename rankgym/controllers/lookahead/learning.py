"""Learning the forecast from past requests."""

import numpy as np

from rankgym.controllers.lookahead.forecast import BASE_KNOT, KNOTS, Forecast
from rankgym.controllers.lookahead.probing import Probes
from rankgym.solvers.plan import MANY_CONSTRAINTS
from rankgym.tasks.task import Task
from rankgym.tasks.traffic import learn_traffic

_MOST_TEAMS = 48
_RUN, _RUN_CELLS = 16, 2_000_000  # requests in a row; requests x constraints
_BLUR = 0.2  # in price units: slopes are measured over this much, so that ties have one too
_DAMPING = 1.1  # Others' effects count a little less, so that opposed prices cannot rise for ever.
_NEARLY_ALL = 0.9
_LAST_SHARE = 0.02  # of a period's supply: what all constraints together may expect of one request


def learn_forecast(task: Task, splits: tuple[str, ...], rng: np.random.Generator) -> Forecast:
    base = task.train_plan.prices
    units = np.clip(base / 2, task.price_unit, 2 * task.price_unit)
    utility_units = units * task.exposure_unit
    probes = Probes(task, splits, base, units, rng)
    rates, variances = _own_curves(probes)
    if task.problem.calendar:
        variances *= _persistence(probes, variances[:, BASE_KNOT])[:, None]
    if task.problem.clicks:  # A click is drawn, which adds about its mean to the variance.
        largest_weights = task.exposure_unit / task.score_scales[0]
        variances += np.abs(rates.mean(axis=0)) * largest_weights[:, None]
    if len(base) > MANY_CONSTRAINTS:
        rates, variances = _crowded(task, rates, variances)
    from_each_slot = np.concatenate([rates, np.zeros_like(rates[:1])])[::-1].cumsum(axis=0)[::-1]
    to_come = np.maximum.accumulate(from_each_slot / len(rates), axis=2)
    if len(base) <= MANY_CONSTRAINTS:
        slopes = np.array([_slopes(probes, move) for move in np.eye(len(base))]).T
        effects = pairwise_effects(slopes, utility_units)
    else:
        effects = _common_effect(probes, to_come[0])
    curves = np.ascontiguousarray(to_come), np.sqrt(variances), responsive_range(to_come[0])
    return Forecast(base, units, utility_units, *curves, *effects, *learn_traffic(task, splits))


def _own_curves(probes: Probes) -> tuple[np.ndarray, np.ndarray]:
    """One request's mean exposure `(S, m, K)` and its variance `(m, K)`.

    Many constraints are probed in teams. A team's members stand at different knots, so they
    disturb each other little.
    """
    m, n_knots = len(probes.base), len(KNOTS)
    rates, variances = np.empty((probes.n_slots, m, n_knots)), np.empty((m, n_knots))
    for first in range(min(m, _MOST_TEAMS)):
        team, move = np.arange(first, m, _MOST_TEAMS), np.zeros(m)
        for turn in range(n_knots):
            knots = (turn + (BASE_KNOT - 2) * np.arange(len(team))) % n_knots
            move[team] = KNOTS[knots]
            exposure = probes.exposure(move, team)
            rates[:, team, knots] = exposure.reshape(probes.n_slots, -1, len(team)).mean(axis=1)
            # A slot may hold one probe, so this comes from the differences between neighbours.
            variances[team, knots] = (
                (np.diff(exposure, axis=0) ** 2).sum(axis=0) / len(exposure) / 2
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


def _persistence(probes: Probes, variances: np.ndarray) -> np.ndarray:
    """How many times more a run of requests varies than independent ones would.

    In a log, one user often makes several requests in a row.
    """
    m = len(variances)
    runs = min(len(probes.slots), _RUN_CELLS // m) // _RUN
    if runs < 2:
        return np.ones(m)
    exposure = probes.exposure(np.zeros(m), np.arange(m), rows=np.arange(runs * _RUN))
    of_runs = exposure.reshape(runs, _RUN, m).sum(axis=1).var(axis=0) / _RUN
    ratios = np.divide(of_runs, variances, out=np.ones(m), where=variances > 0)
    return ratios.clip(1, _RUN)


def _slopes(probes: Probes, direction: np.ndarray) -> np.ndarray:
    """How each exposure, times its price unit, rises as the prices move in this `direction`."""
    everyone = np.arange(len(direction))
    up, down = (probes.exposure(step * direction, everyone, _BLUR) for step in (_BLUR, -_BLUR))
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


def _common_effect(probes: Probes, curves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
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
