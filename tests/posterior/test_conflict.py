import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import gmodel as gm


@pytest.mark.parametrize("n", [50, 10_000])
def test_z_is_the_standardised_estimate_under_a_normal_prior(n):
    rng = np.random.default_rng(0)
    se = np.append([0, np.inf], 10 ** rng.uniform(-2, 1, n))
    estimate = np.append([2, 2], rng.normal(0, np.hypot(1, se[2:])))
    found = gm.score(gm.Estimates(estimate, se), stats.norm()).conflict()
    assert_allclose(found.z, estimate / np.hypot(1, se), atol=0.03)


def test_counts_get_about_their_mid_p_value():
    right = np.arange(21)
    marginal = stats.betabinom(20, 8, 6)
    z = stats.norm.ppf(marginal.cdf(right) - marginal.pmf(right) / 2)
    assert_allclose(gm.score(gm.Binomial(right, 20), stats.beta(8, 6)).conflict().z, z, atol=0.15)


def test_heavy_tailed_noise_excuses_a_far_estimate():
    normal, heavy = (gm.score(gm.Estimates([5.0], 1, df), stats.norm(0, 0.1)) for df in (None, 2))
    assert normal.conflict().flagged[0]
    assert_allclose(heavy.conflict().p_value, 2 * stats.t.sf(5, 2), rtol=0.01)


def test_an_outsider_is_flagged_and_few_others():
    estimate = np.append(np.random.default_rng(1).normal(0, 1.2, 1000), 7)
    flagged = gm.fit(estimate, 0.7).posterior().conflict().flagged
    assert flagged[-1]
    assert flagged.sum() < 20
