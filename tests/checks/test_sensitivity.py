import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import gmodel as gm
from gmodel.data.views import PowerView

ESTIMATE = np.random.default_rng(0).normal(3, 2, 60)


def test_a_normal_prior_moves_as_its_formulas_say():
    found = gm.fit(ESTIMATE, 1, prior=gm.Gaussian("ml")).sensitivity(prior_sd=2, se=1.5)
    mean, total = ESTIMATE.mean(), ESTIMATE.var()
    cases = [(total - 1, 1), (4 * (total - 1), 1), (total - 2.25, 2.25)]
    for variation, (tau2, noise) in zip((found.baseline, *found.variations), cases, strict=True):
        assert_allclose(variation.value["sd"], np.sqrt(tau2), rtol=1e-4)
        assert_allclose(
            variation.means, mean + tau2 / (tau2 + noise) * (ESTIMATE - mean), atol=1e-4
        )
    assert found.to_frame().index.tolist() == [("fitted", 1), ("prior_sd", 2), ("se", 1.5)]


def test_the_penalty_is_the_familys_own():
    found = gm.fit(ESTIMATE, 1, prior=gm.Efron(c0=2)).sensitivity(penalty=3, prior_sd=(), se=())
    refit = gm.fit(ESTIMATE, 1, prior=gm.Efron(c0=6))
    assert_allclose(found.variations[0].means, refit.posterior().mean())
    move = np.abs(refit.posterior().mean() - found.baseline.means) / found.sd
    assert_allclose(found.columns()["sensitivity_move"], move)
    assert_allclose(found.to_frame()["largest_move"], [0, move.max()])


def test_the_default_follows_any_functional_and_keeps_the_index():
    estimate = pd.Series(np.append(ESTIMATE, np.nan), index=np.arange(100, 161))
    with pytest.warns(gm.MissingValuesWarning):
        fit = gm.fit(estimate, 1)
    found = fit.sensitivity(lambda g: g.sf([5, 7]))
    table, persons = found.to_frame(), found.persons()
    assert table.index.unique("assumption").tolist() == ["fitted", "penalty", "prior_sd", "se"]
    assert table.loc[("prior_sd", 1.25), "value[0]"] > table.loc[("fitted", 1), "value[0]"]
    assert table.notna().all(axis=None)
    assert persons.loc[160].isna().all()


@pytest.mark.parametrize("n", [50, 20_000])
def test_doubling_the_errors_of_counts_quarters_the_counts(n):
    rng = np.random.default_rng(1)
    trials = rng.integers(5, 200, n)
    right = rng.binomial(trials, rng.beta(4, 2, n))
    tempered = gm.score(PowerView(gm.Binomial(4 * right, 4 * trials), 2), stats.beta(4, 2))
    assert_allclose(tempered.mean(), (right + 4) / (trials + 6), atol=5e-4)
    found = gm.fit(gm.Binomial(4 * right, 4 * trials)).sensitivity(penalty=(), prior_sd=(), se=2)
    quartered = gm.fit(gm.Binomial(right, trials))
    assert_allclose(found.variations[0].value["sd"], quartered.prior.std(), rtol=0.03)


def test_bad_settings_are_refused():
    fit = gm.fit(ESTIMATE, 1, prior=gm.Gaussian())
    for wrong, message in [({"penalty": 2}, "no penalty"), ({"se": 0}, "above 0")]:
        with pytest.raises(gm.InputError, match=message):
            fit.sensitivity(**wrong)


def test_with_covariates_only_the_spread_about_the_regression_is_stretched():
    age = np.linspace(-2, 2, 60)
    estimate = ESTIMATE + 3 * age
    fit = gm.fit(estimate, 1, location=age, prior=gm.Gaussian())
    means = fit.sensitivity(prior_sd=1e-3, se=()).variations[0].means
    assert_allclose(means, np.polyval(np.polyfit(age, estimate, 1), age), atol=1e-3)
