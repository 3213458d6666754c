"""Trained models as policies, and their folders on disk."""

import io
import os
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import torch

from rankgym._core.checks import check_array, check_choice
from rankgym._core.files import write_bytes
from rankgym._core.jit import kernel_input, record
from rankgym.agents.models import model_file, read_model
from rankgym.agents.policy import network_of
from rankgym.controllers.adapters import ADAPTER_SETTINGS
from rankgym.controllers.base import Controller, Params
from rankgym.controllers.decisions import Decision, Prices
from rankgym.controllers.files import (
    NAMES,
    Stored,
    names_of,
    read_controller,
    write_controller,
)
from rankgym.controllers.finish import is_steered
from rankgym.controllers.model_free import ModelFree
from rankgym.controllers.network import ACTIVATIONS, Layers, NetworkController, Normalisation
from rankgym.envs.aids import PriceScale, decode_prices, with_pace
from rankgym.envs.correction import OPTIMISM, PRIOR
from rankgym.envs.options import EnvOptions
from rankgym.problem import Problem
from rankgym.situation import Situation
from rankgym.solvers.sorting import sort_rows

SETTINGS, MODEL, CURVE = AGENT_FILES = "agent.npz", "model.zip", "curve.csv"


class Trained(Controller):
    """A controller whose `params` also record how it was trained."""

    model: Any = None  # SB3's, if that trained it
    evolved: ClassVar[str] = ""  # the entry of `learned` that evolution strategies move
    curve = pd.DataFrame(columns=["steps", "objective", "regret"])  # on dev, at each checkpoint

    @property
    def trained_on(self) -> dict[str, Any] | None:
        """The keywords of its task, unless that was made from arrays."""
        return self.params["task"]

    def save(self, path: str | os.PathLike[str], force: bool = False) -> None:
        """Write the agent into the folder `path`, for `rankgym.load_agent`. It needs no `force`."""
        folder = Path(path)
        if (content := self._model_file()) is not None:
            write_bytes(folder / MODEL, content)
        write_bytes(folder / CURVE, self.curve.to_csv(index=False).encode())
        write_controller(folder / SETTINGS, Controller.stored(self))
        if content is None:
            (folder / MODEL).unlink(missing_ok=True)  # That of the agent that this one replaces.

    def weights(self) -> dict[str, Any]:
        """All that training changes, as tensors."""
        model = self.model.policy.state_dict() if self.model else {}
        return {"model": model, "evolved": torch.tensor(self.learned[self.evolved])}

    def set_weights(self, weights: dict[str, Any]) -> None:
        """Take up what `weights` gave."""
        if self.model:
            self.model.policy.load_state_dict(weights["model"])
        self.learned = self.learned | {self.evolved: weights["evolved"].numpy()}

    def _model_file(self) -> bytes | None:
        return model_file(self.model, self.params["algo"])


def holds_agent(folder: Path) -> bool:
    return (folder / SETTINGS).is_file()


class Agent(Trained, NetworkController):
    """Answers each constraint's features, or each item's, with its model's mean action.

    `rankgym.train` and `rankgym.load_agent` give one. It plays other targets, costs and groups
    than it was trained on, after learning their features' curves from that task's train split.
    Its setting `action` says what the model answers: "prices" for constraints, "scores" for items.
    """

    evolved = "finish"

    def defaults_for(self, env: Any, given: Params) -> Params:
        """It gets no help that an env does not offer: only the correction, as that has it."""
        correction = {"correction": True, "prior": PRIOR, "optimism": OPTIMISM}
        return self.defaults | (correction if env.problem.clicks else {})

    def refitted(self, env: Any) -> Self:
        """Its record also lists the aids that it gets on this `env`'s task."""
        agent = super().refitted(env)
        if "aids" in agent.params:
            agent.params["aids"] = list(dict.fromkeys(agent.params["aids"] + aids_on(env.problem)))
        return agent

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

    def save(self, path: str | os.PathLike[str], force: bool = False) -> None:
        """Write the agent into the folder `path`, for `rankgym.load_agent`. It needs no `force`."""
        Trained.save(self.changed(learned=self._with_normalisation()), path)

    def stored(self) -> Stored:
        """For a live ranker's file: the network as plain arrays, which need no torch."""
        kept = {k: v for k, v in self.params.items() if k in (*self.defaults, *ADAPTER_SETTINGS)}
        learned = self._with_normalisation() | {"layers": layers_of(self.model)}
        return Stored(names_of(NetworkController), self.problem, kept, learned, {})

    def _with_normalisation(self) -> dict[str, Any]:
        return self.learned | {"normalisation": self.normalisation()}


def aids_on(problem: Problem) -> list[str]:
    """The learning aids that the recipe's agent acts with on this `problem`, but not on all."""
    return ["correction=True"] * problem.clicks + ["observation=tokens"] * is_steered(problem)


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


class ModelFreeAgent(Trained, ModelFree):
    """The model-free network, as `rankgym.train` gives it with `algo="es"` or `plain=True`."""

    evolved = "weights"
    loaded_model_file: bytes | None = None  # kept unread, to be saved again

    def changed(self, **attributes: Any) -> Self:
        """A copy with other `attributes`, and with the weights that its model has by now."""
        if self.model:
            self.learned = {"weights": network_of(self.model).weights.detach().cpu().numpy().copy()}
        return super().changed(**attributes)

    def stored(self) -> Stored:
        """For a live ranker's file, which needs no torch."""
        return Stored(names_of(ModelFree), self.problem, {}, self.learned, {})

    def _model_file(self) -> bytes | None:
        """For SB3's own `load`. `load_agent` needs only the weights in `learned`."""
        if self.model:
            self.model.save(file := io.BytesIO())
        return file.getvalue() if self.model else self.loaded_model_file


class FlatAgent(Trained):
    """An agent of format 1, or a plain one of format 2, whose model reads the flat observation.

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


NAMES.update({Agent: "agent", ModelFreeAgent: "model-free-agent", FlatAgent: "plain-agent"})


def load_agent(path: str | os.PathLike[str]) -> Trained:
    """The agent that `rankgym train` saved. Nothing in its files is run or unpickled.

    Args:
        path: Its folder.
    """
    folder = Path(path)
    if not holds_agent(folder):
        raise FileNotFoundError(f"{path} holds no agent: there is no {SETTINGS} in it")
    stored = read_controller(folder / SETTINGS)
    classes = {names_of(cls): cls for cls in (Agent, ModelFreeAgent, FlatAgent)}
    try:
        agent, algo = classes[stored.names](stored), stored.params["algo"]
    except (ValueError, LookupError, TypeError) as error:
        raise ValueError(f"{folder / SETTINGS} is damaged: {error}") from error
    if not isinstance(agent, ModelFreeAgent):
        agent.model = read_model(folder / MODEL, algo)
    elif algo != "es" and (folder / MODEL).exists():
        agent.loaded_model_file = (folder / MODEL).read_bytes()
    agent.curve = pd.read_csv(folder / CURVE)
    return agent
