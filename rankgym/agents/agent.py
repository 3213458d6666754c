"""A trained model as a policy for any task."""

import os
from typing import Any

import numpy as np
import torch

from rankgym.agents.folder import Trained
from rankgym.checks import check_choice
from rankgym.controllers.network import ACTIVATIONS, Layers, NetworkController, Normalisation
from rankgym.policies.adapters import ADAPTER_SETTINGS
from rankgym.policies.files import Stored, kind_of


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
        return Stored(kind_of(NetworkController), self.problem, kept, learned, {})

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
