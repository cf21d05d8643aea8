import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import gmodel as gm

NAMES = ["separation", "eap", "information", "marginal"]


def test_each_coefficient_follows_its_formula_with_unequal_ses():
    rng = np.random.default_rng(0)
    se = rng.uniform(0.2, 1.5, 3000)
    estimate = rng.normal(0, np.hypot(1, se))
    fit = gm.fit(estimate, se, prior=gm.Gaussian())
    s2, posterior = fit.prior.var(), fit.posterior()
    expected = [
        1 - np.mean(se**2) / estimate.var(ddof=1),
        posterior.mean().var() / (posterior.mean().var() + posterior.var().mean()),
        s2 / (s2 + np.mean(se**2)),
        np.mean(s2 / (s2 + se**2)),
    ]
    assert_allclose(fit.reliability().loc[NAMES, "estimate"], expected, atol=2e-4)


def test_uncertainty_is_that_of_a_sample_variance_when_ses_are_equal():
    estimate = 2**0.5 * stats.norm.ppf((np.arange(800) + 0.5) / 800)
    table = gm.fit(estimate, 1, prior=gm.Gaussian()).reliability(level=0.9).loc[NAMES]
    low, high = 1 - 0.5 * 799 / stats.chi2(799).ppf([0.05, 0.95])
    assert_allclose(table["se"], 0.5 * np.sqrt(2 / 800), rtol=0.1)
    assert_allclose(table[["low", "high"]], [[low, high]] * 4, atol=0.008)


def test_separation_of_number_right_scores_is_kr21_and_weights_are_repeats():
    table = gm.datasets.number_right_scores()
    scores = np.repeat(table["score"].to_numpy(), table["examinees"])
    kr21 = 20 / 19 * (1 - scores.mean() * (20 - scores.mean()) / (20 * scores.var(ddof=1)))
    found = gm.fit(gm.Binomial(table["score"], 20), weights=table["examinees"]).reliability()
    assert_allclose(found.loc[["separation", "information"], "estimate"], kr21, atol=2e-3)
    assert_allclose(found, gm.fit(gm.Binomial(scores, 20)).reliability(), atol=2e-3)


def test_counts_from_a_gamma_population():
    rng = np.random.default_rng(2)
    fit = gm.fit(gm.Poisson(rng.poisson(2 * rng.gamma(4, 1, 20_000)), 2))
    assert_allclose(fit.reliability().loc[NAMES[:3], "estimate"], 4 / (4 + 2), atol=0.012)


def test_item_responses_and_their_score_table_match_the_tests_information():
    rng = np.random.default_rng(3)
    items = gm.Items({"a": rng.uniform(0.8, 1.8, 20), "b": rng.normal(size=20)})
    responses = gm.Responses(items.simulate(rng.normal(size=1000), rng=rng), items)
    fit = gm.fit(responses, prior=gm.Gaussian())
    s2, wle = fit.prior.var(), responses.observed()
    expected = [
        1 - np.mean(1 / items.information(wle)) / wle.var(ddof=1),
        s2 / (s2 + fit.prior.expect(lambda theta: 1 / items.information(theta))),
        fit.prior.expect(lambda theta: 1 - 1 / (s2 * items.information(theta) + 1)),
    ]
    scores = gm.fit(gm.Scores(wle, items.information(wle) ** -0.5, "wle"), prior=gm.Gaussian())
    for found, tolerance in (fit, 1e-4), (scores, 5e-3):
        estimates = found.reliability()["estimate"].drop("eap")
        assert_allclose(estimates, expected, atol=tolerance)


def test_coefficients_that_the_data_do_not_define_are_left_out():
    estimate, grid = np.random.default_rng(4).normal(0, 2**0.5, 2000), np.linspace(-6, 6, 61)
    table = gm.fit(gm.LogLikelihood(stats.norm.logpdf(estimate[:, None], grid), grid)).reliability()
    assert table["estimate"].to_dict() == {"eap": pytest.approx(0.5, abs=0.04)}
    shrunk = gm.Scores(estimate / 2, 0.5**0.5, "eap", (0, 1))
    found = gm.fit(shrunk, prior=gm.Gaussian()).reliability()["estimate"]
    assert found.to_dict() == pytest.approx(dict.fromkeys(NAMES[1:], 0.5), abs=0.04)


@pytest.mark.parametrize("family", [gm.Spline(), gm.Gaussian(), gm.NPMLE()], ids=repr)
def test_no_noise_and_nothing_but_noise(family):
    values = stats.norm.ppf(np.arange(1, 100) / 100)
    exact = gm.fit(values, 1e-6, prior=family).reliability()
    assert_allclose(exact["estimate"], 1, atol=1e-6)
    noise = gm.fit(values, 1.5, prior=family).reliability().drop("separation")
    assert ((noise["estimate"] >= 0) & (noise["estimate"] < 0.1)).all()


@pytest.mark.parametrize("exact", [20, 200])
def test_exact_values_count_as_perfectly_reliable(exact):
    se = np.where(np.arange(200) < exact, 0.0, 1.0)
    fit = gm.fit(np.random.default_rng(0).normal(0, np.hypot(1, se)), se, prior=gm.Gaussian())
    table, s2 = fit.reliability(), fit.prior.var()
    assert table.loc["marginal", "estimate"] == pytest.approx(np.mean(s2 / (s2 + se**2)), abs=1e-3)
    assert np.isfinite(table.to_numpy()).all()
