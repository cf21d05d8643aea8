import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, softmax

import gmodel as gm
from gmodel.irt.item_tables import MAX_ITEMS

THETA = np.linspace(-3, 3, 7)
NAN = np.nan
MIXED = {
    "item": ["rasch", "four", "graded", "credit", "short"],
    "model": ["Rasch", "4PL", "graded", "gpcm", "grm"],
    "a": [1.0, 1.5, 1.2, 0.8, 2.0],
    "b": [0.3, -0.5, NAN, NAN, NAN],
    "b1": [NAN, NAN, -1.0, 0.5, -0.2],
    "b2": [NAN, NAN, 0.0, -0.5, 0.9],
    "b3": [NAN, NAN, 1.5, 1.0, NAN],
    "g": [0.0, 0.2, NAN, NAN, NAN],
    "u": [1.0, 0.9, NAN, NAN, NAN],
}


def by_formula(theta, D=1.0):
    def graded(a, b):
        return -np.diff([1, *expit(D * a * (theta - np.array(b))), 0])

    four = 0.2 + 0.7 * expit(D * 1.5 * (theta + 0.5))
    credit = softmax(np.cumsum([0, *(D * 0.8 * (theta - np.array([0.5, -0.5, 1])))]))
    rows = (
        graded(1, [0.3]),
        [1 - four, four],
        graded(1.2, [-1, 0, 1.5]),
        credit,
        graded(2, [-0.2, 0.9]),
    )
    return np.array([np.pad(row, (0, 4 - len(row))) for row in rows])


@pytest.mark.parametrize("D", [1.0, 1.7])
@pytest.mark.parametrize("container", [dict, pd.DataFrame, pl.DataFrame])
def test_every_model_follows_its_formula(container, D):
    expected = np.array([by_formula(theta, D) for theta in THETA])
    items = gm.Items(container(MIXED), D=D)
    assert_allclose(items.probabilities(THETA), expected, atol=1e-14)
    assert_allclose(items.expected_score(THETA), (expected @ np.arange(4)).sum(axis=1))
    assert items.max_score == 10


def test_information_has_its_closed_forms():
    p = 0.2 + 0.8 * expit(1.5 * (THETA - 0.4))
    birnbaum = 1.5**2 * (1 - p) / p * ((p - 0.2) / 0.8) ** 2
    assert_allclose(gm.Items({"a": 1.5, "b": 0.4, "g": 0.2}).information(THETA), birnbaum, 1e-7)
    credit, k = gm.Items(MIXED).select(["credit"]), np.arange(4)
    chances = credit.probabilities(THETA)[:, 0]
    assert_allclose(credit.information(THETA), 0.64 * (chances @ k**2 - (chances @ k) ** 2), 1e-7)


def test_simulated_answers_have_the_models_frequencies():
    answers = gm.Items(MIXED).simulate(np.full(40_000, 0.4), rng=0)
    shares = [np.bincount(column, minlength=4) / len(answers) for column in answers.T]
    assert_allclose(shares, by_formula(0.4), atol=0.01)


@pytest.mark.parametrize("named", [True, False])
def test_items_survive_json_and_pickle(named):
    items = gm.Items({k: v for k, v in MIXED.items() if named or k != "item"}, D=1.7)
    saved = json.dumps(items.to_dict(), allow_nan=False)
    for table in json.loads(saved), items.to_frame(), pickle.loads(pickle.dumps(items)).to_dict():
        copy = gm.Items(table)
        assert (copy.names, copy.named) == (items.names, named)
        assert_allclose(copy.probabilities(THETA), items.probabilities(THETA), 1e-14)


@pytest.mark.parametrize(
    ("exported", "clean", "model", "tolerance"),
    [
        ("sat12_mirt_items_irtpars_true", "sat12_2pl", None, 1e-12),
        ("sat12_mirt_items_irtpars_false", "sat12_2pl", None, 1e-12),
        ("sat12_tam_item", "sat12_2pl", None, 3e-3),  # a calibration of its own
        ("sat12_tam_item_irt", "sat12_2pl", None, 3e-3),
        ("science_grm_mirt_items_irtpars_true", "science_grm", "grm", 1e-12),
        ("science_grm_mirt_items_irtpars_false", "science_grm", None, 1e-12),
        ("science_gpcm_mirt_items_irtpars_true", "science_gpcm", "gpcm", 1e-12),
        ("science_gpcm_mirt_items_irtpars_false", "science_gpcm", None, 1e-12),
    ],
)
def test_exports_of_mirt_and_tam(shared, exported, clean, model, tolerance):
    path = shared / "data" / "as_exported" / f"{exported}.csv"
    expected = gm.Items(shared / "data" / f"{clean}_items.csv")
    for table in path, pd.read_csv(path), pd.read_csv(path, index_col=0), pl.read_csv(path):
        items = gm.Items(table, model)
        assert items.names == expected.names
        assert_allclose(items.probabilities(THETA), expected.probabilities(THETA), atol=tolerance)


@pytest.mark.parametrize(
    "table",
    [
        {"a1": 0.8, "ak0": 0, "ak1": 1, "ak2": 2, "d0": 0, "d1": -0.4, "d2": 0.4},
        {"alpha": 0.8, "beta": -0.25, "tau.Cat1": 0.75, "tau.Cat2": -0.75},
        {"AXsi_.Cat1": 0.4, "AXsi_.Cat2": -0.4, "AXsi_.Cat3": NAN}
        | {"B.Cat1.Dim1": 0.8, "B.Cat2.Dim1": 1.6, "B.Cat3.Dim1": 0},
    ],
)
def test_partial_credit_in_each_programs_columns(table):
    expected = gm.Items({"a": 0.8, "b1": 0.5, "b2": -1.0}, "gpcm").probabilities(THETA)
    assert_allclose(gm.Items(table).probabilities(THETA), expected)


def test_c_is_guessing_unless_it_is_the_intercept():
    assert gm.Items({"a": 2, "b": 1, "c": 0.2}).expected_score(-np.inf) == pytest.approx(0.2)
    both = gm.Items({"a": 2, "b": 1, "c": -2, "g": 0.1})
    assert both.expected_score(-np.inf) == pytest.approx(0.1)


def test_models_by_item():
    table = {"item": ["x", "y"], "a": 1.0, "b1": -1.0, "b2": 1.0}
    for model in ["grm", "gpcm"], {"y": "gpcm", "x": "grm"}:
        assert gm.Items(table, model).to_dict()["model"] == ["grm", "gpcm"]


@pytest.mark.parametrize(
    ("table", "model", "message"),
    [
        ({"a": 1, "b1": -1, "b2": 1}, None, 'model="grm"'),
        ({"a": 1, "d1": 1, "d2": -1}, None, 'model="grm"'),
        ({"a": 1, "b1": 1, "b2": -1}, "grm", "out of order"),
        ({"a": 1, "b1": -1, "b2": NAN, "b3": 1}, "grm", "missing before the last"),
        ({"a": 1, "b": 0, "b1": -1, "b2": 1}, "grm", "stands beside"),
        ({"a": 1, "b1": -1, "b2": 1, "g": 0.2}, "grm", "against the model"),
        ({"a": 1, "b1": -1, "b2": 1, "model": "gpcm"}, "grm", "contradicts"),
        ({"a1": 1, "ak1": 1, "d1": 1, "d2": -1}, "grm", "contradicts"),
        ({"a": 1, "b": 0.5, "c": 0.2, "d": 0.95}, None, "name it u"),
        ({"a": 1, "c": 0.2, "d": 0.5}, None, "no clear meaning"),
        ({"a": 1, "b": 0, "g": 20}, None, "out of range"),
        ({"a": 1, "b": 0}, "3pl", "column g is needed"),
        ({"b": 0}, "2pl", "column a is needed"),
        ({"a": [1, 2], "b": 0}, "rasch", "common slope"),
        ({"a": 1, "b": 0}, "nominal", "Choose from"),
        ({"a1": 1, "a2": 0.5, "d": 0}, None, "another dimension"),
        ({"item": ["x", "y"], "a": [1, NAN], "b": 0}, None, "missing for item y"),
        ({"item": ["x", "y"], "a": 1, "b": [0, NAN]}, None, "missing for item y"),
        ({"item": ["x", "x"], "b": 0}, None, "repeats item x"),
        ({"a": 1, "b": np.inf}, None, "infinite"),
        ({"a": ["1", "x"], "b": 0}, None, "holds text"),
        ({"a": 1, "location": 0}, None, "no difficulties"),
        ({"a": [1, 1], "b": [0, 0, 0]}, None, "differ in shape"),
        ({"b": np.zeros(MAX_ITEMS + 1)}, None, "100,000"),
        (np.ones((3, 2)), None, "named columns"),
    ],
)
def test_bad_tables_are_refused(table, model, message):
    with pytest.raises(gm.InputError, match=message):
        gm.Items(table, model)
