"""One run, as a worker does it: make the policy, then score it on the test episodes."""

import pickle
import tempfile
import threading
import time
import traceback
import zlib
from contextlib import nullcontext, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rankgym.controllers.base import Controller
from rankgym.envs.episodes import Episode, distinct_episodes
from rankgym.envs.optimum import Optima, episode_key, optimum, use_optima
from rankgym.envs.options import EnvOptions
from rankgym.envs.single import RankingConstraintEnv
from rankgym.evaluation.benchmark.code import files_read, loaded_modules, noting_reads, rankgym_hash
from rankgym.evaluation.benchmark.counting import counted_env
from rankgym.evaluation.benchmark.experiment import Run
from rankgym.evaluation.benchmark.suites import MODEL_FREE
from rankgym.evaluation.benchmark.tracks import check_model_free_policy, on_track
from rankgym.evaluation.playing import roll_out, seconds_per_decision
from rankgym.evaluation.policies import (
    Made,
    describe,
    gets_dev_env,
    is_controller_class,
    make_policy,
    without_dev,
)
from rankgym.evaluation.scoring import (
    dev_scores,
    replicate_table,
    replicates_of,
    scored_dev_episodes,
    seeded_episodes,
)
from rankgym.evaluation.tables import (
    affordable_traces,
    episode_table,
    group_table,
    mean_progress,
    with_empty_periods,
)
from rankgym.recipes import ALGORITHMS
from rankgym.tasks.task import Task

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


def execute(run: Run, task: Task, pickled_policy: bytes, optima: Optima) -> Outcome:
    with _ONE_AT_A_TIME:
        try:
            task = _kept_task(run, task)
            use_optima(task, optima)
            with noting_reads() if run.code_hash else nullcontext():
                outcome = _execute(run, task, pickle.loads(pickled_policy))
            outcome.result["modules"] = watched_files(run)
            return outcome
        except (Exception, SystemExit):
            return Outcome(run, error=traceback.format_exc())


def watched_files(run: Run) -> dict[str, str]:
    """The hashes of what this process has loaded for a user's policy, beyond its `code_hash`."""
    modules = loaded_modules() if run.imports_dynamically else {}
    return files_read() | modules if run.code_hash else {}


def solve_part(run: Run, task: Task, part: int, parts: int, traced: bool) -> Optima:
    """One part of the optima that the `run` is scored against. If `traced`, as `oracle` needs."""
    optima: Optima = {}
    with _ONE_AT_A_TIME, suppress(Exception):  # The run meets the same error, and reports it.
        task = _kept_task(run, task)
        traces = min(affordable_traces(task), len(_test_episodes(run, task))) if traced else 0
        for index, (split, episode) in enumerate(scored_episodes(run, task)):
            # Reorderings share a plan, so they fall in one part.
            rows = episode.rows if task.problem.reacts else np.sort(episode.rows)
            if zlib.crc32(rows.tobytes()) % parts == part:
                best = optimum(task, split, episode, trace=index < traces)
                optima.setdefault(episode_key(split, episode), best)
    return optima


def scored_episodes(run: Run, task: Task) -> list[tuple[str, Episode]]:
    """Each one's split and itself: the test episodes, their replicates, and those of dev."""
    episodes = _test_episodes(run, task)
    on_test = [("test", each) for each in episodes + replicates_of(task, "test", episodes)]
    return on_test + [("dev", each) for each in scored_dev_episodes(task)]


def _kept_task(run: Run, task: Task) -> Task:
    """This process's own copy of the `task`, if its last run had the same one."""
    if run.rankgym_hash != rankgym_hash():
        raise RuntimeError("rankgym's code on this worker differs from the benchmark's")
    task = _LAST_TASK.get(run.data_hash, task)
    _LAST_TASK.clear()
    return _LAST_TASK.setdefault(run.data_hash, task)


def _test_episodes(run: Run, task: Task) -> list[Episode]:
    env = RankingConstraintEnv(task=task, split="test", resample=False)
    count = distinct_episodes(task, "test", False, run.episodes)
    return seeded_episodes(env, count, run.episode_seed)


def _execute(run: Run, task: Task, found: Any) -> Outcome:
    to_learn_from = task if found is None or is_controller_class(found) else task.sealed
    train_env, settings = counted_env(to_learn_from, run.options, found, run.settings, run.track)
    env = _env(task, run, "test")
    outcome, started = Outcome(run), time.perf_counter()
    if run.kind in ALGORITHMS:
        from rankgym.agents import train

        made = Made(train(env, run.kind, seed=run.seed, show_progress=False, **settings))
        with tempfile.TemporaryDirectory() as folder:
            made.policy.save(folder)
            outcome.agent_files = {file.name: file.read_bytes() for file in Path(folder).iterdir()}
    else:
        dev_env = on_track(_env(to_learn_from, run, "dev"), run.track)
        made = make_policy(found, env, run.seed, settings, train_env, dev_env)
    policy, seconds_to_make = made.policy, time.perf_counter() - started
    curve = _learning_curve(made)
    if run.track == MODEL_FREE:
        check_model_free_policy(policy)

    episodes = _test_episodes(run, task)
    played = roll_out(policy, env, episodes, run.episode_seed, traced=affordable_traces(task))
    table = episode_table(task, "test", episodes, played)
    table = table.join(replicate_table(policy, env, episodes, run.episode_seed))
    table = with_empty_periods(task, "test", episodes, table)
    if "period" in table:
        table["period"] = table["period"].map(pd.Timestamp.isoformat)
    about = describe(policy, EnvOptions(**run.options))
    about["training_steps"] = max(about["training_steps"] or 0, train_env.steps) or None
    if made.kept_step is not None:
        about["kept_step"] = int(made.kept_step)
    outcome.result = {
        "run": asdict(run),
        "about": about,
        "task": _about_task(task),
        "episodes": table.to_dict("list"),
        "groups": group_table(task, "test", episodes, played).to_dict("list"),
        "progress": mean_progress(task, "test", episodes, played),
        "dev_regret": _dev_regret(run, found, policy, env),
        "learning_curve": curve,
        "seconds_to_make": seconds_to_make,
        "seconds_per_decision": seconds_per_decision(policy, env),
    }
    return outcome


def _env(task: Task, run: Run, split: str) -> RankingConstraintEnv:
    return RankingConstraintEnv(task=task, **(run.options | {"split": split, "resample": False}))


def _learning_curve(made: Made) -> dict[str, list[float]] | None:
    """The curve that the factory returned, or else the policy's own, if it has a usable one."""
    given = getattr(made.policy, "curve", None) if made.curve is None else made.curve
    try:
        curve = pd.DataFrame(given)[["steps", "regret"]].astype(float)
    except (KeyError, TypeError, ValueError) as error:
        if made.curve is None:
            return None
        raise ValueError("a learning curve is a table of numbers: steps and regret") from error
    return curve.to_dict("list") if len(curve) else None


def _about_task(task: Task) -> dict[str, Any]:
    """What a report says of a task, and needs to label its axes."""
    problem = task.problem
    return {
        "items": problem.n_items,
        "horizon": problem.horizon,
        "period": problem.calendar.period if problem.calendar else None,
        "season": problem.season,
        "clicks": problem.clicks,
        "notes": list(task.notes),
    }


def _dev_regret(run: Run, found: Any, policy: Any, env: RankingConstraintEnv) -> float | None:
    """None for a factory's policy that may have learned from dev, and cannot be made to forget."""
    if not isinstance(policy, Controller) and gets_dev_env(found, run.settings):
        return None
    return dev_scores(without_dev(policy, env, run.seed), env)["regret"]
