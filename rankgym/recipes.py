"""How `rankgym.train` trains by default. Kept apart from `agents`, which imports torch."""

from dataclasses import dataclass, field
from typing import Any

from rankgym.checks import check_choice, check_count

ALGORITHMS = ("ppo", "sac", "td3", "a2c")

_ENVS = {"ppo": 64, "a2c": 64, "sac": 16, "td3": 16}
_STEPS = {"ppo": 1_000_000, "a2c": 1_000_000, "sac": 100_000, "td3": 100_000}
_OFF_POLICY = {
    "learning_rate": 1e-3,
    "learning_starts": 5_000,
    "batch_size": 256,
    "tau": 0.02,
    "n_steps": 64,
    "policy_kwargs": {"net_arch": [64, 64]},
}
_HYPERPARAMETERS: dict[str, dict[str, Any]] = {
    "ppo": {
        "learning_rate": 1e-3,
        "n_steps": 128,
        "batch_size": 1024,
        "n_epochs": 4,
        "gae_lambda": 0.995,
        "policy_kwargs": {"log_std_init": -1.5},
    },
    "a2c": {
        "learning_rate": 3e-3,
        "n_steps": 64,
        "gae_lambda": 0.99,
        "normalize_advantage": True,
        "policy_kwargs": {"log_std_init": -1.5},
    },
    "sac": _OFF_POLICY | {"ent_coef": 5e-4},
    "td3": _OFF_POLICY,
}
_AIDS: dict[str, dict[str, Any]] = {
    "prices": {"reward": "dense", "pacing": "only", "price_scale": "log"},
    "scores": {"reward": "dense", "pacing": "only", "residual": True},
}


@dataclass(frozen=True)
class Recipe:
    """The settings of one training run. `docs/training.md` gives the reasons."""

    algo: str = "ppo"
    action: str | None = None  # "prices" by default; "scores" if plain
    steps: int | None = None
    plain: bool = False  # the raw env: no aids and no normalisation
    hyperparameters: dict[str, Any] = field(default_factory=dict)  # for SB3's constructor

    def __post_init__(self) -> None:
        check_choice("algo", self.algo, ALGORITHMS)
        check_choice("an agent's action", self.action, (None, *_AIDS))
        check_count("steps", self.total_steps)

    @property
    def total_steps(self) -> int:
        return _STEPS[self.algo] if self.steps is None else self.steps

    @property
    def num_envs(self) -> int:
        return _ENVS[self.algo]

    @property
    def env_options(self) -> dict[str, Any]:
        action = self.action or ("scores" if self.plain else "prices")
        return {"action": action} | ({} if self.plain else _AIDS[action])

    @property
    def model_settings(self) -> dict[str, Any]:
        # Any discount would shrink the hinge, which comes at the very end.
        settings = {"gamma": 1.0} | _HYPERPARAMETERS[self.algo]
        if self.plain:
            settings.pop("policy_kwargs")
        elif self.action == "scores" and self.algo in ("ppo", "a2c"):
            settings["policy_kwargs"] = {"log_std_init": -2.3}  # Noise on n scores costs much more.
        return settings | self.hyperparameters
