"""The two observations that encode a situation: a flat array, and a dict."""

from collections.abc import Mapping

import numpy as np

from rankgym._core.jit import compiled, kernel_input, linked
from rankgym.situation import LARGEST, Layout, Part, Situation, read_part, target_size
from rankgym.solvers.objective import ProblemSpec, target_so_far


class FlatEncoding:
    """Where each part of the situation stands in a flat observation."""

    def __init__(self, layout: Layout, spec: ProblemSpec) -> None:
        n, m = layout.n_slots, layout.n_constraints
        sizes = {"relevance": n, "progress": m, "elapsed": 1, "available": n * layout.flagged}
        sizes |= {part.name: part.size for part in layout.extras} | {"pace": m}
        ends = np.cumsum(list(sizes.values())).tolist()
        self.places = {
            name: slice(end - size, end)
            for (name, size), end in zip(sizes.items(), ends, strict=True)
        }
        self.parts = {name: at for name, at in self.places.items() if name != "pace"}
        self.size, self.extras, self.spec = ends[-2], layout.extras, spec
        self._with_aids = ends[-1]  # Only an env with `pacing` shows the pace.

    def encode(self, situation: Situation) -> np.ndarray:
        """The observations of a batch of situations."""
        count, n = situation.relevance.shape
        if n != self.places["relevance"].stop:
            raise ValueError(f"the observation has no room for {n} candidates")
        observations = np.empty((count, self.size), np.float32)
        pack(self.spec, situation, observations, 0, count)
        self.add_extras(situation, observations)
        return observations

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
        if observations.shape[1] != self.size and observations.shape[1] != self._with_aids:
            raise ValueError(
                f"the observation must have {self.size} entries, not {observations.shape[1]}"
            )
        for part in self.extras:
            read_part(part, observations[:, self.places[part.name]], situation)
        return _unpack(self.spec, kernel_input(observations, np.float32), situation)


@linked
def pack(
    spec: ProblemSpec, situation: Situation, observations: np.ndarray, first: int, stop: int
) -> None:
    """Write the entries that every problem has, and round the situation to what they show."""
    relevance, exposure, targets = situation.relevance, situation.exposure, situation.targets
    n, m, elapsed = relevance.shape[1], exposure.shape[1], situation.elapsed
    for row in range(first, stop):
        for slot in range(n):
            score = np.float32(relevance[row, slot])
            relevance[row, slot] = score
            observations[row, slot] = score if score > -np.inf else np.float32(0)
        for slot in range(n if spec.has_unavailable else 0):
            observations[row, n + m + 1 + slot] = relevance[row, slot] > -np.inf
        elapsed[row] = observations[row, n + m] = np.float32(elapsed[row])
        for j in range(m):
            size = target_size(spec, j, targets[row, j])
            observations[row, n + j] = exposure[row, j] / size
            exposure[row, j] = observations[row, n + j] * size


@compiled
def _unpack(spec: ProblemSpec, observations: np.ndarray, situation: Situation) -> int:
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
        for slot in range(n if spec.has_unavailable else 0):
            if observations[row, n + m + 1 + slot] < 0.5:
                relevance[row, slot] = -np.inf
        for j in range(m):
            targets[row, j] = target_so_far(spec.amounts[j], spec.shares[j], situation.supply[row])
            exposure[row, j] = observations[row, n + j] * target_size(spec, j, targets[row, j])
            situation.cost[row, j] = spec.cost[j]
        elapsed = situation.elapsed[row] = np.float64(observations[row, n + m])
        if not 0 <= elapsed <= 1:
            raise ValueError("the observation's share of the period gone is outside [0, 1]")
        if len(spec.traffic) == 0:
            # A vector env shows the final observation too, and ignores the answer to it.
            situation.step[row] = min(round(elapsed * spec.horizon), spec.horizon - 1)
        fresh += situation.step[row] == situation.period[row] == 0
    return fresh


class DictEncoding:
    """A key for each part of the flat observation, and for the `exact` parts in float64."""

    def __init__(self, layout: Layout, flat: FlatEncoding) -> None:
        self.flat, m = flat, layout.n_constraints
        self.exact = [Part(name, m, -LARGEST, LARGEST) for name in ("exposure", "targets")]
        self.exact.append(Part("cost", m, 0, LARGEST))
        # A matrix's groups never change, so its flat observation has no place for them.
        self.fixed = [] if layout.listed else layout.membership

        # The keys that come from the flat observation, with their places in it.
        self.places = {name: at for name, at in flat.parts.items() if at.start < at.stop}

    def encode(self, flat: np.ndarray, situation: Situation) -> dict[str, np.ndarray]:
        """The dict of a batch, from its situations and their `flat` observations."""
        named = {name: flat[:, place].copy() for name, place in self.places.items()}
        for part in self.exact:
            named[part.name] = getattr(situation, part.name).copy()
        for part in self.fixed:
            values = getattr(situation, part.name).astype(np.float32).reshape(1, -1)
            named[part.name] = values.repeat(len(flat), axis=0)
        return named

    def decode(self, named: Mapping[str, np.ndarray], situation: Situation) -> int:
        """Write the `situation` of a batch. Returns how many of its episodes are just beginning."""

        def entries(name: str, size: int) -> np.ndarray:
            if name not in named:
                raise ValueError(f"the observation has no {name!r}")
            values = np.atleast_2d(named[name])
            if values.shape != (len(situation.step), size):
                raise ValueError(f"the observation's {name!r} has the shape {values.shape}")
            return values

        parts = [entries(name, at.stop - at.start) for name, at in self.places.items()]
        fresh = self.flat.decode(np.concatenate(parts, axis=1), situation)
        for part in self.exact:
            read_part(part, entries(part.name, part.size), situation)
        return fresh
