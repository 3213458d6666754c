from contextlib import nullcontext
from unittest import mock

import gymnasium as gym
import numpy as np
import pytest
import truth
from hypothesis import given, settings
from hypothesis import strategies as st

from rankgym.solvers import near_ties
from rankgym.solvers.blocks import plan_in_blocks, plan_scenarios, plan_softly
from rankgym.solvers.dual import Dual
from rankgym.solvers.lists import select
from rankgym.solvers.near_ties import plan_near_ties
from rankgym.solvers.planning import best_plan, plan_jointly
from rankgym.tasks.build import build_task


def played_value(problem, contexts, plan):
    """The objective of really playing the plan's lotteries, measured independently."""
    utility, exposure = 0.0, 0.0
    for index, relevance in enumerate(contexts):
        rankings, chances = plan.lottery(index, problem.n_items)
        assert chances.sum() == pytest.approx(1)
        for ranking, chance in zip(rankings, chances, strict=True):
            assert sorted(ranking) == list(range(problem.n_items))
            gained = truth.outcome(problem, relevance, ranking)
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


@pytest.mark.parametrize("most_placements", [4000, 20, 0])  # Past that, blocks take over.
@pytest.mark.parametrize("few", [4000, 0])  # Up to that, the LP takes all at once.
@settings(max_examples=40)
@given(truth.cases(items=(1, 9), constraints=(1, 9), steps=(1, 40)))
def test_the_lp_over_near_ties_matches_scipys_lp_over_all_placements(most_placements, few, case):
    problem, contexts = case
    limits = {"_most_placements": lambda m: most_placements, "_FEW_PLACEMENTS": few}
    with mock.patch.multiple(near_ties, **limits):
        plan = plan_near_ties(*truth.solver_input(problem, contexts), 1e-9)
    best = pytest.approx(truth.lp_value(problem, contexts, problem.targets), rel=1e-7, abs=1e-6)
    assert played_value(problem, contexts, plan) == best
    assert problem.objective(plan.totals[0].sum(), plan.totals[1]) == best
    assert plan.gap <= 1e-7 * (1 + abs(best.expected))
    rows = np.arange(len(contexts)).repeat(2)[::-1]
    assert np.allclose(plan.of(rows).outcome()[1], plan.outcome()[1][rows])


@pytest.mark.parametrize("cutoff", [5, 40])
def test_one_item_groups_of_unequal_popularity_match_scipys_lp(cutoff):
    rng = np.random.default_rng(0)
    scores = np.exp(rng.normal(0, 1, 40) + rng.normal(0, 0.5, (8, 40)))
    env = gym.make(
        "RankConstraint-v0",
        data=scores,
        weights=np.eye(40),
        share=0.9 / 40,
        horizon=8,
        cutoff=cutoff,
    )
    problem = env.unwrapped.problem
    plan = best_plan(*truth.solver_input(problem, scores))
    best = truth.lp_value(problem, scores, problem.targets)
    assert played_value(problem, scores, plan) == pytest.approx(best, rel=1e-7)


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
    given = truth.solver_input(problem, contexts)
    best = truth.lp_value(problem, contexts, problem.targets)
    for plan in (plan_in_blocks(*given, 0.05, [0 * problem.cost]), plan_near_ties(*given, 0.05)):
        assert played_value(problem, contexts, plan) + plan.gap >= best - 1e-6 * (1 + abs(best))


@pytest.mark.parametrize("distinct", [1, 2])
@mock.patch.object(near_ties, "_FEW_PLACEMENTS", 0)
@pytest.mark.parametrize("settles", [True, False])  # If not, a second descent follows.
def test_many_groups_of_very_unequal_popularity_match_scipys_lp(distinct, settles):
    rng, m = np.random.default_rng(distinct), 34
    scores = rng.random((distinct, m)) * rng.lognormal(size=m)
    data = dict.fromkeys(("train", "dev", "test"), scores)
    task = build_task(data=data, groups=[[j] for j in range(m)], share=0.9 / m, horizon=12)
    problem, rows = task.problem, np.arange(12) % distinct
    lists, need = select(task.lists("test"), rows), task.targets_for("test", rows)
    with nullcontext() if settles else mock.patch.object(Dual, "_settles", return_value=False):
        plan = plan_near_ties(problem.spec, lists, need, problem.cost.copy(), 1e-9)
    best = truth.lp_value(problem, scores, need, np.bincount(rows)[None])
    assert problem.objective(plan.totals[0].sum(), plan.totals[1], need) == pytest.approx(best)
    gathered = sum(
        chance * truth.outcome(problem, scores[row], ranking)[1]
        for index, row in enumerate(rows)
        for ranking, chance in zip(*plan.lottery(index, m), strict=True)
    )
    assert np.allclose(gathered, plan.totals[1], rtol=1e-11, atol=0)


def test_the_descent_finds_the_level_of_prices_when_nearly_every_group_has_one():
    rng, m = np.random.default_rng(0), 100
    data = dict.fromkeys(("train", "dev", "test"), rng.random((40, m)) * rng.lognormal(size=m))
    task = build_task(data=data, groups=[[j] for j in range(m)], share=0.9 / m, horizon=40)
    case = task.problem.spec, task.lists("test"), task.problem.targets, task.problem.spec.cost
    dual, best = Dual(*case), best_plan(*case)
    dual.close_in(task.price_unit)
    assert np.median(dual.best.prices) == pytest.approx(np.median(best.prices), rel=0.02)
