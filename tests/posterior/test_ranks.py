import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import gmodel as gm
from gmodel.posterior.ranks import group
from gmodel.posterior.ranks import quantiles as sketch


@pytest.mark.parametrize("n", [12, 120])
def test_ranks_match_brute_force(of_size, simulated, n):
    posterior = of_size(n)
    ranks, truth = posterior.rank_columns(0.9), simulated(posterior)[1]
    sd = truth.std(axis=0) + 0.2
    assert np.abs((ranks["expected"] - truth.mean(axis=0)) / sd).max() < 0.07
    assert np.abs((ranks["sd"] - truth.std(axis=0)) / sd).max() < 0.1
    assert np.mean(truth < ranks["low"], axis=0).max() < 0.075
    assert np.mean(truth > ranks["high"], axis=0).max() < 0.075
    # Nor could either end be drawn in by more than one rank.
    assert np.mean(truth <= ranks["low"] + 1, axis=0).min() > 0.035
    assert np.mean(truth >= ranks["high"] - 1, axis=0).min() > 0.035


@pytest.mark.parametrize("n", [2, 40, 300])
def test_expected_ranks_match_the_normal_formula(make, n):
    posterior = make("density", n)
    mean, variance = posterior.mean(), posterior.var()
    beats = stats.norm.cdf((mean[:, None] - mean) / np.sqrt(variance[:, None] + variance))
    ranks = posterior.rank_columns()
    assert_allclose(ranks["expected"], beats.sum(axis=1) + 0.5, atol=5e-4 * n)
    assert_allclose(ranks["percentile"], 100 * beats.mean(axis=1), atol=0.05)


@pytest.mark.parametrize("n", [5, 500])
def test_persons_on_one_atom_have_uniform_ranks(n):
    ranks = gm.score(gm.Estimates(np.arange(n), 1), stats.randint(3, 4)).rank_columns(0.9)
    assert_allclose(ranks["expected"], (n + 1) / 2)
    assert_allclose(ranks["sd"], np.sqrt((n**2 - 1) / 12))
    assert_allclose([ranks["low"][0], ranks["high"][0]], [0.05 * n + 0.5, 0.95 * n + 0.5], atol=1)


@pytest.mark.parametrize(("n", "se"), [(1, 0), (30, 1e-9), (500, 0), (500, 1e-9), (3100, 1e-11)])
def test_tiny_errors_give_the_true_ranks(n, se):
    values = np.random.default_rng(0).normal(size=n)
    posterior = gm.score(gm.Estimates(values, se), stats.norm())
    ranks = posterior.rank_columns()
    for column in "expected", "low", "high":
        assert_allclose(ranks[column], stats.rankdata(values), atol=1e-3)
    assert ranks["sd"].max() < 0.02
    assert_allclose(posterior.triple_goal(), values, atol=1e-8)


@pytest.mark.parametrize("others", [20, 200])
def test_ranks_carry_the_uncertainty_in_g_that_persons_share(floating, simulated, others):
    posterior = floating(others)
    sd = simulated(posterior)[1].std(axis=0)
    assert sd[5] > 1.5 * np.sqrt(others / 4)  # what independent persons could cause at most
    assert_allclose(posterior.rank_columns()["sd"], sd, rtol=0.08)


def test_pooled_and_sketched_rows_agree_with_exact_ones(of_size, monkeypatch):
    posterior = of_size(300)
    exact = posterior.rank_columns(0.9)
    monkeypatch.setattr(group, "MOST_ROWS_EXACT", 50)
    monkeypatch.setattr(sketch, "SKETCH_EDGES", 3000)
    quick, sd = posterior.rank_columns(0.9), exact["sd"] + 1
    errors = {name: np.abs(quick[name] - exact[name]) / sd for name in exact}
    assert errors["expected"].max() < 0.03
    assert errors["sd"].max() < 0.05
    assert np.quantile([errors["low"], errors["high"]], 0.95) < 0.2


def test_intervals_cover_the_true_ranks_of_many_persons():
    rng = np.random.default_rng(3)
    true, se = rng.normal(size=30_000), rng.uniform(0.3, 0.8, 30_000)
    ranks = gm.score(gm.Estimates(rng.normal(true, se), se), stats.norm()).rank_columns(0.9)
    truth = stats.rankdata(true)
    assert 0.89 < np.mean((ranks["low"] <= truth) & (truth <= ranks["high"])) < 0.91
    assert_allclose(ranks["expected"].mean(), 15_000.5, rtol=1e-4)


@pytest.mark.parametrize("most", [3, 30])
def test_weights_equal_repeated_rows_and_missing_rows_do_not_count(most):
    rng = np.random.default_rng(4)
    x, se, counts = rng.normal(size=15), rng.uniform(0.2, 1, 15), rng.integers(1, most + 1, 15)
    x[3], se[5], se[6] = np.nan, 0, np.inf
    with pytest.warns(gm.MissingValuesWarning):
        weighted = gm.score(gm.Estimates(x, se), stats.norm(), weights=counts)
    rows = np.repeat(np.arange(15), counts * ~np.isnan(x))
    repeated = gm.score(gm.Estimates(x[rows], se[rows]), stats.norm())

    def results(posterior):
        ranks, chosen = posterior.rank_columns(top=3), posterior.select(0, 0.2)
        moves = posterior.stochastic_order().moves
        scores = posterior.triple_goal(), posterior.constrained(), chosen.q_value, moves
        return np.array([*ranks.values(), *scores])

    found = results(weighted)
    assert np.isnan(found[:, 3]).all()
    assert_allclose(found[:, rows], results(repeated), atol=1e-6)


@pytest.mark.parametrize("n", [4, 200])
def test_a_row_of_weight_zero_is_ranked_as_a_newcomer(n):
    data = gm.Estimates(np.append(np.linspace(-1, 1, n), [-2, 0, 2]), 1e-6)
    posterior = gm.score(data, stats.norm(), weights=np.append(np.ones(n), [0, 0, 0]))
    ranks = posterior.rank_columns(top=1)
    assert_allclose(ranks["expected"], [*range(1, n + 1), 1, n / 2 + 1, n + 1], atol=0.02)
    assert_allclose(ranks["p_top"][n - 1 :], [1, 0, 0, 1], atol=1e-3)


def test_ranks_do_not_depend_on_the_units(make):
    data = make("decades", 120)._persons.data
    moved = gm.Estimates(1e-9 * (data.estimate + 1000), 1e-9 * data.se)
    assert_allclose(
        gm.score(moved, stats.norm(1e-6, 1e-9)).rank_columns()["expected"],
        make("decades", 120).rank_columns()["expected"],
        atol=0.01,
    )


def test_the_frame_keeps_the_index():
    estimate = pd.Series([2.0, -2.0, 0.0], index=list("abc"))
    ranks = gm.score(gm.Estimates(estimate, 0.1), stats.norm()).ranks(top_share=0.3)
    assert list(ranks) == ["expected", "sd", "low", "high", "percentile", "p_top"]
    assert ranks["low"].to_dict() == {"a": 3, "b": 1, "c": 2}
    assert_array_equal(ranks["p_top"].round(3), [1, 0, 0])


def test_weights_that_do_not_count_persons_are_refused():
    data = gm.Estimates(np.arange(10), 1)
    with pytest.raises(gm.InputError, match="Rescale"):
        gm.score(data, stats.norm(), weights=np.full(10, 0.1)).ranks()
    with pytest.raises(gm.InputError, match="Every weight is 0"):
        gm.score(data, stats.norm(), weights=np.zeros(10)).triple_goal()


def test_columns_need_no_pandas():
    script = """
import sys, numpy as np, gmodel as gm
from gmodel.distribution.known import Normal
post = gm.score(gm.Estimates(np.arange(5.0), 1), Normal(0, 2))
post.rank_columns(top=1), post.triple_goal(), post.constrained(), post.mode(), post.shrinkage()
post.select(0).columns(), post.conflict().columns(), post.level_probabilities([0])
assert "pandas" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_many_persons_with_priors_of_their_own_match_the_normal_formula():
    rng, n = np.random.default_rng(5), 40_000
    plain = gm.score(gm.Estimates(rng.normal(0, 1.2, n), rng.uniform(0.5, 0.7, n)), stats.norm())
    block = replace(plain._persons, location=rng.normal(size=n), scale=rng.uniform(1, 1.3, n))
    posterior = replace(plain, _persons=block)
    mean, variance = posterior.mean(), posterior.var()
    beats = stats.norm.cdf((mean[:50, None] - mean) / np.sqrt(variance[:50, None] + variance))
    assert_allclose(posterior.rank_columns()["percentile"][:50], 100 * beats.mean(axis=1), atol=0.1)


def test_many_item_responses_are_ranked_as_weighted_sum_scores_are():
    rng = np.random.default_rng(6)
    items = gm.Items({"a": np.ones(10), "b": np.linspace(-1, 1, 10)})
    answers = items.simulate(rng.normal(size=4000), rng=rng)
    sums = np.asarray(answers).sum(axis=1).astype(int)
    many = gm.score(gm.Responses(answers, items), stats.norm())
    stand_ins = gm.Responses(np.tri(11, 10, -1), items, check=False)
    few = gm.score(stand_ins, stats.norm(), weights=np.bincount(sums))
    assert_allclose(many.rank_columns()["expected"], few.rank_columns()["expected"][sums], atol=1)
    assert len(np.unique(many.triple_goal())) == 11
