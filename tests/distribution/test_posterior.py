"""Posteriors against closed forms."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, stats

import gmodel as gm
from gmodel.distribution.support import Support


def conjugate(x, se):
    return stats.norm(x / (1 + se**2), se / np.sqrt(1 + se**2))


@pytest.fixture(scope="module")
def fit():
    rng = np.random.default_rng(3)
    se = rng.uniform(0.3, 0.8, 400)
    return gm.fit(rng.normal(size=400) + se * rng.normal(size=400), se)


@given(st.floats(-5, 5), st.floats(-9, 3))
def test_normal_prior_at_any_precision(x, log_se):
    exact = conjugate(x, 10**log_se)
    posterior = gm.score(gm.Estimates([x], 10**log_se), stats.norm())
    assert_allclose(posterior.mean(), exact.mean(), atol=2e-5 * exact.std(), rtol=0)
    assert_allclose(posterior.std(), exact.std(), rtol=2e-5)
    assert_allclose(
        np.ravel(posterior.interval(0.9)), exact.interval(0.9), atol=6e-3 * exact.std(), rtol=0
    )
    cut = exact.ppf(0.3)
    assert_allclose(posterior.cdf(cut), 0.3, atol=2e-3)
    assert_allclose(posterior.pdf(cut), exact.pdf(cut), rtol=1e-3)


def test_data_in_gross_conflict_with_a_normal_prior():
    x, se = (v.ravel() for v in np.meshgrid(np.linspace(6, 60, 28), np.geomspace(1e-3, 30, 30)))
    exact, posterior = conjugate(x, se), gm.score(gm.Estimates(x, se), stats.norm())
    assert_allclose((posterior.mean() - exact.mean()) / exact.std(), 0, atol=0.02)
    assert_allclose(posterior.std(), exact.std(), rtol=0.02)


@pytest.mark.parametrize("se", [1e-3, 0.2, 1, 30])
@pytest.mark.parametrize("tail", [1e-8, 1e-30, 1e-200])
def test_tiny_tails_keep_their_digits(se, tail):
    exact, posterior = conjugate(0.4, se), gm.score(gm.Estimates([0.4], se), stats.norm())
    assert_allclose(posterior.sf(exact.isf(tail)), tail, rtol=0.01)
    assert_allclose(posterior.cdf(exact.ppf(tail)), tail, rtol=0.01)


def test_a_persons_tails_fall_but_never_reach_zero(fit):
    tails = fit.posterior([0.0], [0.5]).sf(np.linspace(1, 9, 33))
    assert (tails > 0).all()
    assert (np.diff(tails) < 0).all()


@pytest.mark.parametrize(("a", "b"), [(2, 5), (1, 1), (0.5, 0.5)])
def test_beta_binomial(a, b):
    successes, trials = np.array([0, 3, 10, 0, 40_000, 0]), np.array([10, 10, 10, 5000, 10**5, 0])
    posterior = gm.score(gm.Binomial(successes, trials), stats.beta(a, b))
    exact = stats.beta(a + successes, b + trials - successes)
    assert_allclose((posterior.mean() - exact.mean()) / exact.std(), 0, atol=2e-3)
    assert_allclose(posterior.std(), exact.std(), rtol=2e-3)
    assert_allclose(exact.cdf(posterior.ppf(0.8)), 0.8, atol=5e-3)


def test_gamma_poisson():
    counts, exposure = np.array([0, 1, 7, 2500]), np.array([0.5, 2, 1, 1000])
    posterior = gm.score(gm.Poisson(counts, exposure), stats.gamma(3))
    exact = stats.gamma(3 + counts, scale=1 / (1 + exposure))
    assert_allclose(posterior.mean(), exact.mean(), rtol=1e-5)
    assert_allclose(
        posterior.expect(np.log),
        [
            stats.gamma(3 + k, scale=1 / (1 + e)).expect(np.log)
            for k, e in zip(counts, exposure, strict=True)
        ],
        atol=1e-4,
    )


@pytest.mark.parametrize("se", [0.02, 1.0])
def test_t_noise(se):
    def moment(power):
        def integrand(theta):
            return theta**power * stats.norm.pdf(theta) * stats.t.pdf(2.5, 3, theta, se)

        return integrate.quad(integrand, -9, 9, points=[2.5], limit=200)[0]

    posterior = gm.score(gm.Estimates([2.5], se, df=3), stats.norm())
    mean = moment(1) / moment(0)
    assert_allclose(posterior.mean(), mean, atol=2e-3 * se)
    assert_allclose(posterior.var(), moment(2) / moment(0) - mean**2, rtol=1e-2)


def test_a_bounded_prior_truncates():
    x = np.array([0.5, 0.02, 1.3])
    posterior = gm.score(gm.Estimates(x, 0.05), stats.uniform())
    exact = stats.truncnorm(-x / 0.05, (1 - x) / 0.05, x, 0.05)
    assert_allclose((posterior.mean() - exact.mean()) / exact.std(), 0, atol=5e-3)
    assert_array_equal(posterior.sf(1.0), 0)


def test_a_discrete_prior():
    posterior = gm.score(gm.Estimates([0.8], 0.5), stats.bernoulli(0.3))
    joint = np.array([0.7, 0.3]) * stats.norm.pdf(0.8, [0, 1], 0.5)
    chance = joint[1] / joint.sum()
    for value in posterior.mean(), posterior.sf(0), posterior.pmf(1), 1 - posterior.cdf(0.5):
        assert_allclose(value, chance)
    assert_array_equal(posterior.ppf([0.99 - chance, 1.01 - chance]), [0, 1])


def test_a_log_likelihood_table_gives_what_its_data_give(fit):
    grid, x = np.linspace(-6, 6, 241), np.array([-1.0, 0.3, 2.0])
    table = gm.LogLikelihood(stats.norm.logpdf(x[:, None], grid, 0.6), grid)
    assert_allclose(gm.score(table, stats.norm()).mean(), conjugate(x, 0.6).mean(), atol=1e-8)
    assert_allclose(fit.posterior(table).mean(), fit.posterior(x, 0.6).mean(), atol=2e-3)


@pytest.mark.parametrize("se", [1e-3, 1e-8, 1e-15, 1e-40])
def test_a_precise_row_tends_to_its_own_normal(fit, se):
    posterior = fit.posterior([0.123456], [se])
    assert_allclose(posterior.mean(), 0.123456, atol=0.01 * se + 1e-16, rtol=0)
    assert_allclose(posterior.std(), se, rtol=1e-3)


def test_exact_and_useless_rows(fit):
    posterior = fit.posterior([0.7, 5.0], [0, np.inf])
    assert_allclose(posterior.mean(), [0.7, fit.prior.mean()], atol=0.01)
    assert (posterior.mean()[0], posterior.std()[0], posterior.median()[0]) == (0.7, 0, 0.7)
    assert (posterior.cdf(0.7)[0], posterior.sf(0.7)[0], posterior.cdf(0.69)[0]) == (1, 0, 0)
    useless = fit.posterior([5.0], [np.inf], plug_in=True)
    assert_allclose(
        [*useless.mean(), *useless.std()], [fit.prior.mean(), fit.prior.std()], atol=1e-9
    )
    assert_allclose(useless.ppf(0.2), fit.prior.ppf(0.2), atol=1e-5)


@pytest.mark.parametrize("plug_in", [False, True])
def test_a_new_person_far_away_is_not_clamped(fit, plug_in):
    x = np.array([-1e6, -30, 12, 50])
    assert_allclose(fit.posterior(x, 0.5, plug_in=plug_in).mean(), x, atol=0.3, rtol=0)


def test_the_default_posterior_averages_over_draws(fit):
    data = gm.Estimates([-2.0, 0.5, 1.0], [0.5, 0.01, 3])
    each = [gm.score(data, draw) for draw in fit.draws]
    mean = fit.draws.weights @ np.array([p.mean() for p in each])
    square = fit.draws.weights @ np.array([p.var() + p.mean() ** 2 for p in each])
    assert_allclose(fit.posterior(data).mean(), mean, atol=1e-4)
    assert_allclose(fit.posterior(data).var(), square - mean**2, rtol=5e-3)


def test_arguments_broadcast_as_in_scipy(fit):
    posterior = fit.posterior([0.0, 1.0, 2.0], 0.5)
    levels = np.array([0.1, 0.5, 0.9])
    assert posterior.ppf(levels[:, None]).shape == (3, 3)
    assert_allclose(posterior.cdf(posterior.ppf(levels)), levels, atol=1e-9)
    assert_allclose(posterior.isf(0.1), posterior.ppf(0.9), atol=1e-9)
    with pytest.raises(gm.InputError, match="2 values for 3 persons"):
        posterior.cdf([0, 1])


def test_random_values_follow_the_posterior(fit):
    posterior = fit.posterior([0.0, 2.0], [0.5, 0.05])
    values = posterior.rvs(4000, rng=1)
    assert (values.shape, posterior.rvs(rng=1).shape) == ((4000, 2), (2,))
    assert_array_equal(posterior.rvs(3, rng=5), posterior.rvs(3, rng=5))
    for column in posterior.cdf(values).T:
        assert stats.kstest(column, "uniform").pvalue > 0.01


def test_a_frame_keeps_the_index_and_results_are_immutable(fit):
    posterior = fit.posterior(pd.Series([0.0, 1.0], index=["b", "a"]), 0.5)
    frame = posterior.to_frame()
    assert list(frame.index) == ["b", "a"]
    assert list(frame) == ["posterior_mean", "posterior_sd", "posterior_low", "posterior_high"]
    for values in posterior.mean(), fit.prior.weights, fit.prior.grid:
        with pytest.raises(ValueError, match="read-only"):
            values[0] = 1


def test_the_priors_methods_agree_with_each_other(fit):
    prior, x = fit.prior, np.linspace(-8, 8, 8001)
    atoms, sizes = prior.atoms
    assert np.trapezoid(prior.pdf(x), x) + sizes.sum() == pytest.approx(1, abs=1e-4)
    assert np.trapezoid(x * prior.pdf(x), x) + atoms @ sizes == pytest.approx(
        prior.mean(), abs=1e-3
    )
    assert prior.expect(np.square) == pytest.approx(prior.var() + prior.mean() ** 2)
    assert prior.weights @ prior.grid == pytest.approx(prior.mean())
    assert_allclose(prior.cdf(x) + prior.sf(x), 1, atol=1e-12)
    assert_allclose(prior.cdf(prior.interval(0.9)), [0.05, 0.95], atol=1e-9)
    assert stats.kstest(prior.rvs(2000, rng=0), prior.cdf).pvalue > 0.01


def test_a_prior_on_the_wrong_scale_is_refused(fit):
    for prior in stats.norm(), fit.prior:
        with pytest.raises(gm.InputError, match="outside 0 to 1"):
            gm.score(gm.Binomial([1], [2]), prior)


def test_a_peak_as_narrow_as_the_grid_keeps_its_mass():
    nodes = np.linspace(-6, 6, 121)
    mass = stats.norm.pdf(nodes, -3.03, 0.08) + stats.norm.pdf(nodes, 2, 0.7)
    assert gm.Distribution(Support(nodes), mass / mass.sum()).cdf(-2) == pytest.approx(
        0.5, abs=2e-3
    )
