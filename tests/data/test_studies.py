"""Means, correlations and 2 × 2 tables, against closed forms, metafor and simulation."""

import json
from pathlib import Path

import kinds
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

import gmodel as gm
from gmodel.data.compression import compress
from gmodel.data.variance_function import VarianceFunction

METAFOR = json.loads((Path(__file__).parents[1] / "fixtures" / "metafor.json").read_text())


def design(name, units, seed=0):
    return kinds.DESIGNS[name](np.random.default_rng(seed), units)[:2]


@pytest.mark.parametrize(
    "table",
    [
        (0, 9, 3, 12),
        (7, 7, 0, 5),
        (3, 100, 9, 80),
        (30, 60, 30, 60),
        (400, 5000, 3, 40),
        (0, 9, 0, 4),
    ],
)
def test_a_table_follows_fishers_noncentral_hypergeometric_law(table):
    events, n, control_events, control_n = table
    theta, total = np.linspace(-9, 9, 61), events + control_events
    counts = np.arange(total + 1)[:, None]
    terms = stats.hypergeom.logpmf(counts, n + control_n, n, total) + counts * theta
    exact = terms[events] - special.logsumexp(terms, axis=0)
    assert_allclose(gm.TwoByTwo(*table).log_likelihood(theta)[0], exact, atol=3e-4)


def test_tables_under_a_normal_g_agree_with_rma_glmm():
    prior = gm.fit(gm.TwoByTwo(**METAFOR["trials"]), prior=gm.Gaussian()).prior
    assert prior.mean() == pytest.approx(METAFOR["exact"]["mu"], abs=0.002)
    assert prior.var() == pytest.approx(METAFOR["exact"]["tau2"], abs=0.005)


def test_a_table_without_events_gets_the_prior():
    fit = gm.fit(gm.TwoByTwo([0, 2, 1, 4, 9], 100, [0, 6, 4, 9, 3], 100), prior=gm.Gaussian())
    assert fit.posterior().mean()[0] == pytest.approx(fit.prior.mean(), abs=1e-4)


@pytest.mark.parametrize("n", [4, 9, 60, 5000])
def test_the_density_of_r_has_the_known_moments(n):
    z = np.arctanh(0.6) + np.linspace(-25, 25, 2001) / np.sqrt(n)
    density = np.exp(gm.Correlations(np.tanh(z), n).log_likelihood(np.arctanh([0.6]))[:, 0])
    assert integrate.trapezoid(density, z) == pytest.approx(1, abs=1e-5)
    # The sign of r agrees with that of a product of two centred normals: E asin r = asin ρ.
    mean = integrate.trapezoid(density * np.arcsin(np.tanh(z)), z)
    assert mean == pytest.approx(np.arcsin(0.6), abs=1e-5)


@pytest.mark.parametrize(("form", "df", "k"), [("1,1", 36, 4), ("3,1", 33, 4), ("3,k", 33, 1)])
def test_an_icc_is_a_ratio_of_mean_squares(form, df, k):
    def ratio(rho):
        return (1 + (k - 1) * rho) / (1 - rho)

    rho, data = np.linspace(-0.2, 0.95, 9), gm.IntraclassCorrelations(0.55, 12, 4, form)
    f = ratio(0.55) / ratio(rho)
    assert_allclose(data.log_likelihood(-np.log1p(-rho))[0], stats.f.logpdf(f, 11, df) + np.log(f))


@pytest.mark.parametrize("power", [-2, 1, 2, 2.6])
def test_the_deviance_is_its_integral(power):
    function = VarianceFunction(power, 0.0, 1.0, 9.0)
    for mean, theta in (3, 5), (0, 4), (12, -1), (10, 14), (4, 4.001):
        area = integrate.quad(lambda t, m=mean: (m - t) / function(t), theta, mean, points=[1, 9])
        found = function.deviance(np.array([mean], float), np.array([theta], float))
        assert found == pytest.approx(2 * function(mean) * area[0], rel=1e-6)


def test_normal_means_are_estimates_with_pooled_variances():
    _, data = design("Means, unequal variances", 400)
    plain = gm.Estimates(data.mean, data.sd / np.sqrt(data.n), df=data.n - 1)
    assert_allclose(gm.fit(data).posterior().mean(), gm.fit(plain).posterior().mean(), atol=0.01)


@pytest.mark.parametrize(
    "name",
    [
        "Means, normal",
        "Means, exponential, n = 4",
        "Means, lognormal(1)",
        "Means, whole days",
        "Correlations",
        "IntraclassCorrelations",
        "TwoByTwo, small arms",
        "from_interval, ratios",
    ],
)
def test_g_and_intervals_are_right_with_small_samples(name):
    (sd, bias, coverage, error), plain = kinds.accuracy_of(name, 3000, 3)
    assert sd == pytest.approx(1, abs=0.05)
    assert abs(bias) < 0.05
    assert 0.88 < coverage < 0.92
    assert error < plain[3]


def test_many_ratings_under_a_ceiling_do_not_sharpen_g_past_what_the_likelihood_can_tell():
    (sd, _, coverage, _), _ = kinds.accuracy_of("Means, ratings of 1 to 5", 20_000, 2)
    assert sd == pytest.approx(1, abs=0.03)
    assert coverage > 0.86


@pytest.mark.parametrize(
    "name",
    ["Means, exponential", "Correlations", "IntraclassCorrelations", "TwoByTwo, rare events"],
)
def test_many_rows_give_what_exact_rows_give(name):
    _, data = design(name, 25_000)
    fit = gm.fit(data)
    many, few = fit.posterior(), fit.posterior(data.take(slice(500)))
    assert_allclose((many.mean()[:500] - few.mean()) / few.std(), 0, atol=0.01)

    # Pooled rows, pooled again as a fit does, tell two spreads apart as the rows themselves do.
    exact, prior = gm.Sample(data.calibrated(np.ones(25_000)), np.ones(25_000)), fit.prior
    nodes = prior.domain.nodes
    centre = prior.mass[: len(nodes)] @ nodes
    sd = np.sqrt(prior.mass[: len(nodes)] @ (nodes - centre) ** 2)
    theta = centre + sd * np.linspace(-5, 5, 61)
    masses = special.softmax(stats.norm.logpdf(theta, centre, [[0.95 * sd], [1.05 * sd]]), axis=1)
    gains = [
        weights @ np.log(np.exp(rows.log_likelihood(theta)) @ masses.T + 1e-300) @ [-1, 1]
        for rows, weights in (exact, compress(compress(exact.informative())))
    ]
    assert gains[1] == pytest.approx(gains[0], abs=2)


@pytest.mark.parametrize(
    "name",
    ["Means, exponential", "Correlations", "IntraclassCorrelations", "TwoByTwo, small arms"],
)
def test_simulated_rows_are_like_real_ones(name):
    theta, data = design(name, 4000)
    data = data.calibrated(np.ones(len(data)))
    again = data.simulate(data.link.work(theta), np.random.default_rng(1))
    errors = [rows.observed() - theta for rows in (data, again)]
    assert stats.ks_2samp(*errors, nan_policy="omit").statistic < 0.04


@pytest.mark.parametrize("name", ["Means, normal", "Means, exponential"])
def test_means_bear_single_observations_zero_sds_and_a_slip(name):
    theta, data = design(name, 600)
    clean = gm.fit(data).posterior().mean()
    mean, sd, n = (np.array(column) for column in (data.mean, data.sd, data.n))
    sd[:3], n[:3], sd[3:6] = np.nan, 1, 0
    sd[6], mean[7], sd[7] = 1000 * sd[6], 100 * mean[7], 100 * sd[7]
    posterior = gm.fit(gm.Means(mean, sd, n)).posterior()
    assert posterior.std()[:3].min() > np.median(posterior.std())
    assert posterior.std()[3:6].min() > 0.1 * theta.std()
    assert np.mean((posterior.mean() - theta)[8:] ** 2) < 1.1 * np.mean((clean - theta)[8:] ** 2)


def test_a_known_prior_scores_skewed_means():
    theta, data = design("Means, exponential", 1500)
    low, high = gm.score(data, stats.lognorm(0.4, scale=np.exp(1.5))).interval(0.9)
    assert np.mean((low < theta) & (theta < high)) == pytest.approx(0.9, abs=0.025)


def test_true_effects_may_follow_the_size_of_a_trial():
    rng = np.random.default_rng(0)
    n = np.rint(np.exp(rng.uniform(3, 7, 600))).astype(int)
    theta = 2 - 0.3 * np.log(n) + rng.normal(0, 0.1, 600)
    data = gm.TwoByTwo(rng.binomial(n, special.expit(theta - 1)), n, rng.binomial(n, 0.269), n)
    slope = gm.fit(data).coefficients().loc[("location", "log(size)"), "estimate"]
    assert slope == pytest.approx(-0.3, abs=0.05)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: gm.Means([1, 2], pd.Series([1, -1], name="s"), 5), r"sd \(column 's'\).*row 1"),
        (lambda: gm.Means([1, 2], 1, [0, 5]), "n is below 1 in row 0"),
        (lambda: gm.fit(gm.Means([1, 2], 0, 5)), "No row has an sd above 0"),
        (lambda: gm.Correlations([0.2, 1], 30), "r is not between -1 and 1 in row 1"),
        (lambda: gm.Correlations(0.2, [30, 3]), "n is below 4"),
        (lambda: gm.TwoByTwo([1, 9], 8, 2, 8), "events exceeds n in row 1"),
        (lambda: gm.TwoByTwo(0.5, 8, 2, 8), "not a whole number"),
        (lambda: gm.IntraclassCorrelations(0.5, 20, 3, "2,1"), "Reliabilities"),
        (lambda: gm.IntraclassCorrelations(-0.6, 20, 3), "average rating"),
    ],
)
def test_bad_input(make, message):
    with pytest.raises(gm.InputError, match=message):
        make()
