"""Changes of nothing change nothing."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import gmodel as gm

RNG = np.random.default_rng(0)
THETA, SE = RNG.gamma(3, 0.6, 200), RNG.uniform(0.3, 0.8, 200)
X = RNG.normal(THETA, SE)
TRIALS = RNG.integers(5, 30, 200)
COUNTS = RNG.poisson(THETA * TRIALS / 10)
SUCCESSES = RNG.binomial(TRIALS, THETA / 10)
KINDS = {
    gm.Estimates: ((X, SE), (3.0, 1e9)),
    gm.Poisson: ((COUNTS, TRIALS / 10), (0, 1e-9)),
    gm.Binomial: ((SUCCESSES, TRIALS), (0, 0)),
}


def assert_same(first, second, tolerance):
    """In units of the first fit's own uncertainty, for G and for each person."""
    one, other = (fit.infer(lambda g: [g.mean(), g.std(), g.ppf(0.9)]) for fit in (first, second))
    assert_allclose((other.estimate - one.estimate) / one.se, 0, atol=tolerance)
    assert_allclose(other.se, one.se, rtol=3 * tolerance)
    moved = second.posterior().mean()[: len(THETA)] - first.posterior().mean()
    assert_allclose(moved / first.posterior().std(), 0, atol=tolerance)


@pytest.mark.parametrize("kind", KINDS)
def test_a_row_with_no_information(kind):
    columns, empty = KINDS[kind]
    longer = kind(*map(np.append, columns, empty))
    assert_same(gm.fit(kind(*columns)), gm.fit(longer), 0.02)


@pytest.mark.parametrize("support", [(-50, None), (None, 50), (-1e6, 1e6)])
def test_a_slack_support(support):
    assert_same(gm.fit(X, SE), gm.fit(X, SE, prior=gm.Spline(support=support)), 1e-3)


def test_a_slack_shape():
    known = gm.Spline(1.0, mean=1.8)
    slack = gm.Spline(1.0, mean=1.8, unimodal=True)
    means = [gm.fit(X, SE, prior=prior).posterior().mean() for prior in (known, slack)]
    assert_allclose(*means, atol=2e-3)


@pytest.mark.parametrize("kind", KINDS)
def test_a_subclass_of_a_kind(kind):
    columns = KINDS[kind][0]
    assert_same(gm.fit(kind(*columns)), gm.fit(type("Own", (kind,), {})(*columns)), 1e-9)


def test_a_subclass_of_a_family():
    assert_same(gm.fit(X, SE), gm.fit(X, SE, prior=type("Own", (gm.Spline,), {})()), 1e-9)


@pytest.mark.parametrize(
    "data", [gm.Estimates(X, SE), gm.Estimates(X, SE, df=8), gm.Binomial(SUCCESSES, TRIALS)]
)
def test_errors_times_one(data):
    fit = gm.fit(data)
    (same,) = (v for v in fit.sensitivity(se=[1.0]).variations if v.assumption == "se")
    assert_allclose(same.means, fit.posterior().mean(), atol=1e-9)


@pytest.mark.parametrize(
    "fit",
    [
        lambda: gm.fit(X, SE),
        lambda: gm.fit(X, SE, prior=gm.Efron()),
        lambda: gm.fit(X, SE, prior=gm.NPMLE()),
        lambda: gm.fit(X, SE, prior=gm.Gaussian()),
        lambda: gm.fit(X, SE, prior=gm.Gaussian("ml")),
        lambda: gm.fit(X, SE, prior=gm.Spline(1.0, log_concave=True)),
        lambda: gm.fit(gm.Poisson(COUNTS, TRIALS), groups=TRIALS % 3),
        lambda: gm.fit(X, SE, location=TRIALS, precision_dependence=True),
        lambda: gm.fit(X, SE, sampling_weights=TRIALS),
    ],
)
def test_pickling_a_fit(fit):
    copy = pickle.loads(pickle.dumps(fit := fit()))
    assert_same(fit, copy, 1e-12)
    assert repr(pickle.loads(pickle.dumps(fit.details))) == repr(fit.details)


def test_pickling_results():
    fit = gm.fit(X, SE)
    for posterior in fit.posterior(), gm.score(gm.Estimates(X, SE), stats.t(5)):
        assert_allclose(pickle.loads(pickle.dumps(posterior)).mean(), posterior.mean())
    for result in (
        fit.prior,
        fit.infer(lambda g: {"mean": g.mean()}),
        fit.band(),
        fit.predictive_check(),
        fit.sensitivity(),
        fit.posterior().select(2),
    ):
        assert repr(pickle.loads(pickle.dumps(result))) == repr(result)
