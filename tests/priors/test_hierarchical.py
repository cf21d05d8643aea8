import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import gmodel as gm
from gmodel import HalfCauchy, InverseGamma

X, SE = gm.datasets.eight_schools()[["estimate", "se"]].to_numpy().T


def hierarchical(hyperprior, *data, **options):
    return gm.fit(*data, prior=gm.Gaussian(hyperprior=hyperprior), **options)


def exact(x, se, tau_density, mean=0.0, mean_sd=np.inf):
    """Posterior means, SDs and the quantiles of τ, with μ integrated out by formula."""
    tau = np.geomspace(1e-7 * se.min(), 1e9 * se.max(), 20_000)[:, None]
    variance = se**2 + tau**2
    precision = (1 / variance).sum(axis=1, keepdims=True) + mean_sd**-2
    mu = ((x / variance).sum(axis=1, keepdims=True) + mean / mean_sd**2) / precision
    deviance = ((x - mu) ** 2 / variance + np.log(variance)).sum(axis=1, keepdims=True)
    deviance += np.log(precision) + (mu - mean) ** 2 / mean_sd**2
    weights = (np.exp((deviance.min() - deviance) / 2) * tau * tau_density(tau)).ravel()
    weights /= weights.sum()
    shrinkage = se**2 / variance
    means = x + shrinkage * (mu - x)
    spread = shrinkage * tau**2 + shrinkage**2 / precision + (means - weights @ means) ** 2
    quantiles = np.interp([0.025, 0.5, 0.975], weights.cumsum(), tau.ravel())
    return weights @ means, np.sqrt(weights @ spread), quantiles


def test_eight_schools_to_the_printed_digits():
    posterior = hierarchical("flat", X, SE).posterior()
    assert list(posterior.mean().round(2)) == [11.40, 7.89, 6.13, 7.64, 5.13, 6.14, 10.67, 8.46]
    assert list(posterior.std().round(2)) == [8.34, 6.27, 7.77, 6.55, 6.36, 6.71, 6.79, 7.89]


@pytest.mark.parametrize(
    ("hyperprior", "formula"),
    [
        ("flat", [np.ones_like]),
        ("flat_variance", [np.abs]),
        (HalfCauchy(25), [stats.halfcauchy(scale=25).pdf]),
        (InverseGamma(2, 50, -5, 3), [lambda t: t * stats.invgamma.pdf(t**2, 2, scale=50), -5, 3]),
    ],
)
def test_each_hyperprior_matches_the_formula(hyperprior, formula):
    fit, (means, sds, quantiles) = hierarchical(hyperprior, X, SE), exact(X, SE, *formula)
    assert_allclose(fit.posterior().mean(), means, atol=2e-3)
    assert_allclose(fit.posterior().std(), sds, atol=2e-3)
    found = fit.infer(lambda g: g.std())
    assert_allclose([found.low, found.estimate, found.high], quantiles, rtol=0.03, atol=0.05)


@pytest.mark.parametrize("case", ["three", "no spread", "wide", "mixed", "outlier"])
def test_is_exact_for_very_small_and_very_large_tau(case):
    rng, n = np.random.default_rng(0), {"three": 3, "wide": 10, "mixed": 10}.get(case, 200)
    se = 10 ** rng.uniform(-3, 3, n) if case == "mixed" else rng.uniform(0.5, 1.5, n)
    x = rng.normal(rng.normal(0, {"no spread": 0, "wide": 1e4}.get(case, 1), n), se)
    x[0] += 40 * (case == "outlier")
    posterior, (means, sds, _) = hierarchical("flat", x, se).posterior(), exact(x, se, np.ones_like)
    assert_allclose((posterior.mean() - means) / sds, 0, atol=0.02)
    assert_allclose(posterior.std() / sds, 1, atol=0.02)


def test_proportions_match_a_dense_quadrature():
    right, trials = np.array([0, 2, 5, 1, 9, 3, 4, 12]), np.array([10, 12, 20, 15, 14, 9, 30, 12])
    theta = np.linspace(-40, 40, 2001)
    likelihood = stats.binom.pmf(right, trials, special.expit(theta)[:, None])
    total, first = 0, 0
    for tau in np.geomspace(0.05, 30, 60):
        mu = np.linspace(-1, 1, 61) * (2 + 2 * tau)
        prior = stats.norm.pdf(theta, mu[:, None], tau)
        marginal = prior @ likelihood
        weight = marginal.prod(axis=1) * tau * (2 + 2 * tau) * stats.halfcauchy.pdf(tau)
        total += weight.sum()
        first += weight @ (prior * special.expit(theta) @ likelihood / marginal)
    fit = hierarchical(HalfCauchy(1), gm.Binomial(right, trials))
    assert_allclose(fit.posterior().mean(), first / total, atol=5e-4)


def test_few_counts_have_finite_sensible_rates():
    counts = np.array([0, 3, 10, 40])
    posterior = hierarchical("flat", gm.Poisson(counts)).posterior()
    assert_allclose(posterior.mean(), counts, atol=1)
    assert (posterior.std() < np.sqrt(counts + 1)).all()


@pytest.mark.parametrize("name", ["half_cauchy", "inverse_gamma"])
def test_default_settings_follow_the_units_and_are_stated(name):
    fit, moved = hierarchical(name, X, SE), hierarchical(name, 1e-6 * (X + 500), 1e-6 * SE)
    assert_allclose(1e6 * moved.posterior().mean() - 500, fit.posterior().mean(), atol=1e-3)
    assert "scaled to the data" in repr(fit)
    assert np.isfinite(hierarchical(name, [1.0], 1).posterior().std()).all()


@pytest.mark.parametrize(
    ("hyperprior", "data"),
    [
        ("flat", gm.Estimates([1, 2], 1)),
        ("flat", gm.Estimates([1, 2, 3], [1, 1, np.inf])),
        ("flat_variance", gm.Estimates([1, 2, 3], 1)),
        ("flat", gm.Binomial([0, 5, 0, 5, 2], 5)),
        ("half_cauchy", gm.Poisson([0, 0, 0])),
    ],
)
def test_an_improper_posterior_is_refused(hyperprior, data):
    with pytest.raises(gm.InputError, match="improper"):
        hierarchical(hyperprior, data)


def test_bad_settings_are_refused():
    with pytest.raises(gm.InputError, match="half_cauchy"):
        gm.Gaussian(hyperprior="jeffreys")
    with pytest.raises(gm.InputError, match="scale"):
        HalfCauchy(0)
    with pytest.raises(gm.InputError, match="mean"):
        InverseGamma(mean=np.nan)
