import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import gmodel as gm


def test_the_group_distribution_is_the_mean_posterior(of_size):
    posterior = of_size(120)
    own = posterior.group_distribution()
    cuts = np.append(own.ppf(np.linspace(0.02, 0.98, 9)) + 1e-9, [0, 0.5])
    assert_allclose(own.cdf(cuts), posterior.cdf(cuts[:, None]).mean(axis=1), atol=1e-3)
    assert_allclose(own.pmf(0), posterior.pmf(0).mean(), atol=1e-9)
    assert_allclose(own.mean(), posterior.mean().mean(), atol=2e-3)


def test_the_decomposition_gives_the_variance_of_the_true_values(of_size, simulated):
    posterior = of_size(120)
    parts = posterior.variance_decomposition()
    assert_allclose(parts.total, simulated(posterior)[0].var(axis=1, ddof=1).mean(), rtol=0.01)
    assert parts.retained < 1
    scores = posterior.constrained()
    assert_allclose([scores.mean(), scores.var(ddof=1)], [posterior.mean().mean(), parts.total])


def test_triple_goal_takes_quantiles_in_the_order_of_the_ranks(of_size):
    posterior = of_size(120)
    scores = posterior.triple_goal(ties="random", rng=1)
    quantiles = posterior.group_distribution().ppf((np.arange(120) + 0.5) / 120)
    assert_allclose(np.sort(scores), quantiles, atol=1e-5)
    ranks = posterior.rank_columns()["expected"]
    assert not ((ranks[:, None] > ranks + 1e-6) & (scores[:, None] < scores)).any()


@pytest.mark.parametrize("n", [40, 20_000])
def test_equal_data_get_equal_scores(n):
    right = np.random.default_rng(0).binomial(10, 0.6, n)
    posterior = gm.score(gm.Binomial(right, 10), stats.beta(3, 2))
    assert len(np.unique(posterior.triple_goal())) == len(np.unique(right))
    assert len(np.unique(posterior.triple_goal(ties="random", rng=0))) == n


def test_each_estimator_wins_on_its_own_loss():
    rng = np.random.default_rng(1)
    true, se = rng.gamma(2, size=4000), 10 ** rng.uniform(-0.5, 0.5, 4000)
    posterior = gm.score(gm.Estimates(rng.normal(true, se), se), stats.gamma(2))
    scores = np.array([posterior.mean(), posterior.constrained(), posterior.triple_goal()])
    assert np.argmin(((scores - true) ** 2).mean(axis=1)) == 0
    assert np.argmin([stats.wasserstein_distance(row, true) for row in scores]) == 2
    ranks = [posterior.rank_columns()["expected"], *stats.rankdata(scores, axis=1)]
    assert np.argmin(((ranks - stats.rankdata(true)) ** 2).mean(axis=1)) == 0
    assert_allclose(scores[1].std(), true.std(), rtol=0.03)


def test_constrained_proportions_stay_within_their_limits():
    rng = np.random.default_rng(2)
    trials = rng.integers(1, 30, 300)
    data = gm.Binomial(rng.binomial(trials, rng.beta(0.3, 3, 300)), trials)
    posterior = gm.score(data, stats.beta(0.3, 3))
    scores, total = posterior.constrained(), posterior.variance_decomposition().total
    assert scores.min() == 0
    assert_allclose([scores.mean(), scores.var(ddof=1)], [posterior.mean().mean(), total])


@pytest.mark.parametrize("n", [1, 5])
def test_persons_who_are_all_alike_keep_their_mean(n):
    posterior = gm.score(gm.Estimates(np.full(n, 2.0), 1), stats.norm())
    assert_array_equal(posterior.constrained(), posterior.mean())
    assert_allclose(posterior.triple_goal(), 1, atol=1e-3)


def test_shrinkage_is_the_classical_factor_under_a_normal_prior():
    posterior = gm.score(gm.Estimates([1, 1, 1, 1], [0, 1, 4, np.inf]), stats.norm(0, 2))
    assert_allclose(posterior.shrinkage(), [0, 0.2, 0.8, 1], atol=1e-6)
    assert_allclose(posterior.rescaled(500, 100).shrinkage(), posterior.shrinkage())


def test_results_follow_a_change_of_scale(make):
    posterior = make("binomial", 12)
    moved = posterior.rescaled(10, 20)
    for method in "triple_goal", "constrained", "mode":
        assert_allclose(getattr(moved, method)(), 10 + 20 * getattr(posterior, method)())
    observed = posterior.variance_decomposition().observed
    assert_allclose(moved.variance_decomposition().observed, 400 * observed)
