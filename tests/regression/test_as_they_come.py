"""Survey data as they come: gaps, zones, hundreds of columns, plausible values, groups of one."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats

import gmodel as gm

RNG, N = np.random.default_rng(0), 3000
LAST_YEAR = RNG.normal(size=N)
READING = 0.8 * LAST_YEAR + 0.6 * RNG.normal(size=N)
THETA = LAST_YEAR + 0.3 * READING + 0.4 * RNG.normal(size=N)
X, LACKS = RNG.normal(THETA, 0.6), RNG.random(N) < 0.25
GAPS = pd.DataFrame({"last_year": np.where(LACKS, np.nan, LAST_YEAR), "reading": READING})


def test_a_new_pupil_with_no_score_from_last_year_gets_the_prior_given_the_rest(tmp_path):
    gm.fit(X, 0.6, location=GAPS.assign(last_year=LAST_YEAR)).save(tmp_path / "fit.json")
    prior = gm.load(tmp_path / "fit.json").conditional({"last_year": None, "reading": 1})
    assert_allclose([prior.mean(), prior.std()], [0.8 + 0.3, np.hypot(0.6, 0.4)], atol=0.06)


@pytest.mark.parametrize(
    "data", [gm.Estimates(X, 0.6), gm.Estimates(X, 0.6, df=50)], ids=["normal", "t"]
)
def test_rows_with_gaps_are_fitted_and_covered(data):
    fit = gm.fit(data, location=GAPS)
    slopes = fit.coefficients().loc["location"].loc[["last_year", "reading"], "estimate"]
    assert_allclose(slopes, [1, 0.3], atol=0.07)
    low, high = fit.posterior().interval(0.9)
    for rows in LACKS, ~LACKS:
        assert np.mean(((low < THETA) & (high > THETA))[rows]) == pytest.approx(0.9, abs=0.035)
    assert fit.prior.std() == pytest.approx(THETA.std(), rel=0.02)
    assert f"missing covariate ({LACKS.sum()})" in repr(fit)


def test_a_gap_reaches_every_term_that_reads_it():
    table = GAPS.assign(track=np.where(np.arange(N) % 9 == 0, None, np.resize(["a", "b"], N)))
    formula = "~ I(last_year > 0) * track + bs(last_year) + reading"
    fit = gm.fit(X + 2 * LACKS, 0.6, location=formula, covariates=table)
    assert fit.coefficients().loc[("location", "missing(last_year)"), "estimate"] == pytest.approx(
        2, abs=0.1
    )


def test_hundreds_of_columns_get_a_ridge():
    rng = np.random.default_rng(1)
    columns = rng.normal(size=(2000, 500))
    theta = columns @ rng.normal(0, 0.03, 500) + 0.7 * rng.normal(size=2000)
    fit = gm.fit(rng.normal(theta, 0.6), 0.6, location=columns)
    assert fit.regression.ridge == pytest.approx(0.03**-2, rel=0.35)
    assert fit.prior.std() == pytest.approx(theta.std(), rel=0.04)


def test_jackknife_zones_give_the_se_of_their_replicate_weights():
    rng, school = np.random.default_rng(2), np.repeat(np.arange(100), 15)
    zone, half, weight = school // 2, school % 2, rng.uniform(1, 3, 100)[school]
    x = rng.normal(size=50)[zone] / 2 + rng.normal(size=100)[school] / 2 + rng.normal(size=1500)
    fit = gm.fit(x, 0.4, sampling_weights=weight, strata=zone, clusters=half)
    means = [np.average(x, weights=weight * np.where(zone == z, 2 * half, 1)) for z in range(50)]
    jackknife = np.sqrt(np.sum((means - np.average(x, weights=weight)) ** 2))
    assert fit.infer(lambda g: g.mean()).se == pytest.approx(jackknife, rel=0.12)


def test_strata_with_one_cluster_are_centred_at_the_overall_mean():
    rng, school = np.random.default_rng(3), np.repeat(np.arange(40), 20)
    x = rng.normal(size=40)[school] / 2 + rng.normal(size=800)
    lonely, none = (gm.fit(x, 0.4, clusters=school, strata=s) for s in (school, None))
    assert 'lonely.psu="adjust"' in repr(lonely)
    assert lonely.infer(lambda g: g.mean()).se == pytest.approx(
        none.infer(lambda g: g.mean()).se, rel=0.05
    )


def test_rubins_rules_by_hand():
    pooled = gm.pool([(1.0, 0.3), (1.2, 0.3), (1.4, 0.3)]).iloc[0]
    between = (1 + 1 / 3) * 0.04
    df, se = 2 * (1 + 0.09 / between) ** 2, np.sqrt(0.09 + between)
    assert_allclose(pooled[["estimate", "se", "df"]], [1.2, se, df])
    assert pooled["high"] == pytest.approx(1.2 + stats.t.ppf(0.975, df) * se)


def test_regressions_on_plausible_values_pool_to_the_latent_one():
    table = pd.DataFrame({"last_year": LAST_YEAR, "reading": READING})
    fit = gm.fit(X, 0.6, location=table)
    values = np.asarray(fit.posterior().plausible_values(40, rng=0))
    pooled = gm.pool(sm.OLS(v, sm.add_constant(table)).fit() for v in values.T)
    latent = fit.coefficients().loc["location"].loc[list(table)]
    assert_allclose(pooled.loc[list(table), "estimate"], latent["estimate"], atol=0.01)
    assert_allclose(pooled.loc[list(table), "se"], latent["se"], rtol=0.2)


@pytest.mark.parametrize(
    ("results", "message"),
    [
        ([(1, 1)], "two or more"),
        ([1, 2], "as a pair"),
        ([(1, 1), ([1, 2], [1, 1])], "other terms"),
        ([(1, 1), (np.nan, 1)], "missing"),
    ],
)
def test_what_cannot_be_pooled(results, message):
    with pytest.raises(gm.InputError, match=message):
        gm.pool(results)


@pytest.mark.parametrize("name", ["a", "z"], ids=["the reference", "another level"])
@pytest.mark.parametrize("role", ["groups", "location"])
@pytest.mark.parametrize(
    "prior", [gm.Spline(), gm.Gaussian(), gm.Spline(support=(-9, 9))], ids=repr
)
def test_nobody_is_given_away_by_name(name, role, prior, tmp_path):
    labels, others = [*np.resize(list("bcd"), 90), name], X[:90] / 3

    def shown(value):
        given = labels if role == "groups" else {"g": labels}
        fit = gm.fit([*others, value], 0.05, prior=prior, **{role: given})
        assert "alone in a group or a level" in repr(fit)
        assert f"{value:.1f}" not in repr(fit).split("\n\n")[2]
        fit.save(tmp_path / "fit.json")
        regression = gm.load(tmp_path / "fit.json").regression
        whose = (None, [name]) if role == "groups" else ({"g": [name]}, None)
        predictors = regression.encoder.predictors(*whose, np.ones(1, bool), None)
        return regression.location(regression.designs(predictors, None)[0])[0]

    assert shown(5.432) == pytest.approx(shown(-3.21), abs=0.2)


def test_coefficients_name_their_scale():
    rng = np.random.default_rng(4)
    alphas = gm.Alphas(rng.uniform(0.7, 0.9, 40), 200, 10)
    fit = gm.fit(alphas, location={"year": np.arange(40)})
    assert fit.coefficients().columns.name == "-log(1 - reliability)"
    assert "Coefficients, of -log(1 - reliability)" in repr(gm.reliability_summary(fit))
