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
        ("sat12_tam_item_irt", "sat12_2pl", "2pl", 3e-3),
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
        {"a": 0.8, "b": -0.25, "d1": -0.75, "d2": 0.75, "model": "GPC"},
        {"a": 0.8 / 1.7, "location": -0.25, "d1": -0.75, "d2": 0.75, "D": 1.7, "model": "gpcm"},
        {"a": 0.8, "cb1": 0.5, "cb2": -1.0, "item_model": "gpcm"},
        {"alpha": 0.8, "beta": -0.25, "tau.Cat1": 0.75, "tau.Cat2": -0.75},
        {"AXsi_.Cat1": 0.4, "AXsi_.Cat2": -0.4, "AXsi_.Cat3": NAN}
        | {"B.Cat1.Dim1": 0.8, "B.Cat2.Dim1": 1.6, "B.Cat3.Dim1": 0},
    ],
)
def test_partial_credit_in_each_programs_columns(table):
    expected = gm.Items({"a": 0.8, "b1": 0.5, "b2": -1.0}, "gpcm").probabilities(THETA)
    assert_allclose(gm.Items(table).probabilities(THETA), expected)


def test_mirts_rating_scale_adds_c_to_each_step():
    expected = gm.Items({"b1": [-1, -1.4], "b2": [0.5, 0.1]}, "pcm").probabilities(THETA)
    rating = gm.Items({"a1": 1, "b1": -1, "b2": 0.5, "c": [0, 0.4]})
    assert_allclose(rating.probabilities(THETA), expected)


def test_tams_xsi_is_an_intercept():
    expected = expit(2 * THETA - 0.6)
    assert_allclose(gm.Items({"xsi": 0.6, "a": 2}).expected_score(THETA), expected)
    assert_allclose(gm.Items({"xsi": 0.6}, "rasch").expected_score(2 * THETA), expected)


def test_a_column_d_in_capitals_is_the_constant_and_is_applied_once():
    table = {"a": 1.0, "d": [0.5, 0.5], "D": [1.0, 1.7]}
    assert_allclose(gm.Items(table).probabilities(1.0)[:, 1], expit([1.5, 1.7 * 1.5]))
    assert gm.Items({"b": 0, "D": 1.7}, D=1.7).expected_score(1) == pytest.approx(expit(1.7))
    assert gm.Items({"A": 1, "D": 0.4}).expected_score(0) == pytest.approx(expit(0.4))
    with pytest.raises(gm.InputError, match="contradicts the column D"):
        gm.Items(table, D=1.7)


@pytest.mark.parametrize(
    ("name", "model", "refusal"),
    [
        ("location_and_steps", "gpcm", None),
        ("mirt_rsm", None, None),
        ("other_headings", None, "column asymptote"),
        ("mirt_5pl", None, "5PL"),
        ("tam_2pl_xsi", None, "not stated"),
        ("tam_3pl_item_irt", None, "not stated"),
    ],
)
def test_awkward_tables_give_their_true_curves_or_are_refused(shared, name, model, refusal):
    path = shared / "awkward_files" / "item_tables" / f"{name}.csv"
    if refusal:
        with pytest.raises(gm.InputError, match=refusal):
            gm.Items(path, model)
        return
    items, curves = gm.Items(path, model), pd.read_csv(path.with_stem(f"{name}_curves"))
    chances = items.probabilities(curves.pop("theta"))
    assert_allclose(chances[:, chances[0] > 0], curves, atol=1e-6)


@pytest.mark.parametrize(
    ("table", "options", "description"),
    [
        ({"a": [1, 2], "b": 0, "g": 0.2}, {}, "2 items, 3PL"),
        ({"b": [0, 1]}, {"D": 1.7}, "2 items, Rasch, D = 1.7"),
        ({"b1": 0, "b2": 1}, {"model": "pcm"}, "1 item, PCM"),
        ({"a1": 1, "ak1": 1.6, "ak2": 2, "d1": 0, "d2": 0}, {}, "1 item, nominal"),
        (MIXED, {}, "5 items, GRM (2), 2PL (1), 4PL (1), GPCM (1)"),
    ],
)
def test_items_say_what_was_read(table, options, description):
    assert repr(gm.Items(table, **options)) == f"Items({description})"


def test_the_summary_names_the_model_and_the_columns_that_were_not_used():
    table = {"a": [1, 2], "b": 0, "SE(a)": 0.1, "Infit MNSQ": 1.1, "N": 500, "strand": "algebra"}
    items = gm.Items(table | {"Depth": 2}, ignore="Depth")
    summary = " ".join(str(gm.fit(gm.Responses([[0, 1], [1, 1], [0, 0]], items))).split())
    assert "read as 2 items, 2PL. Not used: columns SE(a), Infit MNSQ, N." in summary
    with pytest.raises(gm.InputError, match="ignore names 'dept'"):
        gm.Items(table, ignore=["dept"])


def test_each_items_information_is_the_variance_of_its_score_function():
    step = 1e-5
    below, at, above = (np.array([by_formula(t + h) for t in THETA]) for h in (-step, 0, step))
    expected = np.sum(((above - below) / (2 * step)) ** 2 / np.where(at > 0, at, 1), axis=2)
    items = gm.Items(MIXED)
    assert_allclose(items.item_information(THETA), expected, 1e-7)
    assert_allclose(items.information(THETA), expected.sum(axis=1), 1e-7)
    assert_allclose(items.item_information([-np.inf, np.inf]), 0, atol=1e-100)
    far = gm.Items({"a": 2, "b": 0, "g": 0.2}).information(-40)
    assert far == pytest.approx(4 * 0.8 / 0.2 * np.exp(-160), rel=1e-9, abs=0)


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
        ({"a": 1, "place": 0}, None, "no difficulties"),
        ({"b": 0, "steepness": 2}, None, "not understood, in column steepness"),
        ({"b": [0, 0], "Floor": ["-", "0,2"]}, None, "not understood, in column Floor"),
        ({"b": [0, 0], "reversed": [False, True]}, None, "column reversed"),
        ({"b0": 0, "b1": 1}, None, "column b0"),
        ({"a": 1, "slope": 2, "b": 0}, None, "slope contradicts a"),
        ({"b": 0, "max_score": 3}, None, "number of categories"),
        ({"b": [0, 0], "D": [1.7, NAN]}, None, "D is missing"),
        ({"a": 1, "b": 0, "d1": 1, "d2": 0.5}, "gpcm", "is not 0"),
        ({"a": 1, "b": 0, "d1": 1, "d2": -1}, None, 'model="gpcm"'),
        ({"a1": 1, "d": 0, "g": 0, "u": 1, "logS": 0.3}, None, "5PL"),
        ({"a1": 1, "b1": 0, "t1": 0.7}, None, "ggum"),
        ({"a1": 1.3, "b1": 1, "b2": -1, "c": [0, 0.4]}, None, "grsm"),
        ({"item": "x", "alpha": 2, "beta": 0}, None, "leaves out any guessing"),
        ({"item": "x", "alpha": 2, "beta": 0}, "3pl", "column g is needed"),
        ({"xsi": 0, "se.xsi": 0.1}, None, "leaves out any slopes"),
        ({"xsi": 0, "se.xsi": 0.1}, "2pl", "column a is needed"),
        ({"": ["x_Cat1", "x_Cat2"], "xsi": 0}, "rasch", "row for each step"),
        ({"a": [1, 1], "b": [0, 0, 0]}, None, "differ in shape"),
        ({"b": np.zeros(MAX_ITEMS + 1)}, None, "100,000"),
        (np.ones((3, 2)), None, "named columns"),
    ],
)
def test_bad_tables_are_refused(table, model, message):
    with pytest.raises(gm.InputError, match=message):
        gm.Items(table, model)
