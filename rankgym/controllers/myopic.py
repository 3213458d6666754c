"""The paper's myopic controller. At step t of T, with s the exposure so far, it shows

    the lottery that maximises   utility - φ . max(0, (t / T) τ - s - exposure)

So it treats each request as the last, with the share of the targets τ that is due by then.
"""

import numpy as np

from rankgym._core.jit import unlocked
from rankgym.controllers.base import Controller
from rankgym.controllers.decisions import Lottery
from rankgym.situation import Situation, need, share_done
from rankgym.solvers.lotteries import best_lotteries
from rankgym.solvers.objective import ProblemSpec


class Myopic(Controller):
    """Treats each request as the last, with the share of the targets that is due by then."""

    remembers = False

    def decide(self, situation: Situation, memory: np.ndarray) -> Lottery:
        situation, spec = self.checked(situation, memory), self.problem.spec
        needs = np.empty(situation.targets.shape)
        _write_needs(spec, situation, needs)
        return Lottery(*best_lotteries(spec, situation, needs))


@unlocked
def _write_needs(spec: ProblemSpec, situation: Situation, needs: np.ndarray) -> None:
    """(t / T) τ - s, where t counts this request."""
    for row in range(len(needs)):
        due = share_done(spec, situation, row, 1.0)
        for j in range(needs.shape[1]):
            needs[row, j] = need(spec, situation, row, j, due)
