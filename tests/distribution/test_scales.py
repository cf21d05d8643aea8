import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit, logit

import gmodel as gm
from gmodel.distribution.known import Normal, as_distribution
from gmodel.distribution.support import Support
from gmodel.links import IDENTITY

ITEMS = gm.Items({"a": [1, 2, 0.6, 1.4], "b": [-1, 0, 0.5, 1.5], "g": [0.2, 0, 0.25, 0]})
LEVELS = np.array([0.01, 0.3, 0.5, 0.9])


@pytest.fixture(scope="module")
def fit():
    theta = np.random.default_rng(0).normal(size=400)
    return gm.fit(gm.Responses(ITEMS.simulate(theta, rng=1), ITEMS))


@pytest.mark.parametrize(
    ("prior", "tolerance"),
    [(Normal(0.2, 1.1), 1e-9), (as_distribution(stats.norm(0.2, 1.1), IDENTITY), 3e-3)],
)
def test_a_linear_scale(prior, tolerance):
    moved, truth, x = prior.rescaled(500, 100), stats.norm(520, 110), np.array([400.0, 520, 700])
    assert_allclose([moved.mean(), moved.std()], [520, 110])
    for method, at in ("cdf", x), ("sf", x), ("pdf", x), ("ppf", LEVELS):
        assert_allclose(getattr(moved, method)(at), getattr(truth, method)(at), tolerance)


def test_equal_rasch_items_give_a_logit_normal_true_score():
    scores = Normal(0.5, 1.2).number_correct(gm.Items({"b": np.zeros(10)}))
    x, truth = np.array([0.1, 3, 5, 9.9]), stats.norm(0.5, 1.2)
    assert_allclose(scores.cdf(x), truth.cdf(logit(x / 10)), 1e-7)
    assert_allclose(scores.pdf(x), truth.pdf(logit(x / 10)) * 10 / (x * (10 - x)), 1e-6)
    assert scores.mean() == pytest.approx(10 * truth.expect(expit))
    assert scores.cdf([-1, 0, 10, 11]).tolist() == [0, 0, 1, 1]


def test_the_true_score_follows_the_characteristic_curve(fit):
    scores = pickle.loads(pickle.dumps(fit.prior.number_correct(ITEMS)))
    quantiles = ITEMS.expected_score(fit.prior.ppf(LEVELS))
    assert_allclose(scores.ppf(LEVELS), quantiles, 1e-7)
    assert_allclose(scores.cdf(quantiles), LEVELS, 1e-6)
    assert scores.mean() == pytest.approx(fit.prior.expect(ITEMS.expected_score))
    assert scores.cdf(0.44) == 0  # below what guessing earns
    assert scores.rescaled(0, 25).mean() == pytest.approx(25 * scores.mean())


def test_atoms_keep_their_mass():
    prior = gm.Distribution(Support(atoms=np.array([-1.3, 0.7])), np.array([0.3, 0.7]))
    for moved in prior.number_correct(ITEMS), prior.rescaled(500, 100):
        assert_allclose(moved.pmf(moved.atoms[0]), [0.3, 0.7])
        assert_allclose(moved.cdf(moved.atoms[0]), [0.3, 1])


def test_posteriors_move_too(fit):
    posterior = fit.posterior()
    linear, true = posterior.rescaled(500, 100), posterior.number_correct(ITEMS)
    assert isinstance(true, gm.Posterior)
    assert_allclose(
        [linear.mean(), linear.std()], [500 + 100 * posterior.mean(), 100 * posterior.std()]
    )
    assert_allclose(true.mean(), posterior.expect(ITEMS.expected_score), 1e-7)
    assert_allclose(true.interval(0.9), ITEMS.expected_score(posterior.interval(0.9)), 1e-7)
    assert_allclose(true.sf(ITEMS.expected_score(0.5)), posterior.sf(0.5), 1e-6)


def test_scales_work_inside_infer(fit):
    theta = fit.infer(lambda g: g.cdf(0.5))
    score = fit.infer(lambda g: g.number_correct(ITEMS).cdf(ITEMS.expected_score(0.5)))
    assert_allclose(
        [score.estimate, score.low, score.high], [theta.estimate, theta.low, theta.high], 1e-6
    )


def test_maps_that_do_not_rise_are_refused(fit):
    with pytest.raises(gm.InputError, match="slope above 0"):
        fit.prior.rescaled(0, -1)
    with pytest.raises(gm.InputError, match="because of item y"):
        fit.prior.number_correct(gm.Items({"item": ["x", "y"], "a": [1, -0.3], "b": 0}))
    with pytest.raises(gm.InputError, match="on another"):
        fit.prior.rescaled(500, 100).number_correct(ITEMS)
