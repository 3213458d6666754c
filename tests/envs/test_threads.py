import copy
import multiprocessing
import threading

import gymnasium as gym
import numpy as np
import pytest

from rankgym._core.threads import thread_count

COUNT = 1001


def batch(monkeypatch, threads, name="KuaiRecSim", **keywords):
    monkeypatch.setenv("RANKGYM_THREADS", str(threads))
    envs = gym.make_vec(f"RankConstraint-{name}-v0", COUNT, **keywords)
    envs.reset(seed=0)
    envs.action_space.seed(0)
    return envs


def results(envs, steps=7):
    played = [envs.step(envs.action_space.sample()) for _ in range(steps)]
    return np.concatenate(
        [np.ravel(a) for *parts, info in played for a in (*parts, *info.values())]
    )


@pytest.mark.parametrize("action", ["scores", "prices"])
@pytest.mark.parametrize("name", ["KuaiRecSim", "Clicks", "Traffic"])
def test_threads_give_the_results_of_one(monkeypatch, name, action):
    short = {} if name == "Traffic" else {"horizon": 4}
    alone, shared = (batch(monkeypatch, n, name, action=action, **short) for n in (1, 3))
    assert np.array_equal(results(alone), results(shared))
    assert any(thread.name.startswith("rankgym") for thread in threading.enumerate())
    assert np.array_equal(results(copy.deepcopy(shared)), results(alone))


@pytest.mark.parametrize("env", [0, COUNT - 1])
def test_a_bad_action_in_one_threads_share_changes_no_env(monkeypatch, env):
    envs = batch(monkeypatch, 3)
    actions = np.zeros(envs.action_space.shape)
    actions[env, 3] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        envs.step(actions)
    assert np.array_equal(results(envs), results(batch(monkeypatch, 1)))


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_worker_carries_on_and_starts_no_threads_for_new_work(monkeypatch):
    envs, context = batch(monkeypatch, 2), multiprocessing.get_context("fork")
    results(envs)
    monkeypatch.delenv("RANKGYM_THREADS")
    answers = context.Queue()
    work = context.Process(target=lambda: answers.put((results(envs), thread_count())), daemon=True)
    work.start()
    played, threads = answers.get(timeout=60)
    assert np.array_equal(played, results(envs))
    assert threads == 1


def test_a_bad_count_of_threads_is_named(monkeypatch):
    with pytest.raises(ValueError, match="RANKGYM_THREADS must be a whole number above 0"):
        batch(monkeypatch, 0)
