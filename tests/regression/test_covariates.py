import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from numpy.polynomial.hermite_e import hermegauss
from numpy.testing import assert_allclose
from scipy import optimize, stats
from scipy.special import expit

import gmodel as gm


@pytest.fixture(scope="module")
def table():
    """Simulated: θ = 1 + 0.5 a + 0.7 [b = y] + exp(0.2 a) u, with u skewed."""
    rng, n = np.random.default_rng(0), 1500
    rows = pd.DataFrame({"a": rng.normal(size=n), "b": rng.choice(list("xyz"), n)})
    u = (rng.gamma(3, size=n) - 3) / np.sqrt(3)
    rows["theta"] = 1 + 0.5 * rows["a"] + 0.7 * (rows["b"] == "y") + np.exp(0.2 * rows["a"]) * u
    rows["se"] = rng.uniform(0.3, 0.8, n)
    rows["x"] = rng.normal(rows["theta"], rows["se"])
    return rows


def regress(rows, **options):
    options = {"location": "~ a + C(b)", "scale": "~ a", "covariates": rows} | options
    return gm.fit(rows["x"], rows["se"], **options)


@pytest.fixture(scope="module")
def fit(table):
    return regress(table)


def test_coefficients_find_the_truth(fit):
    found = fit.coefficients()
    truth = {"Intercept": 1, "C(b)[T.y]": 0.7, "C(b)[T.z]": 0, "a": 0.5}
    assert list(found.loc["location"].index) == list(truth)
    assert (np.abs(found["estimate"] - [*truth.values(), 0, 0.2]) < 3 * found["se"]).all()
    assert "location: C(b)[T.y]" in repr(fit)


def test_the_prior_is_the_whole_populations(fit, table):
    cuts = np.quantile(table["theta"], [0.1, 0.5, 0.9])
    assert_allclose(fit.prior.cdf(cuts), [0.1, 0.5, 0.9], atol=0.025)
    mean = fit.infer(lambda g: g.mean())
    assert mean.se == pytest.approx(table["x"].std() / np.sqrt(len(table)), rel=0.2)


def test_a_conditional_prior_is_moved_and_stretched(fit):
    prior = fit.conditional({"a": 1.0, "b": "y"})
    assert prior.mean() == pytest.approx(2.2, abs=0.15)
    assert prior.std() == pytest.approx(np.exp(0.2), abs=0.1)
    assert prior.median() < prior.mean() - 0.1
    near, far = (fit.given({"a": a, "b": "y"}).infer(lambda g: g.mean()).se for a in (0, 4))
    assert far > 2 * near


def test_plug_in_posteriors_are_those_under_each_conditional_prior(fit, table):
    means = fit.posterior(plug_in=True).mean()
    for i in range(3):
        row = table.iloc[i]
        alone = gm.score(gm.Estimates([row["x"]], row["se"]), fit.conditional(table.iloc[[i]]))
        assert alone.mean()[0] == pytest.approx(means[i], abs=1e-6)


def test_new_persons_are_scored_like_fitted_ones(fit, table):
    new = table.iloc[[7]]
    scored = fit.posterior(new["x"], new["se"], covariates=new).to_frame()
    assert_allclose(scored, fit.posterior().to_frame().iloc[[7]], rtol=1e-9)


def test_the_log_likelihood_is_on_the_scale_of_the_estimates(table):
    fit = regress(table, prior=gm.Gaussian())
    b = fit.coefficients()["estimate"].to_numpy()
    mean = b[0] + b[1] * (table["b"] == "y") + b[2] * (table["b"] == "z") + b[3] * table["a"]
    logs = stats.norm.logpdf(
        table["x"], mean, np.hypot(np.exp(b[4] + b[5] * table["a"]), table["se"])
    )
    assert fit.log_likelihood == pytest.approx(logs.sum(), abs=0.01)
    assert_allclose(fit.posterior()._persons.log_marginal(), logs, atol=1e-5)


@pytest.mark.parametrize("method", ["ml", "reml"])
def test_a_normal_prior_gives_random_effects_meta_regression(table, method):
    rows = table[:40]
    design = sm.add_constant(rows["a"].to_numpy())

    def weighted(tau2):
        return sm.WLS(rows["x"], design, 1 / (tau2 + rows["se"] ** 2)).fit()

    def deviance(tau2):
        line = weighted(tau2)
        spent = np.linalg.slogdet(line.normalized_cov_params)[1] * (method == "reml")
        return line.ssr + np.log(tau2 + rows["se"] ** 2).sum() - spent

    tau2 = optimize.minimize_scalar(deviance, (0.5, 1.5), tol=1e-10).x
    line = weighted(tau2)
    fit = regress(rows, location="~ a", scale=None, prior=gm.Gaussian(method))
    found = fit.coefficients().loc["location"]
    assert fit.details["tau2"] == pytest.approx(tau2, rel=1e-6)
    assert_allclose(found["estimate"], line.params, rtol=1e-6)
    assert_allclose(found["se"] ** 2, np.diag(line.normalized_cov_params), rtol=1e-6)
    blups = line.fittedvalues + tau2 / (tau2 + rows["se"] ** 2) * line.resid
    assert_allclose(fit.posterior().mean(), blups, atol=1e-6)


DIFFERENCES = np.diff(np.eye(6), axis=0)


@pytest.mark.parametrize("ridge", [True, 7.0])
@pytest.mark.parametrize("tikhonov", [None, DIFFERENCES.T @ DIFFERENCES])
def test_a_ridge_is_bayesian_linear_regression(ridge, tikhonov):
    rng = np.random.default_rng(1)
    z, se = rng.normal(2, [1, 2, 3, 1, 2, 3], (60, 6)), rng.uniform(0.3, 0.8, 60)
    x = rng.normal(z @ rng.normal(0.2, 0.1, 6), np.hypot(1, se))
    fit = gm.fit(x, se, prior=gm.Gaussian(), location=z, ridge=ridge, tikhonov=tikhonov)
    assert ridge is True or fit.regression.ridge == pytest.approx(ridge)
    design, weights = sm.add_constant(z), 1 / (fit.details["tau2"] + se**2)
    precision = (design.T * weights) @ design
    precision[1:, 1:] += fit.regression.ridge * (
        np.diag(z.var(0)) if tikhonov is None else tikhonov
    )
    found = fit.coefficients().loc["location"]
    assert_allclose(found["estimate"], np.linalg.solve(precision, design.T @ (weights * x)), 1e-5)
    assert_allclose(found["se"] ** 2, np.diag(np.linalg.inv(precision)), 1e-5)


def test_a_chosen_ridge_beats_none_when_columns_are_many():
    rng = np.random.default_rng(2)
    z, slopes = rng.normal(size=(80, 50)), rng.normal(0, 0.1, 50)
    x = rng.normal(z @ slopes, 1.1)
    fits = (gm.fit(x, 0.5, location=z, ridge=ridge) for ridge in (True, False))
    errors = [np.sum((f.coefficients()["estimate"].iloc[1:51] - slopes) ** 2) for f in fits]
    assert errors[0] < errors[1] / 2


@pytest.mark.parametrize("kind", ["binomial", "poisson"])
def test_counts_get_marginal_maximum_likelihood(kind):
    rng = np.random.default_rng(3)
    z = rng.normal(size=600)
    theta = rng.normal(0.3 + 0.6 * z, 0.8)
    if kind == "binomial":
        data = gm.Binomial(rng.binomial(6, expit(theta)), 6)
    else:
        data = gm.Poisson(rng.poisson(0.5 * np.exp(theta)), 0.5)
    nodes, weights = hermegauss(60)

    def deviance(b):
        places = (b[0] + b[1] * z)[:, None] + np.exp(b[2]) * nodes
        return -np.log(np.exp(data.log_likelihood(places)) @ weights).sum()

    best = optimize.minimize(deviance, [0, 0, 0]).x
    found = gm.fit(data, prior=gm.Gaussian(), location=z).coefficients()
    assert_allclose(found["estimate"], best, atol=0.004)
    hessian = sm.tools.numdiff.approx_hess(best, deviance)
    assert_allclose(found["se"], np.sqrt(np.diag(np.linalg.inv(hessian))), rtol=0.15)


def test_latent_regression_is_not_attenuated():
    rng = np.random.default_rng(4)
    z, items = rng.normal(size=2000), gm.Items({"a": np.ones(8), "b": np.linspace(-1, 1, 8)})
    theta = rng.normal(0.6 * z, 0.8)
    fit = gm.fit(gm.Responses(items.simulate(theta, rng=rng), items), location={"z": z})
    assert fit.coefficients().loc[("location", "z"), "estimate"] == pytest.approx(0.6, abs=0.06)
    low, high = fit.posterior().interval(0.9)
    assert np.mean((low < theta) & (theta < high)) == pytest.approx(0.9, abs=0.025)


def test_many_counts_are_compressed_without_loss():
    rng = np.random.default_rng(5)
    z = rng.normal(size=8000)
    theta = expit(0.5 * z + np.exp(0.2 * z) * rng.choice([-1, 1], len(z)))
    fit = gm.fit(gm.Binomial(rng.binomial(20, theta), 20), location={"z": z}, scale={"z": z})
    cuts = [0.2, 0.5, 0.8]
    assert_allclose(fit.prior.cdf(cuts), [np.mean(theta < cut) for cut in cuts], atol=0.025)


def test_an_outlier_moves_no_coefficient_far(fit, table):
    found = regress(table.assign(x=table["x"].mask(table.index == 0, 1e4))).coefficients()
    clean = fit.coefficients()
    assert (np.abs(found["estimate"] - clean["estimate"]) < 0.6 * clean["se"]).all()


def test_no_spread_beyond_the_line_leaves_the_lines_own():
    rng = np.random.default_rng(7)
    z, label = rng.normal(size=60), np.arange(60) % 3
    fit = gm.fit(rng.normal(z, 0.05), 0.5, prior=gm.Gaussian(), location=z, scale=z, groups=label)
    assert fit.details["tau2"] == 0
    assert fit.prior.std() == pytest.approx(z.std(), rel=0.05)


def test_a_covariate_that_separates_the_outcomes_has_a_finite_slope():
    z = np.linspace(-2, 2, 60)
    fit = gm.fit(gm.Binomial(5 * (z > 0), 5), location=z)
    assert 5 < fit.coefficients()["estimate"].iloc[1] < 100
    assert_allclose(fit.posterior().mean()[[5, -5]], [0, 1], atol=0.01)


def test_units_and_weights_change_nothing(table):
    rows, counts = table[:150], np.arange(150) % 3
    weighted = regress(rows, weights=counts).posterior().mean()
    repeated = rows.loc[rows.index.repeat(counts)].reset_index(drop=True)
    repeated = repeated.assign(
        x=100 * repeated["x"] + 500, se=100 * repeated["se"], a=repeated["a"] / 9
    )
    means = (regress(repeated).posterior().mean() - 500) / 100
    assert_allclose(means, weighted.repeat(counts), atol=1e-4)


def test_intervals_widen_where_the_line_is_unsure(table):
    fit = regress(table[:30], location="~ a", scale=None)
    near, far = fit.posterior([0, 0], np.inf, covariates={"a": [0, 10]}).var()
    slope_se = fit.coefficients().loc[("location", "a"), "se"]
    assert far - near == pytest.approx(100 * slope_se**2, rel=0.25)


def test_clusters_give_the_sandwich():
    rng, school = np.random.default_rng(6), np.arange(1200) // 20
    z = rng.normal(size=60)[school]
    x = 0.5 * z + rng.normal(0, 0.6, 60)[school] + rng.normal(size=1200)
    found = gm.fit(x, 0.5, location={"z": z}, clusters=school).coefficients().loc[("location", "z")]
    line = sm.OLS(x, sm.add_constant(z)).fit(cov_type="cluster", cov_kwds={"groups": school})
    assert found["estimate"] == pytest.approx(line.params[1], abs=1e-3)
    assert found["se"] == pytest.approx(line.bse[1], rel=0.06)


@pytest.mark.parametrize(
    "family", [gm.Efron(), gm.NPMLE(), gm.Gaussian(hyperprior="flat")], ids=str
)
def test_every_family_takes_covariates(table, family):
    rows = table[:300]
    fit = regress(rows, prior=family)
    assert fit.prior.std() == pytest.approx(rows["theta"].std(), rel=0.12)
    assert np.mean((fit.posterior().mean() - rows["theta"]) ** 2) < np.mean(rows["se"] ** 2)


def test_a_refit_keeps_the_covariates_and_scores_rows_left_out(fit, table):
    kept = np.arange(len(table)) % 2
    refitted = fit.refit(counts=kept)
    half = regress(table[kept == 1]).coefficients()
    assert_allclose(refitted.coefficients(), half, atol=1e-8)
    assert np.isfinite(refitted.posterior().mean()).all()


def test_a_table_is_the_same_as_its_formula(table):
    rows = table[:200]
    expected = regress(rows, location="~ a + b", scale=None).coefficients()
    for given in rows[["a", "b"]], pl.DataFrame({name: rows[name].tolist() for name in "ab"}):
        assert_allclose(gm.fit(rows["x"], rows["se"], location=given).coefficients(), expected)


def test_a_row_without_an_estimate_needs_no_covariates(table):
    rows = table[:100].copy()
    rows.loc[3, ["x", "a", "b"]] = np.nan
    with pytest.warns(gm.MissingValuesWarning):
        means = regress(rows).posterior().mean()
    assert np.flatnonzero(np.isnan(means)).tolist() == [3]


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"a": lambda t: t["a"].mask(t.index == 4, np.inf)}, {}, r"'a' is not a finite .* row 4"),
        ({"a": np.nan}, {}, r"'a' is missing in every row"),
        ({}, {"location": "~ age"}, r"'age' is not in covariates="),
        ({"c": lambda t: 2 * t["a"] + 1}, {"location": "~ a + b + c"}, r"'a', 'c' of location are"),
        ({"a": lambda t: t["a"].astype(str)}, {}, "'a' holds numbers as text"),
        ({"c": 3.0}, {"scale": "~ c"}, r"'c' is 3 in every row"),
        ({}, {"location": "~ log(a)"}, r"'log\(a\)' is not a finite number"),
        ({}, {"location": None, "scale": None}, "Say how the covariates are used"),
        ({}, {"location": np.zeros((7, 2))}, "the data have 100 rows"),
        ({}, {"ridge": -1}, "ridge is -1"),
        ({}, {"tikhonov": np.eye(2)}, "3 by 3"),
        ({}, {"tikhonov": -np.eye(3)}, "positive semi-definite"),
    ],
)
def test_bad_input_is_named(table, change, options, message):
    with pytest.raises(gm.InputError, match=message):
        regress(table[:100].assign(**change), **options)


def test_new_persons_must_bring_known_covariates(fit):
    with pytest.raises(gm.InputError, match="depends on a, b"):
        fit.posterior([0.0], 1.0)
    with pytest.raises(
        gm.InputError, match=r"'b' has a level that was not fitted in row 0 \('w'\)"
    ):
        fit.posterior([0.0], 1.0, covariates={"a": [0], "b": ["w"]})


def test_covariates_are_never_realigned_silently(table):
    with pytest.raises(gm.InputError, match="index that disagrees"):
        regress(table, covariates=table[::-1])
