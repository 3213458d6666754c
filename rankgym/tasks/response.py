"""How exposure responds to a price, measured by ranking past requests at other prices.

A constraint's *curve* is one request's mean exposure at a few prices, its *knots*, with the other
prices held. There is a curve for each *slot*: an equal share of a period's traffic. `lookahead` and
the agents' features both rest on such curves, each with knots of its own.
"""

from collections.abc import Callable

import numpy as np

from rankgym._core.jit import inlined
from rankgym.solvers.lists import joined, select
from rankgym.solvers.response import respond
from rankgym.tasks.task import Task

_CHUNK_CELLS = 500_000


class Probes:
    """Past requests by slot, and a sample of each slot to rank at many prices.

    Args:
        task: Gives the requests.
        splits: Those to draw on.
        sizes: How many of their requests each slot holds.
        sampled: How many to sample in all.
        rng: Draws the sample.
    """

    worth: np.ndarray | None = None  # of a unit of each request's utility, where that is not 1

    def __init__(
        self,
        task: Task,
        splits: tuple[str, ...],
        sizes: np.ndarray,
        sampled: int,
        rng: np.random.Generator,
    ) -> None:
        self.spec, self.lists = task.problem.spec, joined([task.lists(split) for split in splits])
        order = rng.permutation(len(self.lists.begins))
        if task.temporal:
            shares = np.concatenate([task.shares_done(split) for split in splits])
            order = order[np.argsort(shares[order], kind="stable")]
        self.by_slot = np.split(order, np.cumsum(sizes)[:-1])
        each = min(len(order), sampled) // len(sizes)
        self.sample = np.array([rng.choice(rows, each, replace=False) for rows in self.by_slot])

    def exposure(
        self, rows: np.ndarray, prices: np.ndarray, picks: np.ndarray, columns: np.ndarray | slice
    ) -> np.ndarray:
        """The exposure for the constraints `columns` of each of `rows`, at its pick of `prices`."""
        chunks = np.array_split(
            np.arange(len(rows)), 1 + len(rows) * prices.shape[1] // _CHUNK_CELLS
        )
        cases = (
            (select(self.lists, rows[c]), self.felt(prices[picks[c]], rows[c])) for c in chunks
        )
        parts = (respond(self.spec, *case) for case in cases)
        return np.concatenate([exposure[:, columns] for _, exposure in parts])

    def felt(self, prices: np.ndarray, rows: np.ndarray | slice) -> np.ndarray:
        """The `prices` in terms of the utility of each of `rows`."""
        return prices if self.worth is None else prices / self.worth[rows, None]

    def curves(
        self,
        n_knots: int,
        n_teams: int,
        stagger: int,
        exposure_at: Callable[[np.ndarray, np.ndarray], np.ndarray],
        variance_of: Callable[[np.ndarray], np.ndarray],
    ) -> tuple[np.ndarray, np.ndarray]:
        """One request's mean exposure `(slots, m, knots)`, and its variance `(m, knots)`.

        Args:
            n_knots: On each curve.
            n_teams: Past this many constraints, the prices of several move at once.
            stagger: A team's members stand this many knots apart, to disturb each other little.
            exposure_at: From a team and each member's knot, to their exposure on the sample.
            variance_of: From that exposure `(slots, requests, team)`, to each member's variance.
        """
        m = len(self.spec.amounts)
        rates, variances = np.empty((len(self.sample), m, n_knots)), np.empty((m, n_knots))
        for team in (np.arange(first, m, n_teams) for first in range(min(m, n_teams))):
            for turn in range(n_knots):
                knots = (turn + stagger * np.arange(len(team))) % n_knots
                exposure = exposure_at(team, knots).reshape(*self.sample.shape, -1)
                rates[:, team, knots] = exposure.mean(1)
                variances[team, knots] = variance_of(exposure)
        return rates, variances


def from_each_slot_on(by_slot: np.ndarray) -> np.ndarray:
    """The sums over each of S slots and all later ones; the last of these S + 1 is 0."""
    padded = np.concatenate([by_slot, np.zeros_like(by_slot[:1])])
    return np.ascontiguousarray(padded[::-1].cumsum(axis=0)[::-1])


@inlined
def locate(knots: np.ndarray, value: float) -> tuple[int, float]:
    """The segment of rising `knots` that holds `value`, and how far along it that is."""
    index = 0
    for knot in range(1, len(knots) - 1):
        index += knots[knot] <= value
    width = knots[index + 1] - knots[index]
    return index, min(max((value - knots[index]) / width, 0.0), 1.0) if width > 0 else 1.0


@inlined
def between(values: np.ndarray, index: int, share: float) -> float:
    """The value at the place that `locate` gave."""
    return values[index] + share * (values[index + 1] - values[index])


@inlined
def interpolate(knots: np.ndarray, values: np.ndarray, at: float) -> float:
    """`np.interp`, for one number."""
    index, share = locate(knots, at)
    return between(values, index, share)
