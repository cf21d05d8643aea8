import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import gmodel as gm


@pytest.fixture(scope="module")
def raw_scores():
    """200,000 persons' expected numbers right of 20, with true proportions from Beta(6, 4)."""
    counts = 200_000 * stats.betabinom(20, 6, 4).pmf(np.arange(21))
    return gm.fit(gm.Binomial(np.arange(21), 20), weights=counts)


def test_true_shares_are_recovered_where_observed_ones_are_not(raw_scores):
    table = raw_scores.levels([0.35, 0.55, 0.8], names=["low", "basic", "good", "top"])
    true = np.diff(stats.beta(6, 4).cdf([0, 0.35, 0.55, 0.8, 1]))
    assert list(table.index) == ["low", "basic", "good", "top"]
    assert_allclose(table["observed"], np.diff(stats.betabinom(20, 6, 4).cdf([-1, 6, 10, 15, 20])))
    assert_allclose(table["estimate"], true, atol=0.005)
    assert ((table["low"] < true) & (true < table["high"])).all()
    assert table["observed"].iloc[-1] > true[-1] + 0.05


def test_cuts_on_a_reporting_scale_and_shares_at_or_above(raw_scores):
    plain = raw_scores.levels([0.35, 0.55])[["observed", "estimate"]]
    scaled = raw_scores.levels([107, 111], scale=(100, 20), cumulative=True)
    assert_allclose(scaled[["observed", "estimate"]], plain[::-1].cumsum()[::-1])


def test_number_correct_cuts_meet_sum_scores():
    items = gm.Items({"a": np.linspace(0.8, 2, 12), "b": np.linspace(-1.5, 1.5, 12)})
    theta = np.random.default_rng(0).normal(size=5000)
    answers = items.simulate(theta, rng=1)
    table = gm.fit(gm.Responses(answers, items)).levels([4, 9], scale=items)
    for column, scores, tolerance in [
        ("observed", answers.sum(axis=1), 1e-12),
        ("estimate", items.expected_score(theta), 0.02),
    ]:
        assert_allclose(
            table[column], np.bincount(np.digitize(scores, [4, 9])) / 5000, atol=tolerance
        )


def test_an_atom_on_a_cut_has_reached_it():
    estimate = np.random.default_rng(0).normal(np.repeat([-1.0, 0, 1], [100, 200, 100]), 0.05)
    fit = gm.fit(estimate, 0.05, prior=gm.NPMLE(), grid=[-1, 0, 1])
    assert_allclose(fit.levels(0)["estimate"], [0.25, 0.75], atol=1e-6)


def test_missing_and_silent_rows_are_not_observed():
    with pytest.warns(gm.MissingValuesWarning):
        fit = gm.fit(gm.Estimates([-1, 1, 2, 3, np.nan, -5], [1, 1, 1, 1, 1, np.inf]))
    assert_allclose(fit.levels(0)["observed"], [0.25, 0.75])


def test_a_loaded_fit_gives_the_true_shares(raw_scores, tmp_path):
    raw_scores.save(tmp_path / "prior.json")
    loaded = gm.load(tmp_path / "prior.json").levels(0.5)
    assert_allclose(loaded, raw_scores.levels(0.5).drop(columns="observed"))


@pytest.mark.parametrize(
    ("cuts", "options", "message"),
    [
        ([0.5, 0.4], {}, "increasing"),
        ([], {}, "one or more"),
        ([8, 15], {}, r"scale=\(0, 20\)"),
        ([0.5], {"names": ["pass"]}, "2 levels"),
        ([0.5], {"scale": 20}, "intercept, slope"),
    ],
)
def test_bad_cuts_are_refused(raw_scores, cuts, options, message):
    with pytest.raises(gm.InputError, match=message):
        raw_scores.levels(cuts, **options)
