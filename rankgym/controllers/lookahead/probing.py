"""Ranking past requests at prices moved away from their base."""

import numpy as np

from rankgym.controllers.lookahead.forecast import KNOTS, TIE
from rankgym.solvers.lists import joined, select
from rankgym.solvers.response import respond
from rankgym.tasks.task import Task

_PROBES = 6_000  # requests x constraints
_FEWEST_PROBES, _MOST_FOR_RARE_GROUPS, _PROBES_PER_CALENDAR_SLOT = 500, 2_000, 500
_TABLE_CELLS, _CHUNK_CELLS = 4_000_000, 500_000
_DITHERS = 64


class Probes:
    """Past requests in equal slots of a period's traffic, and a sample of each slot.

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
        problem, m = task.problem, len(base)
        self.rules, self.base, self.units = problem.rules, base, units
        self.lists = joined([task.lists(split) for split in splits])
        count = len(self.lists.begins)
        budget = max(_FEWEST_PROBES, _PROBES // m, min(m // 2, _MOST_FOR_RARE_GROUPS))
        order, self.n_slots = rng.permutation(count), 1
        if task.temporal:
            shares = np.concatenate([task.shares_done(split) for split in splits])
            order = order[np.argsort(shares[order], kind="stable")]
            finest = min(count, budget) // _PROBES_PER_CALENDAR_SLOT if problem.calendar else count
            most = _TABLE_CELLS // (m * len(KNOTS))
            self.n_slots = max(1, min(problem.horizon, budget, finest, most))
        self.slots = np.empty(count, np.int64)
        self.slots[order] = np.arange(count) * self.n_slots // count
        each = min(count, budget) // self.n_slots
        members = np.split(order, np.cumsum(np.bincount(self.slots))[:-1])
        self.sample = np.concatenate([rng.choice(rows, each, replace=False) for rows in members])
        half = rng.uniform(-1, 1, (_DITHERS // 2, m))
        self.dithers = np.stack([half, -half], axis=1).reshape(_DITHERS, m)

    def exposure(
        self,
        move: np.ndarray,
        columns: np.ndarray,
        blur: float = TIE / 2,
        rows: np.ndarray | None = None,
    ) -> np.ndarray:
        """The sample's exposure for the constraints `columns`, a row for each request.

        Args:
            move: `(m,)`, from the base prices, in price units.
            columns: The constraints to measure.
            blur: The size of the dither, in price units.
            rows: Requests to take in place of the sample.
        """
        rows = self.sample if rows is None else rows
        prices, parts = self.base + self.units * (move + blur * self.dithers), []
        for chunk in np.array_split(rows, 1 + len(rows) * len(move) // _CHUNK_CELLS):
            _, exposure = respond(self.rules, select(self.lists, chunk), prices[chunk % _DITHERS])
            parts.append(exposure[:, columns])
        return np.concatenate(parts)

    def base_rates(self) -> np.ndarray:
        """The mean exposure of all requests at the base prices, by slot: `(S, m)`."""
        totals = np.zeros((self.n_slots, len(self.base)))
        for first, dither in enumerate(self.dithers):
            rows, prices = slice(first, None, _DITHERS), self.base + self.units * (TIE / 2 * dither)
            lists = select(self.lists, rows)
            totals += respond(self.rules, lists, prices, self.slots[rows], self.n_slots)[1]
        return totals / np.bincount(self.slots)[:, None]
