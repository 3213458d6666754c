"""A benchmark's processes solve each episode once between them."""

import pickle

import pytest

from rankgym.envs import optimum
from rankgym.evaluation.benchmark import execution
from rankgym.evaluation.benchmark.experiment import read_experiment
from rankgym.evaluation.benchmark.runner import SharedOptima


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
