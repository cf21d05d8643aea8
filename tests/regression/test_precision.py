import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import gmodel as gm


def dependent(n, seed=0):
    """Simulated: θ ~ N(1.2 log se, (0.5 √se)²). Returns θ, the data and the oracle's means."""
    rng = np.random.default_rng(seed)
    se = np.exp(rng.uniform(np.log(0.25), np.log(1.5), n))
    mean, variance = 1.2 * np.log(se), 0.25 * se
    theta = rng.normal(mean, np.sqrt(variance))
    x = rng.normal(theta, se)
    return theta, gm.Estimates(x, se), mean + variance / (variance + se**2) * (x - mean)


@pytest.fixture(scope="module")
def study():
    theta, data, oracle = dependent(5000)
    return gm.fit(data, precision_dependence=True), theta, data, oracle


def error(means, theta):
    return np.mean((means - theta) ** 2)


def test_the_fit_is_close_to_the_oracle(study):
    fit, theta, data, oracle = study
    assert error(fit.posterior().mean(), theta) < 1.03 * error(oracle, theta)
    ignored = gm.fit(data, precision_dependence=False)
    assert ignored.regression is None
    assert error(ignored.posterior().mean(), theta) > 2 * error(oracle, theta)
    assert "depending on precision" in repr(fit)


def test_the_marginal_and_conditional_priors_are_right(study):
    fit, theta, _, _ = study
    assert stats.kstest(theta, fit.prior.cdf).statistic < 0.025
    prior = fit.conditional(se=0.5)
    assert_allclose([prior.mean(), prior.std()], [1.2 * np.log(0.5), 0.5 * 0.5**0.5], atol=0.05)
    assert_allclose(
        fit.coefficients().xs("log(se)", level="term")["estimate"], [1.2, 0.5], atol=0.2
    )


def test_intervals_cover_among_precise_and_noisy_rows_alike(study):
    fit, theta, data, _ = study
    low, high = fit.posterior().interval(0.9)
    for rows in data.se < 0.4, data.se > 1:
        assert np.mean(((low < theta) & (theta < high))[rows]) == pytest.approx(0.9, abs=0.05)


def test_ses_beyond_the_fitted_range_get_the_prior_at_its_edge(study):
    fit = study[0]
    assert fit.conditional(se=1e6).mean() == pytest.approx(1.2 * np.log(1.5), abs=0.25)
    assert fit.conditional(se=1e-6).mean() == pytest.approx(1.2 * np.log(0.25), abs=0.15)
    means = fit.posterior([3.0, 3.0], [0, np.inf]).mean()
    assert_allclose(means, [3, fit.conditional(se=1e6).mean()], atol=0.02)


def test_a_chosen_family_gets_one_prior_unless_asked():
    _, data, _ = dependent(400)
    assert gm.fit(data, prior=gm.Efron()).regression is None
    assert gm.fit(data, prior=gm.Efron(), precision_dependence=True).regression.curve


def test_units_and_weights_change_nothing():
    _, data, _ = dependent(700)
    counts = np.arange(700) % 3
    fit = gm.fit(data, weights=counts, precision_dependence=True)
    repeated = gm.Estimates(1e6 + 50 * data.estimate.repeat(counts), 50 * data.se.repeat(counts))
    assert fit.regression is not None
    means = (gm.fit(repeated, precision_dependence=True).posterior().mean() - 1e6) / 50
    assert_allclose(means, fit.posterior().mean().repeat(counts), atol=1e-4)


@pytest.mark.parametrize(("x", "se"), [(1e4, 0.5), (0.1, 0.0), (1e6, 1e6), (0.0, np.inf)])
def test_one_odd_row_does_the_rest_no_harm(x, se):
    theta, data, oracle = dependent(1000)
    fit = gm.fit(np.append(data.estimate, x), np.append(data.se, se), precision_dependence=True)
    assert error(fit.posterior().mean()[:-1], theta) < 1.08 * error(oracle, theta)


def providers(rng, slope, n=600):
    """Simulated: the log odds of success rise with the log of the number of cases."""
    trials = np.rint(rng.lognormal(3.5, 1, n)) + 1
    theta = special.expit(rng.normal(slope * (np.log(trials) - 3.5), 0.2))
    return theta, gm.Binomial(rng.binomial(trials.astype(int), theta), trials)


def test_a_dependence_on_size_is_modelled_unasked_and_said():
    theta, data = providers(np.random.default_rng(0), slope=0.4)
    fit, one_prior = gm.fit(data), gm.fit(data, precision_dependence=False)
    assert "each row's size" in " ".join(repr(fit).split())
    assert error(fit.posterior().mean(), theta) < 0.6 * error(one_prior.posterior().mean(), theta)
    assert fit.conditional(size=200).mean() == pytest.approx(special.expit(0.72), abs=0.03)


def test_no_dependence_on_size_is_made_up():
    rng = np.random.default_rng(1)
    assert all(gm.fit(providers(rng, slope=0)[1]).regression is None for _ in range(10))


def test_the_fit_goes_on_if_the_regression_on_size_fails(monkeypatch):
    def fail(*_):
        raise gm.ConvergenceError

    _, data = providers(np.random.default_rng(0), slope=0.4)
    monkeypatch.setattr("gmodel.model.Trend.of", fail)
    assert gm.fit(data).log_likelihood == gm.fit(data, precision_dependence=False).log_likelihood


def test_families_are_compared_under_one_model():
    _, data, _ = dependent(400)
    families = [gm.Spline(), gm.Gaussian()]
    with pytest.raises(gm.InputError, match="say which it is"):
        gm.compare(data, priors=families)
    for compared in (
        gm.compare(data, priors=families, precision_dependence=True),
        gm.compare(providers(np.random.default_rng(0), slope=0.4)[1], priors=families),
    ):
        # Under different models they would be a hundred apart.
        assert np.ptp(compared["log_likelihood"]) < 10


def test_dependence_is_found_beside_covariates(study):
    _, theta, data, oracle = study
    z = np.random.default_rng(3).normal(size=len(data))
    fit = gm.fit(gm.Estimates(data.estimate + z, data.se), location=z, precision_dependence=True)
    assert error(fit.posterior().mean() - z, theta) < 1.03 * error(oracle, theta)


def test_a_refit_keeps_the_decision(study):
    fit, _, data, _ = study
    assert fit.refit(counts=np.arange(len(data)) < 25).regression.curve


@pytest.mark.parametrize("name", ["neighborhoods", "woba"])
def test_real_tables_are_predicted_better(shared, name):
    table = pd.read_csv(shared / "data" / f"{name}.csv")
    data, half = gm.Estimates(table["estimate"], table["se"]), np.arange(len(table)) % 2
    held_out = [
        gm.fit(data, precision_dependence=choice)
        .refit(counts=half)
        .posterior()
        ._persons.log_marginal()
        for choice in (True, False)
    ]
    assert (held_out[0] - held_out[1])[half == 0].sum() > 5


def test_interpolated_tails_are_the_exact_ones(study):
    fit, _, data, _ = study
    many = fit.posterior(np.tile(data.estimate, 6), np.tile(data.se, 6))
    assert_allclose(many.sf(-0.5)[:500], fit.posterior(data.take(slice(500))).sf(-0.5), atol=2e-3)
