import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import gmodel as gm

CASES = ["bcg", "eight_schools", "teacher_expectancy", "writing_to_learn"]
CASES += ["reliability_bonett2010", "reliability_demir2022"]


@pytest.fixture
def metafor(reference, shared):
    def read(name):
        expected = reference(f"metafor_{name}")
        table = expected["settings"]["transform"] or pd.read_csv(
            shared / "data" / expected["input"]
        ).rename(columns={"estimate": "yi", "se": "sei"})
        return np.array(table["yi"]), np.array(table["sei"]), expected

    return read


def simulated(n=40, tau=1.0, seed=0):
    rng = np.random.default_rng(seed)
    se = rng.uniform(0.4, 1.2, n)
    return rng.normal(rng.normal(3, tau, n), se), se


@pytest.mark.parametrize("method", ["ml", "reml"])
@pytest.mark.parametrize("name", CASES)
def test_matches_metafor(name, method, metafor):
    x, se, expected = metafor(name)
    fit, expected = gm.fit(x, se, prior=gm.Gaussian(method)), expected[method]
    found = [fit.prior.var(), fit.prior.mean(), fit.details["mean_se"]]
    assert_allclose(found, [expected[key] for key in ("tau2", "mu", "mu_se")], rtol=0, atol=1e-6)
    assert_allclose(fit.posterior().mean(), expected["blup"], rtol=0, atol=1e-6)
    assert_allclose(fit.posterior().std(), expected["plug_in_posterior_sd"], rtol=0, atol=1e-6)
    if method == "ml":
        assert_allclose(fit.log_likelihood, expected["loglik"], rtol=0, atol=1e-8)


@pytest.mark.parametrize("name", ["bcg", "writing_to_learn", "reliability_demir2022"])
def test_full_posterior_sds_are_metafors_plus_a_little_for_tau(name, metafor):
    x, se, expected = metafor(name)
    sds = gm.fit(x, se, prior=gm.Gaussian("reml")).posterior(plug_in=False).std()
    ratio = sds / expected["reml"]["blup_se"]
    assert ratio.min() > 0.98
    assert np.median(ratio) < 1.02


def test_agrees_with_statsmodels():
    from statsmodels.stats.meta_analysis import combine_effects

    # With equal SEs, REML and the estimator of Paule and Mandel coincide.
    x, _ = simulated()
    theirs = combine_effects(x, np.full(len(x), 0.49), method_re="pm", atol=1e-12)
    fit = gm.fit(x, 0.7, prior=gm.Gaussian("reml"))
    assert_allclose(
        [fit.prior.var(), fit.prior.mean(), fit.details["mean_se"]],
        [theirs.tau2, theirs.mean_effect_re, theirs.sd_eff_w_re],
        atol=1e-6,
    )


@pytest.mark.parametrize("tau", [0, 1])
def test_the_sds_interval_is_the_restricted_likelihood_ratio_interval(tau):
    x, se = simulated(tau=tau)

    def deviance(sd):
        w = 1 / (se**2 + sd**2)
        return w @ (x - w @ x / w.sum()) ** 2 - np.log(w).sum() + np.log(w.sum())

    sds = np.linspace(0, 3, 3001)
    values = np.array([deviance(sd) for sd in sds])
    inside = sds[values < values.min() + stats.chi2.ppf(0.95, 1)]
    found = gm.fit(x, se, prior=gm.Gaussian("reml")).infer(lambda g: g.std())
    assert_allclose([found.low, found.high], inside[[0, -1]], rtol=0.015)


def test_an_sd_of_zero_is_exact_and_keeps_its_uncertainty(tmp_path):
    schools = gm.datasets.eight_schools()
    fit = gm.fit(schools.estimate, schools.se, prior=gm.Gaussian())
    assert fit.prior.std() == 0
    assert 12 < fit.infer(lambda g: g.std()).high < 18
    assert "estimated SD is 0" in repr(fit)
    fit.save(tmp_path / "fit.json")
    assert_allclose(gm.load(tmp_path / "fit.json").posterior([20.0], 5).mean(), 7.685617)


def test_finds_the_higher_of_two_peaks():
    x, se = np.array([0, 0.001, 5, -5, 6, -6]), np.array([0.001, 0.001, 1, 1, 1, 1])
    assert gm.fit(x, se, prior=gm.Gaussian()).prior.std() > 3


@pytest.mark.parametrize("kind", ["binomial", "poisson", "t"])
@pytest.mark.parametrize("tau", [0.1, 1.0])
def test_other_data_get_the_maximum_of_a_dense_quadrature(kind, tau):
    rng = np.random.default_rng(3)
    theta, size = rng.normal(0.5, tau, 150), rng.integers(2, 20, 150)
    if kind == "binomial":
        y = rng.binomial(size, special.expit(theta))
        data, density = gm.Binomial(y, size), lambda t: stats.binom.pmf(y, size, special.expit(t))
    elif kind == "poisson":
        y = rng.poisson(size / 5 * np.exp(theta))
        data, density = (
            gm.Poisson(y, size / 5),
            lambda t: stats.poisson.pmf(y, size / 5 * np.exp(t)),
        )
    else:
        y = theta + 0.5 * rng.standard_t(4, 150)
        data, density = gm.Estimates(y, 0.5, df=4), lambda t: stats.t.pdf(y, 4, t, 0.5)
    z = np.linspace(-7, 7, 141)
    mass = special.softmax(-(z**2) / 2)
    best = optimize.minimize(
        lambda p: -np.log(mass @ density(p[0] + p[1] * z[:, None])).sum(), [0.5, tau + 0.1]
    )
    fit = gm.fit(data, prior=gm.Gaussian())
    assert_allclose([fit.prior.location, fit.prior.scale], np.abs(best.x), atol=3e-3)
    assert fit.log_likelihood == pytest.approx(-best.fun, abs=0.01)


def test_a_grid_or_a_table_of_likelihoods_gives_the_same_normal():
    (x, se), grid = simulated(), np.linspace(-4, 10, 141)
    table = gm.LogLikelihood(stats.norm.logpdf(x[:, None], grid, se[:, None]), grid)
    expected = gm.fit(x, se, prior=gm.Gaussian()).posterior().mean()
    for fit in gm.fit(x, se, prior=gm.Gaussian(), grid=grid), gm.fit(table, prior=gm.Gaussian()):
        assert_allclose(fit.prior.grid, grid)
        assert_allclose(fit.posterior().mean(), expected, atol=1e-4)


def test_item_responses_give_mirts_latent_variance(shared):
    answers, items = (
        pd.read_csv(shared / "data" / f"lsat7_{name}.csv") for name in ("responses", "rasch_items")
    )
    data = gm.Responses(answers.to_numpy()[:, -5:], gm.Items(items[["a", "b"]]))
    assert gm.fit(data, prior=gm.Gaussian()).prior.var() == pytest.approx(1.0226, abs=1e-3)


def test_weights_are_repeated_rows_and_units_do_not_matter():
    (x, se), counts, family = simulated(), np.arange(40) % 3, gm.Gaussian("reml")
    sd = gm.fit(x.repeat(counts), se.repeat(counts), prior=family).prior.std()
    for unit in 1, 1e-8, 1e8:
        fit = gm.fit(unit * (x + 1e4), unit * se, weights=counts, prior=family)
        assert fit.prior.std() == pytest.approx(unit * sd, rel=1e-6)


def test_many_rows_give_the_closed_form():
    x = np.random.default_rng(0).normal(1, 2, 100_000)
    fit = gm.fit(x, 1, prior=gm.Gaussian())
    assert_allclose([fit.prior.mean(), fit.prior.var()], [x.mean(), x.var() - 1], rtol=1e-4)


def test_refusals():
    with pytest.raises(gm.InputError, match="method"):
        gm.Gaussian("dl")
    with pytest.raises(gm.InputError, match="both sides"):
        gm.fit(gm.Poisson([0, 0, 0]), prior=gm.Gaussian())


@pytest.mark.parametrize("hyperprior", [None, "flat"])
@pytest.mark.parametrize("kind", ["binomial", "poisson"])
def test_a_limit_of_theta_on_the_grid_changes_nothing(kind, hyperprior):
    rng = np.random.default_rng(0)
    z = rng.normal(size=200)
    if kind == "binomial":
        data, grid = gm.Binomial(rng.binomial(20, special.expit(z)), 20), np.linspace(0, 1, 21)
        inner = grid[1:-1]
    else:
        data, grid = gm.Poisson(rng.poisson(np.exp(1 + z / 2))), np.linspace(0, 15, 31)
        inner = grid[1:]
    family = gm.Gaussian(hyperprior=hyperprior)
    whole, part = (gm.fit(data, prior=family, grid=points) for points in (grid, inner))
    assert_allclose(whole.prior.pmf(inner), part.prior.weights, atol=1e-6)
    assert_allclose(whole.posterior().mean(), part.posterior().mean(), atol=1e-5)


@pytest.mark.parametrize("sharp", [0, 1e-6])
def test_one_exact_value_does_not_collapse_g(sharp):
    x = np.append(1.25 * stats.norm.ppf((np.arange(15) + 0.5) / 15), 0.5)
    se = np.append(np.ones(15), sharp)
    regular = optimize.minimize(
        lambda p: -stats.norm.logpdf(x, p[0], np.hypot(p[1], se)).sum(), [0, 1], tol=1e-9
    )
    prior = gm.fit(gm.Estimates(x, se), prior=gm.Gaussian("ML")).prior
    assert [prior.mean(), prior.std()] == pytest.approx(regular.x, abs=1e-4)
    assert prior.std() > 0.4
