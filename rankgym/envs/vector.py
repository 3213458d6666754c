"""The native Gymnasium vector env."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.utils import seeding
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from rankgym._core.checks import check_count
from rankgym.envs.aids import with_aids
from rankgym.envs.dynamics import pick
from rankgym.envs.episodes import EpisodeSampler
from rankgym.envs.options import Goals, as_played, configure, drawn_goals, read_goals
from rankgym.envs.rendering import render
from rankgym.envs.single import RankingConstraintEnv
from rankgym.envs.spaces import action_space, reward_space, within_bounds
from rankgym.envs.state import REWARD


class RankingConstraintVectorEnv(VectorEnv):
    """`num_envs` copies of `RankingConstraintEnv`, stepped in one compiled call.

    Sub-env i plays the episodes of a single env seeded `seed + i`. In `reset`'s options, `targets`
    and `cost` may have a row for each sub-env.

    Args:
        num_envs: How many.
        autoreset_mode: Any of Gymnasium's three.
        **keywords: Those of `RankingConstraintEnv`.
    """

    def __init__(
        self,
        num_envs: int = 1,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        **keywords: Any,
    ) -> None:
        check_count("num_envs", num_envs)
        task, self.options = configure(keywords)
        self.task = as_played(task, self.options)
        self.problem, self.num_envs = self.task.problem, int(num_envs)
        self.autoreset_mode = AutoresetMode(autoreset_mode)
        self.metadata = {**RankingConstraintEnv.metadata, "autoreset_mode": self.autoreset_mode}
        self.render_mode = self.options.render_mode
        self.aids = with_aids(self.task, self.options, self.num_envs)
        self.dynamics = self.aids.dynamics
        self.dynamics.use_threads()
        self.single_action_space = action_space(self.problem, self.options.action)
        self.action_space = action_space(self.problem, self.options.action, (self.num_envs,))
        self.single_observation_space = self.aids.observation_space()
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        if self.options.reward == "vector":
            # MO-Gymnasium takes this for one sub-env's.
            self.reward_space = reward_space(self.problem)
            self.reward_dim = 1 + self.problem.n_constraints
        self._samplers: dict[int, EpisodeSampler] = {}
        self._had_own_goals = False

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | None = None,
    ) -> tuple[Any, dict[str, Any]]:
        """Begin an episode in each sub-env.

        Args:
            seed: Sub-env i gets `seed + i`. Or a list, with a seed or None for each.
            options: `targets` and `cost` for these episodes; `reset_mask` to reset only some.
        """
        count = self.num_envs
        options = dict(options or {})
        chosen = np.asarray(options.pop("reset_mask", np.ones(count, bool)))
        goals = read_goals(self.problem, options, count)
        if chosen.shape != (count,) or chosen.dtype != bool or not chosen.any():
            raise ValueError(f"reset_mask must be {count} booleans, at least one of them True")
        seeds: Sequence[int | None] = [None] * count
        if isinstance(seed, int | np.integer):
            super().reset(seed=int(seed))
            seeds = range(seed, seed + count)
        elif seed is not None:
            seeds = seed
        if len(seeds) != count:
            raise ValueError(f"got {len(seeds)} seeds for {count} envs")
        for env in np.flatnonzero(chosen).tolist():
            if seeds[env] is not None or env not in self._samplers:
                rng, used = seeding.np_random(seeds[env])
                split, resample = self.options.split, self.options.resample
                self._samplers[env] = EpisodeSampler(self.task, split, resample, rng, used)
        self._restart(chosen, goals)
        return self._observations(), self._infos(chosen)

    def step(
        self, actions: np.ndarray
    ) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        """Show one ranking in each sub-env. `actions` has a row for each."""
        dynamics, count = self.dynamics, self.num_envs
        if len(self._samplers) < count:
            raise ResetNeeded("no episode has begun; call reset() before step()")
        ended = dynamics.world.over.copy()
        waiting = ended.any()
        if waiting and self.autoreset_mode is AutoresetMode.DISABLED:
            raise ResetNeeded("an episode has ended; reset it with options={'reset_mask': mask}")
        self.aids.step(actions, (count,))
        if waiting:
            self._restart(ended)
        as_vector = self.options.reward == "vector"
        rewards = dynamics.reward_vectors() if as_vector else dynamics.world.payments[REWARD].copy()
        terminated = dynamics.world.over.copy()
        final = {}
        if self.autoreset_mode is AutoresetMode.SAME_STEP and terminated.any():
            final = self._final_infos(terminated)
            self._restart(terminated)
        infos = self._infos(np.ones(count, bool)) | final
        return self._observations(), rewards, terminated, np.zeros(count, bool), infos

    def render(self) -> tuple[Any, ...]:
        """Each sub-env's last ranking and progress, as text or as a picture."""
        shown = self.render_mode, self.task, self.options.split, self.dynamics.world
        return tuple(render(*shown, env) for env in range(self.num_envs))

    def _restart(self, chosen: np.ndarray, goals: Goals | None = None) -> None:
        envs = np.flatnonzero(chosen)
        samplers = [self._samplers[env] for env in envs.tolist()]
        episodes = [sampler.draw() for sampler in samplers]
        if goals:
            goals = Goals(goals.amounts[envs], goals.cost[envs])
        elif self.options.goals:
            goals = drawn_goals(self.problem, self.options.goals, [each.rng for each in samplers])
        self._had_own_goals |= goals is not None
        self.aids.start(episodes, envs, goals)

    def _observations(self) -> Any:
        observations = self.aids.observations()
        if self._had_own_goals:
            return within_bounds(observations, self.single_observation_space)
        return observations

    def _infos(self, present: np.ndarray) -> dict[str, Any]:
        infos = self.dynamics.infos()
        if not present.all():
            for values in infos.values():
                values[~present] = 0
        infos |= {f"_{key}": present.copy() for key in infos}
        if (ended := present & self.dynamics.world.over).any():
            met = self.dynamics.targets_met() & ended[:, None]
            infos |= {"targets_met": met, "_targets_met": ended}
        return infos

    def _final_infos(self, ended: np.ndarray) -> dict[str, Any]:
        observations, final = self._observations(), np.full(self.num_envs, None, object)
        for env in np.flatnonzero(ended).tolist():
            final[env] = pick(observations, env)
        return {
            "final_obs": final,
            "_final_obs": ended.copy(),
            "final_info": self._infos(ended),
            "_final_info": ended.copy(),
        }


def unwrap(env: Any) -> RankingConstraintEnv | RankingConstraintVectorEnv:
    """The env under Gymnasium's and SB3's wrappers; of a list of envs, the first."""
    inner = getattr(env, "unwrapped", env)
    if hasattr(inner, "envs"):
        inner = inner.envs[0].unwrapped
    inner = getattr(inner, "vector", inner)
    if not isinstance(inner, RankingConstraintEnv | RankingConstraintVectorEnv):
        raise ValueError(
            f"expected a rankgym env, such as gym.make gives, not {type(inner).__name__}"
        )
    return inner
