"""Keeping the split that a policy is scored on out of what it learns from."""

from dataclasses import asdict, replace
from typing import Any

from rankgym.envs.single import RankingConstraintEnv
from rankgym.evaluation.policies import build_policy, is_agent, is_controller_class
from rankgym.policies.controller import Controller
from rankgym.policies.fitting import fit
from rankgym.policies.hindsight import Hindsight
from rankgym.tasks.task import Task

_STAND_INS = {"train": "dev", "dev": "train"}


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
    return (
        without_dev(policy, blind, seed)
        if policy.params.get("use_dev") and policy is not found
        else policy
    )


def without_dev(policy: Any, env: RankingConstraintEnv, seed: int) -> Any:
    """The `policy` with the same settings, having learned from train alone."""
    if not isinstance(policy, Controller) or not _may_have_learned(policy, "dev"):
        return policy
    params = policy.params | ({"use_dev": False} if "use_dev" in policy.params else {})
    # A built-in one keeps to `use_dev`, and can share the plan that the task already has.
    task = env.task if _is_built_in(policy) else _without(env.task, "dev")
    return fit(policy.changed(params=params), task, env.options, seed)


def _may_have_learned(controller: Controller, split: str) -> bool:
    if isinstance(controller, Hindsight) or not controller.learned:
        return False
    return split == "train" or controller.params.get("use_dev", not _is_built_in(controller))


def _is_built_in(controller: Controller) -> bool:
    return type(controller).__module__.startswith("rankgym.")


def _without(task: Task, split: str) -> Task:
    requests = task.requests | {split: task.requests[_STAND_INS[split]]}
    return replace(task, requests=requests, empty_periods={})
