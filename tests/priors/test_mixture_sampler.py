import numpy as np
import pytest
from scipy import stats

import gmodel as gm
from gmodel.data.base import Sample
from gmodel.grid.nodes import choose_grid
from gmodel.priors.base import Likelihood
from gmodel.priors.mcmc.components import Mixtures
from gmodel.priors.mcmc.dirichlet_sampler import MixtureSampler, log_dirichlet


@pytest.mark.parametrize("leap", [False, True])
def test_without_data_trades_leave_the_prior_as_it_is(leap):
    rng, shape = np.random.default_rng(0), (3000, 3)
    sample = Sample(gm.Estimates(np.linspace(-20, 20, 9), 5), np.ones(9))
    grid = choose_grid(sample, np.linspace(-40, 40, 21))
    nothing = Likelihood.of(sample._replace(weights=np.zeros(9)), grid.domain)
    sampler = MixtureSampler(grid, nothing, np.array([0.6]), shape, rng)

    def from_prior():
        components = sampler.base.draw(rng, shape)
        log_weight = log_dirichlet(rng, np.full(shape, 0.2))
        return Mixtures(log_weight, *components, sampler.base.kernels(*components))

    def summaries(state):
        order = np.argsort(state.log_weight, axis=1)
        return np.hstack([np.take_along_axis(values, order, axis=1) for values in state[:3]])

    sampler.state = from_prior()
    start = sampler.state.location.copy()
    with np.errstate(all="ignore"):
        for _ in range(60):
            sampler._trade(leap)
    assert np.mean(sampler.state.location != start) > 0.5  # or the test would be empty
    assert stats.ks_2samp(summaries(sampler.state), summaries(from_prior())).pvalue.min() > 0.001
