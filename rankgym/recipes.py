"""How `rankgym.train` trains by default. Kept apart from `agents`, which imports torch."""

from dataclasses import dataclass, field
from typing import Any

from rankgym._core.checks import check_choice, check_count

ALGORITHMS = ("ppo", "sac", "td3", "a2c")

# A sample is one constraint's step, or one item's. The sizes are for about a minute on one core.
_SAMPLES = {"ppo": 2_500_000, "a2c": 2_500_000, "sac": 250_000, "td3": 250_000}
_NUM_ENVS = {"ppo": 512, "a2c": 512, "sac": 64, "td3": 64}
_OFF_POLICY = {
    "learning_rate": 1e-3,
    "learning_starts": 2_000,
    "buffer_size": 250_000,
    "tau": 0.02,
    "policy_kwargs": {"net_arch": [64, 64]},
}
_ON_POLICY = {
    "learning_rate": 2e-3,
    "gae_lambda": 0.2,
    "max_grad_norm": 5.0,
    "policy_kwargs": {"log_std_init": -2.3},
}
_SHARED: dict[str, dict[str, Any]] = {
    "ppo": _ON_POLICY | {"n_steps": 32, "batch_size": 512, "n_epochs": 1},
    "a2c": _ON_POLICY | {"n_steps": 4, "normalize_advantage": True, "use_rms_prop": False},
    "sac": _OFF_POLICY | {"gamma": 0.95, "ent_coef": 1e-3},
    "td3": _OFF_POLICY | {"gamma": 0.95},
}
# On the raw env a penalty comes long after its cause, so returns must be long.
_PLAIN_STEPS = {"ppo": 1_000_000, "a2c": 1_000_000, "sac": 100_000, "td3": 100_000}
_PLAIN: dict[str, dict[str, Any]] = {
    "ppo": {"n_steps": 128, "batch_size": 1024, "n_epochs": 4, "gae_lambda": 0.995},
    "a2c": {"n_steps": 64, "gae_lambda": 0.99, "normalize_advantage": True},
    "sac": {"n_steps": 64, "buffer_size": 100_000},
    "td3": {"n_steps": 64, "buffer_size": 100_000},
}


@dataclass(frozen=True)
class Recipe:
    """The settings of one training run. They are `rankgym.train`'s arguments of the same names."""

    algo: str = "ppo"
    action: str | None = None  # "prices" by default; "scores" if plain
    steps: int | None = None
    plain: bool = False  # the raw env: no aids
    hyperparameters: dict[str, Any] = field(default_factory=dict)  # for SB3's constructor

    def __post_init__(self) -> None:
        check_choice("algo", self.algo, ALGORITHMS)
        check_choice("an agent's action", self.action, (None, "prices", "scores"))
        check_count("steps", self.total_steps(1))

    def total_steps(self, members: int) -> int:
        """The env steps, where each gives a sample for so many constraints or items."""
        if self.steps is not None:
            return self.steps
        return _PLAIN_STEPS[self.algo] if self.plain else _SAMPLES[self.algo] // members

    @property
    def num_envs(self) -> int:
        return _NUM_ENVS[self.algo] // (8 if self.plain else 1)

    @property
    def action_form(self) -> str:
        return self.action or ("scores" if self.plain else "prices")

    @property
    def model_settings(self) -> dict[str, Any]:
        # Any discount would shrink the hinge, which comes at the very end.
        settings = {"gamma": 1.0, "learning_rate": 1e-3} | (_PLAIN if self.plain else _SHARED)[
            self.algo
        ]
        return settings | self.hyperparameters
