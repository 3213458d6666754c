"""The dict observation: the flat one's entries by name, and what that leaves to the problem."""

from collections.abc import Mapping

import numpy as np

from rankgym.situations.flat import FlatEncoding
from rankgym.situations.layout import LARGEST, Layout, Part, read_part
from rankgym.situations.situation import Situation


class DictEncoding:
    """A key for each part of the flat observation, and for the `exact` parts in float64."""

    def __init__(self, layout: Layout, flat: FlatEncoding) -> None:
        self.flat, m = flat, layout.n_constraints
        self.exact = [Part(name, m, -LARGEST, LARGEST) for name in ("exposure", "targets")]
        self.exact.append(Part("cost", m, 0, LARGEST))
        # A matrix's groups never change, so its flat observation has no place for them.
        self.fixed = [] if layout.listed else layout.membership

    def places(self, paced: bool) -> dict[str, slice]:
        """The keys that come from the flat observation, with their places in it."""
        return {
            name: place
            for name, place in self.flat.places.items()
            if place.start < place.stop and (paced or name != "pace")
        }

    def encode(self, flat: np.ndarray, situation: Situation) -> dict[str, np.ndarray]:
        """The dict of a batch, from its situations and their `flat` observations."""
        paced = flat.shape[1] == self.flat.paced_size
        named = {name: flat[:, place].copy() for name, place in self.places(paced).items()}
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

        parts = [entries(name, at.stop - at.start) for name, at in self.places(False).items()]
        fresh = self.flat.decode(np.concatenate(parts, axis=1), situation)
        for part in self.exact:
            read_part(part, entries(part.name, part.size), situation)
        return fresh
