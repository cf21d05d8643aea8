import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import gmodel as gm


def test_there_is_one_column_per_draw_and_a_seed_repeats_them(make):
    posterior = make("density", 12)
    assert posterior.plausible_values().shape == (12, 1)
    assert_array_equal(posterior.plausible_values(3, rng=1), posterior.plausible_values(3, rng=1))
    with pytest.raises(gm.InputError, match="whole number"):
        posterior.plausible_values(0)


@pytest.mark.parametrize("kind", ["density", "spike", "binomial", "placed"])
def test_batched_rows_draw_from_their_own_posteriors(make, kind):
    posterior = make(kind, 20_000)
    values = posterior.plausible_values(2, rng=0).T
    scores = (values - posterior.mean()) / posterior.std()
    assert_allclose([scores.mean(), scores.std()], [0, 1], atol=0.025)
    assert abs(np.corrcoef(scores)[0, 1]) < 0.025
    assert_allclose(np.mean(values == 0), posterior.pmf(0).mean(), atol=0.01)


def test_precise_rows_keep_their_own_place_and_width():
    rng = np.random.default_rng(0)
    estimate, se = rng.normal(size=20_000), rng.uniform(1e-4, 1.3e-4, 20_000)
    se[:5] = 0
    values = gm.score(gm.Estimates(estimate, se), stats.norm()).plausible_values(rng=1)[:, 0]
    assert_array_equal(values[:5], estimate[:5])
    assert stats.kstest((values - estimate)[5:] / se[5:], "norm").statistic < 0.012


def test_rows_of_every_precision_draw_from_the_normal_posterior():
    rng, n = np.random.default_rng(2), 60_000
    se = 10 ** rng.uniform(-2.5, 0.5, n)
    x = rng.normal(rng.normal(size=n), se)
    values = gm.score(gm.Estimates(x, se), stats.norm()).plausible_values(4, rng=1).T
    scores = (values - x / (1 + se**2)) * np.sqrt(1 + se**2) / se
    for decade in np.arange(-2.5, 0.5):
        among = scores[:, (10**decade < se) & (se < 10 ** (decade + 1))].ravel()
        assert stats.kstest(among, "norm").pvalue > 0.001
        assert among.std() == pytest.approx(1, abs=0.01)


def test_plausible_values_keep_the_shape_of_g():
    rng = np.random.default_rng(1)
    prior = stats.gamma(1.5)
    data = gm.Estimates(rng.normal(prior.rvs(30_000, random_state=rng)), 1)
    values = gm.score(data, prior).plausible_values(rng=2)[:, 0]
    assert stats.kstest(values, prior.cdf).statistic < 0.01


def test_a_column_shares_one_draw_of_g(floating):
    means = floating(20_000).plausible_values(12, rng=3).mean(axis=0)
    assert set(np.round(means / 0.6, 1)) == {-1, 0, 1}
