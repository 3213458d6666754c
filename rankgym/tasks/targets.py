"""Targets: given outright, as a boost, as a share, or a named task's own."""

from dataclasses import replace

import numpy as np

from rankgym.catalog import NamedTask
from rankgym.checks import listing
from rankgym.problem import Problem
from rankgym.tasks.constraints import per_constraint
from rankgym.tasks.settings import Settings


def natural_exposure(problem: Problem, contexts: np.ndarray) -> np.ndarray:
    """Each constraint's exposure over an episode of such contexts, when ranking by relevance."""
    _, exposure = problem.respond(contexts, np.zeros(problem.n_constraints))
    return exposure.mean(axis=0) * problem.horizon


def all_exposure(problem: Problem, contexts: np.ndarray) -> float:
    """`natural_exposure` of the group of all items."""
    everything = replace(problem, weights=np.ones((1, problem.n_items)))
    return natural_exposure(everything, contexts).item()


def given_targets(problem: Problem, train: np.ndarray, settings: Settings) -> np.ndarray:
    given = {
        keyword: per_constraint(keyword, value, problem.names)
        for keyword, value in settings.given("targets", "boost", "share").items()
    }
    if not given:
        raise ValueError("give targets, boost or share for the groups")
    counts = np.sum([~np.isnan(values) for values in given.values()], axis=0)
    names = np.array(problem.names)
    if (counts > 1).any():
        raise ValueError(
            f"give targets, boost or share, not several, for {listing(names[counts > 1])}"
        )
    if (counts == 0).any():
        raise ValueError(f"no targets, boost or share for {listing(names[counts == 0])}; 0 is none")
    if "boost" in given:
        if (given["boost"] < 0).any():
            raise ValueError("boost must not be negative")
        given["boost"] *= natural_exposure(problem, train)
    if "share" in given:
        if (np.abs(given["share"]) > 1).any():
            raise ValueError("share is a fraction of all exposure, at most 1")
        given["share"] *= all_exposure(problem, train)
    return np.nansum(list(given.values()), axis=0)


def named_targets(
    problem: Problem, splits: dict[str, np.ndarray], named: NamedTask, full_horizon: int
) -> np.ndarray:
    if named.targets is not None and not problem.impact:
        return np.array(named.targets) * (problem.horizon / full_horizon)
    contexts = splits[named.boost_split]
    targets = np.array(named.boost) * natural_exposure(problem, contexts)
    if named.equal_share:
        targets += named.equal_share * all_exposure(problem, contexts) / problem.n_constraints
    return targets
