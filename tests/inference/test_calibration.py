"""Both samplers against truths that need no Markov chain."""

import calibration
import numpy as np
import pandas as pd
import pytest

import gmodel as gm
from gmodel.data.base import Sample
from gmodel.priors.base import Likelihood

each_sampler = pytest.mark.parametrize("name", ["spline", "Dirichlet process"])


@each_sampler
def test_the_truth_ranks_uniformly_among_the_draws(name):
    ranks = calibration.ranks(calibration.MODELS[name], 30, persons=10, chains=5, sweeps=20)
    assert calibration.passes(calibration.p_values(ranks))


@pytest.mark.parametrize("shapes", [(2, 1), (3, 3), (0.4, 0.4)])
def test_calibration_fails_for_draws_that_are_biased_wide_or_narrow(shapes):
    ranks = pd.DataFrame({"SD": np.random.default_rng(0).beta(*shapes, 200)})
    assert not calibration.passes(calibration.p_values(ranks))


@each_sampler
def test_chains_agree_with_importance_sampling_under_fractional_weights(name):
    rng, model = np.random.default_rng(0), calibration.MODELS[name]
    rows = gm.Estimates([-1.5, 0.2, 0.4, 2.0], [0.5, 0.8, 0.4, 0.6])
    sample = Sample(rows, np.array([0.45, 2.4, 1.4, 0.2]))
    likelihood = Likelihood.of(sample, calibration.GRID.domain)
    prior = calibration.quantities(likelihood, *model.draw_prior(rng, 100_000))
    weights = np.exp(prior["log-likelihood"])

    sampler, states = model.sampler(likelihood, 48, rng), []
    for sweep in range(200):
        sampler.sweep()
        if sweep >= 50 and sweep % 3 == 0:
            found = calibration.quantities(likelihood, sampler.mass(), sampler.hyperparameters())
            states.append(found)
    levels = [0.1, 0.5, 0.9]
    for quantity, quantiles in pd.concat(states).quantile(levels).items():
        below = [np.average(prior[quantity] < value, weights=weights) for value in quantiles]
        assert below == pytest.approx(levels, abs=0.05), quantity
