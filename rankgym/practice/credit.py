"""The regret as a reward, shared out among the constraints.

With an episode's own prices p* from hindsight, a step loses what its ranking earns less than the
best one at p*. The last step also charges `p* . (exposure - targets)` and the hinge. These add up
to the regret, and hold almost none of the requests' noise.
"""

import numpy as np

from rankgym.compiled import compiled
from rankgym.solvers.ranking import best_ranking
from rankgym.solvers.rules import measure
from rankgym.world.state import World, current_request


@compiled
def write_losses(
    world: World,
    hindsight: np.ndarray,
    prices: np.ndarray,
    slack: np.ndarray,
    rankings: np.ndarray,
    losses: np.ndarray,
) -> None:
    """Write each constraint's share of what `rankings` are about to lose.

    It is in proportion to its price's error, plus `slack`, times its exposure's.
    """
    rules, m = world.rules, hindsight.shape[1]
    best, exposure, ideal = np.empty(rankings.shape[1], np.int64), np.empty(m), np.empty(m)
    for env in range(len(rankings)):
        truth = current_request(world, world.truth, env)
        best_ranking(rules, truth, hindsight[env], best)
        loss = measure(rules, truth, best, ideal) - measure(rules, truth, rankings[env], exposure)
        blame = 1e-300
        for j in range(m):
            loss += hindsight[env, j] * (ideal[j] - exposure[j])
            error = abs(prices[env, j] - hindsight[env, j]) + slack[j]
            losses[env, j] = error * abs(ideal[j] - exposure[j])
            blame += losses[env, j]
        for j in range(m):
            losses[env, j] *= loss / blame
