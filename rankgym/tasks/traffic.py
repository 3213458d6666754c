"""How many requests are still to come.

Under calendar periods that is unknown. Each period has a hidden level, with a gamma prior, and its
requests come along the usual curve: at random, or in bursts, which say less about the level.
"""

from typing import NamedTuple

import numpy as np

from rankgym._core.jit import compiled
from rankgym.situation import Situation, usual_share
from rankgym.solvers.objective import ProblemSpec
from rankgym.tasks.task import Task

_PARTS = 8  # of a period, between which bursts are measured
_LEVEL_VARIANCE = 0.1  # what is assumed before any period is seen; it counts as one period


class Outlook(NamedTuple):
    """The period's traffic, as seen from one request."""

    seen: float  # the requests before this one
    now: float  # the share of the traffic that is gone before this request
    gone: float  # and after it
    left: float  # the expected number of requests after it
    variance: float  # of that number


@compiled
def outlook_of(
    spec: ProblemSpec,
    usual_requests: np.ndarray,
    dispersions: np.ndarray,
    situation: Situation,
    row: int,
) -> Outlook:
    seen, horizon = float(situation.step[row]), spec.horizon
    if len(spec.traffic) == 0:
        done = min(seen + 1, horizon)
        return Outlook(seen, (done - 1) / horizon, done / horizon, horizon - done, 0.0)
    gone = min(usual_share(spec, situation.elapsed[row]), 1 - 1e-6)
    usual = usual_requests[situation.weekday[row], situation.hour[row]]
    level_variance, burstiness = dispersions[0], dispersions[1]
    shape = 1 / level_variance + (seen + 1) / burstiness
    left = (1 - gone) * usual * shape / (1 / level_variance + gone * usual / burstiness)
    return Outlook(seen, gone, gone, left, burstiness * left + left**2 / shape)


def learn_traffic(task: Task, splits: tuple[str, ...]) -> tuple[np.ndarray, np.ndarray]:
    """A period's usual requests by weekday and hour; its level's variance, and the burstiness."""
    if (calendar := task.problem.calendar) is None:
        return fixed_traffic(task.problem.horizon)
    counts = np.concatenate([_counts_by_part(task, split) for split in splits])
    weekdays, hours = (
        np.concatenate([getattr(task.clocks[s], hand)[task.period_starts(s)[:-1]] for s in splits])
        for hand in ("weekday", "hour")
    )
    totals = counts.sum(axis=1)
    usual = np.full((7, 24), totals.mean())
    if calendar.period == "hour":
        usual *= _factors(totals / usual[weekdays, hours], hours, 24)
    if calendar.period in ("hour", "day"):
        usual *= _factors(totals / usual[weekdays, hours], weekdays, 7)[:, None]

    even = totals[:, None] * counts.sum(axis=0) / totals.sum()
    scatter = np.divide((counts - even) ** 2, even, out=np.zeros(even.shape), where=even > 0)
    burstiness = max(scatter.sum() / max((len(totals) - 1) * (_PARTS - 1), 1), 1.0)
    expected = usual[weekdays, hours]
    unexplained = ((totals / expected - 1) ** 2 - burstiness / expected).sum()
    level_variance = (max(unexplained, 0) + _LEVEL_VARIANCE) / len(totals)
    # A curve from a sample misjudges the requests to come, by as much as more bursts would.
    burstiness += 2 * (1 / task.problem.sample_rate - 1) / task.periods("train")
    return usual, np.array([level_variance, burstiness])


def fixed_traffic(horizon: int) -> tuple[np.ndarray, np.ndarray]:
    """What stands for `learn_traffic` where every period has `horizon` requests."""
    return np.full((7, 24), float(horizon)), np.array([_LEVEL_VARIANCE, 1.0])


def _counts_by_part(task: Task, split: str) -> np.ndarray:
    """Each period's requests, in parts that usually hold equal shares of them."""
    counts, starts = np.zeros((task.periods(split), _PARTS)), task.period_starts(split)
    periods = np.repeat(np.arange(len(counts)), np.diff(starts))
    parts = np.minimum(task.shares_done(split) * _PARTS, _PARTS - 1).astype(int)
    np.add.at(counts, (periods, parts), 1)
    return counts


def _factors(ratios: np.ndarray, kinds: np.ndarray, n_kinds: int) -> np.ndarray:
    """Each kind's mean ratio, drawn towards 1 as far as chance can explain it."""
    sizes = np.bincount(kinds, minlength=n_kinds)
    effects = np.bincount(kinds, ratios - 1, n_kinds) / np.maximum(sizes, 1)
    spare = len(ratios) - np.count_nonzero(sizes)
    within = (((ratios - 1 - effects[kinds]) ** 2).sum() + _LEVEL_VARIANCE) / (spare + 1)
    noise = within / np.maximum(sizes, 1)
    real = max((effects**2 - noise)[sizes > 0].mean(), 0.0)
    return 1 + effects * real / (real + noise)
