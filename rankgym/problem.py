"""The ranking problem: weights, targets and costs, and what can be computed from them alone."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from rankgym.compiled import kernel_input, record
from rankgym.observations import Situation, pack_batch, unpack
from rankgym.solvers.ranking import best_ranking, best_rankings, respond
from rankgym.solvers.rules import Rules, find_tilts, measure_each


@dataclass(frozen=True, eq=False)
class Problem:
    """Maximise `sum of utility - cost . max(0, targets - sum of exposure)` over `horizon` steps.

    With n items and m constraints. Every method takes one context or a batch of them.
    """

    weights: np.ndarray  # (m, n): what each item's exposure counts towards each constraint
    targets: np.ndarray  # (m,)
    cost: np.ndarray  # (m,), per unit of unmet exposure
    horizon: int
    utility_weights: np.ndarray  # (n,), by position; non-increasing, zero past the cutoff
    exposure_weights: np.ndarray  # (n,), likewise
    names: tuple[str, ...]  # (m,), the constraints'
    items: tuple[str, ...] | None = None  # (n,), where the data names them
    normalised: bool = False  # utility is nDCG
    impact: bool = False  # exposure is multiplied by relevance
    has_unavailable: bool = False  # observations end in n availability flags

    @cached_property
    def n_items(self) -> int:
        return self.weights.shape[1]

    @cached_property
    def n_constraints(self) -> int:
        return self.weights.shape[0]

    @cached_property
    def observation_size(self) -> int:
        return self.n_items * (1 + self.has_unavailable) + self.n_constraints + 1

    @cached_property
    def rules(self) -> Rules:
        """The problem as the compiled solvers take it."""
        items, constraints = np.nonzero(self.weights.T)
        return record(
            Rules(
                utility_weights=kernel_input(self.utility_weights),
                exposure_weights=kernel_input(self.exposure_weights),
                depth=int(np.count_nonzero(self.utility_weights + self.exposure_weights)),
                tilts=find_tilts(self.utility_weights, self.exposure_weights),
                starts=np.searchsorted(items, np.arange(self.n_items + 1)).astype(np.uint32),
                owners=items.astype(np.uint32),
                constraints=constraints.astype(np.uint32),
                weights=kernel_input(self.weights[constraints, items]),
                targets=kernel_input(self.targets),
                cost=kernel_input(self.cost),
                target_sizes=np.where(self.targets == 0, 1.0, np.abs(self.targets)),
                horizon=int(self.horizon),
                normalised=bool(self.normalised),
                impact=bool(self.impact),
                has_unavailable=bool(self.has_unavailable),
            )
        )

    def with_flags(self, has_unavailable: bool) -> "Problem":
        """The same problem, for observations with or without availability flags."""
        same = has_unavailable == self.has_unavailable
        return self if same else replace(self, has_unavailable=has_unavailable)

    def difference_from(self, other: "Problem") -> str | None:
        """The first field that makes `other` another problem. Costs and names may differ."""
        for name in ("weights", "targets", "utility_weights", "exposure_weights"):
            mine, theirs = getattr(self, name), getattr(other, name)
            if mine.shape != theirs.shape or not np.allclose(mine, theirs, rtol=1e-9, atol=0):
                return name
        for name in ("horizon", "normalised", "impact", "items"):
            mine, theirs = getattr(self, name), getattr(other, name)
            if mine != theirs and None not in (mine, theirs):
                return name
        return None

    def best_ranking(self, relevance: ArrayLike, prices: ArrayLike) -> np.ndarray:
        """Item indices, best first, that maximise `utility + prices . exposure`."""
        relevance, prices = kernel_input(relevance), kernel_input(prices)
        if relevance.shape == (self.n_items,) and prices.shape == (self.n_constraints,):
            ranking = np.empty(self.n_items, np.int64)
            best_ranking(self.rules, relevance, prices, ranking)
            return ranking
        contexts, prices = self._solvable(relevance, prices)
        rankings = np.empty(contexts.shape, np.int64)
        best_rankings(self.rules, contexts, prices, rankings)
        return rankings if relevance.ndim == 2 else rankings[0]

    def respond(self, contexts: np.ndarray, prices: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """The utility and the exposure of the best rankings of a batch of contexts."""
        contexts, prices = self._solvable(kernel_input(contexts), prices)
        return respond(self.rules, contexts, prices)

    def _solvable(self, relevance: np.ndarray, prices: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        contexts = _rows(relevance, self.n_items, "relevance")
        prices = _rows(kernel_input(prices), self.n_constraints, "prices")
        if len(prices) not in (1, len(contexts)):
            raise ValueError(f"got {len(prices)} rows of prices for {len(contexts)} contexts")
        return contexts, prices

    def measure(self, relevance: ArrayLike, ranking: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """The utility and the exposure of `ranking`."""
        relevance = kernel_input(relevance)
        contexts = _rows(relevance, self.n_items, "relevance")
        rankings = _rows(np.asarray(ranking), self.n_items, "ranking")
        if rankings.shape != contexts.shape or (np.sort(rankings) != range(self.n_items)).any():
            raise ValueError("each context needs one ranking, a permutation of the item indices")
        exposure = np.empty((len(contexts), self.n_constraints))
        utility = measure_each(self.rules, contexts, kernel_input(rankings, np.int64), exposure)
        return (utility, exposure) if relevance.ndim == 2 else (utility[0], exposure[0])

    def shortfall(self, exposure: ArrayLike) -> np.ndarray:
        """What an episode's total `exposure` leaves unmet of each target."""
        return np.maximum(self.targets - np.asarray(exposure), 0.0)

    def objective(self, utility: ArrayLike, exposure: ArrayLike) -> np.ndarray:
        """The objective of an episode with this total `utility` and `exposure`."""
        return np.asarray(utility) - self.shortfall(exposure) @ self.cost

    def pack(self, situation: Situation, pacing: bool = False) -> np.ndarray:
        """The observations of a batch of situations."""
        size = self.observation_size + self.n_constraints * pacing
        observations = np.empty((len(situation.step), size), np.float32)
        pack_batch(self.rules, *situation, observations)
        return observations

    def unpack(self, observation: ArrayLike) -> Situation:
        """The relevance, exposure so far and steps done that an observation shows."""
        observation = np.asarray(observation)
        situation, _ = self.unpack_batch(observation)
        return situation if observation.ndim == 2 else Situation(*(part[0] for part in situation))

    def unpack_batch(self, observation: np.ndarray) -> tuple[Situation, int]:
        """`unpack` with a batch axis always, and the number of episodes at their first step."""
        size = self.observation_size
        if observation.ndim and observation.shape[-1] == size + self.n_constraints:
            observation = observation[..., :size]  # The pacing features follow from the rest.
        observations = _rows(kernel_input(observation, np.float32), size, "the observation")
        count = len(observations)
        relevance, exposure = np.empty((count, self.n_items)), np.empty((count, self.n_constraints))
        steps = np.empty(count, np.int64)
        fresh = unpack(self.rules, observations, relevance, exposure, steps)
        return Situation(relevance, exposure, steps), fresh


def _rows(array: np.ndarray, size: int, name: str) -> np.ndarray:
    shape = array.shape
    if not 0 < len(shape) <= 2 or shape[-1] != size:
        raise ValueError(f"{name} must have shape ({size},) or (batch, {size}), not {shape}")
    return array if len(shape) == 2 else array[None]
