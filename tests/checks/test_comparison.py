import numpy as np
import pandas as pd
import pytest
from scipy import stats

import gmodel as gm

QUICK = {"normal": gm.Gaussian(), "npmle": gm.NPMLE()}


def test_leave_one_out_matches_the_closed_form():
    x = np.array([-3.0, -1, 0.5, 2, 6, 7])
    rest = [np.delete(x, i) for i in range(len(x))]
    expected = sum(stats.norm.logpdf(v, r.mean(), r.std()) for v, r in zip(x, rest, strict=True))
    row = gm.compare(x, 1, priors=[gm.Gaussian()], folds=100, cuts=(0, 5)).iloc[0]
    fitted = stats.norm(x.mean(), np.sqrt(x.var() - 1))
    assert row.cv_log_likelihood == pytest.approx(expected, abs=1e-5)
    assert [row.sd, row.share_below, row.share_above] == pytest.approx(
        [fitted.std(), fitted.cdf(0), fitted.sf(5)]
    )


def test_a_normal_loses_clearly_on_two_clusters():
    rng = np.random.default_rng(0)
    table = gm.compare(rng.normal(rng.choice([-2, 2], 300), 0.6), 0.6)
    assert list(table.index) == ["Spline", "Efron", "NPMLE", "Gaussian"]
    assert table.difference["Gaussian"] < -5 * table.difference_se["Gaussian"] < 0
    assert table.difference["Spline"] > -10


def test_the_npmles_overfitting_is_not_rewarded():
    table = gm.compare(np.random.default_rng(0).normal(0, 1, 200), 0.2, priors=QUICK)
    assert table.log_likelihood.idxmax() == "npmle"
    assert table.cv_log_likelihood.idxmax() == "normal"


def test_weights_are_repeated_rows_in_any_order():
    counts, units = np.arange(6), np.array([80, 40, 25, 0, 6, 3])
    each = np.random.default_rng(0).permutation(counts.repeat(units))
    pd.testing.assert_frame_equal(
        gm.compare(gm.Poisson(counts), weights=units, priors=QUICK),
        gm.compare(gm.Poisson(each), priors=QUICK),
        rtol=1e-3,
        atol=1e-4,
    )


def test_rng_deals_the_folds_and_missing_rows_warn_once():
    x, priors = np.random.default_rng(0).normal(0, 2, 40), [gm.Gaussian()]
    with pytest.warns(gm.MissingValuesWarning) as caught:
        same = gm.compare([*x, np.nan], 1, priors=priors, rng=1)
    first, second = (gm.compare(x, 1, priors=priors, rng=seed) for seed in (1, 2))
    assert len(caught) == 1
    pd.testing.assert_frame_equal(same, first)
    assert first.cv_log_likelihood.item() != second.cv_log_likelihood.item()


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        ([1, 2], {"priors": []}, "priors"),
        ([1, 2], {"priors": gm.Gaussian()}, "priors"),
        ([1, 2], {"folds": 1}, "folds"),
        ([1, 2], {"cuts": (2, 1)}, "cuts"),
        ([1], {"priors": QUICK}, "from 2 to"),
        ([1, 2, 3], {"priors": [gm.Gaussian(hyperprior="flat")]}, "once a fold is left out"),
    ],
)
def test_refusals(x, options, message):
    with pytest.raises(gm.InputError, match=message):
        gm.compare(x, 1, **options)


def test_exact_values_are_judged_by_the_density_of_g():
    x = np.array([-3.0, -1, 0.5, 2, 6, 7])
    rest = [np.delete(x, i) for i in range(len(x))]
    expected = sum(stats.norm.logpdf(v, r.mean(), r.std()) for v, r in zip(x, rest, strict=True))
    row = gm.compare(x, 0, priors=[gm.Gaussian()], folds=6).iloc[0]
    assert row.cv_log_likelihood == pytest.approx(expected, abs=1e-2)
