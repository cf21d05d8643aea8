import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import gmodel as gm


@pytest.mark.parametrize("kind", ["density", "decades"])
def test_a_normal_posterior_peaks_at_its_mean(make, kind):
    posterior = make(kind, 120)
    assert_allclose(posterior.mode(), posterior.mean(), atol=1e-6)


def test_modes_are_on_the_reporting_scale(make):
    shares, rates = make("binomial", 120), make("poisson", 5000)
    right, trials = shares._persons.data.columns.values()
    assert_allclose(shares.mode(), (right + 1) / (trials + 3), atol=1e-3)
    counts, exposure = rates._persons.data.columns.values()
    assert_allclose(rates.mode(), (counts + 2) / (exposure + 1), rtol=5e-3)


def test_a_mode_can_lie_at_the_edge_of_g():
    posterior = gm.score(gm.Estimates([-1, 0.4, 3], 0.5), stats.uniform())
    assert_allclose(posterior.mode(), [0, 0.4, 1], atol=1e-3)


def test_an_atom_is_the_mode_when_it_outweighs_the_density(make):
    posterior = make("spike", 120)
    estimate, se = posterior._persons.data.columns.values()
    peak = np.where(posterior.pmf(0) > 0.5, 0, estimate / (1 + se**2))
    assert_allclose(posterior.mode(), peak, atol=1e-6)
    posterior = make("atoms", 120)
    assert_allclose(posterior.mode(), posterior.pmf(np.arange(4)[:, None]).argmax(axis=0))
