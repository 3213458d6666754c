"""The two stages that a training run may have: Stable-Baselines3, and then evolution strategies."""

from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.callbacks import BaseCallback, CallbackList, ConvertCallback
from stable_baselines3.common.logger import Logger

from rankgym.agents.checkpoints import Checkpoints
from rankgym.agents.evolution import Evolution, Population, Strategy
from rankgym.controllers.decisions import RANKINGS
from rankgym.controllers.finish import acting_late, finish_shapes, is_steered
from rankgym.controllers.network import NetworkController
from rankgym.controllers.ranking_network import SIZE, by_part, item_scores
from rankgym.controllers.rollout import predicting
from rankgym.controllers.tuning import one_by_one, successive_halving
from rankgym.envs.options import EnvOptions
from rankgym.envs.tokens import Tokenizer
from rankgym.envs.vector import RankingConstraintVectorEnv
from rankgym.problem import Problem
from rankgym.tasks.task import Task

_CARRIED = ("weights", "first_weights", "generation", "first_moment", "second_moment")
_USUAL_SIZE = 600  # requests x constraints


def as_callback(given: Any) -> BaseCallback:
    """From what SB3's `learn` takes: None, a callback, a list of them, or a function."""
    if given is None or isinstance(given, list):
        return CallbackList(given or [])
    if not isinstance(given, BaseCallback) and not callable(given):
        raise ValueError(f"callback must be an SB3 callback, a list or a function, not {given!r}")
    return given if isinstance(given, BaseCallback) else ConvertCallback(given)


class _UntilSteps(BaseCallback):
    """Takes the checkpoints, and stops at a budget of env `steps`: each is `members` of SB3's."""

    def __init__(self, checkpoints: Checkpoints, steps: int, members: int) -> None:
        super().__init__()
        self.checkpoints, self.steps, self.members = checkpoints, steps, members
        self.is_spent = False

    def _on_step(self) -> bool:
        stride = self.model.n_envs // self.members
        is_due = self.checkpoints.advance(stride)
        self.is_spent = self.checkpoints.done + stride > self.steps
        if is_due or self.is_spent:
            stage = {"parameters": self.model.get_parameters(), "is_spent": self.is_spent}
            self.checkpoints.take(stage)
        return not self.is_spent


def learn(checkpoints: Checkpoints, steps: int, members: int, callback: BaseCallback) -> bool:
    """Let the agent's model learn up to so many env `steps`. False if the `callback` stopped it."""
    model, stage = checkpoints.agent.model, checkpoints.state["stage"]
    if "parameters" in stage:
        model.set_parameters(stage["parameters"])
        model.num_timesteps = checkpoints.done * members
    if stage.get("is_spent") or "generation" in stage:
        return True
    until = _UntilSteps(checkpoints, steps, members)
    left = max(steps * members - model.num_timesteps, 1)
    model.learn(left, [until, callback], reset_num_timesteps=False)
    return until.is_spent


def evolve(
    checkpoints: Checkpoints,
    evolution: Evolution,
    population: Population,
    envs: RankingConstraintVectorEnv,
    steps: range,
    callback: BaseCallback,
) -> None:
    """Evolve the agent over these env `steps` of its run. `callback` hears of each generation."""
    agent, stage, task = checkpoints.agent, checkpoints.state["stage"], envs.task
    if "generation" in stage:
        agent.set_weights(stage["agent"])
        vars(evolution).update({name: stage[name].numpy()[()] for name in _CARRIED})
    most = envs.num_envs * task.longest_period("train") * (task.problem.season or 1)
    if steps.start == 0 and 1 < len(steps) < most:
        raise ValueError(
            f"a generation takes {most:,} steps on this task, but steps is {len(steps):,}; "
            "give more, or steps=1 for the untrained network"
        )
    host: Any = SimpleNamespace(num_timesteps=checkpoints.done, logger=Logger(None, []))
    host.get_env, host.save = lambda: envs, lambda path: agent.save(Path(path).with_suffix(""))
    callback.init_callback(host)
    callback.on_training_start({"agent": agent}, {})
    goes_on = checkpoints.done + most <= steps.stop
    while goes_on:
        done = (checkpoints.done - steps.start) / len(steps)
        is_due = checkpoints.advance(evolution.improve(population, envs, done))
        agent.learned = agent.learned | {agent.evolved: evolution.weights[None].astype(np.float32)}
        host.num_timesteps = checkpoints.done
        goes_on = callback.on_step() and checkpoints.done + most <= steps.stop
        if is_due or not goes_on:
            stage = {name: torch.tensor(np.array(vars(evolution)[name])) for name in _CARRIED}
            checkpoints.take(stage | {"agent": agent.weights()})
    callback.on_training_end()


def model_free_population(envs: RankingConstraintVectorEnv) -> Population:
    """Networks that score the items of the `envs`' dict observations."""
    space: Any = envs.single_observation_space
    tokenizer = Tokenizer.for_observations(space.spaces, envs.problem.season)

    def population(flat: np.ndarray) -> Callable[[Any], np.ndarray]:
        weights, memory = by_part(flat), np.zeros((len(flat), tokenizer.memory_size))
        pacing = weights.pacing.astype(float)
        return lambda seen: item_scores(
            weights, tokenizer.look(tokenizer.read(seen), memory, pacing)
        )

    return population


def model_free_scales() -> np.ndarray:
    """Few weights say how long a page is, and they have far to go."""
    scales = np.full((1, SIZE), 0.7)
    by_part(scales).pacing[:], by_part(scales).page[:] = 1.0, 1.5
    return scales[0]


def finishing_strategy(problem: Problem) -> Strategy:
    """Prices alone start near their best, and what is left to learn is a rare, costly miss.

    So that must count nearly in full, and weights that make no difference on train must not wander.
    Steering has far to go, through luck that is best clipped.
    """
    return Strategy() if is_steered(problem) else Strategy(clip=60.0, decay=0.02)


def finishing_population(controller: NetworkController, task: Task) -> Population:
    """The `controller` with other finishing weights, which gives rankings on the `task`."""

    def population(flat: np.ndarray) -> Callable[[Any], np.ndarray]:
        learned = controller.learned | {"finish": flat}
        together = controller.changed(problem=task.problem, learned=learned, form=RANKINGS)
        return predicting(together, True, len(flat))

    return population


def better_fading(controller: NetworkController, task: Task) -> np.ndarray:
    """Its finish as it is, or `acting_late`: whichever does better on the `task`'s dev split."""
    finishes = [finish := controller.learned["finish"], acting_late(finish, controller.pacer)]
    both = [controller.changed(learned=controller.learned | {"finish": each}) for each in finishes]
    return finishes[successive_halving(both, task, EnvOptions(action="ranking"), one_by_one, 0)]


def finishing_scales(controller: NetworkController) -> np.ndarray:
    """A price's error costs more on a larger problem. Weights that it has no use for stay."""
    problem, scales = controller.problem, np.ones(controller.learned["finish"].shape)
    scales *= min((_USUAL_SIZE / (problem.horizon * problem.n_constraints)) ** 0.28, 1)
    parts = by_part(scales, finish_shapes(controller.pacer.n_features))
    parts.fading[:], parts.steering[:] = 2.0, is_steered(problem)
    return scales[0]
