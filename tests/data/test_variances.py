"""SEs that are estimated from a few observations each."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gmodel as gm
from gmodel.data.variances import PooledVariances


def means(rng, theta, sigma, n):
    se = sigma * np.sqrt(rng.chisquare(n - 1, len(theta)) / (n - 1) / n)
    return gm.Estimates(rng.normal(theta, sigma / np.sqrt(n)), se, df=n - 1)


@pytest.mark.parametrize("prior_df", [3, 12])
def test_the_prior_on_the_variances_is_recovered(prior_df):
    rng, n = np.random.default_rng(0), 40_000
    variance = 4 * prior_df / rng.chisquare(prior_df, n)
    se = np.sqrt(variance * rng.chisquare(5, n) / 5)
    pooled = PooledVariances.of(se, np.full(n, 5.0), np.ones(n))
    assert_allclose([pooled.prior_df, np.exp(pooled.intercept)], [prior_df, 4], rtol=0.08)


@pytest.mark.parametrize("n", [3, 5, 20])
@pytest.mark.parametrize("spread", [0, 0.5])
def test_a_small_true_sd_is_not_inflated(n, spread):
    rng = np.random.default_rng(n)
    theta = rng.normal(0, 0.15, 20_000)
    fit = gm.fit(means(rng, theta, rng.lognormal(-0.5, spread, 20_000), n))
    assert fit.prior.std() == pytest.approx(0.15, rel=0.2)
    low, high = fit.posterior().interval(0.9)
    assert np.mean((low < theta) & (theta < high)) == pytest.approx(0.9, abs=0.05)


def test_a_saved_fit_moderates_new_rows_as_it_did_its_own(tmp_path):
    rng = np.random.default_rng(1)
    data = means(rng, rng.normal(size=300), np.ones(300), 4)
    (fit := gm.fit(data)).save(tmp_path / "fit.json")
    few = gm.load(tmp_path / "fit.json").posterior(data.take(slice(2)))
    assert_allclose(few.std(), fit.posterior().std()[:2], rtol=1e-6)
