"""Plans that give the chance of each *placement*: a request's candidate at one position."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.optimize import linear_sum_assignment

from rankgym.solvers.lists import NO_GROUP, Lists, request_at, select
from rankgym.solvers.objective import ProblemSpec
from rankgym.solvers.plan import Plan
from rankgym.solvers.response import utility_scales

_ROUNDING = 1e-15


@dataclass(frozen=True)
class PlacedPlan(Plan):
    """A placement's key is its index in an array of requests by positions by slots."""

    keys: np.ndarray  # rising
    chances: np.ndarray

    def outcome(
        self, bins: np.ndarray | None = None, n_bins: int | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        count, (requests, *_) = len(self.lists.begins), (placed := self._placements(self.keys))
        gains, exposure = worth_of(self.spec, self.lists, len(self.need), *placed)
        bins = np.arange(count) if bins is None else bins
        entries = self.chances, (bins[requests], np.arange(len(requests)))
        gather = sparse.csr_array(entries, (n_bins or int(bins.max()) + 1, len(requests)))
        return np.bincount(requests, self.chances * gains, count), (gather @ exposure).toarray()

    def reads(self) -> np.ndarray:
        requests, positions, slots = self._placements(self.keys)
        weights = self.chances * self.spec.utility_weights[positions]
        return np.bincount(self.lists.begins[requests] + slots, weights, len(self.lists.scores))

    def of(self, rows: np.ndarray) -> Plan:
        shape = len(self.lists.begins), self._per_request
        by_request = sparse.csr_array((self.chances, np.divmod(self.keys, shape[1])), shape)
        chosen = by_request[rows].tocoo()
        keys = chosen.row.astype(np.int64) * shape[1] + chosen.col
        return replace(self, lists=select(self.lists, rows), keys=keys, chances=chosen.data)

    def lottery(self, index: int, width: int) -> tuple[np.ndarray, np.ndarray]:
        own = slice(*np.searchsorted(self.keys, np.array([index, index + 1]) * self._per_request))
        _, positions, slots = self._placements(self.keys[own])
        matrix = np.zeros((width, positions.max(initial=-1) + 1))
        matrix[slots, positions] = self.chances[own]
        pages, chances = _take_apart(matrix)
        # The rest follow by relevance, so unavailable ones come last.
        by_relevance = np.argsort(-request_at(self.lists, index, width).relevance, kind="stable")
        places = np.tile(width + np.argsort(by_relevance), (len(pages), 1))
        np.put_along_axis(places, pages, np.arange(pages.shape[1]), axis=1)
        return np.argsort(places), chances

    @property
    def _per_request(self) -> int:
        return self.spec.depth * len(self.spec.utility_weights)

    def _placements(self, keys: np.ndarray) -> tuple[np.ndarray, ...]:
        """Their requests, positions and slots."""
        shape = len(self.lists.begins), self.spec.depth, len(self.spec.utility_weights)
        return np.unravel_index(keys, shape)


def worth_of(
    spec: ProblemSpec,
    lists: Lists,
    m: int,
    requests: np.ndarray,
    positions: np.ndarray,
    slots: np.ndarray,
) -> tuple[np.ndarray, sparse.csr_array]:
    """Each placement's utility, and its exposure for each of the m constraints."""
    cells = lists.begins[requests] + slots
    scores, kinds = lists.scores[cells], lists.kinds[cells] if len(lists.kinds) else slots
    scales = utility_scales(spec, lists)[requests] if spec.normalised else 1.0
    seen = spec.exposure_weights[positions] * (scores if spec.impact else 1.0)
    groups = lists.groups[kinds]
    counts, starts = groups != NO_GROUP, np.zeros(len(kinds) + 1, np.int64)
    np.cumsum(counts.sum(axis=1), out=starts[1:])
    entries = (lists.weights[kinds] * seen[:, None])[counts], groups[counts], starts
    utility = scales * scores * spec.utility_weights[positions]
    return utility, sparse.csr_array(entries, (len(kinds), m))


def _take_apart(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pages `(members, positions)` and chances that mix to `matrix` (Birkhoff's algorithm)."""
    (shown,) = np.nonzero(matrix.sum(axis=1) > _ROUNDING)
    left, mass = matrix[shown].T.copy(), 1.0
    if not left.size:
        return np.empty((1, 0), int), np.ones(1)
    pages: list[np.ndarray] = []
    chances: list[float] = []
    while mass > 100 * _ROUNDING and len(pages) < left.size:
        # A candidate whose chances left add up to all the mass left must be on every page.
        room = mass - left.sum(axis=0)
        worth = np.where(left > _ROUNDING, left + len(left) * (room < 10 * _ROUNDING), -1e6)
        positions, page = linear_sum_assignment(worth, maximize=True)
        room[page] = np.inf
        if (chance := min(left[positions, page].min(), room.min())) <= 0:
            break
        left[positions, page] -= chance
        mass -= chance
        pages.append(shown[page])
        chances.append(chance)
    return np.array(pages), np.array(chances) / sum(chances)
