"""What users hand over, and what they are told when it cannot be used."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import gmodel as gm

X, SE = [0.5, -1.0, 2.0, 0.1], [1.0, 0.5, 0.7, 0.9]


@pytest.mark.parametrize(
    "column",
    [
        [1, None, 3],
        (Decimal(1), np.nan, 3),
        np.ma.array([1, 2, 3], mask=[0, 1, 0]),
        np.array([[1], [np.nan], [3]]),
        pd.Series([1, pd.NA, 3], dtype="Int64"),
        pd.Series([1, pd.NA, 3], dtype=object),
        pl.Series([1, None, 3]),
    ],
    ids=repr,
)
def test_every_container_reads_alike(column):
    assert_array_equal(gm.Estimates(column, 1).estimate, [1, np.nan, 3])


def test_later_changes_to_the_input_do_not_reach_the_fit():
    x = np.array(X)
    fit = gm.fit(x, SE)
    x[:] = 100
    assert_array_equal(fit.posterior().mean(), gm.fit(X, SE).posterior().mean())


def test_missing_rows_keep_their_place_with_one_warning():
    with pytest.warns(gm.MissingValuesWarning, match=r"2 of 6 rows .*rows 0, 5") as caught:
        fit = gm.fit([np.nan, *X, 1.0], [1.0, *SE, None])
    frame = fit.posterior().to_frame()
    assert len(caught) == 1
    assert frame.iloc[[0, 5]].isna().all(axis=None)
    assert_allclose(frame.iloc[1:5], gm.fit(X, SE).posterior().to_frame())
    assert "2 with a missing value" in repr(fit)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gm.fit(X, [1, -2, 1, -3]), r"se is negative in rows 1 \(-2\), 3 \(-3\)"),
        (lambda: gm.fit(X, pd.Series([1, 1, -1, 1], list("abcd"), name="s")), r"'s'.* row c"),
        (lambda: gm.fit([1, "n/a", 2], 1), r"estimate holds text.* row 1 \('n/a'\)"),
        (lambda: gm.fit(pl.Series(["1", "2"]), 1), "holds text"),
        (lambda: gm.fit(pd.to_datetime(["2020-01-01"]), 1), "not a number"),
        (lambda: gm.fit(X, SE[:3]), "estimate has 4, se has 3"),
        (lambda: gm.fit(X, [1.0]), "estimate has 4, se has 1"),
        (lambda: gm.fit(pd.Series(X), pd.Series(SE, [0, 1, 3, 2])), "index .* rows 2"),
        (lambda: gm.fit(pd.Series(X), SE, weights=pd.Series(SE, [3, 1, 2, 0])), "index"),
        (lambda: gm.fit([np.nan, 1], [1, np.nan]), "no usable row.* rows 0, 1"),
        (lambda: gm.fit([], []), "no usable row"),
        (lambda: gm.fit(X, np.inf), "no usable row"),
        (lambda: gm.fit(X, SE, weights=0), "no usable row"),
        (lambda: gm.fit(X, SE, weights=[1, -1, 1, 1]), "weights is negative.* row 1"),
        (lambda: gm.fit([1, np.inf], 1), "infinite in row 1"),
        (lambda: gm.fit(np.ones((3, 2)), 1), "one value per row"),
        (lambda: gm.fit([1, 1e200], 1), "beyond .* in row 1"),
        (lambda: gm.fit("scores.csv"), "read_table"),
        (lambda: gm.fit(X), "standard errors"),
        (lambda: gm.fit(X, SE, grid=[0, 2, 1]), "increase"),
        (lambda: gm.fit(X, SE, grid=np.arange(10**5)), "limit"),
        (lambda: gm.fit(X, SE, prior=stats.norm()), "score"),
        (lambda: gm.fit(gm.Binomial([1], [2]), grid=[0, 1, 2]), "from 0 to 1"),
        (lambda: gm.Estimates(X, SE, df=0), "df is not positive"),
        (lambda: gm.Binomial([3, 1], 2), "exceeds trials in row 0"),
        (lambda: gm.Binomial([0.4], 2), "whole number"),
        (lambda: gm.Poisson([1, 2], [1, 0]), "exposure .* row 1"),
        (lambda: gm.Poisson([1, 0], zero_truncated=True), "counts is 0 in row 1"),
        (lambda: gm.LogLikelihood([[0, 0]], [0, 1, 2]), "one column per grid point"),
        (lambda: gm.LogLikelihood([[-np.inf] * 2], [0, 1]), "no finite maximum in row 0"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(gm.InputError, match=message):
        call()


def test_likelihoods_keep_their_constants():
    theta = np.array([-1.0, 0.5])
    p, rate = stats.logistic.cdf(theta), np.exp(theta)
    truncated = stats.poisson.logpmf(2, rate) - stats.poisson.logsf(0, rate)
    for data, expected in [
        (gm.Estimates([1], 2), stats.norm.logpdf(1, theta, 2)),
        (gm.Estimates([1], 2, df=4), stats.t.logpdf(1, 4, theta, 2)),
        (gm.Binomial([3], 7), stats.binom.logpmf(3, 7, p)),
        (gm.Poisson([2], 3), stats.poisson.logpmf(2, 3 * rate)),
        (gm.Poisson([2], zero_truncated=True), truncated),
    ]:
        assert_allclose(data.log_likelihood(theta)[0], expected)


def test_zero_truncated_counts_are_simulated_from_their_law():
    data = gm.Poisson(np.ones(20_000), zero_truncated=True)
    counts = data.simulate(np.zeros(20_000), np.random.default_rng(0)).counts
    assert counts.min() == 1
    assert counts.mean() == pytest.approx(1 / (1 - np.exp(-1)), abs=0.02)
