"""The Gymnasium env."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np

from rankgym._core.checks import check_choice
from rankgym.datasets.requests import SPLITS
from rankgym.envs.aids import with_aids
from rankgym.envs.dynamics import pick
from rankgym.envs.episodes import Episode, EpisodeSampler
from rankgym.envs.options import RENDER_MODES, Goals, as_played, configure, drawn_goals, read_goals
from rankgym.envs.rendering import render
from rankgym.envs.spaces import action_space, reward_space, within_bounds

_THE_ENV = np.zeros(1, np.int64)


class RankingConstraintEnv(gym.Env[Any, np.ndarray]):
    """Rank n items for one request after another, and meet m exposure targets within a period.

    A ranking earns utility, and gives exposure to groups of items. The objective is the episode's
    utility less the *hinge*, `cost . max(0, targets - exposure)`. Make the env with
    `gym.make("RankConstraint-v0", data=..., groups=..., targets=...)`, or by a named task's id,
    which `rankgym tasks` lists. The keywords below work on both.

    #### Actions

    | `action` | Space | Meaning |
    |---|---|---|
    | `"scores"` | `Box(-1, 1, (n,))` | Sort keys, highest first. Ties go to the lower index |
    | `"ranking"` | Permutations | Item indices, best first |
    | `"matrix"` | Doubly stochastic n x n | A lottery by item and position, scored in expectation |
    | `"prices"` | `Box(-1, 1, (m,))` | From a price of 0 at -1 to `max_price` at 1 |

    Scores are not clipped. A matrix's sums may be off by 1e-6. Given prices, the env plays the
    ranking that maximises `utility + prices . exposure`. On candidate lists, an index is a *slot*:
    a place in this request's list. A bad action raises an error, and leaves the episode as it was.

    #### Observations

    The flat observation is a float32 `Box` of these parts, in this order. G is the most groups
    that one candidate has. `problem.unpack` reads it.

    | Part | Entries | Present | Meaning |
    |---|---|---|---|
    | `relevance` | n | Always | Each item's score; 0 if it is unavailable |
    | `progress` | m | Always | Exposure so far over the target's size, or over 1 if that is 0 |
    | `elapsed` | 1 | Always | The share of the period gone, in steps or in time |
    | `available` | n | If any can be missing | 1, or 0 for an unavailable item or an empty slot |
    | `groups` | n G | Candidate lists | Each slot's constraints, padded with -1 |
    | `weights` | n G | Likewise, unless all 1 | What the slot counts for each |
    | `step` | 1 | `period` | The period's requests so far |
    | `weekday`, `hour` | 1 each | `period` | In local time. Monday is 0 |
    | `supply` | 1 | If a target follows the traffic | All exposure so far, with this request's |
    | `period` | 1 | `season` | The periods that have ended |
    | `present` | m | `season` | 1 for a group that has not left |
    | `items` | n | Clicks or `fatigue` on lists | Each slot's index in the catalogue |
    | `last_items` | n | Clicks on lists | Those of the last request |
    | `last_relevance` | n | Clicks | The last request's scores; 0 where there was no view |
    | `views` | n | Clicks | The exposure weight of the position that each slot had |
    | `clicks` | n | Clicks | 1 for each slot that was clicked |
    | `churn`, `visit_step` | 1 each | `churn` | This user's c, and the visit's requests so far |
    | `wear` | n | `fatigue` | What has been taken from each `relevance` |
    | `pace` | m | `pacing` | How much faster than an even pace each group must now go |

    For a target that follows the traffic, `progress` goes by its size in a usual period. The dict
    observation has these parts as keys, with `groups` and `weights` on a matrix too. It adds
    `exposure`, `targets` and `cost`, unscaled and in float64.

    #### Rewards and info

    Each step pays its utility, and the last one also charges the hinge, so the return is the
    objective. That step has `terminated=True`, and nothing is ever truncated. `info` holds the
    step's `utility`, `exposure`, `costs` (its even part of the targets, less its exposure) and
    `cost` (the hinge). All are 0 at reset. The last `info` also has `targets_met`, a boolean for
    each group. A copy taken in mid-episode carries on identically.

    #### Keywords for the data

    | Keyword | Meaning |
    |---|---|
    | `data` | Scores: a path, an array, a DataFrame, or a dict of train, dev and test |
    | `truth` | True relevance, if `data` is an estimate: shaped like it, or a column's name |
    | `task` | A named task, or a TOML file of these keywords, to start from |
    | `name` | The name to show in tables |
    | `n_items` | Keep the first so many items of a matrix |
    | `sample_rate` | The share of all requests that the data holds. Totals are then at full scale |
    | `split_seed` | Divide one table at random with this seed, even if it has times |
    | `columns` | Columns by role: context, item, score, time, position, group, items, ignore |
    | `dialect` | A dict of any of sep, decimal, encoding, header, sheet and group_sep |
    | `date_format` | Such as `"%d/%m/%Y"`; or a Unix time's unit: s, ms, us or ns |
    | `missing` | For absent scores: `"unavailable"`, a number, or `"complete"` to drop such items |
    | `missing_marker` | A value, or a list of them, that means a missing score |
    | `duplicates` | `"mean"` averages the scores of an item that a request repeats |
    | `users`, `n_providers`, `periods`, `test_periods`, `days` | The sizes of generated tasks |

    On a task that is downloaded, `data` is a local archive or folder to use in its place.

    #### Keywords for the goals

    | Keyword | Meaning |
    |---|---|
    | `groups` | Lists of items, a dict of them, a table of item and group, or a column's name |
    | `weights` | In place of `groups`: what each item counts for each, m x n, dense or sparse |
    | `targets` | Exposure per period. Also a table of group, target and, if wanted, cost |
    | `boost` | Targets as multiples of what ranking by relevance gives on the train split |
    | `share` | Targets as shares of all exposure |
    | `cost` | For each unit of unmet exposure. 10 by default |

    The last four each take one number, m numbers, or a dict by group. Every group needs exactly
    one of `targets`, `boost` and `share`. With candidate lists or a table of targets, a group that
    none names is unconstrained. Under `period`, a boost or a share *follows the traffic*: it is a
    share of that period's own exposure.

    #### Keywords for periods and positions

    | Keyword | Meaning |
    |---|---|
    | `horizon` | Steps in a period. By default those of the test split, or of one period in it |
    | `temporal` | True: a period in its recorded order. False: a random draw from the split |
    | `period` | `"hour"`, `"day"`, `"week"` or `"month"`, however many requests it has |
    | `timezone` | For `period`, and for times with no offset. By default the log's own, or UTC |
    | `season` | Periods in an episode. A group that misses a target leaves; there is no hinge |
    | `utility` | `"dcg"` (default) or `"ndcg"` |
    | `progress` | What targets count: `"exposure"` (default), `"impact"` or `"clicks"` |
    | `cutoff` | Later positions earn nothing |
    | `exposure` | At position k: `"reciprocal"` (1 / k, default), `"impressions"` (1) or `"log"` |
    | `utility_weights` | Your own, by position: non-increasing, and 0 past their end |
    | `exposure_weights` | Likewise, in place of `exposure` |

    A named task's targets scale with `horizon`. `temporal` is True by default only for 3-D arrays;
    it cuts a 2-D split into periods of `horizon`. A random draw repeats no request while the split
    lasts. `period` does not go with `horizon`, `split_seed` or `temporal=False`. Impact is exposure
    times relevance, and a click is drawn with that chance. `"log"` is 1 / log2(k + 1).

    #### Keywords for a world that reacts

    | Keyword | Meaning |
    |---|---|
    | `session` | A number L: each L requests in a row are a visit. Or the column that names it |
    | `churn` | c: a number, or a column or array with one for each request. 0 is none |
    | `fatigue` | f: a number, one for each item, or a dict by item. 0 is none |
    | `recovery` | The share of its wear that an item loses with each request. 0.03 by default |

    After a request, its user leaves with the chance `min(1, c (1 - nDCG))`, and the rest of that
    visit never comes. An item's relevance is its score less its wear w. After a request,
    `w = (1 - recovery) w + recovery f u`, where u is the utility weight of the position it had.

    #### Keywords for how it is played

    | Keyword | Meaning |
    |---|---|
    | `split` | `"train"` (default), `"dev"` or `"test"` |
    | `action` | One of the four forms above. `"scores"` by default |
    | `observation` | `"flat"` (default), `"dict"`, or our agents' `"features"` or `"tokens"` |
    | `reward` | `"objective"` (default), or one of those below |
    | `goals` | A function from a NumPy generator to `reset`'s options, called for each episode |
    | `resample` | Draw requests with replacement; in a recorded period, from the steps nearby |
    | `drift` | On train, periods whose relevance drifts; under `period`, some with less traffic |
    | `max_price` | The top of a price action. By default the cost |
    | `price_scale` | `"linear"` (default), or `"log"`: a tenth to ten times the clearing price |
    | `pacing` | True adds `pace`. `"only"` shows just `progress`, `elapsed` and `pace` |
    | `residual` | A `scores` action is scaled and added to the relevance |
    | `correction` | Under clicks, the relevance that is shown is corrected by the clicks so far |
    | `render_mode` | `"rgb_array"` or `"ansi"`: the last ranking, and each group's progress |

    The *clearing prices* are those at which the train split just meets its targets.

    | `reward` | A step pays |
    |---|---|
    | `"utility"` | Its utility, with no hinge. For constrained RL |
    | `"dense"` | Also for its exposure, at the clearing prices. The best policy stays the same |
    | `"regret"` | Likewise, at the episode's own prices. The return is minus the regret |
    | `"vector"` | An array of its utility and each group's exposure, as in MO-Gymnasium |

    Args:
        **keywords: Those in the tables above.
    """

    metadata = {"render_modes": list(RENDER_MODES), "render_fps": 8}

    def __init__(self, **keywords: Any) -> None:
        self._given_task, self.options = configure(keywords)
        self.task = as_played(self._given_task, self.options)
        self.problem = self.task.problem
        self.render_mode = self.options.render_mode
        self.action_space = action_space(self.problem, self.options.action)
        self.aids = with_aids(self.task, self.options, 1)
        self.dynamics, self.observation_space = self.aids.dynamics, self.aids.observation_space()
        if self.options.reward == "vector":
            self.reward_space = reward_space(self.problem)
            self.reward_dim = 1 + self.problem.n_constraints
        self.episode: Episode | None = None  # The one in play.
        self._sampler: EpisodeSampler | None = None
        self._goals: Goals | None = None
        self._steps_left, self._may_end_early = 0, self.problem.churn
        # Most envs show the world's flat observation as it is, which saves a tenth of a step.
        self._plain = self.aids.shows_flat and self.options.reward != "vector"
        # Actions in the space's own form need no decoding, which saves another tenth.
        self._ready_shape, self._ready_dtype = self.action_space.shape, self.action_space.dtype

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
        """A new env on the same task with other `options`, such as `split="dev"`."""
        return RankingConstraintEnv(task=self._given_task, **(vars(self.options) | options))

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
        if self._sampler is None or self._sampler.rng is not self.np_random:
            split, resample = self.options.split, self.options.resample
            self._sampler = EpisodeSampler(
                self.task, split, resample, self.np_random, self.np_random_seed
            )
        self.episode = self._sampler.draw()
        if not goals and self.options.goals:
            goals = drawn_goals(self.problem, self.options.goals, [self.np_random])
        self._goals = goals
        self.aids.start([self.episode], _THE_ENV, goals)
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
            and action.dtype is self._ready_dtype
            and action.shape == self._ready_shape
            and action.flags.carray
            and (play := self._play)
        ):
            try:
                play(action[None])
            except ValueError:  # Nothing has changed, and the long way words the error in full.
                self.aids.step(action, ())
        else:
            self.aids.step(action, ())
        self._steps_left -= 1
        if self._may_end_early and self.dynamics.world.over[0]:
            self._steps_left = 0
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
        if not self._steps_left:
            info["targets_met"] = self.dynamics.targets_met()[0]
        if self._plain:
            for place, values in extras:
                place[...] = values
            observation = observation.copy()
        else:
            observation = pick(self.aids.observations(), 0)
            if self.options.reward == "vector":
                reward = self.dynamics.reward_vectors()[0]
        if self._goals:
            observation = within_bounds(observation, self.observation_space)
        return observation, reward, not self._steps_left, False, info

    @cached_property
    def _outputs(self) -> tuple[Any, ...]:
        """Views of where the dynamics leave this env's results."""
        world = self.dynamics.world
        extras = self.problem.flat.extra_views(world.situation, world.observations)
        by_env = world.payments.T, world.exposure, world.costs, world.observations
        return *(values[0] for values in by_env), extras

    @cached_property
    def _play(self) -> Callable[[np.ndarray], None] | None:
        """Plays a batch of one action that has the space's own form."""
        return self.aids.shortcut(np.empty((1, *(self._ready_shape or ())), self._ready_dtype))

    def __getstate__(self) -> dict[str, Any]:
        # A copied view would no longer follow the copied dynamics.
        derived = "_outputs", "_play"
        return {name: value for name, value in vars(self).items() if name not in derived}

    def render(self) -> Any:
        """The last ranking and each group's progress, as text or as a picture."""
        if self.episode is None:
            raise gym.error.ResetNeeded("no episode has begun; call reset() before render()")
        return render(self.render_mode, self.task, self.options.split, self.dynamics.world, 0)
