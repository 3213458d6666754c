"""One run, as a worker does it: make the policy, then score it on the test episodes."""

import pickle
import tempfile
import threading
import time
import traceback
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import gymnasium as gym
import pandas as pd

from rankgym.benchmark.code import loaded_modules, rankgym_hash
from rankgym.benchmark.experiment import Run
from rankgym.envs.single import RankingConstraintEnv
from rankgym.evaluation.episodes import dev_scores, seeded_episodes
from rankgym.evaluation.held_out import without_dev
from rankgym.evaluation.playing import roll_out, seconds_per_decision
from rankgym.evaluation.policies import build_policy, describe, gets_dev_env
from rankgym.evaluation.tables import affordable_traces, episode_table, mean_progress
from rankgym.evaluation.twins import twin_table
from rankgym.policies.controller import Controller
from rankgym.recipes import ALGORITHMS
from rankgym.tasks.task import Task
from rankgym.world.episodes import distinct_episodes

# SB3 seeds global generators, so two runs must not share a process at once.
_ONE_AT_A_TIME = threading.Lock()
# The last task, whose plans and optima the next run may need again.
_LAST_TASK: dict[str, Task] = {}


@dataclass
class Outcome:
    run: Run
    result: dict[str, Any] = field(default_factory=dict)
    agent_files: dict[str, bytes] = field(default_factory=dict)
    error: str = ""  # a traceback


def execute(run: Run, task: Task, pickled_policy: bytes) -> Outcome:
    with _ONE_AT_A_TIME:
        try:
            if run.rankgym_hash != rankgym_hash():
                raise RuntimeError("rankgym's code on this worker differs from the benchmark's")
            task = _LAST_TASK.get(run.data_hash, task)
            _LAST_TASK.clear()
            _LAST_TASK[run.data_hash] = task
            return _execute(run, task, pickle.loads(pickled_policy))
        except (Exception, SystemExit):
            return Outcome(run, error=traceback.format_exc())


class _CountSteps(gym.Wrapper):
    steps = 0

    def step(self, action: Any) -> Any:
        self.steps += 1
        return self.env.step(action)


def _execute(run: Run, task: Task, found: Any) -> Outcome:
    train_env = _CountSteps(RankingConstraintEnv(task=task, **run.options))
    options = train_env.env.options  # type: ignore[attr-defined]
    env = RankingConstraintEnv(task=task, **(run.options | {"split": "test", "resample": False}))
    outcome, started = Outcome(run), time.perf_counter()
    if run.kind in ALGORITHMS:
        from rankgym.agents import train

        policy = train(env, run.kind, seed=run.seed, show_progress=False, **run.settings)
        with tempfile.TemporaryDirectory() as folder:
            policy.save(folder)
            outcome.agent_files = {file.name: file.read_bytes() for file in Path(folder).iterdir()}
    else:
        policy = build_policy(found, env, run.seed, run.settings, train_env)
    seconds_to_make = time.perf_counter() - started

    episodes = seeded_episodes(
        env, distinct_episodes(task, "test", False, run.episodes), run.episode_seed
    )
    played = roll_out(policy, env, episodes, run.episode_seed, traced=affordable_traces(task))
    table = episode_table(task, "test", episodes, played)
    table = table.join(twin_table(policy, env, episodes, run.episode_seed))
    if "period" in table:
        table["period"] = table["period"].map(pd.Timestamp.isoformat)
    about = describe(policy, options)
    about["training_steps"] = max(about["training_steps"], train_env.steps)
    curve = getattr(policy, "curve", None)
    outcome.result = {
        "run": asdict(run),
        "about": about,
        "episodes": table.to_dict("list"),
        "progress": mean_progress(task, "test", episodes, played),
        "dev_regret": _dev_regret(run, found, policy, env),
        "learning_curve": curve.to_dict("list") if isinstance(curve, pd.DataFrame) else None,
        "seconds_to_make": seconds_to_make,
        "seconds_per_decision": seconds_per_decision(policy, env),
    }
    if run.imports_dynamically:
        outcome.result["modules"] = loaded_modules()
    return outcome


def _dev_regret(run: Run, found: Any, policy: Any, env: RankingConstraintEnv) -> float | None:
    """None for a factory's policy that may have learned from dev, and cannot be made to forget."""
    if not isinstance(policy, Controller) and gets_dev_env(found, run.settings):
        return None
    return dev_scores(without_dev(policy, env, run.seed), env)["regret"]
