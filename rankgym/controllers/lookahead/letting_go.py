"""In a season: letting a group go when keeping it costs more than it brings.

A request's *gain* from a group at the price p is the most `utility + p x exposure` that it can earn
with the group's items, less the most without them. By duality, requests that must give the group an
exposure of r each gain `min over p of (mean gain at p - p r)` from it. The means are taken over the
season so far, on a small grid of prices.
"""

from typing import NamedTuple

import numpy as np

from rankgym._core.jit import compiled, inlined
from rankgym.situation import Situation, candidates_of, share_done
from rankgym.solvers.lists import Candidates
from rankgym.solvers.objective import ProblemSpec, dot, measure
from rankgym.solvers.ranking import best_ranking

_GRID = np.array([0, 0.3, 0.6, 1, 1.5, 2.2, 3.5, 6])  # in price units
_FEWEST_REQUESTS = 8
# One group's entry. `price` is the one that meets its target, or 0 if it is being let go.
_SUMS = [("sums", float, len(_GRID)), ("squares", float, len(_GRID))]
_ENTRY = np.dtype((np.record, [("seen", float), ("price", float), *_SUMS]))


class LettingGo(NamedTuple):
    """Stops paying for a group whose worth is `patience` standard errors below 0."""

    price_units: np.ndarray  # (m,)
    patience: float
    periods: int

    def first_memory(self) -> np.ndarray:
        return np.zeros(len(self.price_units), _ENTRY).view(float)

    def adapt(self, spec: ProblemSpec, situation: Situation, memory: np.ndarray) -> None:
        _adapt(spec, self.price_units, self.patience, self.periods, situation, memory)


@compiled
def _adapt(
    spec: ProblemSpec,
    units: np.ndarray,
    patience: float,
    periods: int,
    situation: Situation,
    memory: np.ndarray,
) -> None:
    prices = np.empty(len(units))
    for row in range(len(memory)):
        entries, candidates = memory[row].view(_ENTRY), candidates_of(situation, row)
        left = max((1 - share_done(spec, situation, row, 0.0)) * spec.horizon, 1.0)
        for j in range(len(units)):
            prices[j] = entries[j].price if situation.cost[row, j] > 0 else 0.0
        for j in range(len(units)):
            if situation.cost[row, j] == 0:  # It has left, or this is the last period.
                continue
            entry = entries[j]
            _note_gains(spec, candidates, prices, j, units[j], entry)
            target = situation.targets[row, j] + spec.usual_growth[j] * (left - 1) / spec.horizon
            need = max(target - situation.exposure[row, j], 0.0)
            this_period, _ = _gain(entry, units[j], need / left)
            per_period, knot = _gain(entry, units[j], target / spec.horizon)
            free, _ = _gain(entry, units[j], 0.0)
            # Kept, it is paid for until the last period, which is free. Let go, this one is free.
            later = (periods - 2 - situation.period[row]) * spec.horizon
            worth = left * (this_period - free) + later * max(per_period, 0.0) + spec.horizon * free
            variance = entry.squares[knot] / entry.seen - (entry.sums[knot] / entry.seen) ** 2
            error = (later + spec.horizon) * np.sqrt(max(variance, 0.0) / entry.seen)
            kept = entry.seen < _FEWEST_REQUESTS or worth + patience * error >= 0
            entry.price = units[j] * _GRID[knot] if kept else 0.0
            if not kept:
                situation.cost[row, j] = situation.targets[row, j] = 0.0


@inlined
def _gain(entry: np.void, unit: float, exposure: float) -> tuple[float, int]:
    """A request's mean gain if it must give this `exposure`, and the knot of the price for that."""
    least, best = np.inf, 0
    for knot in range(len(_GRID)):
        gain = entry["sums"][knot] / entry["seen"] - unit * _GRID[knot] * exposure
        if gain < least:
            least, best = gain, knot
    return least, best


@inlined
def _note_gains(
    spec: ProblemSpec,
    candidates: Candidates,
    prices: np.ndarray,
    j: int,
    unit: float,
    entry: np.void,
) -> None:
    """Add this request's gains from group j to its `entry`, with the other `prices` held."""
    relevance, groups, weights = candidates
    held, others = prices[j], np.empty(len(relevance))
    for slot in range(len(relevance)):
        others[slot] = relevance[slot]
        for index in range(groups.shape[1]):
            if groups[slot, index] == j:
                others[slot] = -np.inf
    without = _earnings(spec, Candidates(others, groups, weights), prices)
    for knot in range(len(_GRID)):
        prices[j] = unit * _GRID[knot]
        gain = _earnings(spec, candidates, prices) - without
        entry["sums"][knot] += gain
        entry["squares"][knot] += gain**2
    prices[j] = held
    entry["seen"] += 1


@inlined
def _earnings(spec: ProblemSpec, candidates: Candidates, prices: np.ndarray) -> float:
    ranking, exposure = np.empty(len(candidates.relevance), np.int64), np.empty(len(prices))
    best_ranking(spec, candidates, prices, ranking)
    return measure(spec, candidates, ranking, exposure) + dot(prices, exposure)
