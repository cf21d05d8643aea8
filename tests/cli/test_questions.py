"""Columns that may not mean what they seem to get a question, and others do not."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gmodel as gm

NORMAL = gm.Gaussian()
RNG = np.random.default_rng(3)
SE = RNG.uniform(0.3, 0.5, 40).round(3)
X = RNG.normal(RNG.normal(size=40), SE).round(3)
SIZES = RNG.integers(20, 300, 40)


def write(columns, path="in.csv"):
    pd.DataFrame(columns).to_csv(path, index=False)


def assert_fitted(run, line, data, **options):
    run(f"{line} --prior gaussian --out out.csv")
    expected = gm.fit(data, prior=NORMAL, **options).posterior().mean()
    assert_allclose(pd.read_csv("out.csv")["posterior_mean"], expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("header", "ending", "advice"),
    [
        ("id,F1,SE_F1", "csv", "mirt"),
        ("id,F1,F1_SE", "csv", "Mplus"),
        (",reading,SE_reading", "csv", "mirt"),
        ("WLE.rel,theta,error", "csv", "TAM"),
        ("pid,EAP.Dim1,SD.EAP.Dim1", "csv", "--kind eap"),
        ("Obs,z1,se.z1", "csv", "ltm"),
        ("ENTRY,MEASURE,MODLSE", "csv", "Winsteps"),
        ("case,estimate,se", "wle", "ConQuest"),
    ],
)
def test_a_scoring_programs_layout_needs_its_kind(run, header, ending, advice):
    write(dict(zip(header.split(","), [range(1, 41), X, SE], strict=True)), f"in.{ending}")
    run(f"fit in.{ending}", fails=advice)
    assert_fitted(run, f"fit in.{ending} --kind normal", gm.Estimates(X, SE))


def test_a_saved_fit_and_a_joint_one_ask_too(run):
    write({"F1": X, "F2": X[::-1], "SE_F1": SE, "SE_F2": SE})
    gm.fit(X, SE, prior=NORMAL).save("prior.json")
    run("score prior.json in.csv --estimate F1", fails="mirt")
    run("joint in.csv --estimates F1,F2", fails="mirt")


@pytest.mark.parametrize(
    "header", ["school,gain,SE_gain", "study,measure,se", "id,dose_ml,se_dose_ml"]
)
def test_other_layouts_need_no_kind(run, header):
    write(dict(zip(header.split(","), [range(40), X, SE], strict=True)))
    assert_fitted(run, "fit in.csv", gm.Estimates(X, SE))


@pytest.mark.parametrize(("se", "z"), [(SE, 1.959964), (SE / 8, 1.644854)])
def test_ratios_are_not_fitted_with_the_ses_of_their_logs(run, se, z):
    ratio, low, high = np.exp(0.7 + X / 3 + np.outer([0, -z, z], se))
    write({"estimate": ratio, "se": se.round(2), "lower": low, "upper": high})
    run("fit in.csv", fails="'se' belongs to their logs")
    data = gm.Estimates.from_interval(ratio, low, high, ratio=True)
    assert_fitted(run, "fit in.csv --ratio", data)
    write({"HR": ratio, "se": se})
    run("fit in.csv --estimate HR", fails="seems to hold ratios")
    write({"estimate": ratio, "se": se, "lower": ratio - z * se, "upper": ratio + z * se})
    assert_fitted(run, "fit in.csv", gm.Estimates(ratio, se))


def test_limits_and_margins_stand_for_the_se_once_their_level_is_known(run):
    write({"rate": X, "Lower CI": X - 1.959964 * SE, "Upper CI": X + 1.959964 * SE})
    run("fit in.csv --estimate rate", fails="--confidence 0.95")
    assert_fitted(run, "fit in.csv --estimate rate --confidence 0.95", gm.Estimates(X, SE))
    write({"B01_001E": X, "B01_001M": 1.644854 * SE, "B01_002E": 1, "B01_002M": 1})
    run("fit in.csv --estimate B01_001E", fails="--confidence 0.9.")
    for option in "--confidence 0.9", "--margin B01_001M":
        assert_fitted(run, f"fit in.csv --estimate B01_001E {option}", gm.Estimates(X, SE))


def test_columns_can_be_given_by_number(run):
    write({"id": range(40), "gain": X, "spread": SE})
    assert_fitted(run, "fit in.csv --estimate 2 --se 3", gm.Estimates(X, SE))
    for options in "--estimate 2 --se 3.0", "--estimate gain --se 3":
        assert_fitted(run, f"fit in.csv {options}", gm.Estimates(X, 3))
    run("fit in.csv --estimate 4 --se spread", fails="There is no column '4'")


def test_placeholders_of_zero_are_not_exact_values(run):
    Path("in.csv").write_text("yi,vi\n5,1\n0,0\n7,2\n")
    run("fit in.csv", fails="both 0, as placeholders are, in line 3")
    with pytest.raises(gm.InputError, match="placeholders"):
        gm.Estimates([5, 0, 7], [1, 0, 2])
    assert len(gm.Estimates([5, 0, 7], 0)) == len(gm.Estimates([5, 0, 7], [0, 0, 2])) == 3


def test_overstated_ses_are_described_as_such(run):
    rng = np.random.default_rng(0)
    se = rng.lognormal(-1, 1, 600)
    write({"estimate": rng.normal(0, 2 * np.minimum(se, 0.3)), "se": se})
    assert "test scores" not in run("fit in.csv", fails="noisiest rows vary less").stderr


ORDER = np.argsort(X)
FREQUENCIES = {
    "freq": {"form": "A", "estimate": X, "se": SE},
    "n": {"estimate": X, "se": SE},
    "Count": {"raw": range(40), "estimate": X[ORDER], "se": SE[ORDER]},
    "N Students": {
        "form": ["A"] * 20 + ["B"] * 20,
        "estimate": np.tile(X[ORDER][::-2], 2),
        "se": 0.4,
    },
}


@pytest.mark.parametrize("name", FREQUENCIES)
def test_unused_frequencies_get_a_question(run, name):
    write(table := pd.DataFrame(FREQUENCIES[name] | {name: SIZES}))
    run("fit in.csv", fails=f"--weights '{name}'")
    data = gm.Estimates(table["estimate"], table["se"])
    assert_fitted(run, f"fit in.csv --weights '{name}'", data, weights=SIZES)
    assert_fitted(run, "fit in.csv --no-weights", data)


def test_sizes_and_used_columns_do_not(run):
    write({"study": range(40), "estimate": X, "se": SE, "n": SIZES})
    assert_fitted(run, "fit in.csv", gm.Estimates(X, SE))
    write({"hits": np.sort(SIZES // 3), "n": np.sort(SIZES)})
    assert_fitted(run, "fit in.csv --kind binomial", gm.Binomial(*np.sort([SIZES // 3, SIZES])))
