import numpy as np
import pytest
from scipy.special import expit

import gmodel as gm

KINDS = {
    "binomial": lambda theta, rng: gm.Binomial(rng.binomial(5, expit(theta)), 5),
    "poisson": lambda theta, rng: gm.Poisson(rng.poisson(np.exp(theta))),
    "t": lambda theta, rng: gm.Estimates(theta + 0.5 * rng.standard_t(4, len(theta)), 0.5, 4),
}


@pytest.mark.parametrize("kind", KINDS)
def test_the_slopes_of_location_and_scale_are_recovered(kind):
    rng = np.random.default_rng(0)
    z = rng.normal(size=20_000)
    data = KINDS[kind](0.4 * z + rng.normal(0, 0.8 * np.exp(0.1 * z)), rng)
    fit = gm.fit(data, location={"z": z}, scale={"z": z}, prior=gm.Gaussian())
    slopes = fit.coefficients().xs("z", level="term")
    assert (np.abs(slopes["estimate"] - [0.4, 0.1]) < 3 * slopes["se"]).all()
    assert (slopes["se"] < 0.02).all()
