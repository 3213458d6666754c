"""`proportional`: sort by relevance plus a gain times each group's lag behind an even pace.

Like the other controllers, it never offers more for a unit of exposure than missing that unit
would cost.
"""

from functools import cached_property

import numpy as np

from rankgym._core.checks import check_number
from rankgym._core.jit import inlined, unlocked
from rankgym.controllers.base import Params, TunedSideBySide
from rankgym.controllers.decisions import Ranked
from rankgym.controllers.tuning import log_grid
from rankgym.situation import Situation, candidates_of, lag, share_done
from rankgym.solvers.lists import Candidates
from rankgym.solvers.objective import ProblemSpec, item_prices, utility_scale
from rankgym.solvers.sorting import sort_descending
from rankgym.tasks.task import Task


class Proportional(TunedSideBySide):
    """A plain sort, with a bonus for the groups that are behind.

    Args:
        gain: The bonus for each unit of exposure that a group is behind.
    """

    defaults = {"gain": None}
    remembers = False
    side_by_side = ("gain",)

    def check_params(self) -> None:
        check_number("gain", self.params["gain"])

    def candidates(self, task: Task) -> list[Params]:
        return [{"gain": gain} for gain in log_grid(1e-3 * task.gain_unit, 1e3 * task.gain_unit)]

    @cached_property
    def settings(self) -> np.ndarray:
        return np.array([self.params["gain"]], float)

    def decide(self, situation: Situation, memory: np.ndarray) -> Ranked:
        situation = self.checked(situation, memory)
        rankings = np.empty(situation.relevance.shape, np.int64)
        bonuses = np.empty(situation.targets.shape)
        _rank(self.problem.spec, situation, self.settings, bonuses, rankings)
        return Ranked(rankings, bonuses)


@unlocked
def _rank(
    spec: ProblemSpec,
    situation: Situation,
    gains: np.ndarray,
    bonuses: np.ndarray,
    rankings: np.ndarray,
) -> None:
    keys = np.empty(rankings.shape[1])
    for row in range(len(rankings)):
        candidates, bonus = candidates_of(situation, row), bonuses[row]
        gain, due = gains[min(row, len(gains) - 1)], share_done(spec, situation, row, 1.0)
        for j in range(len(bonus)):
            behind = max(lag(spec, situation, row, j, due), 0.0)
            bonus[j] = min(gain * behind, situation.cost[row, j])
        sort_with_bonuses(spec, candidates, bonus, keys, rankings[row])


@inlined
def sort_with_bonuses(
    spec: ProblemSpec,
    candidates: Candidates,
    bonuses: np.ndarray,
    keys: np.ndarray,
    ranking: np.ndarray,
) -> None:
    """Write the `ranking` by relevance plus each item's groups' `bonuses`. `keys` is a buffer."""
    scale = utility_scale(spec, candidates.relevance)
    item_prices(candidates, bonuses, keys)
    for slot in range(len(keys)):
        score = candidates.relevance[slot]
        boost = keys[slot] * score if spec.impact else keys[slot]
        keys[slot] = scale * score + boost if score > -np.inf else score
    sort_descending(keys, ranking)
