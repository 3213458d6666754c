"""How `rankgym.train` trains by default. Kept apart from `agents`, which imports torch."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from rankgym._core.checks import check_choice, check_count

if TYPE_CHECKING:
    from rankgym.problem import Problem

SB3_ALGORITHMS = ("ppo", "sac", "td3", "a2c")
ALGORITHMS = (*SB3_ALGORITHMS, "es")

# A sample is one constraint's step, or one item's.
_SAMPLES = {"ppo": 1_200_000, "a2c": 1_200_000, "sac": 250_000, "td3": 250_000}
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
_PLAIN_ON_POLICY = {"learning_rate": 1e-2, "gamma": 0.995, "gae_lambda": 0.95}
_PLAIN_OFF_POLICY = {"gamma": 0.995, "buffer_size": 50_000, "policy_kwargs": {"net_arch": [64, 64]}}
_PLAIN: dict[str, dict[str, Any]] = {
    "ppo": _PLAIN_ON_POLICY | {"n_steps": 128, "batch_size": 1024, "n_epochs": 2},
    "a2c": _PLAIN_ON_POLICY | {"n_steps": 32, "normalize_advantage": True, "use_rms_prop": False},
    "sac": _PLAIN_OFF_POLICY | {"ent_coef": 1e-4},
    "td3": _PLAIN_OFF_POLICY,
}
# The most steps of each model-free algorithm, and of the finish.
_PLAIN_STEPS = {"es": 4_000_000, "ppo": 800_000, "a2c": 800_000, "sac": 50_000, "td3": 50_000}
_MOST_STEPS, _FINISHING_STEPS, _FINISHING_SHARE = 4_000_000, 3_400_000, 0.7


@dataclass(frozen=True)
class Recipe:
    """The settings of one training run. They are `rankgym.train`'s arguments of the same names."""

    algo: str = "ppo"
    action: str | None = None  # "prices" by default; "scores" if model-free
    steps: int | None = None
    plain: bool = False  # the model-free network
    hyperparameters: dict[str, Any] = field(default_factory=dict)  # for the algorithm

    def __post_init__(self) -> None:
        check_choice("algo", self.algo, ALGORITHMS)
        check_choice("an agent's action", self.action, (None, "prices", "scores"))
        check_count("steps", 1 if self.steps is None else self.steps)
        if self.is_model_free and self.action == "prices":
            raise ValueError("a model-free agent has no solver, so its action is 'scores'")

    @property
    def is_model_free(self) -> bool:
        return self.plain or self.algo == "es"

    def budget(self, problem: "Problem", members: int) -> tuple[int, int]:
        """The env steps for Stable-Baselines3, and then those for evolution strategies.

        Args:
            problem: A large one gets fewer by default, so that a run takes a few minutes at most.
            members: The samples that one step gives.
        """
        n, m = problem.n_items, problem.n_constraints
        if self.is_model_free:
            most, affordable = _PLAIN_STEPS[self.algo], 600 if self.algo == "es" else 110
            steps = self.steps or min(most, most * affordable // (n + 7 * m + 60))
            return (0, steps) if self.algo == "es" else (steps, 0)
        first = _SAMPLES[self.algo] // members
        if self.steps is None:
            affordable = _FINISHING_STEPS * 780 // (n + 40 * members)
            return first, min(_FINISHING_STEPS, _MOST_STEPS - first, affordable)
        finishing = max(self.steps - first, round(_FINISHING_SHARE * self.steps))
        return self.steps - finishing, finishing

    @property
    def num_envs(self) -> int:
        return _NUM_ENVS[self.algo] // (8 if self.plain else 1)

    @property
    def action_form(self) -> str:
        return self.action or ("scores" if self.is_model_free else "prices")

    @property
    def model_settings(self) -> dict[str, Any]:
        if self.algo == "es":
            return dict(self.hyperparameters)
        settings = (_PLAIN if self.plain else _SHARED)[self.algo]
        # Any discount would shrink the hinge, which comes at the very end.
        return {"gamma": 1.0, "learning_rate": 1e-3} | settings | self.hyperparameters
