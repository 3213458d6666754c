"""Recording a policy's episodes as a Minari data set. Needs the `data` extra."""

import itertools
import os
import re
import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from rankgym._core.checks import require
from rankgym._core.files import ADVICE
from rankgym._core.progress import progress
from rankgym.catalog import GENERIC_ID
from rankgym.controllers.base import Controller, Hindsight
from rankgym.controllers.decisions import Prices, as_action, ask
from rankgym.controllers.outside_policies import as_model, seeded
from rankgym.controllers.rollout import predicting
from rankgym.envs.episodes import draw_episodes
from rankgym.evaluation.finding import find_policy
from rankgym.evaluation.policies import build_policy
from rankgym.situation import guarded
from rankgym.tasks.settings import anchor_paths

_STORE = "MINARI_DATASETS_PATH"
_ID = r"([-\w][-\w/]*[-\w]/)?[-\w]+-v(0|[1-9]\d*)"


def collect_dataset(
    name: str,
    settings: dict[str, Any],
    keywords: dict[str, Any],
    episodes: int,
    seed: int,
    dataset_id: str | None,
    force: bool,
) -> Any:
    """Play the policy `name` in the env that `keywords` make, and store what happens."""
    require("minari", "data")
    import minari

    if keywords.get("reward") == "vector":
        raise ValueError(
            "Minari stores one number as a reward, so not reward='vector'; each step's infos hold "
            "its utility and its exposure"
        )
    env = gym.make(GENERIC_ID, disable_env_checker=True, **anchor_paths(keywords, Path.cwd()))
    inner: Any = env.unwrapped
    names = (re.sub(r"[^\w-]+", "-", each).strip("-") for each in (inner.task.name, name))
    dataset_id = dataset_id or "rankgym/{}/{}-v0".format(*(each or "_" for each in names))
    store = _checked_store(dataset_id, force)
    policy = build_policy(find_policy(name, Path()), inner, seed, settings)
    rng, seeds = np.random.default_rng([seed, 1]), itertools.islice(_seeds(inner, seed), episodes)
    with seeded(seed, policy, env):
        buffers = [
            _episode(env, _actor(policy, inner, rng), index, own_seed)
            for index, own_seed in enumerate(progress(seeds, "collecting", "episode", episodes))
        ]
    # Minari asks for an author and a link.
    with _drafted(store, dataset_id), warnings.catch_warnings(action="ignore"):
        minari.create_dataset_from_buffers(
            dataset_id,
            buffers,
            env,
            algorithm_name=name,
            description=f"{name} on the {inner.options.split} split of {inner.task.name}",
            data_format="arrow",
        )
    return minari.load_dataset(dataset_id)


def _checked_store(dataset_id: str, force: bool) -> Path:
    """Minari's folder, if a data set of this id may go there."""
    from minari.storage import get_dataset_path

    # A folder named `data` is how Minari tells a data set from a namespace.
    if not re.fullmatch(_ID, dataset_id) or "data" in dataset_id.split("/"):
        raise ValueError(
            f"{dataset_id!r} is not an id for Minari; give NAME-v0 or NAMESPACE/NAME-v0, in "
            "letters, digits, - and _, with no part named data"
        )
    store = Path(get_dataset_path())
    for above in Path(dataset_id).parents[:-1]:
        if (store / above / "data").exists():
            raise ValueError(f"{above} is a data set, so it cannot hold another")
    if (store / dataset_id).exists() and not (force and (store / dataset_id / "data").exists()):
        raise FileExistsError(f"the data set {dataset_id} exists; {ADVICE}")
    return store


@contextmanager
def _drafted(store: Path, dataset_id: str) -> Iterator[None]:
    """Let Minari write to a hidden store, and move the data set into the real one once it is whole.

    A folder that a failure left behind would break the listing of every data set.
    """
    before, home = os.environ.get(_STORE), store / dataset_id
    with tempfile.TemporaryDirectory(prefix=".", dir=store) as folder:
        os.environ[_STORE] = str(draft := Path(folder, "new"))
        try:
            yield
        finally:
            os.environ.pop(_STORE) if before is None else os.environ.update({_STORE: before})
        if home.exists():
            home.rename(Path(folder, "old"))
        # Namespaces that the store lacks come along, with their metadata.
        parts = (*Path(dataset_id).parents[-2::-1], Path(dataset_id))
        new = next(part for part in parts if not (store / part).exists())
        (draft / new).rename(store / new)


def _seeds(env: Any, first: int) -> Iterator[int]:
    """A seed for each episode, so that it replays alone. No recorded period repeats early."""
    task, split, seen = env.task, env.options.split, set[int]()
    for seed in itertools.count(first):
        if task.temporal and not env.options.resample:
            start = int(draw_episodes(task, split, False, 1, seed)[0].rows[0])
            if start in seen:
                continue
            seen = set() if len(seen) + 1 == task.recorded_episodes(split) else seen | {start}
        yield seed


def _actor(policy: Any, env: Any, rng: np.random.Generator) -> Callable[[Any], Any]:
    """One episode's function from observations to actions.

    Under price actions, a controller that does more than rank by prices plays the prices behind
    its ranking, so that each recorded reward is the one that its action earns.
    """
    if not isinstance(policy, Controller):
        return predicting(as_model(policy, env.observation_space), True, 1)
    controller = (type(policy)(env) if isinstance(policy, Hindsight) else policy).for_env(env)
    memory, problem = controller.blank_memory()[None].copy(), controller.problem
    shown = guarded(situation := problem.layout.blank(1))

    def act(observation: Any) -> np.ndarray:
        problem.read(observation, situation)
        decision = ask(controller, shown, memory, not isinstance(policy, Hindsight))
        if (
            controller.form.name == "prices"
            and (prices := getattr(decision, "prices", None)) is not None
        ):
            decision = Prices(prices)
        draws = rng if isinstance(policy, Hindsight) else None  # The oracle needs its lotteries.
        return as_action(decision, controller.form, problem.spec, situation, draws)[0]

    return act


def _episode(env: gym.Env, act: Callable[[Any], Any], index: int, seed: int) -> Any:
    from minari.data_collector import EpisodeBuffer

    observation, info = env.reset(seed=seed)
    observations, infos, actions, rewards, done = [observation], [info], [], [], False
    while not done:
        actions.append(np.asarray(act(observation), env.action_space.dtype))
        observation, reward, done, _, info = env.step(actions[-1])
        observations.append(observation)
        infos.append(info)
        rewards.append(reward)
    ends = np.arange(len(actions)) == len(actions) - 1
    return EpisodeBuffer(
        index,
        seed,
        observations=_stacked(observations),
        actions=np.array(actions),
        rewards=rewards,
        terminations=ends.tolist(),
        truncations=[False] * len(actions),
        infos={key: [info[key] for info in infos] for key in infos[0]},
    )


def _stacked(steps: list[Any]) -> Any:
    if isinstance(steps[0], dict):
        return {key: np.array([step[key] for step in steps]) for key in steps[0]}
    return np.array(steps)
