"""`fixed-price`: the best ranking at the prices that clear the training data, never updated."""

import math
from typing import NamedTuple

import numpy as np

from rankgym._core.checks import check_array
from rankgym.controllers.base import Controller
from rankgym.controllers.decisions import Prices
from rankgym.controllers.tuning import uses_settings
from rankgym.situation import Situation
from rankgym.solvers.response import respond
from rankgym.tasks.task import Task

_NUDGE = 1e-3  # in price units: enough to decide a tie, and too little to change much else
_MOST_TURNS, _MOST_CELLS = 64, 1_000_000
_SAME = 0.1  # standard deviations
_erfc = np.vectorize(math.erfc)


class Clearing(NamedTuple):
    """Prices that meet the targets on the train split, when played in turn."""

    prices: np.ndarray  # (turns, m); step t plays row t % turns
    exposure: np.ndarray  # (m,), what they gather in a usual period


class FixedPrice(Controller):
    """Ranks at the prices that meet the targets on the train split, and never updates them."""

    remembers = False

    @uses_settings()
    def learn(self, task: Task) -> dict[str, np.ndarray]:
        return {"prices": clearing(task).prices}

    def check_learned(self) -> None:
        turns = check_array("prices", self.learned["prices"], (None, self.problem.n_constraints), 0)
        if not len(turns):
            raise ValueError("prices is empty")

    def decide(self, situation: Situation, memory: np.ndarray) -> Prices:
        turns = self.learned["prices"]
        return Prices(np.minimum(turns[situation.step % len(turns)], situation.cost))


def clearing(task: Task) -> Clearing:
    """The train plan's prices, nudged in turns so that ties are shared out as the targets need.

    Where scores tie, exposure jumps at the plan's prices, and no single price meets a target. Each
    turn gives the ties to the constraints that gain most from more exposure, after the turns before
    it (Frank and Wolfe's method). Without ties there is one turn, or a few that hardly differ.

    Args:
        task: Only its train split is read.
    """
    problem, planned = task.problem, task.train_plan.prices
    nudge = _NUDGE * np.minimum(task.price_unit, 100 * problem.cost)
    prices = planned * (1 + 1e-5)  # The first turn gives ties to whatever has a price.
    turns: list[np.ndarray] = []
    outcomes: list[np.ndarray] = []
    expected_losses = []
    mean, deviation = np.inf, 0.0
    for _ in range(_MOST_TURNS):
        outcome = _period_exposure(task, prices)
        if (np.abs(outcome[0] - mean) <= _SAME * deviation).all():
            break
        turns.append(prices)
        outcomes.append(outcome)
        mean, variance = np.mean(outcomes, axis=0)
        deviation = np.sqrt(variance) + 1e-3 * task.exposure_unit
        short = (problem.targets - mean) / deviation
        chance, density = _erfc(-short / 2**0.5) / 2, np.exp(-(short**2) / 2) / math.tau**0.5
        # Among tied rankings, a unit of exposure takes exactly its planned price from the utility.
        expected_losses.append(
            problem.cost @ (deviation * (short * chance + density)) + planned @ mean
        )
        worth = problem.cost * chance - planned
        if not (largest := np.abs(worth[nudge > 0] / nudge[nudge > 0]).max(initial=0)):
            break
        prices = np.maximum(planned + worth / largest, 0)
    count = np.argmin(expected_losses) + 1
    return Clearing(np.array(turns[:count]), np.mean(outcomes[:count], axis=0)[0])


def _period_exposure(task: Task, prices: np.ndarray) -> np.ndarray:
    """The mean and the variance of a period's exposure at these prices, `(2, m)`."""
    count, periods = len(task.requests["train"]), task.length_in_periods("train")
    n_bins = min(count, _MOST_CELLS // len(prices))
    bins = np.arange(count) % n_bins
    _, exposure = respond(task.problem.spec, task.lists("train"), prices, bins)
    # Differences between neighbours leave out the cycles that every period shares.
    squares = (np.diff(exposure, axis=0) ** 2).sum(axis=0) / 2
    # The mean is itself an estimate, from so many periods.
    return np.array([exposure.sum(axis=0), squares * (1 + 1 / periods)]) / periods
