"""Rounded and clipped scores, against their exact cell probabilities and known populations."""

import json

import numpy as np
import pandas as pd
import pytest
import true_scores
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from true_scores import POPULATIONS, SHARES, THETA

import gmodel as gm


def one_sem(n=20_000, sem=0.45, step=0.1, limits=(-2, 1.6), seed=0):
    rng = np.random.default_rng(seed)
    theta = rng.normal(size=n)
    score = rng.normal(theta, sem)
    return theta, np.clip(step * np.round(score / step) if step else score, *limits)


@pytest.mark.parametrize("df", [None, 5])
def test_a_score_has_the_chance_of_its_interval(df):
    noise = stats.t(df) if df else stats.norm()
    data = gm.Estimates([0, 2, 4], 0.7, df, limits=(0, 4), step=1).calibrated(np.ones(3))
    theta = np.array([-3.0, 1.0, 2.2, 9.0])
    edges = noise.cdf((np.array([-np.inf, 0.5, 1.5, 2.5, 3.5, np.inf])[:, None] - theta) / 0.7)
    assert_allclose(np.exp(data.log_likelihood(theta)), np.diff(edges, axis=0)[::2], atol=1e-12)


@given(st.floats(0.05, 5), st.floats(-30, 30))
def test_the_chances_of_all_scores_sum_to_one(se, theta):
    data = gm.Estimates(np.arange(11), se, limits=(0, 10), step=1).calibrated(np.ones(11))
    if data.reporting.step:
        assert np.exp(data.log_likelihood(np.array([theta]))).sum() == pytest.approx(1)


@pytest.mark.parametrize(
    ("step", "limits"),
    [
        (0.1, (-2, 1.6)),
        (0, (-np.inf, 1)),
        (1, (-np.inf, np.inf)),
        (0.5, (-1.5, 1)),
        (0.01, (-1, 9)),
        (0.1, (-0.75, 0.85)),
    ],
)
def test_a_normal_population_is_found_behind_rounding_and_limits(step, limits):
    theta, score = one_sem(step=step, limits=limits)
    fit = gm.fit(score, 0.45)
    assert_allclose(fit.prior.sf(stats.norm.isf(SHARES)), SHARES, atol=0.012)
    low, high = fit.posterior().interval(0.9)
    inside = (low < theta) & (theta < high)
    assert inside.mean() == pytest.approx(0.9, abs=0.015)
    if (at_limit := np.isin(score, limits)).any():
        assert inside[at_limit].mean() > 0.85
        assert " at " in repr(fit)


def test_a_population_that_is_partly_past_the_ceiling_gets_a_wide_interval():
    rng = np.random.default_rng(0)
    score = np.minimum(rng.normal(rng.gamma(4, 0.5, 3000) - 2, 0.45).round(1), 0.3)
    found = gm.fit(score, 0.45).infer(lambda g: np.array([g.mean(), g.std()]))
    assert (found.low < [0, 1]).all()
    assert (found.high > [0, 1]).all()


def test_one_that_is_mostly_past_it_needs_an_assumption():
    _, score = one_sem(n=3000, limits=(-9, -0.3))
    with pytest.raises(gm.InputError, match="have the highest obtainable score"):
        gm.fit(score, 0.45)
    assert gm.fit(score, 0.45, prior=gm.Gaussian()).prior.std() == pytest.approx(1, abs=0.07)


def test_thirds_that_were_written_to_two_decimals_are_a_lattice():
    _, score = one_sem(sem=0.12, step=1 / 3, limits=(-9, 9))
    fit = gm.fit(score.round(2), 0.12)
    assert_allclose(fit.prior.sf(stats.norm.isf(SHARES)), SHARES, atol=0.01)
    assert "steps of 0.33" in repr(fit)


@pytest.mark.parametrize("seed", range(10))
def test_plain_estimates_show_no_rounding_and_no_limit(seed):
    rng = np.random.default_rng(seed)
    se = rng.uniform(0.3, 1, 500)
    for digits in 2, 8:
        data = gm.Estimates(rng.normal(rng.standard_t(3, 500), se).round(digits), se)
        assert data.calibrated(np.ones(500)).is_normal


def test_a_frequency_table_gives_what_its_persons_give():
    _, score = one_sem(n=5000, step=0.5)
    values, counts = np.unique(score, return_counts=True)
    by_person, by_row = gm.fit(score, 0.45), gm.fit(values, 0.45, weights=counts)
    assert by_row.prior.std() == pytest.approx(by_person.prior.std(), rel=1e-6)


def test_what_is_stated_overrides_what_is_seen():
    _, score = one_sem(n=2000, step=0.5)
    assert gm.Estimates(score, 0.45, limits=(None, None), step=0).calibrated(score**0).is_normal


def test_a_saved_fit_reads_new_scores_as_intervals(tmp_path):
    _, score = one_sem(n=5000, step=0.5, limits=(-2, 1.5))
    fit = gm.fit(score, 0.45)
    fit.save(tmp_path / "fit.json")
    for row in score.argmax(), score.argmin(), 0:
        alone = gm.load(tmp_path / "fit.json").posterior(score[[row]], 0.45)
        assert alone.mean() == pytest.approx(fit.posterior().mean()[row], abs=1e-3)
    json.dumps(fit._fitted.calibration, allow_nan=False)


@pytest.mark.parametrize("kind", [gm.Estimates, lambda *x, **named: gm.Scores(*x, "ml", **named)])
def test_limits_that_cannot_be_right_are_refused(kind):
    with pytest.raises(gm.InputError, match="outside the limits 200 to 800"):
        kind([300, 999], 30, limits=(200, 800))
    with pytest.raises(gm.InputError, match="lowest and highest obtainable"):
        kind([300, 400], 30, limits=800)


# Tables of scale scores


def published(model, length, population, persons=100_000, **options):
    form, mass = true_scores.Form(model, length), POPULATIONS[population]
    mass = mass / mass.sum()
    fit = gm.fit(
        gm.Scores(*form.published(), "ml", **options), weights=persons * form.chances @ mass
    )
    return form, mass, fit


@pytest.mark.parametrize("population", POPULATIONS)
@pytest.mark.parametrize(("model", "length"), [("Rasch", 50), ("3PL", 45)])
def test_a_published_table_gives_the_true_shares_with_honest_intervals(model, length, population):
    form, mass, fit = published(model, length, population)
    cuts = 740 + 33 * np.interp(1 - SHARES, mass.cumsum() - mass / 2, THETA)
    found = fit.infer(lambda g: g.sf(cuts))
    assert_allclose(found.estimate, SHARES, atol=0.012)
    assert np.mean((found.low < SHARES) & (found.high > SHARES)) > 0.8
    low, high = (end[:, None] for end in fit.posterior().interval(0.9))
    inside = (low < 740 + 33 * THETA) & (high > 740 + 33 * THETA)
    assert (form.chances * mass * inside).sum() > 0.85
    assert (np.diff(fit.posterior().mean()) > -1e-9).all()


def test_more_persons_do_not_make_an_approximate_likelihood_certain():
    errors = [published("3PL", 45, "normal", n)[2].infer(lambda g: g.std()).se for n in (1e5, 1e8)]
    assert errors[1] == pytest.approx(errors[0], rel=0.1)


def test_the_bootstrap_keeps_that_uncertainty():
    fit = published("Rasch", 50, "normal", 1e6)[2]
    again = fit.bootstrap(replicates=40, rng=0, progress=False)
    assert again.infer(lambda g: g.mean()).se == pytest.approx(
        fit.infer(lambda g: g.mean()).se, rel=0.35
    )


def test_persons_rows_with_no_se_at_the_limits_give_what_the_table_gives():
    form, mass, fit = published("Rasch", 50, "normal", 20_000)
    score, csem = form.published()
    rows = np.repeat(form.raw, np.rint(20_000 * form.chances @ mass).astype(int))
    csem = np.where(np.isin(score, (650, 850)), np.nan, csem)
    found = gm.fit(gm.Scores(score[rows], csem[rows], "ml"))
    assert found.prior.std() == pytest.approx(fit.prior.std(), rel=0.005)
    assert "a floor at 650 and have a ceiling at 850" in repr(found).replace("\n", " ")


def warm_scores(slopes, seed):
    rng = np.random.default_rng(seed)
    items = gm.Items({"a": slopes, "b": rng.normal(size=len(slopes))})
    wle = gm.Responses(items.simulate(rng.normal(size=20_000), rng=rng), items).observed()
    return gm.Scores(wle, items.information(wle) ** -0.5, "wle")


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("slopes", [[0.8, 1.3, 1.9], [1, 1, 1, 1]])
def test_a_very_short_test_gets_an_interval_that_holds_the_truth(slopes, seed):
    found = gm.fit(warm_scores(slopes, seed)).infer(lambda g: g.std())
    assert found.low < 1 < found.high
    assert found.estimate == pytest.approx(1, abs=0.25)


@pytest.mark.parametrize("slopes", [[0.8, 1.9], [1, 1, 1]])
def test_one_with_four_scores_is_refused(slopes):
    with pytest.raises(gm.InputError, match="four different scores or fewer"):
        gm.fit(warm_scores(slopes, 0))


@pytest.mark.parametrize("kind", ["ml", "wle"])
def test_a_real_table_passes_its_check_and_keeps_its_order(shared, kind):
    table = pd.read_csv(shared / "data" / "sat12_2pl_scores.csv").sort_values(kind)
    fit = gm.fit(gm.Scores(table[kind], table[f"{kind}_se"], kind))
    assert fit.predictive_check(replicates=200, rng=0).passed
    assert (np.diff(fit.posterior().mean()) > -1e-6).all()
