import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import gmodel as gm


def test_risk_has_the_published_values():
    assert_allclose([gm.james_stein_risk(p) for p in (3, 10, 200)], 2)
    assert round(gm.james_stein_risk(3, 3) / 3, 3) == 0.863
    assert round(gm.james_stein_risk(200, 200) / 200, 3) == 0.506


@pytest.mark.parametrize(("p", "norm"), [(3, 0.5), (50, 4000), (5000, 3000), (10**6, 10**6)])
def test_risk_is_the_poisson_mixture(p, norm):
    k = np.arange(int(norm / 2 + 20 * norm**0.5) + 50)
    expected = p - stats.poisson.pmf(k, norm / 2) @ ((p - 2) ** 2 / (p - 2 + 2 * k))
    assert_allclose(gm.james_stein_risk(p, norm), expected, rtol=1e-8)


@pytest.mark.parametrize("toward", ["zero", "mean"])
@pytest.mark.parametrize("positive_part", [False, True])
def test_simulated_loss_matches_the_exact_risk_under_unequal_ses(toward, positive_part):
    rng, se = np.random.default_rng(0), np.linspace(0.5, 2, 9)
    theta, rule = np.linspace(-0.3, 0.8, 9), {"toward": toward, "positive_part": positive_part}
    centre = np.average(theta, weights=se**-2) if toward == "mean" else 0
    losses = [
        np.sum(((gm.james_stein(rng.normal(theta, se), se, **rule) - theta) / se) ** 2)
        for _ in range(2500)
    ]
    risk = gm.james_stein_risk(9, np.sum(((theta - centre) / se) ** 2), **rule)
    assert abs(np.mean(losses) - risk) < 3 * stats.sem(losses) < 0.3


def test_baseball_error_falls_from_17_5_to_5_0(shared):
    players = pd.read_csv(shared / "data" / "baseball_1970.csv")
    x, truth = (
        np.sqrt(45) * np.arcsin(2 * p - 1) for p in (players.hits / 45, players.remaining_average)
    )
    assert np.sum((x - truth) ** 2) == pytest.approx(17.5, abs=0.06)
    assert np.sum((gm.james_stein(x) - truth) ** 2) == pytest.approx(5.0, abs=0.06)


def test_positive_part_stops_at_the_target():
    x = np.array([0.1, -0.1, 0.2])
    assert_allclose(gm.james_stein(x, toward="zero"), 0)
    assert_allclose(gm.james_stein(x, toward="zero", positive_part=False), x * (1 - 1 / 0.06))
    assert_allclose(gm.james_stein([2.0] * 5, positive_part=False), 2)


def test_odd_rows_keep_their_place_and_leave_the_others_alone():
    x = [1.0, 5, -2, 4]
    with pytest.warns(gm.MissingValuesWarning):
        found = gm.james_stein([*x, np.nan, 9, 9], [1, 1, 1, 1, 1, 0, np.inf])
    assert_allclose(found, [*gm.james_stein(x), np.nan, 9, 2])


def test_robbins_gives_the_insurance_table():
    table = gm.datasets.insurance_claims()
    rates = gm.robbins(table.claims, weights=table.policies)
    assert_allclose(rates, [0.168, 0.363, 0.527, 1.333, 1.429, 6, 1.75, 0], atol=5e-4)
    each = np.repeat(table.claims.to_numpy(), table.policies)
    assert_allclose(gm.robbins(each), rates[each])


def test_robbins_handles_gaps_and_huge_counts():
    assert_allclose(gm.robbins([3, 0, 1, 0, 10**12]), [0, 0.5, 0, 0.5, 0])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gm.james_stein([1, 2, 3]), "4 or more"),
        (lambda: gm.james_stein([1, 2, 3, 4], toward="median"), "toward"),
        (lambda: gm.james_stein([1, 2, 3, 4], -1), "negative"),
        (lambda: gm.james_stein_risk(2), "3 or more"),
        (lambda: gm.james_stein_risk(5, -1), "squared_norm"),
        (lambda: gm.robbins([0.5]), "whole number"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(gm.InputError, match=message):
        call()
