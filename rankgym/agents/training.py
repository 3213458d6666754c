"""Training an agent on the train split, and keeping its best checkpoint on dev."""

import copy
import inspect
import io
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import stable_baselines3 as sb3
import torch
from stable_baselines3.common.noise import NormalActionNoise
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import VecNormalize
from tqdm import tqdm

from rankgym.agents.agent import AGENT_FILES, Agent, holds_agent
from rankgym.agents.checkpoints import KeepBest
from rankgym.agents.models import read_model
from rankgym.checks import check_count, check_known
from rankgym.envs.sb3 import RankingVecEnv
from rankgym.envs.single import RankingConstraintEnv
from rankgym.envs.unwrap import unwrap
from rankgym.outputs import ADVICE, Outputs, sole_use
from rankgym.policies.files import Stored, kind_of
from rankgym.recipes import Recipe
from rankgym.tasks.build import build_task
from rankgym.tasks.settings import anchor_paths, expand
from rankgym.tasks.task import Task
from rankgym.world.aids import reference_prices
from rankgym.world.state import observe

_TRAINING_COST = 6  # times the prices that clear the training data


def train(
    task: Any = None,
    algo: str = "ppo",
    *,
    seed: int = 0,
    out: str | os.PathLike[str] | None = None,
    force: bool = False,
    steps: int | None = None,
    action: str | None = None,
    plain: bool = False,
    hyperparameters: dict[str, Any] | None = None,
    show_progress: bool = True,
    **keywords: Any,
) -> Agent:
    """Train on a task, given by its name, file or env, or by `gym.make`'s `keywords`.

    Returns the checkpoint with the best true objective on dev, saved in the folder `out` if given.
    Only with `force` does it replace an agent there, or any other file.
    """
    recipe = Recipe(algo, action, steps, plain, hyperparameters or {})
    check_count("seed", seed, least=0)
    _check_hyperparameters(recipe)
    with _claimed(Path(out), force) if out is not None else nullcontext():
        task, source = _task_and_source(task, keywords)
        bar = tqdm(
            total=recipe.total_steps,
            desc=algo,
            unit="step",
            unit_scale=True,
            disable=not show_progress,
        )
        with _one_thread(), bar:
            agent = _learn(task, recipe, seed, bar)
        agent.params["task"] = _as_json(source)
        if out is not None:
            agent.save(out)
    return agent


@contextmanager
def _claimed(folder: Path, force: bool) -> Iterator[None]:
    with sole_use(folder):
        if holds_agent(folder) and not force:
            raise FileExistsError(f"{folder} already holds an agent; {ADVICE}")
        Outputs(force=force).check(*(folder / name for name in AGENT_FILES))
        yield


def _task_and_source(task: Any, keywords: dict[str, Any]) -> tuple[Task, dict[str, Any] | None]:
    if not hasattr(task, "unwrapped"):
        source = anchor_paths(expand({"task": task, **keywords}), Path.cwd())
        return build_task(**source), source
    if keywords:
        raise ValueError(f"an env already has its settings, but got {sorted(keywords)}")
    return unwrap(task).task, None


def _check_hyperparameters(recipe: Recipe) -> None:
    parameters = inspect.signature(getattr(sb3, recipe.algo.upper())).parameters
    settable = set(parameters) - {"policy", "env", "seed", "device"}
    check_known(f"hyperparameter of {recipe.algo}:", recipe.hyperparameters, settable)
    for name, value in recipe.hyperparameters.items():
        if isinstance(value, str) and not isinstance(parameters[name].default, str | None):
            raise ValueError(f"the hyperparameter {name} cannot be the text {value!r}")


def _learn(task: Task, recipe: Recipe, seed: int, bar: tqdm) -> Agent:
    options, cost, aided = recipe.env_options, task.problem.cost, not recipe.plain
    # The full hinge dwarfs every other signal; a few times the fair price teaches the same lesson.
    training_task = (
        task.with_cost(np.minimum(_TRAINING_COST * reference_prices(task), cost)) if aided else task
    )
    resample = aided and task.temporal and task.periods("train") == 1
    native = (_StaggeredEnv if aided else RankingVecEnv)(
        training_task, recipe.num_envs, max_price=cost, resample=resample, **options
    )
    env = VecNormalize(native, norm_obs=aided, norm_reward=aided, gamma=1.0, epsilon=1e-30)

    settings = copy.deepcopy(recipe.model_settings)
    if not callable(rate := settings["learning_rate"]):
        settings["learning_rate"] = LinearSchedule(rate, rate / 20, 1.0)
    if recipe.algo in ("sac", "td3"):
        settings.setdefault("buffer_size", min(recipe.total_steps + recipe.num_envs, 1_000_000))
    if recipe.algo == "td3":
        size = native.vector.dynamics.action_shapes[options["action"]]
        settings.setdefault("action_noise", NormalActionNoise(np.zeros(size), np.full(size, 0.15)))
    # Sub-env i is seeded seed + i, so neighbouring seeds would share most of their episodes.
    own_seed = int(np.random.SeedSequence(seed).generate_state(1)[0] >> 1)
    model = getattr(sb3, recipe.algo.upper())(
        "MlpPolicy", env, seed=own_seed, device="cpu", **settings
    )

    if "policy_kwargs" in recipe.hyperparameters:  # Find out now if it could not be loaded again.
        model.save(saved := io.BytesIO())
        read_model(saved, recipe.algo)

    aids = [f"{name}={value}" for name, value in options.items() if name != "action"]
    aids += ["resample"] * resample + ["training cost", "staggered", "normalised"] * aided
    params: dict[str, Any] = {"algo": recipe.algo, "seed": seed, "options": options, "aids": aids}
    params["has_unavailable"] = task.problem.has_unavailable
    agent = Agent(Stored(kind_of(Agent), task.problem, params, {}, {}))
    agent.model = model
    dev = RankingConstraintEnv(task=task, split="dev")
    keeper = KeepBest(agent, env, native, dev, recipe.total_steps, bar)
    model.learn(recipe.total_steps, callback=keeper)
    return agent


class _StaggeredEnv(RankingVecEnv):
    """Begins its first episodes at evenly spread steps, on pace.

    In lockstep, each batch would hold one phase of the episode, and most would hold no hinge.
    """

    def reset(self) -> np.ndarray:
        super().reset()
        dynamics, task = self.vector.dynamics, self.vector.task
        world, lengths = dynamics.world, dynamics.world.ends[:, 0]
        world.steps[:] = np.arange(self.num_envs) * lengths // self.num_envs
        if task.problem.shares is not None:
            for env, (rows, steps) in enumerate(zip(world.rows, world.steps, strict=True)):
                world.supplied[env] = world.supply[rows[:steps]].sum()
        world.gathered[:, 0] = (world.steps / lengths)[:, None] * world.amounts
        world.gathered[:, 0] += np.outer(world.supplied, world.rules.shares)
        observe(world)
        return dynamics.observations()


@contextmanager
def _one_thread() -> Iterator[None]:
    """These networks are too small to gain from threads, and one thread repeats exactly."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def _as_json(keywords: dict[str, Any] | None) -> dict[str, Any] | None:
    """The task's keywords where they can be stored; None if they hold arrays or tables."""
    try:
        return json.loads(json.dumps(keywords))
    except TypeError:
        return None
