"""`proportional`: sort by relevance plus a gain times each group's lag behind an even pace.

Like the other controllers, it never offers more for a unit of exposure than missing that unit
would cost.
"""

import numpy as np

from rankgym.checks import check_number
from rankgym.compiled import unlocked
from rankgym.policies.controller import Params, TunedSideBySide
from rankgym.policies.protocol import Ranked
from rankgym.policies.tuning import log_grid
from rankgym.situations.situation import Situation, candidates_of, share_done, write_lag
from rankgym.solvers.rules import Rules, item_prices, utility_scale
from rankgym.solvers.sorting import sort_descending
from rankgym.tasks.task import Task


class Proportional(TunedSideBySide):
    """A plain sort, with a bonus for the groups that are behind.

    Args:
        gain: The bonus for each unit of exposure that a group is behind.
    """

    defaults = {"gain": None}
    remembers = False
    _settings_in_memory = 1

    def check_params(self) -> None:
        check_number("gain", self.params["gain"])

    def candidates(self, task: Task) -> list[Params]:
        return [{"gain": gain} for gain in log_grid(1e-3 * task.gain_unit, 1e3 * task.gain_unit)]

    def first_memory(self) -> np.ndarray:
        return np.array([self.params["gain"]], float)

    def decide(self, situation: Situation, memory: np.ndarray) -> Ranked:
        situation = self.checked(situation, memory)
        rankings = np.empty(situation.relevance.shape, np.int64)
        bonuses = np.empty(situation.targets.shape)
        _rank(self.problem.rules, situation, memory, bonuses, rankings)
        return Ranked(rankings, bonuses)


@unlocked
def _rank(
    rules: Rules, situation: Situation, gains: np.ndarray, bonuses: np.ndarray, rankings: np.ndarray
) -> None:
    keys = np.empty(rankings.shape[1])
    for row in range(len(rankings)):
        candidates, bonus = candidates_of(situation, row), bonuses[row]
        write_lag(rules, situation, row, share_done(rules, situation, row, 1.0), bonus)
        for j in range(len(bonus)):
            bonus[j] = min(gains[row, 0] * max(bonus[j], 0.0), situation.cost[row, j])
        scale = utility_scale(rules, candidates.relevance)
        item_prices(candidates, bonus, keys)
        for slot in range(len(keys)):
            score = candidates.relevance[slot]
            boost = keys[slot] * score if rules.impact else keys[slot]
            keys[slot] = scale * score + boost if score > -np.inf else score
        sort_descending(keys, rankings[row])
