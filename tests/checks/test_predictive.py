import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import gmodel as gm
from gmodel.checks import predictive, replicates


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


def test_each_group_is_replicated_with_its_own_share_of_nulls():
    rng, group = np.random.default_rng(5), np.arange(1200) % 2
    theta = rng.normal(0, 3, 1200) * (rng.random(1200) < np.where(group, 0.6, 0.1))
    fit = gm.fit(rng.normal(theta, 0.5), 0.5, groups=group)
    shares = {g: lambda x, g=g: np.mean(np.abs(x[group == g]) > 1.5) for g in (0, 1)}
    check = fit.predictive_check(shares, replicates=200, rng=1)
    for g in shares:
        assert np.mean(check.replicated[g]) == pytest.approx(check.observed[g], abs=0.03)


def table_of(kind, persons):
    """A frequency table under a right model, and the options of its fit."""
    rng = np.random.default_rng(6)
    theta = rng.normal(size=persons)
    if kind == "groups":
        scores = rng.binomial(12, special.expit(theta + (group := np.arange(persons) % 2)))
        (scores, group), counts = np.unique([scores, group], axis=1, return_counts=True)
        return gm.Binomial(scores, 12), {"weights": counts, "groups": group}
    draw, read = {
        "binomial": (lambda: rng.binomial(25, special.expit(theta)), lambda v: gm.Binomial(v, 25)),
        "poisson": (lambda: rng.poisson(np.exp(1 + theta / 2)), gm.Poisson),
        "truncated": (
            lambda: (counts := rng.poisson(np.exp(theta / 2)))[counts > 0],
            lambda v: gm.Poisson(v, zero_truncated=True),
        ),
        "finely rounded": (lambda: rng.normal(theta, 0.5).round(1), lambda v: gm.Estimates(v, 0.5)),
    }[kind]
    values, counts = np.unique(draw(), return_counts=True)
    return read(values), {"weights": counts}


@pytest.mark.parametrize("kind", ["binomial", "poisson", "truncated", "finely rounded", "groups"])
def test_a_table_is_replicated_as_its_persons_would_be(kind, monkeypatch):
    data, options = table_of(kind, 20_000)
    fit = gm.fit(data, **options)
    own = {"maximum": np.max, "minimum": np.min, "sd": np.std, "skewness": stats.skew}
    by_person = fit.predictive_check(own, replicates=200, rng=1)
    # Ties are broken at random, which alone can part two runs by 0.015. So runs are pooled.
    places = [by_person.cdf_values, fit.predictive_check(np.max, replicates=200, rng=2).cdf_values]
    monkeypatch.setattr(predictive, "Simulation", None)
    tables = [fit.predictive_check(replicates=200, rng=seed) for seed in range(2, 8)]
    by_table, table_places = tables[0], [table.cdf_values for table in tables]
    assert by_table.passed
    assert by_table.observed == pytest.approx(by_person.observed)
    for name in own:
        assert stats.ks_2samp(by_table.replicated[name], by_person.replicated[name]).pvalue > 0.001
    assert stats.ks_2samp(np.ravel(table_places), np.ravel(places)).statistic < 0.012


def test_a_table_of_a_billion_persons_is_checked_by_its_rows():
    scores = np.arange(21)
    counts = np.rint(1e9 * stats.betabinom.pmf(scores, 20, 5, 2))
    check = gm.fit(gm.Binomial(scores, 20), weights=counts, prior=gm.Gaussian()).predictive_check()
    assert check.observed["sd"] == pytest.approx(stats.betabinom.std(20, 5, 2) / 20)
    assert "uniformity" in check.failed
    with pytest.raises(gm.InputError, match="a value for each"):
        _ = check.cdf_values


def test_large_data_stop_early_only_if_no_statistic_can_fail(monkeypatch):
    monkeypatch.setattr(predictive, "USUAL_VALUES", 1000)
    estimate, se = estimates(2, 1000)
    right, wrong = (
        gm.fit(estimate, se, prior=prior).predictive_check(rng=1)
        for prior in (gm.Spline(), gm.Gaussian())
    )
    assert right.passed
    assert 40 <= len(right.replicated["sd"]) < 100
    assert "skewness" in wrong.failed
    assert len(wrong.replicated["sd"]) == 200


@pytest.mark.parametrize("prior", [gm.Spline(), gm.NPMLE(), gm.Gaussian()], ids=repr)
def test_many_true_values_are_drawn_as_from_g_itself(prior):
    rng = np.random.default_rng(0)
    theta = np.where(rng.random(3000) < 0.5, 0, rng.normal(2, 1.5, 3000))
    g = gm.fit(rng.normal(np.append(theta, 60), 0.3), 0.3, prior=prior).prior
    levels = np.append(rng.random(100_000), [1e-12, 1 - 1e-12])
    found = replicates._quantiles(g, levels)
    low, high = (g.ppf(np.clip(levels + side * 2e-6, 1e-13, 1 - 1e-13)) for side in (-1, 1))
    assert ((low <= found) & (found <= high)).all()
