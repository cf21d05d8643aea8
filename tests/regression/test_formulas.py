import numpy as np
import pandas as pd
import patsy
import pytest
from numpy.testing import assert_allclose

from gmodel import InputError
from gmodel.regression.covariates import CovariateTable, columns_of
from gmodel.regression.formulas import Formula, columns_named

rng = np.random.default_rng(0)
ROWS = pd.DataFrame(
    {
        "a": rng.uniform(1, 3, 80),
        "b": rng.choice(list("xyz"), 80),
        "grade": rng.choice([9, 10, 11], 80),
        "free lunch": rng.random(80) < 0.4,
    }
)


def table(rows):
    return CovariateTable(columns_of(rows), np.ones(len(rows), bool))


@pytest.mark.parametrize(
    "text",
    [
        "~ a * b",
        "~ a:b + C(grade)",
        "~ np.log(a) + I(a ** 2 / 3 - 1) + Q('free lunch')",
        "~ center(a):grade + standardize(grade)",
    ],
)
def test_columns_are_those_that_patsy_would_evaluate(text):
    expected = patsy.dmatrix(text, ROWS, return_type="dataframe").iloc[:, 1:]
    formula, columns = Formula.learn(text, table(ROWS))
    assert formula.names == list(expected)
    assert_allclose(columns.T, expected, atol=1e-12)
    assert_allclose(formula.columns(table(ROWS[5:6])), columns[:, 5:6])


@pytest.mark.parametrize("text", ["C(b, 'y')", "C(b, Treatment(reference='y'))"])
def test_the_reference_level_can_be_chosen(text):
    assert_allclose(Formula.learn(text, table(ROWS))[1], [ROWS["b"] == "x", ROWS["b"] == "z"])


@pytest.mark.parametrize("spline", ["bs", "cr"])
def test_splines_follow_a_curve_and_stay_level_beyond_the_data(spline):
    formula, columns = Formula.learn(f"~ {spline}(a, df=5)", table(ROWS))
    design, curve = np.vstack([np.ones(len(ROWS)), columns]).T, np.sin(2 * ROWS["a"])
    assert np.linalg.matrix_rank(design) == 6
    assert_allclose(design @ np.linalg.lstsq(design, curve)[0], curve, atol=0.05)
    assert_allclose(*formula.columns(table(pd.DataFrame({"a": [10, 1000]}))).T)


def test_levels_match_whether_read_as_numbers_or_text():
    formula, _ = Formula.learn("~ C(grade)", table(ROWS))
    for value in 10, 10.0, "10":
        assert formula.columns(table(pd.DataFrame({"grade": [value]}))).tolist() == [[1], [0]]


def test_the_columns_of_a_formula_can_be_listed():
    assert columns_named("~ np.log(a):C(b, 'y') + Q('free lunch') + a") == ["a", "b", "free lunch"]


@pytest.mark.parametrize("text", ["~ a.mean()", "~ print(a)", "~ a[0]", "~ C(b, len('x'))"])
def test_python_is_not_run(text):
    with pytest.raises(InputError, match="A formula cannot hold"):
        Formula.learn(text, table(ROWS))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("y ~ a", "left side"),
        ("~ 0 + a", "intercept"),
        ("~ a +", "Cannot read"),
        ("~ (a", "Cannot"),
    ],
)
def test_bad_formulas_are_explained(text, message):
    with pytest.raises(InputError, match=message):
        Formula.learn(text, table(ROWS))
