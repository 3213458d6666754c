"""The response curves behind the agents' features, and the units that they give each constraint.

A shipped agent depends on every number here: after a change, train it again.
"""

from typing import Any, NamedTuple

import numpy as np

from rankgym._core.checks import check_array
from rankgym.tasks.response import Probes, from_each_slot_on
from rankgym.tasks.task import Task
from rankgym.tasks.traffic import learn_traffic

_DISTANCES = np.array([0.1, 0.2, 0.35, 0.55, 0.85, 1.3, 2, 3.5, 7, 20])
KNOTS = np.concatenate([-_DISTANCES[::-1], [0.0], _DISTANCES])  # from the centre, in spacings
_CENTRE, _NEAR = len(_DISTANCES), 3  # knots
_BLUR = 0.1  # Noise on the prices, in spacings, so that ties make a ramp and not a step.
_TEAMS, _STAGGER, _PROBES, _FEWEST_PROBES, _MOST_SLOTS, _DITHERS = 24, 8, 8_000, 400, 48, 16


class Curves(NamedTuple):
    """For m constraints, K knots and S equal slots of a period's traffic."""

    centres: np.ndarray  # (m,), the prices that clear the train split, unless those are huge
    spacings: np.ndarray  # (m,), the knots' scale
    to_come: np.ndarray  # (S + 1, m, K), the exposure from each slot on, over the requests of all
    noises: np.ndarray  # (m,), the standard deviation of one request's exposure
    units: np.ndarray  # (m,), the change of price that moves the mean exposure by that much
    usual_requests: np.ndarray  # these two are `learn_traffic`'s
    dispersions: np.ndarray


def learn_curves(task: Task) -> Curves:
    problem, clearing, rng = task.problem, task.train_plan.prices, np.random.default_rng(0)
    m, count = len(clearing), len(task.requests["train"])
    centres = np.minimum(clearing, 10 * task.price_unit)
    spacings = np.clip(centres / 2, task.price_unit, 2 * task.price_unit)
    budget = max(_FEWEST_PROBES, _PROBES // m)
    fewest_in_slot = 500 if problem.calendar else 4
    n_slots = min(_MOST_SLOTS, problem.horizon, min(count, budget) // fewest_in_slot)
    n_slots = max(1, n_slots) if task.temporal else 1
    sizes = count // n_slots + (np.arange(n_slots) < count % n_slots)
    probes = Probes(task, ("train",), sizes, budget, rng)
    dithers = _BLUR * spacings * (rng.permuted(np.indices((_DITHERS, m))[0], axis=0) + 0.5)
    dithers = 2 * dithers / _DITHERS - _BLUR * spacings

    def exposure(prices: np.ndarray, rows: np.ndarray, columns: Any = slice(None)) -> np.ndarray:
        return probes.exposure(rows, prices + dithers, np.arange(len(rows)) % _DITHERS, columns)

    def exposure_at(team: np.ndarray, knots: np.ndarray) -> np.ndarray:
        prices = clearing.copy()
        prices[team] = centres[team] + spacings[team] * KNOTS[knots]
        return exposure(prices, probes.sample.ravel(), team)

    rates, variances = probes.curves(
        len(KNOTS), _TEAMS, _STAGGER, exposure_at, lambda by_slot: by_slot.var(axis=1).mean(axis=0)
    )
    # The sample gives the curves their shape, and all requests their level.
    for slot, rows in enumerate(probes.by_slot if probes.sample.size < count else ()):
        chunks = np.array_split(rows, 1 + len(rows) * m // 1_000_000)
        level = sum(exposure(clearing, chunk).sum(axis=0) for chunk in chunks) / len(rows)
        rates[slot] += (level - exposure(clearing, probes.sample[slot]).mean(axis=0))[:, None]
    rates, variances = np.maximum.accumulate(rates, axis=2), variances[:, _CENTRE]
    usual = rates.mean(axis=0)
    if problem.clicks:
        variances += np.abs(usual[:, _CENTRE]) * task.exposure_unit / task.score_scales[0]
    noises = np.maximum(np.sqrt(variances), 0.03 * task.exposure_unit)
    slopes = (usual[:, _CENTRE + _NEAR] - usual[:, _CENTRE - _NEAR]) / (2 * KNOTS[_CENTRE + _NEAR])
    units = spacings * np.clip(noises / np.maximum(slopes, 1e-9 * noises), 0.2, 2)
    to_come, traffic = from_each_slot_on(rates) / n_slots, learn_traffic(task, ("train",))
    return Curves(centres, spacings, to_come, noises, units, *traffic)


def checked_curves(stored: dict[str, Any], m: int) -> Curves:
    """The curves that a file holds, safe for compiled code."""
    shapes = [(m,), (m,), (None, m, len(KNOTS)), (m,), (m,), (7, 24), (2,)]
    pairs = zip(Curves._fields, shapes, strict=True)
    curves = Curves(*(check_array(name, stored[name], shape) for name, shape in pairs))
    scales = curves.spacings, curves.noises, curves.units, curves.dispersions
    if len(curves.to_come) < 2 or min(each.min() for each in scales) <= 0:
        raise ValueError("the curves need a slot of time, and scales above 0")
    return curves
