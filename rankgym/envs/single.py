"""The Gymnasium env."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import gymnasium as gym
import numpy as np

from rankgym.checks import check_choice
from rankgym.compiled import fixed_to
from rankgym.datasets.dataset import SPLITS
from rankgym.envs.rendering import render
from rankgym.envs.spaces import action_space, observation_space, reward_space, within_bounds
from rankgym.world.dynamics import pick
from rankgym.world.episodes import Dealer, Episode
from rankgym.world.featured import make_dynamics
from rankgym.world.goals import Goals, drawn_goals, read_goals
from rankgym.world.options import RENDER_MODES, configure
from rankgym.world.stepping import play_scores

_FLOAT32 = np.dtype(np.float32)
_THE_ENV = np.zeros(1, np.int64)


class RankingConstraintEnv(gym.Env[Any, np.ndarray]):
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

    The fields of `rankgym.tasks.settings.Settings` and `rankgym.world.options.Options`, described
    in `docs/environment.md`.
    """

    metadata = {"render_modes": list(RENDER_MODES), "render_fps": 8}

    def __init__(self, **keywords: Any) -> None:
        self.task, self.options = configure(keywords)
        self.problem = self.task.problem
        self.render_mode = self.options.render_mode
        self.action_space = action_space(self.problem, self.options.action)
        self.observation_space = observation_space(self.task, self.options)
        if self.options.reward == "vector":
            self.reward_space, self.reward_dim = (
                reward_space(self.problem),
                1 + len(self.problem.names),
            )
        self.dynamics = make_dynamics(self.task, self.options, 1)
        self.episode: Episode | None = None  # The one in play.
        self._dealer: Dealer | None = None
        self._goals: Goals | None = None
        self._steps_left = 0
        # Most envs show the world's flat observation as it is, which saves a tenth of a step.
        extra = self.options.pacing or self.options.reward == "vector"
        self._plain = self.options.observation == "flat" and not extra
        # Scores in the space's own form need no decoding, which saves another tenth.
        direct = self._plain and self.options.action == "scores" and not self.options.residual
        self._ready_shape = self.action_space.shape if direct else None

    def contexts(self, split: str) -> np.ndarray:
        """A split's scores, read-only: `(requests, n)`, or `(periods, T, n)` for equal periods.

        Args:
            split: "train", "dev" or "test".
        """
        check_choice("split", split, SPLITS)
        scores, periods = self.task.splits[split], self.task.periods(split)
        if self.task.temporal and periods > 1 and not self.problem.calendar:
            return scores.reshape(periods, self.problem.horizon, -1)
        return scores

    def variant(self, **options: Any) -> "RankingConstraintEnv":
        """A new env on the same task with other options, such as `split="dev"`."""
        return RankingConstraintEnv(task=self.task, **(vars(self.options) | options))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Begin an episode.

        Args:
            seed: Chooses this episode and those that follow.
            options: `targets` and `cost` for this episode alone, in the keywords' forms.
        """
        goals = read_goals(self.problem, options)
        super().reset(seed=seed)
        if self._dealer is None or self._dealer.rng is not self.np_random:
            split, resample = self.options.split, self.options.resample
            self._dealer = Dealer(self.task, split, resample, self.np_random, self.np_random_seed)
        self.episode = self._dealer.draw()
        self._goals = goals or drawn_goals(self.problem, self.options.goals, [self.np_random])
        self.dynamics.start([self.episode], _THE_ENV, self._goals)
        self._steps_left = len(self.episode.rows)
        observation, _, _, _, info = self._result()
        return observation, info

    def step(self, action: np.ndarray) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """Show one ranking, given as an `action` of the env's form."""
        if not self._steps_left:
            cause = "the episode has ended" if self.episode else "no episode has begun"
            raise gym.error.ResetNeeded(f"{cause}; call reset() before step()")
        if (
            type(action) is np.ndarray
            and action.dtype is _FLOAT32
            and action.shape == self._ready_shape
            and action.flags.carray
        ):
            self._play_scores(action[None])
        else:
            self.dynamics.step(action, (), self.options.action)
        self._steps_left -= 1
        return self._result()

    def _result(self) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        payments, exposure, costs, observation, extras = self._outputs
        reward, utility, penalty = payments.tolist()
        info = {
            "utility": utility,
            "exposure": exposure.copy(),
            "costs": costs.copy(),
            "cost": penalty,
        }
        if self._plain:
            for place, values in extras:
                place[...] = values
            observation = observation.copy()
        else:
            observation = pick(self.dynamics.observations(), 0)
            reward = (
                self.dynamics.reward_vectors()[0] if self.options.reward == "vector" else reward
            )
        if self._goals:
            observation = within_bounds(observation, self.observation_space)
        return observation, reward, not self._steps_left, False, info

    @cached_property
    def _outputs(self) -> tuple[Any, ...]:
        """Views of where the dynamics leave this env's results."""
        world = self.dynamics.world
        extras = self.problem.flat.extra_views(world.situation, world.observations)
        return (
            world.payments[:, 0],
            world.exposure[0],
            world.costs[0],
            world.observations[0],
            extras,
        )

    @cached_property
    def _play_scores(self) -> Callable[..., None]:
        world, problem = self.dynamics.world, self.problem
        kernel = fixed_to(play_scores, world, np.empty((1, 1), np.float32))
        if problem.clicks or problem.listed:  # Other kernels follow.
            return partial(self.dynamics.play, kernel)
        return partial(kernel, world)

    def __getstate__(self) -> dict[str, Any]:
        # A copied view would no longer follow the copied dynamics.
        derived = "_outputs", "_play_scores"
        return {name: value for name, value in vars(self).items() if name not in derived}

    def render(self) -> Any:
        """The last ranking and each group's progress, as text or as a picture."""
        if self.episode is None:
            raise gym.error.ResetNeeded("no episode has begun; call reset() before render()")
        return render(self.render_mode, self.task, self.options.split, self.dynamics.world, 0)
