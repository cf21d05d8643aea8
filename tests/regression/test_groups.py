import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import gmodel as gm
from gmodel.regression.linear import Design
from gmodel.regression.population import Members, Strata


def observe(theta, rng, low=0.6, high=1.2):
    se = rng.uniform(low, high, len(theta))
    return gm.Estimates(rng.normal(theta, se), se)


@pytest.fixture(scope="module")
def study():
    """Simulated: N(0, 1) in group a, and N(0.6, 1.4²) in group b."""
    rng, is_b = np.random.default_rng(0), np.arange(3000) % 2 == 1
    theta = rng.normal(0.6 * is_b, 1 + 0.4 * is_b)
    data = observe(theta, rng)
    return gm.fit(data, groups=np.where(is_b, "b", "a")), data, theta, is_b


def test_differences_match_the_truth_and_the_textbook_se(study):
    fit, data, _, is_b = study
    found = fit.group_differences(cut=1).loc["b"]
    truth = [0.6, 0.4, stats.norm(0.6, 1.4).sf(1) - stats.norm.sf(1)]
    assert (np.abs(found["estimate"] - truth) < 3 * found["se"]).all()
    weights = 1 / ((1 + 0.4 * is_b) ** 2 + data.se**2)
    se = np.sqrt(1 / weights[is_b].sum() + 1 / weights[~is_b].sum())
    assert found.loc["mean", "se"] == pytest.approx(se, rel=0.1)
    reverse = fit.group_differences(cut=1, reference="b").loc["a"]
    assert_allclose(reverse["estimate"], -found["estimate"])


def test_the_summary_and_the_conditional_prior_agree(study):
    fit = study[0]
    prior = fit.conditional(group="b")
    expected = [prior.mean(), prior.std(), prior.sf(1)]
    assert_allclose(fit.group_summary(cut=1).loc["b", "estimate"], expected, atol=1e-6)


def test_plausible_values_keep_a_gap_that_one_prior_shrinks(study):
    fit, data, theta, is_b = study

    def gap(values):
        return values[..., is_b].mean() - values[..., ~is_b].mean()

    assert gap(fit.posterior().rvs(5, rng=1)) == pytest.approx(gap(theta), abs=0.06)
    assert gap(gm.fit(data).posterior().rvs(5, rng=1)) < 0.75 * gap(theta)


def test_joint_draws_carry_the_doubt_about_the_gap():
    rng, label = np.random.default_rng(1), np.arange(400) % 2
    fit = gm.fit(observe(rng.normal(0, 0.7, 400), rng, 1.5, 1.6), groups=label)
    values = fit.posterior().rvs(60, rng=2)
    gaps = values[:, label == 1].mean(axis=1) - values[:, label == 0].mean(axis=1)
    # The noise in these persons' own gap is 1.55 · √(4 / 400); known coefficients would give 0.06.
    assert gaps.std() == pytest.approx(0.155, rel=0.3)


def test_small_groups_are_pooled_and_the_population_keeps_its_spread():
    rng, label = np.random.default_rng(2), np.arange(1200) // 4
    means = rng.normal(0, 0.6, 300)
    theta = rng.normal(means[label], 0.8)
    data = observe(theta, rng)
    fit = gm.fit(data, groups=label)
    found = fit.group_summary().xs("mean", level="measure")
    raw = np.bincount(label, data.estimate) / 4
    assert np.mean((found["estimate"] - means) ** 2) < 0.65 * np.mean((raw - means) ** 2)
    assert np.mean((found["low"] < means) & (means < found["high"])) > 0.9
    assert fit.prior.std() == pytest.approx(theta.std(), rel=0.06)
    low, high = fit.posterior().interval(0.9)
    assert np.mean((low < theta) & (theta < high)) == pytest.approx(0.9, abs=0.035)


def test_a_small_group_far_away_is_believed():
    rng, label = np.random.default_rng(3), np.arange(600) < 12
    fit = gm.fit(observe(rng.normal(40.0 * label), rng), groups=label)
    assert fit.conditional(group=True).mean() == pytest.approx(40, abs=1.2)
    assert fit.prior.sf(20) == pytest.approx(0.02, abs=0.002)


def test_groups_are_compared_with_their_own_covariates():
    rng, label = np.random.default_rng(4), np.arange(2000) % 2
    z = rng.normal(label)
    data = observe(rng.normal(z, 0.5), rng)
    fit = gm.fit(data, location="~ z", covariates={"z": z, "g": label}, groups="g")
    gap = fit.group_differences().loc[("1", "mean")]
    assert gap["estimate"] == pytest.approx(1, abs=0.15)
    assert gap["se"] == pytest.approx(np.sqrt((1.25 + 0.8) * 4 / 2000), rel=0.15)
    alike = [fit.conditional({"z": 0.0, "g": g}).mean() for g in (0, 1)]
    assert alike[0] == pytest.approx(alike[1], abs=0.15)


def test_clusters_that_hold_both_groups_cancel_from_the_gap():
    rng, school, label = np.random.default_rng(5), np.arange(1200) // 20, np.arange(1200) % 2
    x = rng.normal(size=60)[school] + rng.normal(size=1200)
    gap = gm.fit(x, 0.5, groups=label, clusters=school).group_differences().iloc[0]
    assert gap["se"] == pytest.approx(np.sqrt(4 / 1200), rel=0.3)


def test_a_group_in_which_every_answer_is_right_stays_finite():
    rng, label = np.random.default_rng(6), np.arange(300) < 10
    right = np.where(label, 10, rng.binomial(10, rng.beta(4, 4, 300)))
    assert 0.9 < gm.fit(gm.Binomial(right, 10), groups=label).conditional(group=True).mean() < 1


def test_labels_must_be_known(study):
    fit, data, _, _ = study
    with pytest.raises(gm.InputError, match=r"not fitted in row 1 \('c'\). The fit knows 'a', 'b'"):
        fit.posterior([0, 0], 1, groups=["a", "c"])
    with pytest.raises(gm.InputError, match="groups="):
        fit.posterior([0, 0], 1)
    with pytest.raises(gm.InputError, match="groups is missing in row 1"):
        gm.fit(data.take(slice(3)), groups=["a", np.nan, "b"])


def test_strata_are_few_however_many_axes_the_priors_differ_along():
    axes, design = np.random.default_rng(0).normal(0, 3, (12, 500)), Design(np.ones((1, 500)))
    strata = Strata.of(Members(design, design, np.ones(500)), list(axes), axes[0], 0.0, 40)
    assert 9 <= len(strata.persons) <= 40
    assert strata.persons.sum() == 500
