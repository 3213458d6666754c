"""The Gymnasium env."""

from dataclasses import asdict
from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np

from rankgym.checks import check_choice
from rankgym.datasets.dataset import SPLITS
from rankgym.envs.dynamics import Dynamics
from rankgym.envs.episodes import Episodes
from rankgym.envs.options import RENDER_MODES, configure
from rankgym.envs.rendering import render
from rankgym.envs.spaces import action_space, observation_space


class RankingConstraintEnv(gym.Env[np.ndarray, np.ndarray]):
    """Rank n items for one user after another, and meet m exposure targets within T steps.

    ## Action space

    | `action`   | Space                | Meaning                                                 |
    |------------|----------------------|---------------------------------------------------------|
    | `"scores"` | `Box(-1, 1, (n,))`   | Sort keys, highest first; ties go to the lower index    |
    | `"ranking"`| permutations         | Item indices, best first                                |
    | `"matrix"` | doubly stochastic    | A lottery `[item, position]`, scored by its expectation |
    | `"prices"` | `Box(-1, 1, (m,))`   | The env plays the best ranking at these prices          |

    ## Observation space

    A flat float32 `Box`; `problem.unpack` reads it.

    | Entries | Meaning                                                                |
    |---------|------------------------------------------------------------------------|
    | n       | Relevance; 0 for an unavailable item                                   |
    | m       | Exposure so far over the size of the target (over 1 where that is 0)   |
    | 1       | The share of steps done                                                |
    | n       | Availability flags, only on data with unavailable items                |
    | m       | The extra pace that each target needs, only with `pacing`              |

    ## Rewards

    Each step pays its utility. The last one also charges `cost . max(0, targets - exposure)`, so
    the return is the objective. `info` holds the step's `utility`, `exposure`, `costs`
    (`targets / T - exposure`) and `cost` (the hinge penalty); all are 0 at reset.

    ## Episode end

    `terminated` is True after T steps. Nothing is ever truncated.

    ## Arguments

    The fields of `rankgym.tasks.settings.Settings` and `rankgym.envs.options.Options`, described
    in `docs/environment.md`.
    """

    metadata = {"render_modes": list(RENDER_MODES), "render_fps": 8}

    def __init__(self, **keywords: Any) -> None:
        self.task, self.options = configure(keywords)
        self.problem = self.task.problem
        self.render_mode = self.options.render_mode
        self.action_space = action_space(self.problem, self.options.action)
        self.observation_space = observation_space(self.task, self.options)
        self.reward_space = gym.spaces.Box(-np.inf, np.inf, (1,), np.float64)
        self.dynamics = Dynamics(self.task, self.options, 1)
        self._episodes: Episodes | None = None
        self._steps_left = 0

    def contexts(self, split: str) -> np.ndarray:
        """A split's relevance, read-only: `(contexts, n)`, or `(periods, T, n)` for several."""
        check_choice("split", split, SPLITS)
        contexts, periods = self.task.splits[split].view(), self.task.periods(split)
        contexts.flags.writeable = False
        if self.task.temporal and periods > 1:
            return contexts.reshape(periods, self.problem.horizon, -1)
        return contexts

    def variant(self, **options: Any) -> "RankingConstraintEnv":
        """A new env on the same task with other options, such as `split="dev"`."""
        return RankingConstraintEnv(task=self.task, **(asdict(self.options) | options))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        if self._episodes is None or self._episodes.rng is not self.np_random:
            split, resample = self.options.split, self.options.resample
            self._episodes = Episodes(self.task, split, resample, self.np_random)
        self.dynamics.start(self._episodes.draw())
        self._steps_left = self.problem.horizon
        observation, _, _, _, info = self._result()
        return observation, info

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        if not self._steps_left:
            cause = "the episode has ended" if self._episodes else "no episode has begun"
            raise gym.error.ResetNeeded(f"{cause}; call reset() before step()")
        self.dynamics.step(action, ())
        self._steps_left -= 1
        return self._result()

    def _result(self) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        payments, exposure, costs, observation = self._outputs
        reward, utility, penalty = payments.tolist()
        info = {
            "utility": utility,
            "exposure": exposure.copy(),
            "costs": costs.copy(),
            "cost": penalty,
        }
        observation = observation.copy()
        if self.options.pacing == "only":
            observation = observation[self.dynamics.shown]
        return observation, reward, not self._steps_left, False, info

    @cached_property
    def _outputs(self) -> tuple[np.ndarray, ...]:
        """Views of where the dynamics leave this env's results."""
        game = self.dynamics.game
        return game.payments[:, 0], game.exposure[0], game.costs[0], game.observations[0]

    def __getstate__(self) -> dict[str, Any]:
        # A copied view would no longer follow the copied dynamics.
        return {name: value for name, value in vars(self).items() if name != "_outputs"}

    def render(self) -> Any:
        if self._episodes is None:
            raise gym.error.ResetNeeded("no episode has begun; call reset() before render()")
        return render(self.render_mode, self.problem, self.dynamics.game, 0)
