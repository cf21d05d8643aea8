import runpy

import numpy as np
import pandas as pd
import pytest

import gmodel as gm
from gmodel.data.tied import check_known, relation

IRT_TABLES = ["lsat7_2pl", "lsat7_rasch", "sat12_2pl", "sat12_3pl", "science_gpcm", "science_grm"]


def proportions(size, seed=0):
    rng = np.random.default_rng(seed)
    rate = rng.binomial(25, rng.beta(3, 6, size)) / 25
    return rate, np.sqrt(rate * (1 - rate) / 25)


@pytest.mark.parametrize("name", IRT_TABLES)
@pytest.mark.parametrize("pair", [("ml", "ml_se"), ("wle", "wle_se"), ("eap", "eap_sd")])
def test_real_score_tables_are_refused_with_every_remedy(shared, name, pair):
    table = pd.read_csv(shared / "data" / f"{name}_scores.csv")
    with pytest.raises(gm.InputError, match=r"(?s)Scores.*Binomial.*Poisson.*Estimates.*normal"):
        gm.fit(table[pair[0]], table[pair[1]])


@pytest.mark.parametrize(
    ("name", "estimate", "se"),
    [
        ("woba", "estimate", "se"),
        ("neighborhoods", "estimate", "se"),
        ("krw_firms", "race_estimate", "race_se"),
        ("krw_firms", "gender_estimate", "gender_se"),
        ("eight_schools", "estimate", "se"),
        ("meta_bcg", "yi", "sei"),
        ("meta_teacher_expectancy", "yi", "sei"),
        ("meta_writing_to_learn", "yi", "sei"),
    ],
)
def test_other_real_tables_are_not(shared, name, estimate, se):
    table = pd.read_csv(shared / "data" / f"{name}.csv")
    assert not relation(table[estimate].to_numpy(), table[se].to_numpy()).evident


def test_awkward_inputs_pass_and_only_the_correlated_one_gets_a_note(shared):
    cases = runpy.run_path(shared / "awkward_inputs.py")["cases"]()
    assert [name for name, (x, se, _) in cases if check_known(x, se)] == ["se_corr"]


def test_a_funnel_of_known_ses_is_no_sign():
    rng = np.random.default_rng(0)
    for se in 10 ** rng.uniform(-3, 3, 3000), rng.choice([0.1, 3], 3000):
        estimate = se * rng.normal(size=3000)
        assert relation(estimate, se).explained > 0.7
        assert check_known(estimate, se) == ()


def test_small_tables_and_wild_rows_do_not_trip_it():
    rng = np.random.default_rng(1)
    for size in [8, 10, 15, 30] * 50:
        se = np.append(rng.uniform(0.3, 0.5, size - 1), 1e4)
        assert not relation(rng.normal(0, np.hypot(1, se)), se).evident


def test_ses_that_hardly_vary_are_as_good_as_known():
    estimate = np.linspace(-1, 1, 500)
    assert check_known(estimate, 0.2 + 0.002 * estimate**2) == ()


@pytest.mark.parametrize("size", [40, 5000])
def test_weights_are_repeated_rows(size):
    estimate, se = proportions(size)
    se = se * np.random.default_rng(2).lognormal(0, 0.2, size)
    weights = np.random.default_rng(3).integers(0, 5, size)
    assert relation(estimate, se, weights * 1.0) == relation(
        np.repeat(estimate, weights), np.repeat(se, weights)
    )


def test_stating_that_ses_are_known_is_respected():
    estimate, se = proportions(300)
    with pytest.raises(gm.InputError, match="se is a function of estimate"):
        gm.fit(estimate, se)
    assert gm.fit(gm.Estimates(estimate, se), prior=gm.Gaussian()).census.rows == 300


def test_a_weak_sign_reaches_the_summary():
    rng = np.random.default_rng(4)
    theta = rng.normal(size=400)
    se = 0.7 * np.exp(0.5 * theta + 0.2 * rng.normal(size=400))
    assert "related to the estimates" in repr(gm.fit(rng.normal(theta, se), se, prior=gm.Efron()))
