"""The flat observation: relevance, progress, the time gone, availability, the extras, the pace."""

import numpy as np

from rankgym.compiled import compiled, inlined, kernel_input, linked
from rankgym.situations.layout import Layout, read_part
from rankgym.situations.situation import Situation, share_done, target_size
from rankgym.solvers.rules import Rules

PACE_LIMIT = 4.0


class FlatEncoding:
    """Where each part of the situation stands in a flat observation."""

    def __init__(self, layout: Layout, rules: Rules) -> None:
        n, m = layout.n_slots, layout.n_constraints
        sizes = {"relevance": n, "progress": m, "elapsed": 1, "available": n * layout.flagged}
        sizes |= {part.name: part.size for part in layout.extras} | {"pace": m}
        ends = np.cumsum(list(sizes.values())).tolist()
        self.places = {
            name: slice(end - size, end)
            for (name, size), end in zip(sizes.items(), ends, strict=True)
        }
        self.size, self.paced_size = ends[-2], ends[-1]
        self.extras, self.rules = layout.extras, rules

    def shown(self, pacing: bool | str) -> slice | np.ndarray:
        """Which entries of an observation with the pace an env with this `pacing` shows."""
        if pacing == "only":
            return np.r_[self.places["progress"], self.places["elapsed"], self.places["pace"]]
        return slice(self.paced_size if pacing else self.size)

    def encode(self, situation: Situation, pacing: bool | str) -> np.ndarray:
        """What an env with this `pacing` shows of a batch of situations."""
        (count, n), m = situation.relevance.shape, situation.exposure.shape[1]
        if n != self.places["relevance"].stop:
            raise ValueError(f"the observation has no room for {n} candidates")
        observations = np.empty((count, self.size + m), np.float32)
        pack(self.rules, situation, True, observations)
        if pacing != "only":
            self.add_extras(situation, observations)
        return observations[:, self.shown(pacing)]

    def add_extras(self, situation: Situation, observations: np.ndarray) -> None:
        """Write the entries that `pack` leaves out."""
        for place, values in self.extra_views(situation, observations):
            place[...] = values

    def extra_views(
        self, situation: Situation, observations: np.ndarray
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each of those parts, a view of its place and one of its values."""
        count = len(observations)
        return [
            (observations[:, self.places[name]], getattr(situation, name).reshape(count, -1))
            for name, *_ in self.extras
        ]

    def decode(self, observations: np.ndarray, situation: Situation) -> int:
        """Write the `situation` of a batch. Returns how many of its episodes are just beginning."""
        if observations.shape[1] != self.size and observations.shape[1] != self.paced_size:
            raise ValueError(
                f"the observation must have {self.size} entries, not {observations.shape[1]}"
            )
        for part in self.extras:
            read_part(part, observations[:, self.places[part.name]], situation)
        return _unpack(self.rules, kernel_input(observations, np.float32), situation)


@inlined
def pack(rules: Rules, situation: Situation, paced: bool, observations: np.ndarray) -> None:
    """Write the entries that every problem has, and if `paced` the last m.

    The situation is rounded to what they show.
    """
    pack_rows(rules, situation, paced, observations, 0, len(observations))


@linked
def pack_rows(
    rules: Rules, situation: Situation, paced: bool, observations: np.ndarray, first: int, stop: int
) -> None:
    """`pack`, for some rows only."""
    relevance, exposure, targets = situation.relevance, situation.exposure, situation.targets
    n, m, elapsed = relevance.shape[1], exposure.shape[1], situation.elapsed
    for row in range(first, stop):
        for slot in range(n):
            score = np.float32(relevance[row, slot])
            relevance[row, slot] = score
            observations[row, slot] = score if score > -np.inf else np.float32(0)
        for slot in range(n if rules.has_unavailable else 0):
            observations[row, n + m + 1 + slot] = relevance[row, slot] > -np.inf
        elapsed[row] = observations[row, n + m] = np.float32(elapsed[row])
        if paced:
            _write_pace(rules, situation, row, observations[row, -m:])
        for j in range(m):
            size = target_size(rules, j, targets[row, j])
            observations[row, n + j] = exposure[row, j] / size
            exposure[row, j] = observations[row, n + j] * size


@linked
def _write_pace(rules: Rules, situation: Situation, row: int, pace: np.ndarray) -> None:
    """How much faster than an even pace each constraint must go from here: 0 is on course."""
    share_left = max(1 - share_done(rules, situation, row, 0.0), 1 / rules.horizon)
    for j in range(len(pace)):
        target = situation.targets[row, j]
        extra = (target - situation.exposure[row, j]) / share_left
        extra -= target if rules.shares[j] == 0 else 0.0
        pace[j] = min(max(extra / target_size(rules, j, target), -PACE_LIMIT), PACE_LIMIT)


@compiled
def _unpack(rules: Rules, observations: np.ndarray, situation: Situation) -> int:
    relevance, exposure, targets = situation.relevance, situation.exposure, situation.targets
    n, m = relevance.shape[1], exposure.shape[1]
    flawed, fresh = 0, 0
    for row in range(len(observations)):
        for index in range(observations.shape[1]):
            flawed += not abs(observations[row, index]) < np.inf
        if flawed:
            raise ValueError("the observation holds NaN or an infinite value")
        for slot in range(n):
            relevance[row, slot] = observations[row, slot]
        for slot in range(n if rules.has_unavailable else 0):
            if observations[row, n + m + 1 + slot] < 0.5:
                relevance[row, slot] = -np.inf
        for j in range(m):
            targets[row, j] = rules.amounts[j] + rules.shares[j] * situation.supply[row]
            exposure[row, j] = observations[row, n + j] * target_size(rules, j, targets[row, j])
            situation.cost[row, j] = rules.cost[j]
        elapsed = situation.elapsed[row] = np.float64(observations[row, n + m])
        if not 0 <= elapsed <= 1:
            raise ValueError("the observation's share of the period gone is outside [0, 1]")
        if len(rules.traffic) == 0:
            # A vector env shows the final observation too, and ignores the answer to it.
            situation.step[row] = min(round(elapsed * rules.horizon), rules.horizon - 1)
        fresh += situation.step[row] == situation.period[row] == 0
    return fresh
