"""Training an agent on the train split, and keeping its best checkpoint on dev."""

import copy
import inspect
import io
import json
import os
import pickle
import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import stable_baselines3 as sb3
import torch
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.noise import NormalActionNoise
from stable_baselines3.common.utils import LinearSchedule
from tqdm import tqdm

from rankgym import __version__
from rankgym._core.checks import check_count, check_known
from rankgym._core.files import ADVICE, Outputs, sole_use, write_bytes
from rankgym.agents.agent import AGENT_FILES, Agent, FlatAgent, Trained, holds_agent
from rankgym.agents.models import model_file
from rankgym.agents.vec_env import SharedVecEnv
from rankgym.controllers.files import Stored, names_of
from rankgym.envs.sb3 import RankingVecEnv
from rankgym.envs.single import RankingConstraintEnv
from rankgym.envs.vector import unwrap
from rankgym.evaluation.scoring import dev_scores
from rankgym.recipes import Recipe
from rankgym.tasks.build import build_task
from rankgym.tasks.settings import anchor_paths, expand
from rankgym.tasks.task import Task

PROGRESS = "unfinished.pt"
_CHECKPOINTS = 12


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
) -> Trained:
    """Train an agent on the train split, and return its best checkpoint on dev.

    Args:
        task: A task's name or file, or an env.
        algo: "ppo", "a2c", "sac" or "td3".
        seed: For the network and the episodes.
        out: A folder to save it in. After a kill, the same call carries on from there.
        force: Replace an agent in that folder, or any other file. It still carries on.
        steps: Env steps in all. By default fewer where each holds many constraints.
        action: "prices", the default; or "scores", for a network that gives the ranking itself.
        plain: Train on the raw env, with no learning aids.
        hyperparameters: For the SB3 class, in place of the recipe's.
        show_progress: Whether to show a bar.
        **keywords: `gym.make`'s keywords that define a task.
    """
    recipe = Recipe(algo, action, steps, plain, hyperparameters or {})
    check_count("seed", seed, least=0)
    _check_hyperparameters(recipe)
    with _claimed(Path(out), force) if out is not None else nullcontext(), one_thread():
        task, source = _task_and_source(task, keywords)
        file = None if out is None else Path(out, PROGRESS)
        identity = re.sub(" at 0x[0-9a-f]+", "", repr((task.digest, recipe, seed, __version__)))
        saved = read_progress(file, identity, force) if file else None
        # Sub-env i is seeded seed + i, so neighbouring seeds would share most of their episodes.
        own_seed = int(np.random.SeedSequence(seed).generate_state(1)[0] >> 1)
        agent, members = (_plain_agent if plain else _shared_agent)(task, recipe, own_seed)
        agent.params |= {"seed": seed, "task": _as_json(source)}
        total, dev = recipe.total_steps(members), RankingConstraintEnv(task=task, split="dev")
        with tqdm(
            total=total, desc=algo, unit="step", unit_scale=True, disable=not show_progress
        ) as bar:
            keeper = KeepBest(agent, dev, total, members, bar)
            if file:
                keeper.save_to(file, identity, saved)
            left = max(total * members - agent.model.num_timesteps, 1)
            agent.model.learn(left, keeper, reset_num_timesteps=False)
        if task.problem.season and isinstance(agent, Agent):
            agent = agent.refitted(dev)  # How hard to try now depends on what it has learned.
        if file:
            agent.save(file.parent)
            file.unlink()
    return agent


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
    parameters = inspect.signature(getattr(sb3, recipe.algo.upper())).parameters
    settable = set(parameters) - {"policy", "env", "seed", "device"}
    check_known(f"hyperparameter of {recipe.algo}:", recipe.hyperparameters, settable)
    for name, value in recipe.hyperparameters.items():
        if isinstance(value, str) and not isinstance(parameters[name].default, str | None):
            raise ValueError(f"the hyperparameter {name} cannot be the text {value!r}")


def _shared_agent(task: Task, recipe: Recipe, seed: int) -> tuple[Trained, int]:
    envs = SharedVecEnv(task, recipe.action_form, recipe.num_envs, seed)
    return envs.as_agent(new_model(envs, recipe, seed)), envs.members


def _plain_agent(task: Task, recipe: Recipe, seed: int) -> tuple[Trained, int]:
    problem, options = task.problem, {"action": recipe.action_form}
    params: dict[str, Any] = {"algo": recipe.algo, "options": options, "aids": []}
    params |= {"has_unavailable": problem.has_unavailable}
    unscaled = {"mean": 0.0, "spread": 1.0, "clip": np.inf}
    learned = unscaled | {"centre": problem.cost / 2, "ceiling": problem.cost}
    agent = FlatAgent(Stored(names_of(FlatAgent), problem, params, learned, {}))
    agent.model = new_model(RankingVecEnv(task, recipe.num_envs, **options), recipe, seed)
    return agent, 1


def new_model(envs: Any, recipe: Recipe, seed: int) -> Any:
    """An untrained SB3 model with the `recipe`'s settings."""
    settings = copy.deepcopy(recipe.model_settings)
    if not callable(rate := settings["learning_rate"]):
        settings["learning_rate"] = LinearSchedule(rate, rate / 30, 1.0)
    if not recipe.plain:
        settings["policy_kwargs"] = {"activation_fn": torch.nn.ReLU} | settings["policy_kwargs"]
    if recipe.algo == "td3":
        shape = envs.action_space.shape
        settings.setdefault("action_noise", NormalActionNoise(np.zeros(shape), np.full(shape, 0.1)))
    model = getattr(sb3, recipe.algo.upper())(
        "MlpPolicy", envs, seed=seed, device="cpu", **settings
    )
    if "policy_kwargs" in recipe.hyperparameters:  # Find out now if it could not be loaded again.
        model_file(model, recipe.algo)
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


class KeepBest(BaseCallback):
    """Stops at the budget of env `steps`, each of which is `members` of SB3's."""

    def __init__(
        self, agent: Trained, dev: RankingConstraintEnv, steps: int, members: int, bar: tqdm
    ) -> None:
        super().__init__()
        self.agent, self.dev, self.steps, self.members, self.bar = agent, dev, steps, members, bar
        self.curve: list[dict[str, float]] = []
        self.best: dict[str, Any] = {}
        self.file: Path | None = None
        self.identity = ""

    def save_to(self, file: Path, identity: str, saved: dict[str, Any] | None) -> None:
        """Write each checkpoint to `file`, carrying on from what was `saved` there."""
        self.file, self.identity = file, identity
        if saved:
            model, self.curve, self.best = self.agent.model, saved["curve"], saved["best"]
            model.set_parameters(saved["parameters"])
            model.num_timesteps = saved["samples"]
            self.bar.update(model.num_timesteps // self.members)

    def _on_step(self) -> bool:
        done, stride = self.num_timesteps // self.members, self.model.n_envs // self.members
        self.bar.update(stride)
        last = done + stride > self.steps
        if last or done >= len(self.curve) * self.steps / _CHECKPOINTS:
            self._checkpoint(done)
        return not last

    def _checkpoint(self, done: int) -> None:
        scores = dev_scores(self.agent, self.dev)
        if all(scores["objective"] > point["objective"] for point in self.curve):
            self.best = {"weights": copy.deepcopy(self.model.policy.state_dict()), "steps": done}
            self.bar.set_postfix_str(f"best dev regret {scores['regret']:.3g}")
        self.curve.append({"steps": done, **{name: float(each) for name, each in scores.items()}})
        if self.file:
            state: dict[str, Any] = {
                "identity": self.identity,
                "curve": self.curve,
                "best": self.best,
            }
            state |= {"parameters": self.model.get_parameters(), "samples": self.num_timesteps}
            torch.save(state, content := io.BytesIO())  # On a file it hides a full disk's error.
            write_bytes(self.file, content.getvalue())

    def _on_training_end(self) -> None:
        self.model.policy.load_state_dict(self.best["weights"])
        done = self.num_timesteps // self.members
        self.agent.params |= {"steps": done, "best_at": self.best["steps"]}
        self.agent.curve = pd.DataFrame(self.curve)


def read_progress(file: Path, identity: str, force: bool) -> dict[str, Any] | None:
    """What an unfinished run of this very training left in `file`. `force` ignores any other's."""
    if not file.exists():
        return None
    try:
        saved = torch.load(file, "cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError):
        saved = None
    if not isinstance(saved, dict) or saved.get("identity") != identity:
        if force:
            return None
        raise FileExistsError(
            f"{file} is from another training, with other data, settings or seed; run that one "
            "again to finish it, choose another folder, or pass --force to replace it"
        )
    return saved
