from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import gmodel as gm


@pytest.mark.parametrize("places", [1, 3])
def test_interpolated_tails_keep_their_digits_until_they_are_reported_as_0(places):
    rng, n = np.random.default_rng(places), 30_000
    se = 10 ** rng.uniform(-1.5, -0.5, n)
    x = rng.normal(rng.normal(size=n), se)
    posterior = gm.score(gm.Estimates(x, se), stats.norm())
    location, scale = 0.3 * (np.arange(n) % places), 1 + 0.2 * (np.arange(n) % places)
    if places > 1:
        persons = replace(posterior._persons, location=location, scale=scale)
        posterior = replace(posterior, _persons=persons)
    z = ((0.5 - location) / scale - x / (1 + se**2)) * np.sqrt(1 + se**2) / se
    below, above = posterior.cdf(0.5), posterior.sf(0.5)
    assert_allclose(below + above, 1, atol=1e-15)
    small, kept = np.where(z < 0, below, above), np.abs(z) < 33.7
    # Near z = 4 the sums on G's nodes are off by up to 0.005, and interpolation may add 0.002.
    assert_allclose(special.ndtri(small[kept]), -np.abs(z[kept]), atol=0.007)
    assert not small[np.abs(z) > 33.9].any()
    assert (np.abs(z) > 40).sum() > 100


def test_a_tail_survives_where_g_pulls_a_posterior_far_towards_the_cut():
    x = np.linspace(3, 5, 4000)
    chance = gm.score(gm.Estimates(x, 0.1), stats.norm(0, 0.2)).cdf(0.5)
    expected = stats.norm.cdf(0.5, 0.8 * x, np.sqrt(0.008))
    exact = gm.score(gm.Estimates(x[::100], 0.1), stats.norm(0, 0.2)).cdf(np.full(40, 0.5))
    assert_allclose(special.ndtri(chance[::100]), special.ndtri(exact), atol=0.005)
    assert_array_equal(chance[expected > 1e-240] > 0, True)


def test_only_an_exact_value_or_an_atom_has_a_point_mass():
    posterior = gm.score(gm.Estimates([1.0, 1.0, 2.0], [0, 1, 0]), stats.norm())
    assert_array_equal(posterior.pmf([[1.0], [2.0]]), [[1, 0, 0], [0, 0, 1]])
