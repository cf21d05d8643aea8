"""Location, scale and shape fitted together, on simulations with a known truth."""

import numpy as np
import pytest
from groups import ITEMS, over_jackknife, skewed
from numpy.testing import assert_allclose
from scipy import stats

import gmodel as gm


def test_skewed_groups_on_one_test_get_their_true_difference_in_sd():
    rng, n = np.random.default_rng(0), 8000
    theta = np.concatenate([0.25 + 0.95 * skewed(rng, n), -1 + 0.85 * skewed(rng, n)])
    data, group = gm.Responses(ITEMS.simulate(theta, rng=rng), ITEMS), np.repeat([0, 1], n)
    truth = [theta[n:].mean() - theta[:n].mean(), theta[n:].std() - theta[:n].std()]
    assert_allclose(gm.fit(data, groups=group).group_differences()["estimate"], truth, atol=0.035)


def test_far_rows_do_not_make_meaningless_groups_differ():
    rng = np.random.default_rng(1)
    data = gm.Estimates(rng.normal(100 * (rng.random(1000) < 0.08), 1), 0.4)
    plain, grouped = gm.fit(data), gm.fit(data, groups=rng.integers(20, size=1000))
    assert grouped.prior.std() == pytest.approx(plain.prior.std(), rel=0.03)
    moves = (grouped.posterior().mean() - plain.posterior().mean()) / plain.posterior().std()
    assert np.sqrt(np.mean(moves**2)) < 0.15


@pytest.mark.parametrize("design", ["schools as groups", "a school's covariate"])
def test_the_populations_ses_are_those_of_a_jackknife_that_refits(design):
    assert_allclose(over_jackknife(design, 750), 1, atol=0.2)


def test_a_school_that_is_a_cluster_keeps_its_own_uncertainty():
    rng, school = np.random.default_rng(2), np.repeat(np.arange(40), 25)
    x = rng.normal(0, 0.5, 40)[school] + rng.normal(size=1000)
    ses = [
        gm.fit(x, 0.4, groups=school, **design).group_summary().xs("mean", level=1)["se"].mean()
        for design in ({}, {"clusters": school})
    ]
    assert ses[1] == pytest.approx(ses[0], rel=0.15)


@pytest.fixture(scope="module")
def mirrored():
    rng, group = np.random.default_rng(3), np.repeat(["left", "right"], 4000)
    theta = np.where(group == "left", 1, -1) * skewed(rng, 8000)
    x = rng.normal(theta, 0.45)
    return gm.fit(x, 0.45, groups=group), theta, x, group


def test_groups_that_differ_in_shape_get_their_own(mirrored):
    fit, theta, x, group = mirrored
    above = stats.gamma(3).cdf(3)
    shares = fit.group_summary(0).xs("share above 0", level="measure")
    assert_allclose(shares["estimate"], [above, 1 - above], atol=0.02)
    assert fit.conditional(group="left").sf(0) == pytest.approx(
        shares["estimate"].iloc[0], abs=3e-3
    )
    assert_allclose(fit.prior.cdf([-1, 0, 1]), (theta[:, None] <= [-1, 0, 1]).mean(0), atol=0.015)
    apart = np.concatenate(
        [gm.fit(x[group == g], 0.45).posterior().mean() for g in ("left", "right")]
    )
    assert np.mean((fit.posterior().mean() - theta) ** 2) < 1.01 * np.mean((apart - theta) ** 2)
    assert "differ in shape" in repr(fit)


def test_own_shapes_are_saved_simulated_and_in_the_likelihood(mirrored, tmp_path):
    fit, _, x, group = mirrored
    fit.save(tmp_path / "fit.json")
    loaded = gm.load(tmp_path / "fit.json").posterior(x[::50], 0.45, groups=group[::50])
    assert_allclose(loaded.mean(), fit.posterior().mean()[::50], atol=0.005)
    assert fit.posterior()._persons.log_marginal().sum() == pytest.approx(fit.log_likelihood, abs=3)
    true = gm.scoring.simulate_true(fit._fitted, 0)
    assert stats.skew(true[:4000]) < -0.7 < 0.7 < stats.skew(true[4000:])


@pytest.mark.parametrize("differ_in", ["shape", "the size of a spike"])
def test_every_row_of_a_large_table_bears_on_its_groups_prior(differ_in, monkeypatch):
    rng, group = np.random.default_rng(5), np.arange(12_000) % 2
    theta = (2 * group - 1) * skewed(rng, 12_000)
    if differ_in != "shape":
        theta = rng.normal(1, 1.5, 12_000) * (rng.random(12_000) < 0.3 + 0.2 * group)
    x = rng.normal(theta, 0.45)
    exact = gm.fit(x, 0.45, groups=group).group_summary(0.5)
    monkeypatch.setattr("gmodel.regression.tilt.MOST_ROWS", 1000)
    fit = gm.fit(x, 0.45, groups=group)
    assert fit.regression.tilt is not None
    pooled = fit.group_summary(0.5)
    assert np.abs((pooled["estimate"] - exact["estimate"]) / exact["se"]).max() < 0.2
    assert_allclose(pooled["se"], exact["se"], rtol=0.1)


def test_groups_of_one_shape_share_it():
    rng = np.random.default_rng(4)
    group = rng.integers(4, size=4000)
    fit = gm.fit(rng.normal(group + skewed(rng, 4000), 0.45), 0.45, groups=group)
    assert fit.regression.tilt is None


@pytest.mark.parametrize("prior", [gm.Spline(), gm.Spline(atom=0)], ids=repr)
def test_null_effects_stay_at_zero_and_each_group_has_its_own_share(prior):
    rng, null = np.random.default_rng(5), np.array([0.95, 0.75, 0.4])
    group = rng.integers(3, size=6000)
    theta = np.where(rng.random(6000) < null[group], 0, rng.normal(2.5, 1, 6000))
    x = rng.normal(theta, 0.7)
    fit = gm.fit(x, 0.7, groups=group, prior=prior)
    places, sizes = np.hstack([fit.conditional(group=g).atoms for g in range(3)])
    assert_allclose(places, 0, atol=0.05)
    assert_allclose(sizes, null, atol=0.05)
    selected = fit.posterior().select(0, fdr=0.05).selected
    assert np.mean(theta[selected] == 0) < 0.07
    assert selected.sum() > gm.fit(x, 0.7, prior=prior).posterior().select(0, fdr=0.05).size


def test_a_bound_holds_for_every_person_beside_a_covariate():
    rng = np.random.default_rng(6)
    z = rng.normal(size=1500)
    theta = rng.gamma(3, np.exp(z / 2) / 3)
    x, bounded = rng.normal(theta, 0.5), gm.Spline(support=(0, None))
    posterior = gm.fit(x, 0.5, location=z, prior=bounded).posterior()
    low, high = posterior.interval(0.9)
    assert low.min() >= 0
    assert np.mean((low < theta) & (theta < high)) == pytest.approx(0.9, abs=0.04)
    plain = gm.fit(x, 0.5, prior=bounded).posterior()
    assert np.mean((posterior.mean() - theta) ** 2) < 0.9 * np.mean((plain.mean() - theta) ** 2)


@pytest.mark.parametrize(
    "prior", [gm.Spline(support=(-99, None)), gm.Spline(1.0, unimodal=True)], ids=repr
)
def test_a_slack_constraint_loses_nothing_beside_strong_predictors(prior, monkeypatch):
    monkeypatch.setattr("gmodel.priors.spline.constrained.DRAWS", 16)
    rng = np.random.default_rng(7)
    z, group = rng.normal(size=1000), rng.integers(30, size=1000)
    theta = 3 * z + rng.normal(size=30)[group] + rng.normal(size=1000)
    x = rng.normal(theta, 1)
    fits = (gm.fit(x, 1, location=z, groups=group, prior=p) for p in (prior, gm.Spline()))
    errors = [np.mean((fit.posterior().mean() - theta) ** 2) for fit in fits]
    assert errors[0] < 1.05 * errors[1]


def test_counts_with_an_atom_and_groups(monkeypatch):
    monkeypatch.setattr("gmodel.priors.spline.constrained.DRAWS", 16)
    rng, group = np.random.default_rng(8), np.arange(1000) % 2
    theta = np.where(rng.random(1000) < 0.2 + 0.4 * group, 0, rng.gamma(4, size=1000))
    fit = gm.fit(gm.Poisson(rng.poisson(3 * theta), 3), groups=group, prior=gm.Spline(atom=0))
    assert_allclose([fit.conditional(group=g).pmf(0) for g in (0, 1)], [0.2, 0.6], atol=0.05)
