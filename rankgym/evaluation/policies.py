"""Finding a policy by its name, making it with the scored split held out, and describing it."""

import inspect
import sys
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from typing import Any, NamedTuple

from rankgym import controllers
from rankgym._core.checks import check_known
from rankgym.controllers.base import Controller, Hindsight
from rankgym.controllers.files import is_built_in
from rankgym.controllers.logged import Logged
from rankgym.controllers.tuning import fit
from rankgym.envs.options import EnvOptions
from rankgym.envs.single import RankingConstraintEnv
from rankgym.tasks.task import Task

PRIVILEGED = "privileged: told the law"
_AIDS = (
    *("reward", "observation", "pacing", "residual"),
    *("correction", "price_scale", "resample", "drift"),
)
_STAND_INS = {"train": "dev", "dev": "train"}


class Made(NamedTuple):
    """A policy, with what its factory may hand back beside it."""

    policy: Any
    curve: Any = None  # a table of `steps`, and of the `regret` on dev after so many
    kept_step: int | None = None  # of the checkpoint that the policy is


def default_policies(env: RankingConstraintEnv) -> list[str]:
    """Every controller; `logged` only where the data supports it, `informed` if there is a law."""
    left_out = set() if env.problem.reacts else {"informed"}
    try:
        controllers.make("logged", env)
    except ValueError as error:
        if env.task.requests["train"].positions is not None:
            print(f"Leaving out logged: {error}", file=sys.stderr)
        left_out.add("logged")
    return [name for name in controllers.REGISTRY if name not in left_out]


def build_policy(found: Any, env: RankingConstraintEnv, seed: int, settings: dict[str, Any]) -> Any:
    """Turn what `find_policy` found into a policy for `env`."""
    return make_policy(found, env, seed, settings).policy


def make_policy(
    found: Any,
    env: RankingConstraintEnv,
    seed: int,
    settings: dict[str, Any],
    train_env: Any = None,
    dev_env: Any = None,
) -> Made:
    """`build_policy`, with all that a factory returned. It gets the envs that are given."""
    result = _call(found, env, seed, settings, train_env, dev_env)
    if type(result) is not tuple:
        return Made(result)
    if not 1 <= len(result) <= len(Made._fields):
        raise ValueError(
            "a factory returns a policy, (policy, curve) or (policy, curve, kept_step)"
        )
    return Made(*result)


def _call(
    found: Any,
    env: RankingConstraintEnv,
    seed: int,
    settings: dict[str, Any],
    train_env: Any,
    dev_env: Any,
) -> Any:
    """Goes by how `found` can be called."""
    if hasattr(found, "predict") and not isinstance(found, type):
        check_known("setting for a finished policy:", settings, ())
        return found
    if not callable(found):
        raise ValueError(f"a policy needs a predict method or must be a function, not {found!r}")
    parameters = inspect.signature(found).parameters
    required = _required(found, settings)
    if gets_dev_env(found, settings):
        train_env = _sealed(env, split="train") if train_env is None else train_env
        dev_env = _sealed(env, split="dev", resample=False) if dev_env is None else dev_env
        return found(train_env, dev_env, seed, **settings)
    if required[:1] == ["env"] or (isinstance(found, type) and required):
        if not is_controller_class(found):
            env = _sealed(env, split="train") if train_env is None else train_env
        elif not is_built_in(found):
            # A controller takes a dev env to mean that it must not learn from dev.
            env = _sealed(env, split="dev" if env.options.split == "dev" else "train")
        return found(env, **({"seed": seed} if "seed" in parameters else {}), **settings)
    return partial(found, **settings) if required else found(**settings)


def _sealed(env: RankingConstraintEnv, **options: Any) -> RankingConstraintEnv:
    return RankingConstraintEnv(task=env.task.sealed, **(asdict(env.options) | options))


def gets_dev_env(found: Any, settings: dict[str, Any]) -> bool:
    """Whether it is a `factory(train_env, dev_env, seed)`."""
    finished = hasattr(found, "predict") and not isinstance(found, type)
    required = _required(found, settings) if callable(found) and not finished else []
    return len(required) >= 2 and required[1] != "seed"


def describe(policy: Any, options: EnvOptions) -> dict[str, Any]:
    """What a reader needs to compare like with like. What we cannot know is None."""
    params, kept_step = getattr(policy, "params", None), None
    if is_agent(policy):
        action, aids = policy.params["options"]["action"], policy.params["aids"]
        steps, kept_step, params = policy.params["steps"], policy.params["best_at"], None
    else:
        action, steps = options.action, getattr(policy, "num_timesteps", 0)
        used = [aid for aid in _AIDS if getattr(options, aid) != getattr(EnvOptions, aid)]
        aids = [f"{aid}={getattr(options, aid)}" for aid in used]
    if getattr(policy, "privileged", False) and policy.problem.reacts:
        aids = [PRIVILEGED, *aids]
    if getattr(policy, "plan_gap", 0):
        params = policy.params | {"plan's gap": f"{policy.plan_gap:.2g}"}
    shown = ", ".join(f"{k}={v}" for k, v in params.items()) if isinstance(params, dict) else ""
    return {
        "action": action,
        "aids": ", ".join(aids) or "none",
        "training_steps": int(steps) or None,
        "kept_step": kept_step,
        "params": shown,
        "is_oracle": isinstance(policy, Hindsight) and type(policy) is not Logged,
    }


def settings_of(found: Any, env: RankingConstraintEnv, given: dict[str, Any]) -> list[str]:
    """The settings that a controller takes on this `env`: clicks and seasons bring more."""
    if not is_controller_class(found):
        return list(getattr(found, "defaults", ()))
    unfitted = found.__new__(found)
    unfitted.problem = env.problem
    return list(unfitted.defaults_for(env, given))


def is_agent(policy: Any) -> bool:
    return isinstance(policy, controllers.Controller) and "aids" in policy.params


def is_controller_class(found: Any) -> bool:
    return isinstance(found, type) and issubclass(found, controllers.Controller)


def _required(function: Callable[..., Any], given: dict[str, Any]) -> list[str]:
    return [
        name
        for name, parameter in inspect.signature(function).parameters.items()
        if parameter.default is parameter.empty
        and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        and name not in given
    ]


def build_held_out(
    found: Any, env: RankingConstraintEnv, seed: int, settings: dict[str, Any]
) -> Any:
    """`build_policy`, such that the policy has not learned from the `env`'s split."""
    split = env.options.split
    if split == "test":
        return build_policy(found, env, seed, settings)
    if split == "train" and is_agent(found):
        raise ValueError("an agent has learned from the train split; score it on dev or test")
    if split == "dev" and settings.get("use_dev"):
        raise ValueError("use_dev=true learns from the dev split; score that on test")
    if split == "dev" and is_controller_class(found):
        return without_dev(build_policy(found, env, seed, settings), env, seed)
    # Both splits now hold the same requests, so use_dev would only count them twice.
    options = asdict(env.options) | {"split": "dev"}
    blind = RankingConstraintEnv(task=_without(env.task, split), **options)
    policy = build_policy(found, blind, seed, settings)
    if not isinstance(policy, Controller):
        return policy
    if policy is found and _may_have_learned(policy, split):
        raise ValueError(
            f"this {type(policy).__name__} may have learned from the {split} split; "
            "score it on test, or name its class or a factory in its place"
        )
    must_forget = policy.params.get("use_dev") and policy is not found
    return without_dev(policy, blind, seed) if must_forget else policy


def without_dev(policy: Any, env: RankingConstraintEnv, seed: int) -> Any:
    """The `policy` with the same settings, having learned from train alone."""
    if not isinstance(policy, Controller) or not _may_have_learned(policy, "dev"):
        return policy
    params = policy.params | ({"use_dev": False} if "use_dev" in policy.params else {})
    # A built-in one keeps to `use_dev`, and can share the plan that the task already has.
    task = env.task if is_built_in(type(policy)) else _without(env.task, "dev")
    return fit(policy.changed(params=params), task, env.options, seed)


def _may_have_learned(controller: Controller, split: str) -> bool:
    if isinstance(controller, Hindsight) or not controller.learned:
        return False
    return split == "train" or controller.params.get("use_dev", not is_built_in(type(controller)))


def _without(task: Task, split: str) -> Task:
    requests = task.requests | {split: task.requests[_STAND_INS[split]]}
    return replace(task, requests=requests, empty_periods={})
