"""A benchmark's processes solve each episode once between them, unless its optimum ships."""

import pickle
from dataclasses import replace

import numpy as np
import pytest

from rankgym.controllers import rollout
from rankgym.envs import optimum
from rankgym.evaluation.benchmark import execution
from rankgym.evaluation.benchmark.experiment import Run, read_experiment, suite_experiment
from rankgym.evaluation.benchmark.optima import SharedOptima, case_of, shipped_optima
from rankgym.evaluation.benchmark.published import published_runs
from rankgym.evaluation.benchmark.suites import read_suite


@pytest.fixture
def plans(monkeypatch):
    """Each plan that is solved in hindsight adds an entry."""
    solved, solve = [], optimum.best_plan
    monkeypatch.setattr(optimum, "best_plan", lambda *given: solved.append(1) or solve(*given))
    return solved


def in_a_new_process(function, job, *arguments):
    execution._LAST_TASK.clear()
    return function(job.run, pickle.loads(pickle.dumps(job.task)), *arguments)


@pytest.mark.parametrize("task", ["Seasonal", "Traffic", "KuaiRecSim"])
def test_runs_that_are_given_their_optima_solve_none_and_score_the_same(tmp_path, plans, task):
    path = tmp_path / "experiment.toml"
    path.write_text(
        f'tasks = ["{task}"]\npolicies = ["unconstrained", "oracle"]\n'
        "costs = [10]\nseeds = 1\nepisodes = 4"
    )
    jobs = read_experiment(path)

    def result(job, optima):
        found = in_a_new_process(execution.execute, job, pickle.dumps(job.policy), optima).result
        return repr([found[name] for name in ("episodes", "groups", "progress", "dev_regret")])

    alone = [result(job, {}) for job in jobs]
    for_one_run = len(plans) // len(jobs)
    plans.clear()
    shared = SharedOptima(jobs, workers=3)
    shared.collect(in_a_new_process(execution.solve_part, job, *at) for job, at in shared.parts)
    assert [result(job, shared.needed_by(job)) for job in jobs] == alone
    assert 0 < for_one_run <= len(plans) <= for_one_run + 1  # Timing `oracle` plays an episode.


def suite_job(task):
    suite = "core" if task in read_suite("core")["tasks"] else "reactive"
    (job,) = suite_experiment(suite, {"policy": "unconstrained", "seeds": 1}, [task])
    if not shipped_optima(case_of(job.run)):
        assert job.run.data_hash not in {each["run"]["data_hash"] for each in published_runs()}
        pytest.skip("this processor rounds the task's data otherwise")
    return job


def test_each_published_run_has_optima_that_ship():
    assert all(shipped_optima(case_of(Run(**each["run"]))) for each in published_runs()[::7])


@pytest.mark.parametrize("task", sorted({*read_suite("core")["tasks"], "Churn", "Fatigue"}))
def test_the_optima_that_ship_are_todays(task):
    job = suite_job(task)
    shipped = shipped_optima(case_of(job.run))
    needed = execution.scored_episodes(job.run, job.task)
    assert set(shipped) == {optimum.episode_key(*each) for each in needed}
    for split, episode in needed[:: len(needed) // 2 + 1]:
        stored = shipped[optimum.episode_key(split, episode)]
        solved = optimum.optimum(job.task, split, episode)
        objectives = [
            rollout.objectives(job.task, split, [episode], [each]) for each in (stored, solved)
        ]
        assert np.allclose(*objectives, rtol=1e-7, atol=stored.gap)


def test_an_entry_solves_nothing_unless_its_data_differs(plans):
    job = suite_job("Shift")
    shared = SharedOptima([job], workers=2)
    given = pickle.dumps(job.policy), shared.needed_by(job)
    assert not in_a_new_process(execution.execute, job, *given).error
    assert (shared.parts, plans) == ([], [])

    train = job.task.requests["train"]
    requests = job.task.requests | {"train": replace(train, scores=train.scores * (1 + 1e-12))}
    task = replace(job.task, requests=requests)
    other = replace(job, task=task, run=replace(job.run, data_hash=task.digest))
    shared = SharedOptima([other], workers=2)
    assert (len(shared.parts), shared.needed_by(other)) == (2, {})
