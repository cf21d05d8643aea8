import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import gmodel as gm


def estimates(seed, n=400):
    rng = np.random.default_rng(seed)
    se = rng.uniform(0.3, 0.8, n)
    return rng.normal(rng.gamma(3, size=n) / np.sqrt(3), se), se


def right_models():
    rng = np.random.default_rng(0)
    trials, exposure = rng.integers(0, 30, 300), rng.uniform(0.5, 4, 300)
    items = gm.Items({"a": np.ones(8), "b": np.linspace(-1, 1, 8)})
    return {
        "estimates": gm.Estimates(*estimates(0)),
        "binomial": gm.Binomial(rng.binomial(trials, rng.beta(4, 2, 300)), trials),
        "poisson": gm.Poisson(rng.poisson(exposure * rng.gamma(2, size=300)), exposure),
        "responses": gm.Responses(items.simulate(rng.normal(size=100), rng=rng), items),
    }


@pytest.mark.parametrize("kind", right_models())
def test_a_right_model_passes(kind):
    check = gm.fit(right_models()[kind]).predictive_check(replicates=200, rng=1)
    assert check.passed
    assert stats.kstest(check.cdf_values, "uniform").statistic < 1.36 / np.sqrt(
        len(check.cdf_values)
    )
    assert list(check.to_frame().index) == ["maximum", "minimum", "sd", "skewness", "uniformity"]


def test_a_table_of_scores_passes_although_its_perfect_scores_cannot_be_replicated_exactly():
    rng = np.random.default_rng(0)
    items = gm.Items({"a": np.ones(10), "b": np.linspace(-1.5, 1.5, 10)})
    wle = gm.Responses(items.simulate(rng.normal(size=400), rng=rng), items).observed()
    fit = gm.fit(gm.Scores(wle, items.information(wle) ** -0.5, kind="wle"))
    assert fit.predictive_check(replicates=200, rng=1).passed


def test_errors_that_exceed_the_whole_variance_fail():
    estimate, se = estimates(1)
    se *= np.sqrt(1.4 * estimate.var() / np.mean(se**2))
    check = gm.fit(gm.Estimates(estimate, se)).predictive_check(replicates=400, rng=1)
    assert "sd" in check.failed
    assert "failed (" in repr(check)


def test_a_normal_prior_fails_on_skewed_values():
    check = gm.fit(*estimates(2, 1000), prior=gm.Gaussian()).predictive_check(replicates=400, rng=1)
    assert {"skewness", "uniformity"} <= set(check.failed)


def test_weights_repeat_rows_and_a_missing_row_is_left_out():
    with pytest.warns(gm.MissingValuesWarning):
        fit = gm.fit([1.0, np.nan, 2.0, 4.0, 9.0], [1, 1, 1, 1, np.inf], weights=[2, 1, 1, 3, 1])
    check = fit.predictive_check({"total": np.sum, "size": len}, replicates=200, rng=1)
    assert dict(check.observed) == {"total": 16, "size": 6}
    assert check.p_values["size"] == 1
    assert_allclose(np.median(check.replicated["total"]), 16, atol=2)


def test_what_cannot_be_checked_is_refused():
    fit = gm.fit([1.0, 2.0, 4.0], 1)
    for wrong in {"replicates": 20}, {"statistics": np.sort}, {"statistics": ["sd"]}:
        with pytest.raises(gm.InputError):
            fit.predictive_check(**wrong)
    with pytest.raises(gm.InputError, match="sampling weights"):
        gm.fit([1.0, 2.0, 4.0], 1, sampling_weights=[1, 2, 3]).predictive_check()
    with pytest.raises(gm.InputError, match="whole numbers"):
        gm.fit([1.0, 2.0], 1, weights=[0.5, 2]).predictive_check()


def test_each_person_is_replicated_from_their_own_prior():
    rng = np.random.default_rng(3)
    age = rng.normal(size=200)
    fit = gm.fit(gm.Poisson(rng.poisson(np.exp(1 + age) * rng.gamma(8, 1 / 8, 200))), location=age)
    check = fit.predictive_check(
        lambda counts: np.corrcoef(age, counts)[0, 1], replicates=200, rng=1
    )
    assert check.passed
    assert np.median(check.replicated["<lambda>"]) > 0.6  # it is 0 if the covariate is ignored
