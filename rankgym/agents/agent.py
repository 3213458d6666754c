"""Trained models as policies, and their folders on disk."""

import os
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from rankgym._core.checks import check_array, check_choice
from rankgym._core.files import write_bytes
from rankgym._core.jit import kernel_input, record
from rankgym.agents.models import model_file, read_model
from rankgym.controllers.adapters import ADAPTER_SETTINGS
from rankgym.controllers.base import Controller
from rankgym.controllers.decisions import Decision, Prices
from rankgym.controllers.files import (
    NAMES,
    Stored,
    names_of,
    read_controller,
    write_controller,
)
from rankgym.controllers.network import ACTIVATIONS, Layers, NetworkController, Normalisation
from rankgym.envs.aids import PriceScale, decode_prices, with_pace
from rankgym.envs.options import EnvOptions
from rankgym.problem import Problem
from rankgym.situation import Situation
from rankgym.solvers.sorting import sort_rows

SETTINGS, MODEL, CURVE = AGENT_FILES = "agent.npz", "model.zip", "curve.csv"


class Trained(Controller):
    """A controller with an SB3 `model`, whose `params` also record how that was trained."""

    model: Any = None
    curve = pd.DataFrame(columns=["steps", "objective", "regret"])  # on dev, at each checkpoint

    @property
    def trained_on(self) -> dict[str, Any] | None:
        """The keywords of its task, unless that was made from arrays."""
        return self.params["task"]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the agent into the folder `path`, for `rankgym.load_agent`."""
        folder = Path(path)
        write_bytes(folder / MODEL, model_file(self.model, self.params["algo"]))
        write_bytes(folder / CURVE, self.curve.to_csv(index=False).encode())
        write_controller(folder / SETTINGS, Controller.stored(self))


def holds_agent(folder: Path) -> bool:
    return (folder / SETTINGS).is_file()


class Agent(Trained, NetworkController):
    """Answers each constraint's features, or each item's, with its model's mean action.

    `rankgym.train` and `rankgym.load_agent` give one. It plays other targets, costs and groups
    than it was trained on, after learning their features' curves from that task's train split.
    Its setting `action` says what the model answers: "prices" for constraints, "scores" for items.
    """

    def answer(self, features: np.ndarray) -> np.ndarray:
        if self.model is None:
            return np.zeros(len(features))
        return self.model.predict(self.normalised(features), deterministic=True)[0]

    def normalisation(self) -> Normalisation | None:
        """That of the model's `VecNormalize`, which changes for as long as the model learns."""
        scaler = self.model and self.model.get_vec_normalize_env()
        if not (scaler and scaler.norm_obs):
            return super().normalisation()
        return scaler.obs_rms.mean, np.sqrt(scaler.obs_rms.var + scaler.epsilon), scaler.clip_obs

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the agent into the folder `path`, for `rankgym.load_agent`."""
        Trained.save(self.changed(learned=self._with_normalisation()), path)

    def stored(self) -> Stored:
        """For a live ranker's file: the network as plain arrays, which need no torch."""
        kept = {k: v for k, v in self.params.items() if k in (*self.defaults, *ADAPTER_SETTINGS)}
        learned = self._with_normalisation() | {"layers": layers_of(self.model)}
        return Stored(names_of(NetworkController), self.problem, kept, learned, {})

    def _with_normalisation(self) -> dict[str, Any]:
        return self.learned | {"normalisation": self.normalisation()}


def layers_of(model: Any) -> Layers:
    """The network that gives the mean action of a PPO, A2C, SAC or TD3 model's `MlpPolicy`."""
    policy = model.policy
    if list(getattr(policy, "actor", policy).features_extractor.parameters()):
        raise ValueError("a network with a features extractor cannot be saved as plain arrays")
    if hasattr(policy, "mlp_extractor"):
        modules = [*policy.mlp_extractor.policy_net, policy.action_net]
        modules += [torch.nn.Tanh()] * policy.squash_output
    elif hasattr(policy.actor, "latent_pi"):
        modules = [*policy.actor.latent_pi, policy.actor.mu, torch.nn.Tanh()]
    else:
        modules = list(policy.actor.mu)
    layers: Layers = []
    for module in modules:
        if isinstance(module, torch.nn.Linear):
            weights, biases = (
                each.detach().cpu().numpy() for each in (module.weight.T, module.bias)
            )
            layers.append((weights.copy(), biases.copy(), "Identity"))
        else:
            check_choice("the network's activation", type(module).__name__, ACTIVATIONS)
            layers[-1] = *layers[-1][:2], type(module).__name__
    return layers


class FlatAgent(Trained):
    """Makes the observation that its model was trained on, and turns its answer into a ranking.

    `learned` holds that observation's normalisation, and the scale of the actions.
    """

    remembers = False

    def act(self, situation: Situation, memory: np.ndarray, deterministic: bool) -> Decision:
        """What its model answers to the `situation`; a draw from it unless `deterministic`."""
        situation = self.checked(situation, memory)
        learned, options = self.learned, EnvOptions(**self.params["options"])
        features = self._shown.flat.encode(situation)
        if options.pacing:
            exposure = situation.exposure
            features = with_pace(features, self._shown, options.pacing, situation, exposure)
        features = np.clip(
            (features - learned["mean"]) / learned["spread"], -learned["clip"], learned["clip"]
        )
        actions = kernel_input(self.model.predict(features, deterministic=deterministic)[0])
        if options.action == "prices":
            prices = np.empty(actions.shape)
            decode_prices(self._price_scale, actions, prices)
            return Prices(prices)
        if actions.shape != situation.relevance.shape:
            raise ValueError(f"this agent ranks {actions.shape[1]} candidates, and no more")
        if options.residual:
            actions = situation.relevance + learned["reach"] * actions
        return sort_rows(actions)

    @cached_property
    def _shown(self) -> Problem:
        """The problem as the model's observations had it."""
        return self.problem.with_flags(self.params["has_unavailable"])

    @cached_property
    def _price_scale(self) -> PriceScale:
        logarithmic = self.params["options"].get("price_scale") == "log"
        return record(PriceScale(self.learned["centre"], self.learned["ceiling"], logarithmic))

    def check_learned(self) -> None:
        for name in ("centre", "ceiling"):
            self.learned[name] = check_array(name, self.learned[name], self.problem.targets.shape)


NAMES.update({Agent: "agent", FlatAgent: "plain-agent"})


def load_agent(path: str | os.PathLike[str]) -> Trained:
    """The agent that `rankgym train` saved. Nothing in its files is run or unpickled.

    Args:
        path: Its folder.
    """
    folder = Path(path)
    if not holds_agent(folder):
        raise FileNotFoundError(f"{path} holds no agent: there is no {SETTINGS} in it")
    stored = read_controller(folder / SETTINGS)
    shared = stored.names == names_of(Agent)
    try:
        agent, algo = (Agent if shared else FlatAgent)(stored), stored.params["algo"]
    except (ValueError, LookupError, TypeError) as error:
        raise ValueError(f"{folder / SETTINGS} is damaged: {error}") from error
    agent.model, agent.curve = read_model(folder / MODEL, algo), pd.read_csv(folder / CURVE)
    return agent
