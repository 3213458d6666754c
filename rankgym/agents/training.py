"""Training an agent on the train split, and keeping its best checkpoint on dev."""

import copy
import inspect
import json
import os
import re
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import stable_baselines3 as sb3
import torch
from stable_baselines3.common.noise import NormalActionNoise
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import VecNormalize
from tqdm import tqdm

from rankgym import __version__
from rankgym._core.checks import check_count, check_known, check_number
from rankgym._core.files import ADVICE, Outputs, sole_use
from rankgym.agents.agent import AGENT_FILES, Agent, ModelFreeAgent, Trained, holds_agent
from rankgym.agents.checkpoints import PROGRESS, Checkpoints, read_progress
from rankgym.agents.evolution import Evolution, Strategy
from rankgym.agents.models import model_file
from rankgym.agents.policy import PLAIN_POLICIES, RankingNetwork
from rankgym.agents.stages import (
    as_callback,
    better_fading,
    evolve,
    finishing_population,
    finishing_scales,
    finishing_strategy,
    learn,
    model_free_population,
    model_free_scales,
)
from rankgym.agents.vec_env import SharedVecEnv
from rankgym.controllers.finish import LONGEST_IN_TRAINING
from rankgym.controllers.network import NetworkController
from rankgym.envs.drift import needs_drift
from rankgym.envs.sb3 import RankingVecEnv
from rankgym.envs.single import RankingConstraintEnv
from rankgym.envs.vector import RankingConstraintVectorEnv, unwrap
from rankgym.recipes import Recipe
from rankgym.tasks.build import build_task
from rankgym.tasks.settings import anchor_paths, expand
from rankgym.tasks.task import Task

_FEWEST_EPISODES = 160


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
    callback: Any = None,
    device: str = "cpu",
    **keywords: Any,
) -> Trained:
    """Train an agent on the train split, and return its best checkpoint on dev.

    Args:
        task: A task's name or file, or an env.
        algo: "ppo", "a2c", "sac" or "td3"; or "es" for evolution strategies, which are model-free.
        seed: For the network and the episodes.
        out: A folder to save it in, with its TensorBoard log. After a kill, the same call carries
            on from there.
        force: Replace an agent in that folder, or any other file. It still carries on.
        steps: Env steps in all. By default at most 4 million, and fewer on a large task.
        action: "prices", the default; or "scores", for a network that gives the ranking itself.
        plain: Train the model-free network, on the env's own observations and reward.
        hyperparameters: For the SB3 class, in place of the recipe's. For "es": `noise`,
            `learning_rate`, `clip`, `decay` and `pairs`.
        show_progress: Whether to show a bar.
        callback: As for SB3's `learn`. Under "es" it is called after each generation. If it stops
            the training, the best checkpoint so far is kept.
        device: For SB3's model. Evolution strategies run on the CPU.
        **keywords: `gym.make`'s keywords that define a task.
    """
    recipe = Recipe(algo, action, steps, plain, hyperparameters or {})
    check_count("seed", seed, least=0)
    _check_hyperparameters(recipe)
    callback = as_callback(callback)
    _check_device(device)
    with _claimed(Path(out), force) if out is not None else nullcontext(), one_thread():
        task, source = _task_and_source(task, keywords)
        identity = re.sub(" at 0x[0-9a-f]+", "", repr((task.digest, recipe, seed, __version__)))
        saved = None if out is None else read_progress(Path(out, PROGRESS), identity, force)
        # Sub-env i is seeded seed + i, so neighbouring seeds would share most of their episodes.
        own_seed = int(np.random.SeedSequence(seed).generate_state(1)[0] >> 1)
        make = _model_free_agent if recipe.is_model_free else _shared_agent
        agent, members = make(task, recipe, own_seed, device)
        agent.params |= {"seed": seed, "task": _as_json(source)}
        first, second = _budget(task, recipe, members)
        dev, shown = RankingConstraintEnv(task=task, split="dev"), {"disable": not show_progress}
        bar = tqdm(total=first + second, desc=algo, unit="step", unit_scale=True, **shown)
        with bar, closing(Checkpoints(agent, dev, first + second, bar)) as checkpoints:
            if out is not None:
                checkpoints.save_to(Path(out), identity, saved)
            if not saved:
                checkpoints.take({})
            if (not first or learn(checkpoints, first, members, callback)) and second:
                listener = callback if algo == "es" else as_callback(None)
                _evolve(checkpoints, task, recipe, range(first, first + second), own_seed, listener)
            checkpoints.go_back_to_best()
        agent = agent.changed()
        if out is not None:
            agent.save(out)
            Path(out, PROGRESS).unlink()
    return agent


def _budget(task: Task, recipe: Recipe, members: int) -> tuple[int, int]:
    """The recipe's, but with no finish that would be too short for a few generations."""
    first, second = recipe.budget(task.problem, members)
    episode = task.problem.horizon * (task.problem.season or 1)
    too_short = recipe.steps and recipe.algo != "es" and second < _FEWEST_EPISODES * episode
    return (first + second, 0) if too_short else (first, second)


def _evolve(
    checkpoints: Checkpoints, task: Task, recipe: Recipe, steps: range, seed: int, callback: Any
) -> None:
    agent: Any = checkpoints.agent
    is_finish = recipe.algo != "es"
    strategy = finishing_strategy(task.problem) if is_finish else Strategy(**recipe.hyperparameters)
    count = 2 * strategy.pairs_for(len(steps), task.problem.horizon * (task.problem.season or 1))
    if not is_finish:
        envs = RankingConstraintVectorEnv(count, task=task, observation="dict")
        population, scales = model_free_population(envs), model_free_scales()
    else:
        envs = RankingConstraintVectorEnv(
            count, task=task, action="ranking", resample=True, drift=needs_drift(task)
        )
        if resumed := checkpoints.state["stage"].get("agent"):
            agent.set_weights(resumed)
        player = _without_torch(agent)
        if task.problem.horizon > LONGEST_IN_TRAINING:
            agent.learned = agent.learned | {"finish": better_fading(player, task)}
        population, scales = finishing_population(player, task), finishing_scales(agent)
    evolution = Evolution(agent.learned[agent.evolved][0], scales, strategy, seed)
    evolve(checkpoints, evolution, population, envs, steps, callback)


def _without_torch(agent: Agent) -> NetworkController:
    """The same policy, several times quicker, if its network is plain layers."""
    try:
        return NetworkController(agent.stored())
    except ValueError:
        return agent


def _check_device(device: str) -> None:
    try:
        torch.empty(1, device="cpu" if device == "auto" else device)
    except (RuntimeError, AssertionError, TypeError) as error:
        raise ValueError(f"the device {device!r} cannot be used: {error}") from error


@contextmanager
def _claimed(folder: Path, force: bool) -> Iterator[None]:
    with sole_use(folder):
        if not (folder / PROGRESS).exists():  # Else any files are those of a kill while saving.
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
    if recipe.algo == "es":
        check_known("hyperparameter of es:", recipe.hyperparameters, vars(Strategy()))
        for name, value in recipe.hyperparameters.items():
            (check_count if name == "pairs" else check_number)(name, value)
        return
    parameters = inspect.signature(getattr(sb3, recipe.algo.upper())).parameters
    settable = set(parameters) - {"policy", "env", "seed", "device"}
    check_known(f"hyperparameter of {recipe.algo}:", recipe.hyperparameters, settable)
    for name, value in recipe.hyperparameters.items():
        if isinstance(value, str) and not isinstance(parameters[name].default, str | None):
            raise ValueError(f"the hyperparameter {name} cannot be the text {value!r}")


def _shared_agent(task: Task, recipe: Recipe, seed: int, device: str) -> tuple[Trained, int]:
    envs = SharedVecEnv(task, recipe.action_form, recipe.num_envs, seed)
    return envs.as_agent(new_model(envs, recipe, seed, device)), envs.members


def _model_free_agent(task: Task, recipe: Recipe, seed: int, device: str) -> tuple[Trained, int]:
    agent = ModelFreeAgent(RankingConstraintEnv(task=task), seed)
    agent.params = {"algo": recipe.algo, "options": {"action": "scores"}, "aids": []}
    if recipe.algo != "es":
        envs = RankingVecEnv(task, recipe.num_envs, observation="tokens")
        agent.model = new_model(VecNormalize(envs, norm_obs=False), recipe, seed, device)
    return agent, 1


def new_model(envs: Any, recipe: Recipe, seed: int, device: str = "cpu") -> Any:
    """An untrained SB3 model with the `recipe`'s settings."""
    settings, policy = copy.deepcopy(recipe.model_settings), PLAIN_POLICIES[recipe.algo]
    if not callable(rate := settings["learning_rate"]):
        settings["learning_rate"] = LinearSchedule(rate, rate / 30, 1.0)
    own: Any = {"features_extractor_class": RankingNetwork}
    if not recipe.plain:
        policy, own = "MlpPolicy", {"activation_fn": torch.nn.ReLU}
    settings["policy_kwargs"] = own | settings.get("policy_kwargs", {})
    if recipe.algo == "td3":
        shape, size = envs.action_space.shape, 0.025 if recipe.plain else 0.1
        settings.setdefault(
            "action_noise", NormalActionNoise(np.zeros(shape), np.full(shape, size))
        )
    with warnings.catch_warnings():
        # The sub-envs are a multiple of the constraints, so a last minibatch may be short.
        warnings.filterwarnings("ignore", "You have specified a mini-batch size")
        algorithm = getattr(sb3, recipe.algo.upper())
        model = algorithm(policy, envs, seed=seed, device=device, **settings)
    if "policy_kwargs" in recipe.hyperparameters and not recipe.plain:
        model_file(model, recipe.algo)  # Find out now if it could not be loaded again.
    return model


@contextmanager
def one_thread() -> Iterator[None]:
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
