from functools import cache

import numpy as np
import pytest
import true_scores
from numpy.testing import assert_allclose
from scipy import stats
from true_scores import CUTS, POPULATIONS, THETA

import gmodel as gm

MEASURES = ["accuracy", "consistency", "kappa", "false_positive", "false_negative"]


def counted(theta, first, second, cuts, observed_cuts=None, weights=None):
    """The five measures, by counting persons who were tested twice."""
    true = np.searchsorted(cuts, theta, "right")
    observed_cuts = cuts if observed_cuts is None else observed_cuts
    one, two = (np.searchsorted(observed_cuts, x, "right") for x in (first, second))
    right, same, up, down = (
        np.average(x, weights=weights) for x in (one == true, one == two, one > true, one < true)
    )
    shares = np.bincount(one, weights)
    chance = shares @ shares / shares.sum() ** 2
    return [right, same, (same - chance) / (1 - chance), up, down]


def overall(fit, *cuts, **options):
    return fit.classification(*cuts, **options).loc["overall", "estimate"][MEASURES]


def test_a_median_split_of_normal_scores_has_sheppards_closed_form():
    scores = stats.norm.ppf((np.arange(4000) + 0.5) / 4000, scale=np.sqrt(1.25))
    found = gm.fit(scores, 0.5, prior=gm.Gaussian()).classification([0])
    accuracy, consistency = 1 - np.arccos([np.sqrt(0.8), 0.8]) / np.pi
    expected = [accuracy, consistency, 2 * consistency - 1, (1 - accuracy) / 2, (1 - accuracy) / 2]
    assert_allclose(found.loc[0, "estimate"], expected, atol=5e-4)
    assert list(found.index) == [(cut, name) for cut in (0, "overall") for name in MEASURES]
    assert list(found.columns) == ["estimate", "se", "low", "high"]


@pytest.mark.parametrize("population", POPULATIONS)
def test_raw_scores_and_a_published_table_give_the_exact_indices(population):
    form, mass = true_scores.Form("Rasch", 40), POPULATIONS[population]
    mass = mass / mass.sum()
    (score, csem), persons = form.published(), 50_000 * form.chances @ mass
    raw = np.searchsorted(score, 740 + 33 * CUTS)
    by_level = true_scores.merged(form.chances, np.searchsorted(raw, form.raw, "right"))
    truth = np.array(true_scores.indices(mass, np.searchsorted(CUTS, THETA), by_level))
    summed = gm.fit(gm.SumScores(form.raw, form.items), weights=persons)
    assert_allclose(
        overall(summed, 740 + 33 * CUTS, scale=(740, 33), raw_cuts=raw)[:2], truth, atol=0.001
    )
    table = gm.fit(gm.Scores(score, csem, "ml"), weights=persons)
    found = table.classification(740 + 33 * CUTS).loc["overall"].iloc[:2]
    assert_allclose(found["estimate"], truth, atol=0.006)
    assert ((found["low"] < truth) & (truth < found["high"])).all()


@cache
def two_testings():
    rng = np.random.default_rng(0)
    items = gm.Items({"a": rng.uniform(0.8, 2, 20), "b": np.linspace(-2, 2, 20), "g": [0.15] * 20})
    theta = rng.gamma(4, 0.5, 40_000) - 2
    first, second = (gm.Responses(items.simulate(theta, rng=rng), items) for _ in range(2))
    return items, theta, first, second, gm.fit(first)


def test_item_responses_are_classified_by_their_estimates_or_by_their_sums():
    items, theta, first, second, fit = two_testings()
    truth = counted(theta, first.observed(), second.observed(), CUTS)
    assert_allclose(overall(fit, CUTS), truth, atol=0.008)
    truth = counted(items.expected_score(theta), first.sum_score, second.sum_score, [9, 15])
    assert_allclose(overall(fit, [9, 15], scale=items), truth, atol=0.008)


def test_the_table_of_levels_adds_up_to_the_indices_and_the_true_shares():
    *_, fit = two_testings()
    options = {"raw_cuts": [8, 12, 16]}
    table = fit.classification_table(CUTS, names=list("abcd"), **options)
    assert np.trace(table) == pytest.approx(overall(fit, CUTS, **options)["accuracy"])
    assert_allclose(table.sum(axis=1), fit.levels(CUTS)["estimate"], atol=1e-9)


@pytest.mark.parametrize("kind", ["Poisson", "Binomial", "rounded"])
def test_other_kinds_agree_with_testing_twice(kind):
    rng = np.random.default_rng(1)
    theta, size = rng.beta(4, 6, 60_000), rng.integers(10, 60, 60_000)
    make = {
        "Poisson": lambda: gm.Poisson(rng.poisson(theta * size), size),
        "Binomial": lambda: gm.Binomial(rng.binomial(size, theta), size),
        "rounded": lambda: gm.Estimates(rng.normal(theta, 0.06).round(1).clip(0.1, 0.7), 0.06),
    }[kind]
    first, second = make(), make()
    truth = counted(theta, first.observed(), second.observed(), [0.3, 0.5])
    assert_allclose(overall(gm.fit(first), [0.3, 0.5]), truth, atol=0.009)


def test_sampling_weights_and_groups_describe_their_populations():
    rng = np.random.default_rng(2)
    group = rng.integers(2, size=150_000)
    theta, se = rng.normal(1.5 * group, 0.8), np.where(group, 0.3, 0.6)
    first, second = rng.normal(theta, se, (2, len(theta)))
    weights = np.where(group, 1.0, 4.0)
    options = {"sampling_weights": weights, "groups": group, "precision_dependence": False}
    fit = gm.fit(first, se, **options)
    assert_allclose(
        overall(fit, [0.2]), counted(theta, first, second, [0.2], None, weights), atol=0.01
    )
    found = fit.classification([0.2], by_group=True)
    for code in 0, 1:
        truth = counted(*(x[group == code] for x in (theta, first, second)), [0.2])
        assert_allclose(found.loc[(str(code), "overall"), "estimate"][:2], truth[:2], atol=0.008)


def test_the_intervals_cover():
    accuracy, rng, hits = 1 - np.arccos(np.sqrt(0.8)) / np.pi, np.random.default_rng(3), 0
    for _ in range(20):
        found = gm.fit(rng.normal(0, np.sqrt(1.25), 300), 0.5).classification([0]).iloc[0]
        hits += found["low"] < accuracy < found["high"]
        assert found["se"] < 0.03
    assert hits >= 17


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cuts": [12]}, "outside 0 to 1"),
        ({"cuts": [0.5], "raw_cuts": [5, 9]}, "that many raw_cuts"),
        ({"cuts": [0.5], "raw_cuts": [5]}, "one form"),
        ({"cuts": [0.5], "by_group": True}, "no groups"),
    ],
)
def test_cuts_that_cannot_apply_are_refused(options, message):
    with pytest.raises(gm.InputError, match=message):
        gm.fit(gm.Binomial([3, 5, 9, 12], [10, 10, 20, 20])).classification(**options)
