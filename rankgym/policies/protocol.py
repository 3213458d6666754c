"""The one thing that every policy does: situation and memory in, decision out."""

from typing import NamedTuple, Protocol

import numpy as np

from rankgym.situations.situation import Situation
from rankgym.solvers.rules import Rules


class Prices(NamedTuple):
    """The decision to show the best ranking at these prices.

    Args:
        prices: `(batch, m)`, what a unit of each constraint's exposure is worth in utility.
    """

    prices: np.ndarray


class Ranked(NamedTuple):
    """The decision to show these rankings.

    Args:
        rankings: `(batch, n)`, slot indices, best first.
        prices: `(batch, m)`, the prices behind them, for traces and a live ranker's status.
    """

    rankings: np.ndarray
    prices: np.ndarray | None = None


class Lottery(NamedTuple):
    """The decision to draw one of a few rankings. With no draw, the first is shown.

    Args:
        rankings: `(batch, members, n)`, slot indices, best first.
        probabilities: `(batch, members)`, each ranking's chance.
        prices: As for `Ranked`.
    """

    rankings: np.ndarray
    probabilities: np.ndarray
    prices: np.ndarray | None = None


# A bare array is `Ranked(array)`.
Decision = np.ndarray | Ranked | Prices | Lottery


class Policy(Protocol):
    """What the env loop, the tuner, `evaluate` and the live ranker all call."""

    def blank_memory(self) -> np.ndarray:
        """One episode's memory before its first step."""

    def act(self, situation: Situation, memory: np.ndarray, deterministic: bool) -> Decision:
        """The decision for a batch. Updates `memory`, which has a row for each episode."""


class Adapter(Protocol):
    """Changes the situation before a controller sees it. Its memory lasts a whole episode."""

    def first_memory(self) -> np.ndarray: ...

    def adapt(self, rules: Rules, situation: Situation, memory: np.ndarray) -> None: ...
