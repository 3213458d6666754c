import numpy as np
import pytest
import truth
from hypothesis import given, settings
from hypothesis import strategies as st

from rankgym.solvers.blocks import plan_in_blocks, plan_scenarios, plan_softly
from rankgym.solvers.planning import best_plan, plan_jointly


def played_value(problem, contexts, plan):
    """The objective of really playing the plan's lotteries, measured independently."""
    utility, exposure = 0.0, 0.0
    for index, relevance in enumerate(contexts):
        prices, chances = plan.lottery(index)
        assert chances.sum() == pytest.approx(1)
        for member, chance in zip(prices, chances, strict=True):
            gained = truth.outcome(problem, relevance, problem.best_ranking(relevance, member))
            utility, exposure = utility + chance * gained[0], exposure + chance * gained[1]
    return utility - problem.cost @ np.maximum(problem.targets - exposure, 0)


@settings(max_examples=300)
@given(truth.cases(items=(1, 12), constraints=(1, 8), steps=(1, 6)))
def test_the_hinge_problem_matches_scipys_lp(case):
    problem, contexts = case
    plan = plan_jointly(*truth.solver_input(problem, contexts))
    best = truth.lp_value(problem, contexts, problem.targets)
    assert played_value(problem, contexts, plan) == pytest.approx(best, rel=1e-7, abs=1e-6)
    assert plan.gap <= 1e-7 * (1 + abs(best))
    assert np.count_nonzero(plan.chances) <= problem.n_constraints + 1


@settings(max_examples=25)
@given(truth.cases(items=(3, 7), constraints=(5, 9), steps=(48, 70)))
def test_many_constraints_match_scipys_lp(case):
    problem, contexts = case
    plan = best_plan(*truth.solver_input(problem, contexts))
    best = truth.lp_value(problem, contexts, problem.targets)
    assert played_value(problem, contexts, plan) == pytest.approx(best, rel=1e-7, abs=1e-6)
    assert plan.gap <= 1e-7 * (1 + abs(best))


@settings(max_examples=60)
@given(truth.cases(items=(2, 6), constraints=(1, 3), steps=(2, 60)), st.integers(2, 5))
def test_the_plan_for_several_sequences_matches_scipys_lp(case, count):
    problem, contexts = case
    sequences = np.random.default_rng(count).integers(len(contexts), size=(count, len(contexts)))
    sequences[0] = range(len(contexts))
    counts = np.array([np.bincount(row, minlength=len(contexts)) for row in sequences])
    spec, lists, need, cost = truth.solver_input(problem, contexts)
    case = spec, lists, sequences, need, cost
    plan = plan_scenarios(*case, 1e-9, 0 * cost)
    utility, exposure = plan.outcome()
    found = problem.objective(counts @ utility, counts @ exposure).mean()
    best = truth.lp_value(problem, contexts, problem.targets, counts)
    assert found == pytest.approx(best, rel=1e-7, abs=1e-6)

    utility, exposure, gap = plan_softly(*case, 1e-3, plan.prices, np.ones(len(plan.prices)))
    found = problem.objective(counts @ utility, counts @ exposure).mean()
    rounding = 1e-6 * (1 + abs(best))
    assert best - gap - rounding <= found <= best + rounding


@given(truth.cases(items=(2, 6), constraints=(1, 3), steps=(20, 30)))
def test_a_loose_gap_still_bounds_the_optimum(case):
    problem, contexts = case
    plan = plan_in_blocks(*truth.solver_input(problem, contexts), tolerance=0.05)
    best = truth.lp_value(problem, contexts, problem.targets)
    assert played_value(problem, contexts, plan) + plan.gap >= best - 1e-6 * (1 + abs(best))
