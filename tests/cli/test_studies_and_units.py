"""Each form of study or unit gives on the command line what it gives in Python."""

import kinds
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gmodel as gm

CASES = {
    "Means, exponential": "--kind means",
    "Correlations": "--r r",
    "IntraclassCorrelations": "--kind icc",
    "TwoByTwo, rare events": "--control-events control_events",
    "from_interval, ratios": "--ratio",
}


def write(name, units):
    data = kinds.DESIGNS[name](np.random.default_rng(0), units)[1]
    columns = data.columns
    if "ratios" in name:
        limits = np.exp(data.estimate + np.outer([0, -1.959964, 1.959964], data.se))
        columns = dict(zip(["OR", "ci.lb", "ci.ub"], limits, strict=True))
    pd.DataFrame(columns).to_csv("in.csv", index=False)
    return data


@pytest.mark.parametrize("name", CASES)
def test_fit_and_score(run, name):
    fit = gm.fit(write(name, 60))
    shown = run(f"fit in.csv {CASES[name]} --save fit.json --out fit.csv --show heterogeneity")
    assert f"{fit.heterogeneity().q:,.2f} on" in shown.stdout
    run("score fit.json in.csv --out again.csv")
    for path in "fit.csv", "again.csv":
        assert_allclose(pd.read_csv(path)["posterior_mean"], fit.posterior().mean(), rtol=1e-4)


@pytest.mark.parametrize(
    "name", ["Means, exponential", "TwoByTwo, rare events", "from_interval, ratios"]
)
def test_streaming(run, streaming, name):
    expected = gm.fit(write(name, 12_000)).posterior()
    streaming()
    run(f"fit in.csv {CASES[name]} --out out.csv")
    moves = (pd.read_csv("out.csv")["posterior_mean"] - expected.mean()) / expected.std()
    assert moves.abs().max() < 0.02


@pytest.mark.parametrize("name", ["Correlations", "IntraclassCorrelations"])
def test_reliability_finds_the_kind(run, name):
    summary = gm.reliability_summary(write(name, 40))
    assert str(summary) in run("reliability in.csv").stdout


def test_margins_and_bad_rows(run):
    pd.DataFrame({"estimate": [5, 9, 2, 7], "moe": [1, 2, 3, 2]}).to_csv("in.csv", index=False)
    run("fit in.csv --kind interval --confidence 0.9 --save fit.json")
    run("score fit.json in.csv --out out.csv")
    expected = gm.fit([5, 9, 2, 7], np.array([1, 2, 3, 2]) / 1.644854).posterior().mean()
    assert_allclose(pd.read_csv("out.csv")["posterior_mean"], expected, rtol=1e-4)
    run("fit in.csv --kind two-by-two --events estimate --n 8 --control-events moe --control-n 8",
        fails="events (column 'estimate') exceeds n")  # fmt: skip
