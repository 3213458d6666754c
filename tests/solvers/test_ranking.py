from dataclasses import replace

import numpy as np
import pytest
import truth
from hypothesis import given, settings
from hypothesis import strategies as st

from rankgym.solvers.sorting import select_top, sort_descending


def random_prices(problem, seed):
    rng = np.random.default_rng(seed)
    return rng.choice([0, 0.05, 1, 30]) * rng.choice([0, 0.3, 1, 1.7], problem.n_constraints)


@given(truth.cases(items=(1, 5), constraints=(1, 3)), st.integers(0, 999))
def test_best_ranking_matches_brute_force(case, seed):
    problem, (relevance,) = case
    prices = random_prices(problem, seed)
    found = truth.value(problem, relevance, problem.best_ranking(relevance, prices), prices)
    assert found == pytest.approx(truth.brute_force_value(problem, relevance, prices), abs=1e-10)


@settings(max_examples=600)
@given(truth.cases(items=(2, 150), constraints=(1, 8)), st.integers(0, 999))
def test_best_ranking_matches_scipy(case, seed):
    problem, (relevance,) = case
    prices = random_prices(problem, seed)
    ranking = problem.best_ranking(relevance, prices)
    assert sorted(ranking) == list(range(problem.n_items))
    assert np.isinf(relevance[ranking[np.isfinite(relevance).sum() :]]).all()
    found = truth.value(problem, relevance, ranking, prices)
    assert found == pytest.approx(truth.assignment_value(problem, relevance, prices), abs=1e-9)


@given(truth.cases(items=(1, 90), constraints=(1, 3)))
def test_zero_prices_sort_by_relevance_with_ties_to_the_lower_index(case):
    problem, (relevance,) = case
    ranking = problem.best_ranking(relevance, np.zeros(problem.n_constraints))
    depth = problem.spec.depth
    assert list(ranking[:depth]) == list(np.argsort(-relevance, kind="stable")[:depth])


@given(truth.cases(items=(1, 30), constraints=(1, 4)), st.integers(0, 999))
def test_measure_follows_the_definition(case, seed):
    problem, (relevance,) = case
    ranking = np.random.default_rng(seed).permutation(problem.n_items)
    utility, exposure = problem.measure(relevance, ranking)
    true_utility, true_exposure = truth.outcome(problem, relevance, ranking)
    assert utility == pytest.approx(true_utility)
    assert exposure == pytest.approx(true_exposure)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("size", [1, 2, 5, 63, 64, 65, 700])
def test_sorting_is_stable_on_any_distribution(size, dtype):
    rng = np.random.default_rng(size)
    extremes = [np.inf, -np.inf, 0.0, -0.0, np.finfo(dtype).max, np.finfo(dtype).min, 1e-40]
    for draw in (
        rng.normal(size=size),
        rng.normal(size=size).clip(-1, 1),
        np.exp(15 * rng.normal(size=size)),
        rng.choice(extremes, size),
        rng.choice([np.inf, -np.inf, 3.0], size),
        np.ones(size),
    ):
        keys, order = draw.astype(dtype), np.empty(size, np.int64)
        expected = np.argsort(-keys, kind="stable")
        sort_descending(keys, order)
        assert list(order) == list(expected)
        top = np.empty(min(size, 4), np.int64)
        select_top(keys, top)
        assert list(top) == list(expected[:4])


def test_bad_input_is_named():
    problem, _ = truth.random_case(0, n=4, m=2)
    with pytest.raises(ValueError, match="NaN"):
        problem.best_ranking([1, np.nan, 0, 0], [0, 0])
    with pytest.raises(ValueError, match=r"prices must have shape \(2,\)"):
        problem.best_ranking([1, 2, 0, 0], [0])
    with pytest.raises(ValueError, match="permutation"):
        problem.measure([1, 2, 0, 0], [0, 1, 1, 9])


@settings(max_examples=300)
@given(truth.cases(items=(2, 150), constraints=(1, 8)), st.integers(0, 999))
def test_best_ranking_under_impressions_matches_scipy(case, seed):
    problem, (relevance,) = case
    page = np.arange(problem.n_items) <= seed % min(problem.n_items, 30)
    reads = page * problem.utility_weights
    problem = replace(problem, utility_weights=reads, exposure_weights=0.7 * page)
    prices = random_prices(problem, seed)
    ranking = problem.best_ranking(relevance, prices)
    assert sorted(ranking) == list(range(problem.n_items))
    found = truth.value(problem, relevance, ranking, prices)
    assert found == pytest.approx(truth.assignment_value(problem, relevance, prices), abs=1e-9)
    unpaid = problem.best_ranking(relevance, 0 * prices)[: page.sum()]
    assert truth.value(problem, relevance, unpaid, 0 * prices) == pytest.approx(
        truth.assignment_value(problem, relevance, 0 * prices)
    )
