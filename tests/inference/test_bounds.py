import numpy as np
import pytest
from scipy import stats

import gmodel as gm
from gmodel.data.base import Sample
from gmodel.inference.bounds_outcomes import Outcomes

POINTS, SHARES = np.array([0.2, 0.5, 0.8]), np.array([0.3, 0.5, 0.2])


def observe(kind, size, rng):
    theta = rng.choice(POINTS, size, p=SHARES)
    if kind is gm.Estimates:
        se = rng.choice([0.03, 0.2], size) * rng.uniform(0.8, 1.2, size)
        return gm.Estimates(rng.normal(theta, se), se)
    trials = rng.integers(10, 60, size)
    if kind is gm.Binomial:
        return gm.Binomial(rng.binomial(trials, theta), trials)
    exposure = trials + rng.random(size)
    return gm.Poisson(rng.poisson(exposure * theta), exposure)


def quick_fit(data, **options):
    return gm.fit(data, prior=gm.Gaussian(), **options)


@pytest.mark.parametrize(
    "row", [gm.Estimates([0.6], 0.15), gm.Binomial([7], 10), gm.Poisson([3], 10)], ids=type
)
def test_bounds_hold_the_truth_and_narrow_with_more_data(row):
    joint = np.exp(row.log_likelihood(row.link.work(POINTS)))[0] * SHARES
    widths = []
    for size in 500, 50_000:
        fit = quick_fit(observe(type(row), size, np.random.default_rng(1)))
        shares, mean = fit.bounds(below=[0.35, 0.5]), fit.bounds(posterior_mean=row)
        assert ((shares.low <= [0.3, 0.8]) & (shares.high >= [0.3, 0.8])).all()
        assert mean.low[0] < joint @ POINTS / joint.sum() < mean.high[0]
        widths.append([(shares.high - shares.low)[0], (mean.high - mean.low)[0]])
    assert (np.divide(*widths) > 3).all()


def test_exact_values_give_a_slightly_wide_binomial_interval():
    values = np.arange(1, 1002.0)
    found = quick_fit(gm.Estimates(values, 1e-9)).bounds(below=501.5)
    exact = stats.binomtest(501, 1001).proportion_ci()
    assert exact.low - 0.03 < found.low < exact.low
    assert found.high > exact.high
    assert "95% bounds" in repr(found)


def test_pooled_chances_are_scipys():
    rng = np.random.default_rng(0)
    size, theta = rng.integers(1, 900, 5000), np.array([0.05, 0.3, 0.32, 0.9])
    se, df, most = size / 900, 3 + size % 20, (3 * size // 10)[:, None]
    poisson = stats.poisson(size[:, None] * theta)
    cases = [
        (gm.Estimates(0 * se, se, df), stats.t.cdf((0.3 - theta) / se[:, None], df[:, None])),
        (gm.Binomial(0 * size, size), stats.binom.cdf(most, size[:, None], theta)),
        (
            gm.Poisson(0 * size + 1, size, zero_truncated=True),
            1 - poisson.sf(most) / poisson.sf(0),
        ),
    ]
    for data, expected in cases:
        chance = Outcomes.of(Sample(data, np.ones(5000))).chances(theta)
        np.testing.assert_allclose(chance(0.3, False), expected.mean(axis=0), atol=5e-4)


def test_complements_weights_and_units_agree():
    data = observe(gm.Estimates, 300, np.random.default_rng(0))
    below = quick_fit(data, weights=np.full(300, 2)).bounds(below=0.4)
    doubled = gm.Estimates(np.tile(data.estimate, 2) * 1e3 + 5, np.tile(data.se, 2) * 1e3)
    above = quick_fit(doubled).bounds(above=405)
    assert (below.low, below.high) == pytest.approx((1 - above.high, 1 - above.low), abs=1e-4)


def test_a_row_far_from_the_data_has_no_bounds():
    fit = quick_fit(observe(gm.Estimates, 300, np.random.default_rng(0)))
    found = fit.bounds(posterior_mean=gm.Estimates([40, 0.5], [0.1, 0]))
    assert found.to_frame()[["low", "high"]].to_numpy().tolist() == [[-np.inf, np.inf], [0.5, 0.5]]


def test_what_cannot_be_bounded_is_refused():
    values = np.random.default_rng(0).normal(size=500)
    with pytest.raises(gm.InputError, match="No G at all"):
        quick_fit(gm.Estimates(values, 10)).bounds(below=0)
    with pytest.raises(gm.InputError, match="sampling design"):
        quick_fit(gm.Estimates(values, 0.5), clusters=np.arange(500) // 5).bounds(below=0)
    with pytest.raises(gm.InputError, match="Give below="):
        quick_fit(gm.Estimates(values, 0.5)).bounds()
