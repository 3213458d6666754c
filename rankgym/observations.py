"""The observation's layout: relevance, progress, share of steps done, availability, pacing."""

from typing import NamedTuple

import numpy as np

from rankgym.compiled import compiled, inlined
from rankgym.solvers.rules import Rules

PACE_LIMIT = 4.0


class Situation(NamedTuple):
    """An observation in the problem's own units. A batch adds a first axis to each field."""

    relevance: np.ndarray  # (n,), -inf where an item is unavailable
    exposure: np.ndarray  # (m,), gathered so far
    step: np.ndarray  # (), the number of steps done


@inlined
def pack(
    rules: Rules, relevance: np.ndarray, exposure: np.ndarray, step: int, observation: np.ndarray
) -> None:
    """Write the `observation`, with pacing features if it has room for them."""
    n, m = len(relevance), len(exposure)
    for item in range(n):
        observation[item] = relevance[item] if relevance[item] > -np.inf else 0.0
    for constraint in range(m):
        observation[n + constraint] = exposure[constraint] / rules.target_sizes[constraint]
    observation[n + m] = step / rules.horizon
    if rules.has_unavailable:
        for item in range(n):
            observation[n + m + 1 + item] = relevance[item] > -np.inf
    plain = n + m + 1 + n * rules.has_unavailable
    # How much faster than an even pace each constraint must go from here: 0 is on course.
    for j in range(len(observation) - plain):
        share_left = max(rules.horizon - step, 1) / rules.horizon
        extra = (rules.targets[j] - exposure[j]) / share_left - rules.targets[j]
        observation[plain + j] = min(max(extra / rules.target_sizes[j], -PACE_LIMIT), PACE_LIMIT)


@compiled
def pack_batch(
    rules: Rules,
    relevance: np.ndarray,
    exposure: np.ndarray,
    steps: np.ndarray,
    observations: np.ndarray,
) -> None:
    for row in range(len(steps)):
        pack(rules, relevance[row], exposure[row], steps[row], observations[row])


@compiled
def unpack(
    rules: Rules,
    observations: np.ndarray,
    relevance: np.ndarray,
    exposure: np.ndarray,
    steps: np.ndarray,
) -> int:
    """Undo `pack` for a batch. Returns how many of its episodes are at their first step."""
    n, m = relevance.shape[1], exposure.shape[1]
    flawed, fresh = 0, 0
    for row in range(len(observations)):
        observation = observations[row]
        for index in range(len(observation)):
            flawed += not abs(observation[index]) < np.inf
        for item in range(n):
            relevance[row, item] = observation[item]
        if rules.has_unavailable:
            for item in range(n):
                if observation[n + m + 1 + item] < 0.5:
                    relevance[row, item] = -np.inf
        for constraint in range(m):
            exposure[row, constraint] = observation[n + constraint] * rules.target_sizes[constraint]
        if flawed:
            raise ValueError("the observation holds NaN or an infinite value")
        if not 0 <= observation[n + m] <= 1:
            raise ValueError("the observation's share of steps done is outside [0, 1]")
        # A vector env shows the final observation too, and ignores the answer to it.
        steps[row] = min(round(np.float64(observation[n + m]) * rules.horizon), rules.horizon - 1)
        fresh += steps[row] == 0
    return fresh


@compiled
def remaining_need(rules: Rules, share: float, exposure: np.ndarray, need: np.ndarray) -> None:
    """Write what is missing from `share` of the targets, given an unpacked `exposure`.

    Float32 may have rounded the exposure up. Assuming that it did costs next to nothing, while
    falling short by the rounding is charged at the full cost.
    """
    for constraint in range(len(need)):
        surely = exposure[constraint] - 2.0**-24 * abs(exposure[constraint])
        need[constraint] = share * rules.targets[constraint] - surely
