"""Raw scores on a fixed form: SumScores, and Binomial with a reliability."""

import json
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import true_scores
from numpy.testing import assert_allclose
from scipy import stats
from true_scores import POPULATIONS, SHARES, THETA

import gmodel as gm

MIRT = json.loads((Path(__file__).parents[1] / "fixtures" / "eapsum.json").read_text())
MIXED = gm.Items(
    {
        "model": ["3pl", "grm", "gpcm", "2pl"],
        "a": [1.2, 1.7, 0.8, 2.0],
        "b1": [0.3, -1.0, 0.5, -0.4],
        "b2": [None, 0.2, -0.3, None],
        "b3": [None, 1.4, None, None],
        "g": [0.2, None, None, None],
    }
)


def test_a_score_has_the_chance_of_all_the_patterns_that_sum_to_it():
    patterns = np.array(list(product(*map(range, MIXED.n_categories))))
    theta = np.array([-7, -1.3, 0.2, 2.5, 60])
    each = np.exp(gm.Responses(patterns, MIXED).log_likelihood(theta))
    scores = np.arange(MIXED.max_score + 1)
    found = np.exp(gm.SumScores(scores, MIXED).log_likelihood(theta))
    assert_allclose(found, (patterns.sum(axis=1) == scores[:, None]) @ each, rtol=1e-4, atol=1e-12)


def test_the_conversion_table_is_mirts():
    items = gm.Items(MIRT["items"])
    table = gm.score(gm.SumScores(np.arange(items.max_score + 1), items), stats.norm())
    assert_allclose(table.mean(), MIRT["eap"], atol=1e-5)
    assert_allclose(table.std(), MIRT["sd"], atol=1e-5)


def test_on_rasch_items_the_sum_says_all():
    rng, items = np.random.default_rng(0), gm.Items({"b": np.linspace(-2, 2, 15)})
    answers = gm.Responses(items.simulate(rng.normal(size=400), rng=rng), items)
    summed = gm.SumScores(answers.sum_score, items)
    assert_allclose(summed.observed(), answers.observed(), atol=2e-3)
    means = [gm.fit(data, prior=gm.Gaussian()).posterior().mean() for data in (summed, answers)]
    assert_allclose(*means, atol=1e-3)


def test_a_saved_fit_converts_raw_scores(tmp_path):
    score = MIXED.simulate(np.random.default_rng(0).normal(size=5000), rng=1).sum(axis=1)
    fit = gm.fit(gm.SumScores(score, MIXED))
    fit.save(tmp_path / "fit.json")
    table = gm.load(tmp_path / "fit.json").posterior(np.arange(8)).mean()
    assert_allclose(table[score], fit.posterior().mean(), atol=1e-6)


@pytest.mark.parametrize(("score", "message"), [(8, "exceeds the 7 points"), (1.5, "whole")])
def test_a_score_that_the_form_cannot_give_is_refused(score, message):
    with pytest.raises(gm.InputError, match=message):
        gm.SumScores([1, score], MIXED)


@pytest.mark.parametrize("population", POPULATIONS)
def test_a_frequency_table_gives_the_true_scores(population):
    form, mass = true_scores.Form("Rasch", 20), POPULATIONS[population]
    mass = mass / mass.sum()
    persons, cuts = (
        50_000 * form.chances @ mass,
        np.interp(1 - SHARES, mass.cumsum() - mass / 2, THETA),
    )
    summed = gm.fit(gm.SumScores(form.raw, form.items), weights=persons).prior
    assert_allclose(summed.sf(cuts), SHARES, atol=0.005)

    fixed = gm.fit(gm.Binomial(form.raw, 20, kr20=form.kr20(mass)), weights=persons).prior
    assert_allclose(fixed.sf(form.items.expected_score(cuts) / 20), SHARES, atol=0.008)
    sd = np.sqrt(mass @ form.true**2 - (mass @ form.true) ** 2)
    assert 20 * fixed.std() == pytest.approx(sd, rel=0.004)


def test_a_fixed_forms_chances_sum_to_one_and_have_the_true_score_as_their_mean():
    scores = np.arange(31)
    persons = stats.betabinom.pmf(scores, 30, 5, 3)
    data = gm.Binomial(scores, 30, kr20=0.87).calibrated(persons)
    theta = np.array([-20, -2, 0.3, 4, 20])
    chances = np.exp(data.log_likelihood(theta))
    assert_allclose(chances.sum(axis=0), 1, rtol=1e-4)
    assert_allclose(scores @ chances / 30, gm.links.LOGIT.report(theta), rtol=1e-4)
    drawn = data.take(np.zeros(20_000, int)).simulate(
        np.full(20_000, 0.3), np.random.default_rng(0)
    )
    assert drawn.successes.var() == pytest.approx(
        scores**2 @ chances[:, 2] - (scores @ chances[:, 2]) ** 2, rel=0.03
    )


def test_a_saved_fit_keeps_the_form(tmp_path):
    raw = gm.datasets.number_right_scores()
    fit = gm.fit(gm.Binomial(raw["score"], 20, kr20=0.7), weights=raw["examinees"])
    fit.save(tmp_path / "fit.json")
    alone = gm.load(tmp_path / "fit.json").posterior(raw["score"][3:4], 20)
    assert alone.mean() == pytest.approx(fit.posterior().mean()[3], abs=1e-6)


@pytest.mark.parametrize(
    ("trials", "kr20", "message"),
    [(20, 81, "between 0 and 1"), ([20, 20, 19], 0.8, "Fit each form apart"), (20, 0.999, "KR-21")],
)
def test_a_reliability_that_cannot_be_right_is_refused(trials, kr20, message):
    with pytest.raises(gm.InputError, match=message):
        gm.fit(gm.Binomial([5, 9, 15], trials, kr20=kr20))
