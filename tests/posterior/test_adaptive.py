import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import gmodel as gm

RNG = np.random.default_rng(0)
A, B, KIND = RNG.uniform(1, 2.5, 150), RNG.normal(size=150), np.arange(150) % 3
BANK = gm.Items(
    {"item": [f"q{j}" for j in range(150)], "a": A, "b1": B, "g": 0.2 * (KIND == 0)}
    | {"b2": np.where(KIND > 0, B + 1, np.nan)},
    np.array(["3pl", "grm", "gpcm"])[KIND],
)
COHORT = gm.Responses(BANK.simulate(RNG.gamma(4, 0.5, 300) - 2, rng=RNG), BANK)


@pytest.mark.parametrize("family", [None, gm.Spline(), gm.NPMLE()])
@pytest.mark.parametrize("theta", [-5.0, 0.4])
def test_the_posterior_is_that_of_score(family, theta):
    prior = stats.norm(0.2, 1.1) if family is None else gm.fit(COHORT, prior=family)
    examinee, answers = gm.AdaptiveTest(BANK, prior).start(), BANK.simulate([theta], rng=1)[0]
    given = np.full(150, np.nan)
    for count in range(61):
        if count in (0, 1, 10, 60):
            right = gm.score(gm.Responses(given, BANK), prior)
            found = examinee.mean(), examinee.std(), examinee.sf(0.3), *examinee.interval(0.9)
            expected = right.mean(), right.std(), right.sf(0.3), *right.interval(0.9)
            assert_allclose(found, np.ravel(expected), atol=1e-6)
            assert_allclose(gm.score(examinee.responses(), prior).mean(), right.mean())
        row = BANK.names.index(item := examinee.next_item())
        examinee, given[row] = examinee.answer(item, answers[row]), answers[row]


def test_information_is_averaged_over_the_posterior_and_picks_the_item():
    start = gm.AdaptiveTest(BANK, stats.norm()).start()
    examinee = start.answer("q0", 1).answer("q1", 2)
    theta = np.linspace(-8, 8, 801)
    chances = BANK.probabilities(theta)
    weights = stats.norm.pdf(theta) * chances[:, 0, 1] * chances[:, 1, 2]
    expected = weights @ BANK.item_information(theta) / weights.sum()
    assert_allclose(examinee.information(), expected, 2e-3)
    assert examinee.next_item() == BANK.names[2 + expected[2:].argmax()]
    assert examinee.next_item(["q1", "q3", "q6"]) == ("q3" if expected[3] > expected[6] else "q6")
    assert (dict(start.answers), dict(examinee.answers)) == ({}, {"q0": 1, "q1": 2})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda e: e.answer("q0", 0), "has been answered"),
        (lambda e: e.answer("zz", 0), "lacks item zz"),
        (lambda e: e.answer("q3", 2), "from 0 to 1"),
        (lambda e: e.answer("q3", np.nan), "from 0 to 1"),
        (lambda e: e.next_item(["q0"]), "No unanswered item"),
        (lambda e: e.next_item([]), "No unanswered item"),
        (lambda e: gm.AdaptiveTest({"b": 0}, stats.norm()), "as Items"),
    ],
)
def test_bad_calls_are_refused(call, message):
    with pytest.raises(gm.InputError, match=message):
        call(gm.AdaptiveTest(BANK, stats.norm()).start().answer("q0", 1))
