"""Published tables on the command line give what the library gives."""

import numpy as np
import pandas as pd
import pytest
import true_scores
from click.testing import CliRunner
from numpy.testing import assert_allclose

import gmodel as gm
from gmodel.cli import main

FORM = true_scores.Form("Rasch", 30)
SCORE, CSEM = FORM.published()
STUDENTS = np.rint(FORM.chances @ true_scores.POPULATIONS["normal"] * 50)


def run(line):
    result = CliRunner().invoke(main, line.split())
    assert result.exit_code == 0, result.output
    return result.output


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    columns = {"raw": FORM.raw, "scale": SCORE, "csem": CSEM, "students": STUDENTS}
    pd.DataFrame(columns).to_csv("table.csv", index=False)
    FORM.items.to_frame().to_csv("items.csv", index=False)


@pytest.mark.parametrize(
    ("options", "data"),
    [
        ("--sum-score raw --items items.csv", gm.SumScores(FORM.raw, FORM.items)),
        ("--successes raw --trials 30 --kr20 0.82", gm.Binomial(FORM.raw, 30, kr20=0.82)),
        (
            "--kind ml --estimate scale --se csem --limits 650 850",
            gm.Scores(SCORE, CSEM, "ml", limits=(650, 850)),
        ),
        ("--estimate raw --se 2.3 --step 1", gm.Estimates(FORM.raw, 2.3, step=1)),
    ],
)
def test_a_fit_and_a_saved_fit_give_the_librarys_means(options, data):
    run(f"fit table.csv {options} --weights students --out fitted.csv --save fit.json")
    columns = options.split(" --kr20")[0].split(" --limits")[0].split(" --step")[0]
    run(f"score fit.json table.csv {columns.split(' --items')[0]} --out scored.csv")
    expected = gm.fit(data, weights=STUDENTS).posterior().mean()
    for name in "fitted.csv", "scored.csv":
        assert_allclose(pd.read_csv(name)["posterior_mean"], expected, rtol=1e-4, atol=1e-4)


def test_classification_is_shown_for_raw_cuts_on_a_reporting_scale():
    printed = run(
        "fit table.csv --sum-score raw --items items.csv --weights students --rescale 740 33 "
        "--cuts 750 --raw-cuts 17 --show classification"
    )
    fit = gm.fit(gm.SumScores(FORM.raw, FORM.items), weights=STUDENTS)
    accuracy = fit.classification([750], scale=(740, 33), raw_cuts=[17]).iloc[0, 0]
    assert f"{accuracy:.4g}" in printed.split("Classification")[1]
