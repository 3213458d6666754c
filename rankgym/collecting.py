"""Recording a policy's episodes as a Minari data set. Needs the `data` extra."""

import re
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from rankgym.catalog import GENERIC_ID
from rankgym.evaluation.models import as_model, seeded
from rankgym.evaluation.policies import build_policy
from rankgym.extras import require
from rankgym.finding import find_policy
from rankgym.outputs import ADVICE
from rankgym.policies.actions import as_action
from rankgym.policies.controller import Controller
from rankgym.policies.hindsight import Hindsight
from rankgym.policies.protocol import Prices
from rankgym.policies.rollout import predicting
from rankgym.progress import progress
from rankgym.tasks.settings import anchor_paths


def collect_dataset(
    name: str,
    settings: dict[str, Any],
    keywords: dict[str, Any],
    episodes: int,
    seed: int,
    dataset_id: str | None,
    force: bool,
) -> Any:
    """Play the policy `name` in the env that `keywords` make, and store what happens."""
    require("minari", "data")
    import minari

    env = gym.make(GENERIC_ID, disable_env_checker=True, **anchor_paths(keywords, Path.cwd()))
    inner: Any = env.unwrapped
    names = (re.sub(r"[^\w-]+", "-", each).strip("-") for each in (inner.task.name, name))
    dataset_id = dataset_id or "rankgym/{}/{}-v0".format(*names)
    exists = dataset_id in minari.list_local_datasets()
    if exists and not force:
        raise FileExistsError(f"the data set {dataset_id} exists; {ADVICE}")
    policy = build_policy(find_policy(name, Path()), inner, seed, settings)
    rng = np.random.default_rng([seed, 1])
    with seeded(seed, policy, env):
        buffers = [
            _episode(env, _actor(policy, inner, rng), index, None if index else seed)
            for index in progress(range(episodes), "collecting", "episode")
        ]
    if exists:
        minari.delete_dataset(dataset_id)
    with warnings.catch_warnings(action="ignore"):  # It asks for an author and a link.
        return minari.create_dataset_from_buffers(
            dataset_id,
            buffers,
            env,
            algorithm_name=name,
            description=f"{name} on the {inner.options.split} split of {inner.task.name}",
            data_format="arrow",
        )


def _actor(policy: Any, env: Any, rng: np.random.Generator) -> Callable[[Any], Any]:
    """One episode's function from observations to actions.

    Under price actions, a controller that does more than rank by prices plays the prices behind
    its ranking, so that each recorded reward is the one that its action earns.
    """
    if not isinstance(policy, Controller):
        return predicting(as_model(policy, wrapped=False), True, 1)
    controller = (type(policy)(env) if isinstance(policy, Hindsight) else policy).for_env(env)
    memory, problem = controller.blank_memory()[None].copy(), controller.problem
    situation = problem.layout.blank(1)

    def act(observation: Any) -> np.ndarray:
        problem.read(observation, situation)
        decision = controller.act(situation, memory, True)
        if (
            controller.form.name == "prices"
            and (prices := getattr(decision, "prices", None)) is not None
        ):
            decision = Prices(prices)
        draws = rng if isinstance(policy, Hindsight) else None  # The oracle needs its lotteries.
        return as_action(decision, controller.form, problem.rules, situation, draws)[0]

    return act


def _episode(env: gym.Env, act: Callable[[Any], Any], index: int, seed: int | None) -> Any:
    from minari.data_collector import EpisodeBuffer

    observation, info = env.reset(seed=seed)
    observations, infos, actions, rewards, done = [observation], [info], [], [], False
    while not done:
        actions.append(np.asarray(act(observation), env.action_space.dtype))
        observation, reward, done, _, info = env.step(actions[-1])
        observations.append(observation)
        infos.append(info)
        rewards.append(reward)
    ends = np.arange(len(actions)) == len(actions) - 1
    return EpisodeBuffer(
        index,
        seed,
        observations=_stacked(observations),
        actions=np.array(actions),
        rewards=rewards,
        terminations=ends.tolist(),
        truncations=[False] * len(actions),
        infos={key: [info[key] for info in infos] for key in info},
    )


def _stacked(steps: list[Any]) -> Any:
    if isinstance(steps[0], dict):
        return {key: np.array([step[key] for step in steps]) for key in steps[0]}
    return np.array(steps)
