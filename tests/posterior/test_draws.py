"""A posterior is the average of those under each draw of G."""

import numpy as np
import pytest

import gmodel as gm
from gmodel.model import behind


@pytest.mark.parametrize("persons", [300, 10**4, 10**6])
@pytest.mark.parametrize("shape", ["normal", "spike", "exponential"])
def test_the_average_is_that_of_bayes_rule_under_each_draw(shape, persons):
    rng = np.random.default_rng(0)
    z = rng.normal(size=persons)
    theta = {"normal": z, "spike": z * (rng.random(persons) < 0.3), "exponential": z * z / 2}[shape]
    fit = gm.fit(rng.normal(theta, 0.5), 0.5)
    new = gm.Estimates(np.quantile(rng.normal(theta, 0.5), np.linspace(0.001, 0.999, 200)), 0.5)

    draws = behind(fit).solution.draws
    likelihood, points = np.exp(new.log_likelihood(draws.domain.points)), draws.domain.points
    means = (likelihood * points) @ draws.mass.T / (likelihood @ draws.mass.T)
    posterior = fit.posterior(new)
    assert np.abs((posterior.mean() - means @ draws.weights) / posterior.std()).max() < 3e-4
