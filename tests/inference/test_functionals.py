import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import gmodel as gm
from gmodel.inference.functionals import smooth_quantiles

SIZE = 2000


@pytest.fixture(scope="module")
def fit():
    return gm.fit(np.hypot(1, 0.5) * stats.norm.ppf((np.arange(SIZE) + 0.5) / SIZE), 0.5)


def test_the_mean_has_its_textbook_standard_error(fit):
    found = fit.refit(family=gm.Gaussian()).infer(lambda g: g.mean())
    assert found.se == pytest.approx(np.sqrt(1.25 / SIZE), rel=0.05)
    assert found.high - found.low == pytest.approx(2 * 1.96 * found.se, rel=0.15)
    assert "95% interval" in repr(found)


def test_results_take_the_form_of_the_functional(fit):
    plain = fit.infer(lambda g: [g.mean(), *g.ppf([0.1, 0.9])])
    nested = fit.infer(lambda g: {"mean": g.mean(), "q": g.ppf([0.1, 0.9])})
    series = fit.infer(lambda g: pd.Series(g.ppf([0.1, 0.9]), ["a", "b"]))
    square = fit.infer(lambda g: g.ppf([[0.1, 0.9], [0.2, 0.8]]))
    assert nested.to_frame().index.tolist() == ["mean", "q[0]", "q[1]"]
    np.testing.assert_allclose(nested.to_frame(), plain.to_frame())
    np.testing.assert_allclose(
        [nested.low["q"][1], series.low["b"], square.low[0, 1]], plain.low[2]
    )
    assert square.to_frame().loc[(0, 1), "low"] == square.low[0, 1]
    assert "q[1]" in repr(nested)


def test_intervals_respect_bounds_and_hold_the_estimate():
    schools = gm.datasets.eight_schools()
    found = gm.fit(schools["estimate"], schools["se"]).infer(
        lambda g: [g.std(), g.cdf(-60), g.cdf(80), 0.3], level=0.5
    )
    assert (found.low >= 0).all()
    assert (found.high[1:] <= 1).all()
    assert ((found.low <= found.estimate) & (found.estimate <= found.high)).all()
    assert (found.se[3], found.low[3], found.high[3]) == (0, 0.3, 0.3)


def test_smooth_quantiles_are_unbiased_and_steadier_than_order_statistics():
    values = np.random.default_rng(0).standard_normal((200, 4000))
    smooth = smooth_quantiles(values, np.full(200, 1 / 200), [0.975])[0]
    assert smooth.mean() == pytest.approx(1.96, abs=0.02)
    assert smooth.std() < np.quantile(values, 0.975, axis=0).std()


def test_quantiles_follow_the_weights():
    values = np.linspace(-6, 6, 2001)
    weights = stats.norm.pdf(values) / stats.norm.pdf(values).sum()
    assert smooth_quantiles(values[:, None], weights, [0.1]) == pytest.approx(-1.2816, abs=0.005)


@pytest.mark.parametrize("functional", [0.5, lambda g: None, lambda g: "text", lambda g: g])
def test_a_bad_functional_is_refused(fit, functional):
    with pytest.raises(gm.InputError, match="function"):
        fit.infer(functional)


@pytest.mark.parametrize("curve", ["cdf", "pdf"])
def test_a_simultaneous_band_holds_whole_draws(fit, curve):
    pointwise, whole = fit.band(curve, level=0.8), fit.band(curve, level=0.8, simultaneous=True)
    values = np.array([getattr(draw, curve)(whole.at) for draw in fit.draws])
    inside = [((b.low <= values) & (values <= b.high)).all(axis=1) for b in (pointwise, whole)]
    assert fit.draws.weights @ inside[0] < 0.72
    assert fit.draws.weights @ inside[1] == pytest.approx(0.8, abs=0.06)
    assert ((whole.low >= 0) & (whole.low <= pointwise.low) & (pointwise.high <= whole.high)).all()
    truth = getattr(stats.norm, curve)(whole.at)
    assert ((whole.low <= truth) & (truth <= whole.high)).all()


def test_a_band_for_the_cdf_rises_whatever_the_order_of_the_points(fit):
    frame = fit.band(at=[2, -np.inf, 0, 9, -1], simultaneous=True).to_frame().sort_index()
    assert frame["low"].is_monotonic_increasing
    assert frame["high"].is_monotonic_increasing
    assert frame["high"].max() <= 1
    assert frame.loc[0, "estimate"] == fit.prior.cdf(0)
    with pytest.raises(gm.InputError, match="curve"):
        fit.band("sf")


def test_many_values_take_little_more_memory_than_their_table():
    fit, at = gm.fit([-1.0, 0.5, 2.0, 4.0], 1), np.linspace(-3, 6, 20_000)
    tracemalloc.start()
    found = fit.infer(lambda g: g.cdf(at))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * 8 * len(fit.draws) * len(at)
    assert_allclose(found.high[::5000], fit.infer(lambda g: g.cdf(at[::5000])).high)
