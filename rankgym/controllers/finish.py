"""What evolution strategies add to a pricing network, when they finish its training.

A *residual* network corrects each of its actions. Under clicks, in a season and in a world that
reacts, the model-free network also *steers* it: it changes the relevance and the goals that the
pricing network sees.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from rankgym.controllers import ranking_network
from rankgym.controllers.ranking_network import Weights, by_part, first_weights, judge, softsign
from rankgym.envs.features import FEATURES, Pacer
from rankgym.envs.tokens import Tokenizer
from rankgym.problem import Problem
from rankgym.situation import Situation
from rankgym.solvers.objective import ProblemSpec

_HIDDEN, _RESIDUAL_SCALE, _FAR = 8, 0.15, 200  # the last in requests
_LATE_FADING = 6.0
LONGEST_IN_TRAINING = 600  # requests: a pricing network learns on shorter periods than this
_SPARE = 0.5  # in a season, where a miss by a hair loses the group: in noises above the target


class Finish(NamedTuple):
    """Each part has a first axis: one entry for each episode, or one for all."""

    to_hidden: Any
    hidden_bias: Any
    hidden_to_action: Any
    to_action: Any
    bias: Any
    fading: Any
    steering: Any

    def corrected(self, actions: np.ndarray, features: np.ndarray) -> np.ndarray:
        """The pricing network's `actions` `(B, members)`, given their `features`."""
        hidden = softsign(features @ self.to_hidden + self.hidden_bias)
        change = hidden @ self.hidden_to_action + features @ self.to_action + self.bias
        # Far from the end, the paced price may need less of a change than the network has learned.
        nearness = features[..., FEATURES.index("1 / sqrt(requests left)")]
        far = 1 / (1 + _FAR * nearness**2 / 4) ** 2
        return (actions + _RESIDUAL_SCALE * change[..., 0]) * np.maximum(1 - self.fading * far, 0)


def finish_shapes(n_features: int) -> Finish:
    sizes = (n_features, _HIDDEN), (1, _HIDDEN), (_HIDDEN, 1), (n_features, 1), (1, 1), (1,)
    return Finish(*sizes, (ranking_network.SIZE,))


def first_finish(n_features: int, horizon: int, rng: np.random.Generator) -> np.ndarray:
    """`(1, size)`, weights that change little but to give up all groups in a last period."""
    shapes = finish_shapes(n_features)
    flat = np.zeros((1, sum(map(math.prod, shapes))), np.float32)
    finish = by_part(flat, shapes)
    finish.to_hidden[:] = rng.normal(0, 0.3, finish.to_hidden.shape)
    finish.fading[:] = 0.8 * (horizon > LONGEST_IN_TRAINING)
    finish.steering[:] = first_weights(rng, corrects=False)
    return flat


def acting_late(flat: np.ndarray, pacer: Pacer) -> np.ndarray:
    """The finish `flat`, but leaving the paced price alone until the last 140 requests or so.

    Over a long period that holds no surprise, the network's small bias would add up to a loss.
    """
    by_part(flat := flat.copy(), finish_shapes(pacer.n_features)).fading[:] = _LATE_FADING
    return flat


def is_steered(problem: Problem) -> bool:
    """Whether there is more to decide than prices."""
    return bool(problem.clicks or problem.season or problem.reacts)


class Steering(NamedTuple):
    """Ranks by each item's appeal, aims higher or lower, and pays nothing where a gate is shut."""

    tokenizer: Tokenizer
    weights: Weights
    noises: np.ndarray  # (m,), of one request's exposure
    highest: np.ndarray  # (m,), the price to pay at most in a season, through a gate of 1
    keeps_to_cost: bool  # a controller's own, in a season

    def first_memory(self) -> np.ndarray:
        return np.zeros(self.tokenizer.memory_size)

    def note_clicks(self, memory: np.ndarray, item: int, clicks: float, expected: float) -> None:
        """As `Tokenizer.note_clicks`, for a live ranker."""
        self.tokenizer.note_clicks(memory, item, clicks, expected)

    def adapt(self, spec: ProblemSpec, situation: Situation, memory: np.ndarray) -> None:
        tokens, in_season = (
            self.tokenizer.look(situation, memory),
            bool(self.tokenizer.layout.season),
        )
        appeal, gate, extra = judge(self.weights, tokens)
        situation.relevance[:] += (appeal - tokens.items[..., 0]) * self.tokenizer.spreads(memory)
        situation.targets[:] += (2 * extra + _SPARE * in_season) * self.noises
        # A season charges no cost, so there it is only the most that is worth paying.
        cost = self.highest * gate**2 if in_season else situation.cost * (gate > 0)
        situation.cost[:] = np.minimum(cost, situation.cost) if self.keeps_to_cost else cost
