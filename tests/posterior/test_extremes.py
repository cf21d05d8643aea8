import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import gmodel as gm
from gmodel.posterior.ranks import extremes, group
from gmodel.posterior.ranks import quantiles as sketch


@pytest.mark.parametrize(("n", "k"), [(12, 1), (120, 12)])
def test_extremes_match_brute_force(of_size, simulated, n, k):
    posterior = of_size(n)
    values, ranks = simulated(posterior)
    top, found = posterior.chance_of_top(k), posterior.largest(k)
    assert_allclose(top, np.mean(ranks > n - k, axis=0), atol=0.03)
    assert_allclose(top.sum(), k, rtol=5e-3)
    assert_allclose(found.holder, np.mean(ranks == n - k + 1, axis=0), atol=0.03)
    kth = np.sort(values, axis=1)[:, -k]
    cuts = np.quantile(kth, [0.05, 0.3, 0.7, 0.95]) + 1e-9
    assert_allclose(found.value.cdf(cuts), np.mean(kth[:, None] <= cuts, axis=0), atol=0.03)


@pytest.mark.parametrize("n", [1, 8, 20_000])
def test_the_maximum_has_the_product_of_the_cdfs(make, n):
    posterior = make("density", n)
    levels = [0.01, 0.2, 0.5, 0.9, 0.99]
    cuts = posterior.largest().value.ppf(levels)[:, None]
    product = stats.norm.cdf(cuts, posterior.mean(), posterior.std()).prod(axis=1)
    assert_allclose(product, levels, atol=0.006)


@pytest.mark.parametrize("k", [1, 7, 5000])
def test_order_statistics_of_equal_persons_are_beta(k):
    posterior = gm.score(gm.Estimates([0], np.inf), stats.norm(), weights=[10_000])
    levels = np.array([0.05, 0.5, 0.95])
    found = stats.norm.cdf(posterior.smallest(k).value.ppf(levels))
    assert_allclose(stats.beta.cdf(found, k, 10_001 - k), levels, atol=0.01)
    assert_allclose(posterior.chance_of_bottom(k), k / 10_000, rtol=0.01)


def test_the_maximum_carries_the_uncertainty_in_g(floating, simulated):
    posterior = floating(200)
    maxima = simulated(posterior)[0].max(axis=1)
    value = posterior.largest().value
    assert_allclose([value.mean(), value.std()], [maxima.mean(), maxima.std()], atol=0.025)


@pytest.mark.parametrize("k", [1, 110])
@pytest.mark.parametrize("kind", ["decades", "placed"])
def test_the_shortcuts_for_many_rows_change_little(make, monkeypatch, kind, k):
    posterior = make(kind, 400)
    top, value = posterior.chance_of_top(k), posterior.largest(k).value
    for module in group, extremes:
        monkeypatch.setattr(module, "MOST_ROWS_EXACT", 50)
    monkeypatch.setattr(sketch, "SKETCH_EDGES", 8000)
    assert_allclose(posterior.chance_of_top(k), top, atol=0.015)
    cuts = value.ppf([0.1, 0.5, 0.9])
    assert_allclose(posterior.largest(k).value.cdf(cuts), value.cdf(cuts), atol=0.03)


def test_everyone_is_in_a_top_group_of_everyone(make):
    posterior = make("spike", 12)
    assert_allclose(posterior.chance_of_top(12), 1, atol=1e-3)
    assert_allclose(posterior.chance_of_bottom(12), 1, atol=1e-3)


@pytest.mark.parametrize("wrong", [{}, {"k": 0}, {"k": 13}, {"k": 1.5}, {"share": 10}, {"k": "a"}])
def test_an_impossible_top_group_is_refused(make, wrong):
    with pytest.raises(gm.InputError, match="Give"):
        make("density", 12).chance_of_top(**wrong)


@pytest.mark.parametrize("side", [-1, 1])
def test_a_far_neighbour_lends_nothing_to_the_next_value(side):
    estimate = side * np.append(np.zeros(99), 80)
    posterior = gm.score(gm.Estimates(estimate, 1), stats.norm(0, 100))
    second = (posterior.largest(2) if side > 0 else posterior.smallest(2)).value
    theta = np.linspace(-2, 7, 901)
    mass = stats.norm.pdf(theta) * stats.norm.cdf(theta) ** 98  # of the maximum of the other 99
    mean = np.average(theta, weights=mass)
    assert second.mean() == pytest.approx(side * mean, abs=0.02)
    assert second.std() == pytest.approx(np.cov(theta, aweights=mass, ddof=0) ** 0.5, rel=0.05)
