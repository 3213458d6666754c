"""Plans: one lottery for each context, chosen together to maximise the objective."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rankgym.solvers.hinge import solve_hinge
from rankgym.solvers.ranking import respond
from rankgym.solvers.rules import Rules


@dataclass(frozen=True)
class Plan:
    """Context i plays the best ranking at `member_prices[k, i]` with `probabilities[k, i]`.

    Both arrays have length 1 along i where all contexts share their members.
    """

    rules: Rules
    contexts: np.ndarray  # (N, n)
    member_prices: np.ndarray  # (members, N or 1, m)
    probabilities: np.ndarray  # (members, N or 1)
    prices: np.ndarray  # (m,), what one more unit of each target would cost
    gap: float  # certified: no plan has an objective higher by more than this

    @cached_property
    def outcome(self) -> tuple[np.ndarray, np.ndarray]:
        """Each context's expected utility `(N,)` and exposure `(N, m)`."""
        utility = np.zeros(len(self.contexts))
        exposure = np.zeros((len(self.contexts), len(self.prices)))
        for prices, probability in zip(self.member_prices, self.probabilities, strict=True):
            if probability.any():
                member_utility, member_exposure = respond(self.rules, self.contexts, prices)
                utility += probability * member_utility
                exposure += probability[:, None] * member_exposure
        return utility, exposure

    def lottery(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        """The prices and probabilities of one context's members."""
        index = min(index, self.probabilities.shape[1] - 1)
        played = self.probabilities[:, index] > 0
        return self.member_prices[played, index], self.probabilities[played, index]


def plan_jointly(rules: Rules, contexts: np.ndarray, need: np.ndarray) -> Plan:
    """The best plan for a few constraints, in which all contexts share their members' prices."""
    prices = np.empty(len(need))
    member_prices, probabilities, gap = solve_hinge(rules, contexts, need, prices)
    return Plan(rules, contexts, member_prices[:, None], probabilities[:, None], prices, gap)
