"""The model-free network as a policy of Stable-Baselines3."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.sac.policies import SACPolicy
from stable_baselines3.td3.policies import TD3Policy

from rankgym.controllers.ranking_network import PLACE_NUMBERS, by_part, first_weights, item_scores
from rankgym.envs.tokens import GROUP_FEATURES, ITEM_FEATURES, REQUEST_FEATURES, Tokenizer, Tokens

_SUMMARY = len(REQUEST_FEATURES) + 2 * len(GROUP_FEATURES) + len(ITEM_FEATURES) + 1
_LOG_NOISE = -3.0  # About half of the relevance's spread. More would hide the ranking's order.
_VALUE_SCALE = 10.0


class RankingNetwork(BaseFeaturesExtractor):
    """From tokens to a summary of them, for a critic, followed by each item's score.

    Args:
        observation_space: Dict observations, or tokens.
    """

    def __init__(self, observation_space: spaces.Dict) -> None:
        by_item = observation_space["items" if _is_tokens(observation_space) else "relevance"]
        super().__init__(observation_space, _SUMMARY + (by_item.shape or (0,))[0])
        rng = np.random.default_rng(int(torch.randint(2**31, ())))
        self.weights = torch.nn.Parameter(torch.as_tensor(first_weights(rng)[None]))
        self.register_buffer("place_numbers", torch.as_tensor(PLACE_NUMBERS), persistent=False)

    def forward(self, observations: Mapping[str, torch.Tensor]) -> torch.Tensor:
        """The summary and the scores of a batch of `observations`, which are tokens."""
        whole = {name: observations[name].long() for name in ("item_groups", "item_places")}
        tokens = Tokens(**{**observations, **whole})
        scores = item_scores(by_part(self.weights), tokens, _gather, self.place_numbers)
        groups = tokens.groups * tokens.group_mask[..., None]
        items = (tokens.items * (tokens.item_places[:, 1, :, None] < 8)).sum(1) / 8
        parts = (
            tokens.request,
            groups.mean(1),
            groups.amax(1),
            items,
            tokens.group_mask.mean(1, True),
        )
        return torch.cat([*parts, scores], 1)


def _gather(table: torch.Tensor, index: torch.Tensor) -> torch.Tensor:
    return table.expand(len(index), -1).gather(1, index)


def _is_tokens(space: Any) -> bool:
    return isinstance(space, spaces.Dict) and set(space) == set(Tokens._fields)


class _Scores(torch.nn.Module):
    """In the place of an actor's last layer."""

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return features[:, _SUMMARY:]


class _Latents(torch.nn.Module):
    """The actor gets the network's output as it is, and the critic a small net on the summary."""

    def __init__(self, features_dim: int, width: int = 64) -> None:
        super().__init__()
        self.latent_dim_pi, self.latent_dim_vf = features_dim, width
        layers = torch.nn.Linear(_SUMMARY, width), torch.nn.Linear(width, width)
        self.critic = torch.nn.Sequential(layers[0], torch.nn.Tanh(), layers[1], torch.nn.Tanh())

    def forward(self, features: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        return features, self.forward_critic(features)

    def forward_actor(self, features: torch.Tensor) -> torch.Tensor:
        return features

    def forward_critic(self, features: torch.Tensor) -> torch.Tensor:
        return _VALUE_SCALE * self.critic(features[:, :_SUMMARY])


class RankingPolicy(ActorCriticPolicy):
    """The model-free network for PPO and A2C: `PPO(RankingPolicy, env)`.

    The env needs `scores` actions, and `observation="dict"` or `"tokens"`. The weights fit any
    task. On dict observations the policy has a memory, which `predict` returns as its `state`.

    Args:
        observation_space: This and the next two come from the algorithm.
        action_space: The scores.
        lr_schedule: The learning rate.
        **settings: Those of `ActorCriticPolicy` that do not shape the network.
    """

    def __init__(
        self, observation_space: Any, action_space: Any, lr_schedule: Any, **settings: Any
    ) -> None:
        names = set(observation_space) if isinstance(observation_space, spaces.Dict) else set()
        if not (_is_tokens(observation_space) or {"relevance", "targets"} <= names):
            raise ValueError("RankingPolicy needs an env with observation='dict' or 'tokens'")
        if settings.get("use_sde"):
            raise ValueError("RankingPolicy draws each score on its own, so it takes no use_sde")
        settings = {"log_std_init": _LOG_NOISE} | settings
        settings |= {"features_extractor_class": RankingNetwork, "ortho_init": False}
        super().__init__(observation_space, action_space, lr_schedule, **settings)
        if action_space.shape != (self.features_dim - _SUMMARY,):
            raise ValueError(
                "RankingPolicy gives a score for each item, so it needs action='scores'"
            )
        self.action_net = _Scores()
        self.log_std = torch.nn.Parameter(torch.full((1,), float(self.log_std_init)))
        self.optimizer = self.optimizer_class(
            self.parameters(), **{"lr": lr_schedule(1), **self.optimizer_kwargs}
        )
        self._season = int(observation_space["period"].high[0]) if "period" in names else 0
        self._tokenizers: dict[tuple[Any, ...], Tokenizer] = {}
        # A rollout buffer holds only observations, so the tokens of each are kept here.
        self._made: dict[bytes, tuple[torch.Tensor, ...]] = {}
        self._running, self._has_learned = np.empty((0, 0)), False

    def _build_mlp_extractor(self) -> None:
        self.mlp_extractor: Any = _Latents(self.features_dim)

    def forward(self, obs: Any, deterministic: bool = False) -> Any:
        """A step of a rollout on `obs`, which moves the memory on; drawn unless `deterministic`."""
        if "relevance" in obs:
            shown = _as_arrays(obs)
            if self._has_learned:
                self._made, self._has_learned = {}, False
            self._running = self._memory_for(shown, self._running)
            obs = self._tokens(shown, self._running)
            self._made.update(zip(_keys(shown), zip(*obs.values(), strict=True), strict=True))
        return super().forward(obs, deterministic)

    def evaluate_actions(self, obs: Any, actions: torch.Tensor) -> Any:
        """The values, log chances and entropy of a rollout's `obs` and `actions`."""
        self._has_learned = True
        return super().evaluate_actions(obs, actions)

    def extract_features(self, obs: Any, features_extractor: Any = None) -> Any:
        """The network's output on tokens, or on the `obs` of this rollout or of its next step."""
        if "relevance" in obs:
            shown = _as_arrays(obs)
            rows = [self._made[key] for key in _keys(shown) if key in self._made]
            if len(rows) == len(shown["relevance"]):
                obs = Tokens(*map(torch.stack, zip(*rows, strict=True)))._asdict()
            else:
                obs = self._tokens(shown, self._memory_for(shown, self._running).copy())
        return self.features_extractor(obs)

    def predict_values(self, obs: Any) -> torch.Tensor:
        """The critic's values of `obs`."""
        return self.value_net(self.mlp_extractor.forward_critic(self.extract_features(obs)))

    def get_distribution(self, obs: Any) -> Any:
        """That of the actions on `obs`."""
        return self._get_action_dist_from_latent(self.extract_features(obs))

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = False,
    ) -> tuple[np.ndarray, Any]:
        """The scores, and the `state` to pass in next time.

        Args:
            observation: One or a batch, from a task of any size.
            state: What the last call returned; None at the start of an episode.
            episode_start: Ignored: the observation itself shows when an episode starts.
            deterministic: Whether to leave out the noise that it explores with.
        """
        is_batch = observation["item_mask" if "item_mask" in observation else "relevance"].ndim == 2
        shown = {
            name: np.asarray(each if is_batch else each[None]) for name, each in observation.items()
        }
        if "relevance" in shown:
            begun = shown["step" if "step" in shown else "elapsed"].any()
            if state is None and (begun or np.any(shown.get("period", 0))):
                raise ValueError(
                    "state is None in mid-episode; pass the state that predict returned"
                )
            state = self._memory_for(shown, np.empty((0, 0)) if state is None else np.array(state))
            tokens = self._tokens(shown, state)
        else:
            tokens = {
                name: torch.as_tensor(each, device=self.device) for name, each in shown.items()
            }
        with torch.no_grad():
            scores = (
                self.get_distribution(tokens).get_actions(deterministic).cpu().numpy().clip(-1, 1)
            )
        return (scores if is_batch else scores[0]), state

    def _tokenizer(self, shown: Mapping[str, np.ndarray]) -> Tokenizer:
        key = tuple((name, each.shape[1]) for name, each in shown.items())
        if key not in self._tokenizers:
            if "period" in shown and not self._season:
                raise ValueError("a dict does not show a season's length; use observation='tokens'")
            season = self._season * ("period" in shown)
            self._tokenizers[key] = Tokenizer.for_observations(shown, season)
        return self._tokenizers[key]

    def _memory_for(self, shown: Mapping[str, np.ndarray], memory: np.ndarray) -> np.ndarray:
        """The `memory` if it fits this batch, or else a blank one."""
        shape = len(shown["relevance"]), self._tokenizer(shown).memory_size
        return memory if memory.shape == shape else np.zeros(shape)

    def _tokens(
        self, shown: Mapping[str, np.ndarray], memory: np.ndarray
    ) -> dict[str, torch.Tensor]:
        tokenizer = self._tokenizer(shown)
        tokens = tokenizer.look(tokenizer.read(shown), memory)._asdict()
        return {name: torch.as_tensor(each, device=self.device) for name, each in tokens.items()}


def _as_arrays(observations: Mapping[str, torch.Tensor]) -> dict[str, np.ndarray]:
    return {name: observations[name].cpu().numpy() for name in sorted(observations)}


def _keys(shown: Mapping[str, np.ndarray]) -> list[bytes]:
    return [row.tobytes() for row in np.concatenate(list(shown.values()), 1, dtype=np.float32)]


class _SACPolicy(SACPolicy):
    def make_actor(self, features_extractor: Any = None) -> Any:
        actor: Any = super().make_actor(features_extractor)
        actor.latent_pi, actor.mu = torch.nn.Identity(), _Scores()
        actor.log_std = torch.nn.Linear(actor.features_dim, actor.log_std.out_features)
        torch.nn.init.zeros_(actor.log_std.weight)
        torch.nn.init.constant_(actor.log_std.bias, _LOG_NOISE)
        return actor.to(self.device)


class _TD3Policy(TD3Policy):
    def make_actor(self, features_extractor: Any = None) -> Any:
        actor: Any = super().make_actor(features_extractor)
        actor.mu = _Scores()
        return actor


# By algorithm, for an env of tokens. The last two need `RankingNetwork` as their extractor.
PLAIN_POLICIES: dict[str, Any] = {
    "ppo": RankingPolicy,
    "a2c": RankingPolicy,
    "sac": _SACPolicy,
    "td3": _TD3Policy,
}


def network_of(model: Any) -> RankingNetwork:
    """The one that gives this `model`'s actions."""
    return getattr(model.policy, "actor", model.policy).features_extractor
