import numpy as np
import pytest
from scipy.special import expit

import gmodel as gm
from gmodel.regression import estimation

KINDS = {
    "binomial": lambda theta, rng: gm.Binomial(rng.binomial(5, expit(theta)), 5),
    "poisson": lambda theta, rng: gm.Poisson(rng.poisson(np.exp(theta))),
    "t": lambda theta, rng: gm.Estimates(theta + 0.5 * rng.standard_t(4, len(theta)), 0.5, 4),
}


@pytest.mark.parametrize("kind", KINDS)
def test_the_short_cuts_for_many_rows_leave_the_coefficients_alone(monkeypatch, kind):
    rng = np.random.default_rng(0)
    z, group = rng.normal(size=20_000), np.arange(20_000) % 4  # the pilot sees one group only
    data = KINDS[kind](0.4 * z + 0.01 * group + rng.normal(0, 0.8 + 0.1 * np.tanh(z)), rng)
    options = {"location": {"z": z}, "scale": {"z": z}, "groups": group, "prior": gm.Efron()}
    plain = gm.fit(data, **options).regression
    monkeypatch.setattr(estimation, "PILOT_ROWS", 5_000)
    quick = gm.fit(data, **options).regression
    for found, exact in (quick.location, plain.location), (quick.log_scale, plain.log_scale):
        se = np.sqrt(np.diag(exact.covariance))
        assert found.coefficients / se == pytest.approx(exact.coefficients / se, abs=0.05)
        assert np.diag(found.covariance) == pytest.approx(se**2, rel=0.05)
