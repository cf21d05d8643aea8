"""The question that the default fit asks when the SEs follow the estimates."""

import numpy as np
import pandas as pd
import pytest

import gmodel as gm
from gmodel.data.dependence import dependence_on_se

IRT_TABLES = ["lsat7_2pl", "lsat7_rasch", "sat12_2pl", "sat12_3pl", "science_gpcm", "science_grm"]
EVERY_ANSWER = r"(?s)Scores.*Binomial.*Poisson.*df=.*dependence=True.*dependence=False"


def stops(estimate, se, weights=None):
    weights = np.ones(len(se)) if weights is None else np.asarray(weights, float)
    return dependence_on_se(gm.Sample(gm.Estimates(estimate, se), weights)).matters


@pytest.mark.parametrize("name", IRT_TABLES)
@pytest.mark.parametrize("pair", [("ml", "ml_se"), ("wle", "wle_se"), ("eap", "eap_sd")])
def test_real_score_tables_get_the_question(shared, name, pair, request):
    if (name, pair[0]) == ("science_grm", "eap"):
        reason = "Its 90 distinct rows show no clear relation, with SEs that vary by 5%."
        request.applymarker(pytest.mark.xfail(reason=reason, strict=True))
    table = pd.read_csv(shared / "data" / f"{name}_scores.csv")
    table = table[np.isfinite(table[pair[0]])]
    with pytest.raises(gm.InputError, match=EVERY_ANSWER):
        gm.fit(table[pair[0]], table[pair[1]])


@pytest.mark.parametrize(
    ("name", "part"), [("woba", ""), ("neighborhoods", ""), ("krw_firms", "race_")]
)
def test_so_do_tables_whose_dependence_is_in_the_literature(shared, name, part):
    table = pd.read_csv(shared / "data" / f"{name}.csv")
    assert stops(table[f"{part}estimate"], table[f"{part}se"])


@pytest.mark.parametrize(
    ("name", "estimate", "se"),
    [
        ("krw_firms", "gender_estimate", "gender_se"),
        ("eight_schools", "estimate", "se"),
        ("meta_bcg", "yi", "sei"),
        ("meta_teacher_expectancy", "yi", "sei"),
        ("meta_writing_to_learn", "yi", "sei"),
    ],
)
def test_real_tables_of_known_ses_do_not(shared, name, estimate, se):
    table = pd.read_csv(shared / "data" / f"{name}.csv")
    assert not stops(table[estimate], table[se])


def test_few_real_meta_analyses_get_it(shared):
    tables = pd.read_csv(shared / "data" / "meta_collection.csv").groupby("table")
    assert np.mean([stops(table["yi"], table["vi"] ** 0.5) for _, table in tables]) <= 0.05


@pytest.mark.parametrize("weighted", [False, True])
def test_independent_simulations_do_not(weighted):
    rng, count = np.random.default_rng(int(weighted)), 0
    for n in [8, 15, 30, 100, 1000] * 60:
        for theta in rng.lognormal(size=n), rng.standard_cauchy(n), 4.0 * (rng.random(n) < 0.1), 0:
            se = rng.lognormal(-0.5, rng.choice([0.1, 0.7, 2]), n)
            count += stops(rng.normal(theta, se), se, rng.integers(1, 500, n) if weighted else None)
    assert count <= 1


def test_ses_that_hardly_vary_are_as_good_as_known():
    estimate = np.linspace(-1, 1, 500)
    assert not stops(estimate, 0.2 + 0.002 * estimate**2)


def proportions(rng):
    rate = np.maximum(rng.binomial(25, rng.beta(3, 6, 500)), 0.5) / 25  # 0 with SE 0 is refused
    return rate, np.sqrt(rate * (1 - rate) / 25)


def triplicates(rng):
    values = rng.normal(size=(800, 1)) + rng.exponential(size=(800, 3))
    return values.mean(axis=1), values.std(axis=1, ddof=1) / np.sqrt(3)


def real_dependence(rng):
    se = rng.uniform(0.3, 1, 400)
    return rng.normal(3 * se + 0.3 * rng.normal(size=400), se), se


@pytest.mark.parametrize("simulate", [proportions, triplicates, real_dependence])
@pytest.mark.parametrize("seed", [0, 1, 4])
def test_either_answer_fits(simulate, seed):
    estimate, se = simulate(np.random.default_rng(seed))
    with pytest.raises(gm.InputError, match=EVERY_ANSWER):
        gm.fit(estimate, se)
    for answer in True, False:
        fit = gm.fit(estimate, se, precision_dependence=answer)
        assert (fit.regression is not None) == answer
        assert fit.prior.std() < 1.2 * estimate.std()


def test_a_chosen_family_gets_a_note_instead():
    fit = gm.fit(*real_dependence(np.random.default_rng(0)), prior=gm.Efron())
    assert "related to the estimates" in repr(fit)


def test_degrees_of_freedom_leave_nothing_to_ask():
    assert gm.fit(gm.Estimates(*triplicates(np.random.default_rng(0)), df=2)).regression is None
