"""Reading an experiment file into its runs."""

import hashlib
import itertools
import json
from collections import Counter
from contextlib import nullcontext
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

from rankgym import __version__
from rankgym._core.checks import (
    check_choice,
    check_count,
    check_known,
    check_number,
    listing,
    require,
)
from rankgym.catalog import DEFAULT_TASK, env_id, find_task
from rankgym.envs.options import OPTIONS, EnvOptions
from rankgym.envs.single import RankingConstraintEnv
from rankgym.evaluation.benchmark.code import code_of, noting_reads, rankgym_hash
from rankgym.evaluation.benchmark.counting import vector_settings
from rankgym.evaluation.benchmark.suites import MODEL_FREE, OPEN, TRACKS, read_suite
from rankgym.evaluation.benchmark.tracks import (
    check_model_free_options,
    check_model_free_policy,
    refuse_on_model_free_track,
)
from rankgym.evaluation.finding import find_policy
from rankgym.evaluation.policies import is_controller_class, settings_of
from rankgym.recipes import ALGORITHMS, Recipe
from rankgym.tasks.build import build_task
from rankgym.tasks.settings import anchor_paths, expand, read_toml
from rankgym.tasks.task import Task

_QUICK = Path(__file__).with_name("default.toml")
_DEFAULTS: dict[str, Any] = {
    "costs": [None],
    "seeds": [0],
    "episodes": 20,
    "episode_seed": 0,
    "action": "scores",
    "track": OPEN,
}
_ENV_OPTIONS = set(OPTIONS) - {"split", "render_mode"}


@dataclass(frozen=True)
class Run:
    """Everything that decides one run's result."""

    task: str
    cost: float | str  # as text where it differs by group
    policy: str  # its name in the tables
    seed: int
    kind: str  # a controller, an algorithm, an agent's folder or module:factory
    settings: dict[str, Any]  # for the policy
    options: dict[str, Any]  # for its envs
    episodes: int
    episode_seed: int
    data_hash: str  # of the contexts and the problem
    code_hash: str  # of the user's modules or agent
    imports_dynamically: bool  # so that the run must note the modules that it loads
    task_id: str = ""  # with its version; none for a task whose definition is the user's
    track: str = OPEN
    rankgym_hash: str = field(default_factory=rankgym_hash)
    version: str = __version__

    @property
    def key(self) -> str:
        return hashlib.sha256(json.dumps(asdict(self), sort_keys=True).encode()).hexdigest()[:20]

    def __str__(self) -> str:
        return f"{self.policy} on {self.task} at cost {self.cost}, seed {self.seed}"


@dataclass(frozen=True)
class Job:
    """A run with all that a worker needs, so that no disk has to be shared."""

    run: Run
    task: Task
    policy: Any  # as `find_policy` gives it; None for an algorithm
    keywords: dict[str, Any]  # that made the task


def is_experiment(path: Path) -> bool:
    """Whether `path` is an experiment's file, and not a task's."""
    return path.suffix.lower() == ".toml" and bool({"tasks", "policies"} & set(read_toml(path)))


def read_experiment(path: Path) -> list[Job]:
    """A `suite` in the file brings its settings, and its tasks before the file's own."""
    own = read_toml(path)
    if "suite" not in own:
        return _jobs(_DEFAULTS | own, path)
    suite = read_suite(own.pop("suite"))
    tasks = suite["tasks"] + (_listed(own["tasks"]) if "tasks" in own else [])
    return _jobs(_DEFAULTS | suite | own | {"tasks": tasks}, path)


def suite_experiment(name: str, entry: dict[str, Any], tasks: list[str] | None) -> list[Job]:
    """One policy's `entry` on a suite, or on some of its `tasks`."""
    suite = read_suite(name)
    check_known(f"task of {name}:", tasks or [], suite["tasks"])
    if "costs" in entry:
        raise ValueError("a suite's cost is fixed; for other costs, write an experiment file")
    experiment = _DEFAULTS | suite | {"tasks": tasks or suite["tasks"], "policies": [entry]}
    return _jobs(experiment, Path.cwd() / name)


def default_experiment(task: dict[str, Any]) -> list[Job]:
    """The quick benchmark. Given a task's keywords, it runs on that task, at that task's cost."""
    experiment = _DEFAULTS | read_toml(_QUICK)
    if task:
        task = task if {"task", "data"} & set(task) else {"task": DEFAULT_TASK} | task
        experiment |= {"tasks": [anchor_paths(task, Path.cwd())], "costs": [None]}
        experiment["policies"] = [
            entry | {"costs": [None]} for entry in _entries(experiment, "policies", "policy")
        ]
    return _jobs(experiment, _QUICK)


def _jobs(experiment: dict[str, Any], path: Path) -> list[Job]:
    check_known(f"setting in {path}:", experiment, [*_DEFAULTS, "tasks", "policies"])
    check_count("episodes", experiment["episodes"])
    check_count("episode_seed", experiment["episode_seed"], least=0)
    sources = [anchor_paths(entry, path.parent) for entry in _entries(experiment, "tasks", "task")]
    tasks = [build_task(**keywords) for keywords in sources]
    task_names = [task.name for task in tasks]
    _check_distinct("tasks", task_names)
    priced: dict[tuple[str, float | None], Task] = {}
    jobs = []
    for entry in _entries(experiment, "policies", "policy"):
        if "policy" not in entry:
            raise ValueError(f"each of the policies needs a policy key, but one is {entry}")
        kind = str(entry.pop("policy"))
        name = str(entry.pop("name", kind))
        chosen = _listed(entry.pop("tasks", task_names))
        skipped = _listed(entry.pop("skip")) if "skip" in entry else []
        check_known(f"task for {name}:", chosen + skipped, task_names)
        chosen = [task_name for task_name in chosen if task_name not in skipped]
        costs = _listed(entry.pop("costs", experiment["costs"]))
        seeds = _seeds(entry.pop("seeds", experiment["seeds"]))
        track = entry.pop("track", experiment["track"])
        check_choice("track", track, TRACKS)
        played = [task for task in tasks if task.name in chosen]
        policy, settings, options = _resolve(kind, entry, experiment["action"], path.parent, played)
        if track == MODEL_FREE:
            _check_model_free(kind, policy, settings, options)
        sizes = experiment["episodes"], experiment["episode_seed"]
        code = code_of(kind, policy, path.parent)
        made_of = code.digest(), code.is_dynamic
        for task, cost, seed in itertools.product(tasks, costs, seeds):
            check_number("cost", cost)
            if task.name in chosen:
                if (task.name, cost) not in priced:
                    priced[task.name, cost] = task if cost is None else task.with_cost(cost)
                task = priced[task.name, cost]
                identity = task.name, task.cost_label, name, seed, kind, settings, options
                source = sources[task_names.index(task.name)]
                run = Run(*identity, *sizes, task.digest, *made_of, _task_id(source), track)
                jobs.append(Job(run, task, policy, source))
    _check_distinct("runs", [str(job.run) for job in jobs])
    return sorted(jobs, key=lambda job: list(priced.values()).index(job.task))


def _check_model_free(
    kind: str, policy: Any, settings: dict[str, Any], options: dict[str, Any]
) -> None:
    check_model_free_options(EnvOptions(**options))
    if kind in ALGORITHMS and not Recipe(kind, **settings).is_model_free:
        refuse_on_model_free_track(f"{kind} without plain=true")
    check_model_free_policy(policy)


def _task_id(keywords: dict[str, Any]) -> str:
    keywords = expand(keywords)
    is_as_named = "task" in keywords and set(keywords) <= {"task", "name", "data", "cost"}
    return env_id(find_task(keywords["task"])) if is_as_named else ""


def _entries(experiment: dict[str, Any], plural: str, singular: str) -> list[dict[str, Any]]:
    if not experiment.get(plural):
        raise ValueError(f"an experiment needs a list of {plural}")
    listed = _listed(experiment[plural])
    return [dict(entry) if isinstance(entry, dict) else {singular: entry} for entry in listed]


def _listed(value: Any) -> list[Any]:
    if value == []:
        raise ValueError("an experiment's lists of tasks, costs and seeds must not be empty")
    return value if isinstance(value, list) else [value]


def _seeds(given: Any) -> list[int]:
    if not isinstance(given, list):
        check_count("seeds", given)
        return list(range(given))
    for seed in _listed(given):
        check_count("a seed", seed, least=0)
    return given


def _check_distinct(plural: str, names: list[str]) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"two {plural} are both {listing(repeated, 1)}; give each a name")


def _resolve(
    kind: str, entry: dict[str, Any], action: str, folder: Path, tasks: list[Task]
) -> tuple[Any, dict[str, Any], dict[str, Any]]:
    """The policy, its settings with the defaults written out, and its env's options."""
    if kind in ALGORITHMS:
        require("stable_baselines3", "rl")
        check_known(f"setting of {kind}:", entry, [each.name for each in fields(Recipe)][1:])
        return None, entry | {"hyperparameters": Recipe(kind, **entry).model_settings}, {}
    with noting_reads() if ":" in kind else nullcontext():
        policy = find_policy(kind, folder)
    # A controller corrects its estimate itself, with settings of its own.
    for_env = _ENV_OPTIONS - {"correction"} if is_controller_class(policy) else _ENV_OPTIONS
    options: dict[str, Any] = {"action": action}
    options |= {name: entry.pop(name) for name in for_env & set(entry)}
    EnvOptions(**options)
    if is_controller_class(policy):
        for task in tasks:
            known = settings_of(policy, RankingConstraintEnv(task=task), entry)
            check_known(f"setting of {kind}:", entry, known)
    vector_settings(policy, entry)
    return policy, entry, options
