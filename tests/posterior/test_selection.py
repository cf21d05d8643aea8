import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import gmodel as gm
from gmodel.posterior.selection import q_values


@pytest.mark.parametrize("side", ["above", "below"])
def test_expected_errors_match_brute_force(of_size, simulated, side):
    posterior = of_size(120)
    values = simulated(posterior)[0]
    cut = float(np.quantile(values, 0.6 if side == "above" else 0.7, method="lower"))
    beyond = values > cut if side == "above" else values < cut
    chosen = posterior.select(cut, 0.2, side=side)
    assert 0 < chosen.fdr <= 0.2
    assert_allclose(chosen.lfdr, 1 - beyond.mean(axis=0), atol=0.035)
    assert_allclose(chosen.misclassified, (beyond != chosen.selected).sum(1).mean(), atol=0.3)


def test_two_groups_have_the_textbook_rates():
    z = np.linspace(-1, 5, 25)
    chosen = gm.score(gm.Estimates(z, 1), stats.bernoulli(0.1, loc=0)).select(0, side="either")
    null = 0.9 * stats.norm.pdf(z)
    assert_allclose(chosen.lfdr, null / (null + 0.1 * stats.norm.pdf(z, 1)))
    assert_allclose(chosen.lfsr, chosen.lfdr)


def test_the_false_discovery_rate_is_held():
    rng = np.random.default_rng(0)
    true, se = rng.normal(size=20_000), rng.uniform(0.3, 1, 20_000)
    estimate = rng.normal(true, se)
    posterior = gm.score(gm.Estimates(estimate, se), stats.norm())
    chosen = posterior.select(0.5, 0.1)
    exact = stats.norm.cdf(0.5, estimate / (1 + se**2), se / np.hypot(1, se))
    assert_allclose(exact[chosen.selected].mean(), 0.1, atol=5e-4)
    assert_allclose(np.mean(true[chosen.selected] <= 0.5), 0.1, atol=0.02)
    either = posterior.select(0, 0.1, side="either").selected
    assert_allclose(np.mean((true * estimate < 0)[either]), 0.1, atol=0.008)


@given(st.lists(st.tuples(st.integers(0, 8), st.integers(1, 3)), min_size=1, max_size=12))
def test_a_q_value_is_the_mean_error_of_those_as_sure(rows):
    eighths, counts = np.array(rows, dtype=float).T
    error = eighths / 8
    expected = [np.average(error[error <= e], weights=counts[error <= e]) for e in error]
    assert_allclose(q_values(error, counts), expected)


def test_a_value_on_a_cut_reaches_the_level_above():
    posterior = gm.score(gm.Estimates([0.3, 1], [np.inf, 0]), stats.binom(2, 0.5))
    assert_allclose(
        posterior.level_probabilities([1, 2]), [[0.25, 0.5, 0.25], [0, 1, 0]], atol=1e-9
    )


def test_level_probabilities_match_brute_force(of_size, simulated):
    posterior = of_size(12)
    cuts = [0, 0.5, 1]
    levels = np.searchsorted(cuts, simulated(posterior)[0], "right")
    shares = np.mean(levels[..., None] == np.arange(4), axis=0)
    assert_allclose(posterior.level_probabilities(cuts), shares, atol=0.03)


def test_bad_settings_are_refused(make):
    posterior = make("density", 12)
    for wrong in {"cut": np.nan}, {"cut": 0, "fdr": 5}, {"cut": 0, "side": "up"}:
        with pytest.raises(gm.InputError):
            posterior.select(**wrong)
    with pytest.raises(gm.InputError, match="increasing"):
        posterior.level_probabilities([1, 0])
