"""A file that is too large to hold gives what it gives when held."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gmodel as gm


@pytest.fixture
def table(run):
    """Simulated rows whose true values depend on precision. The first batches lack every SE."""
    rng, n = np.random.default_rng(1), 15_000
    se = rng.uniform(0.3, 0.8, n).round(4)
    estimate = rng.normal(2 * se + rng.normal(0, 0.6, n), se).round(4)
    table = pd.DataFrame({"id": np.arange(n), "estimate": estimate, "se": se})
    table["w"] = rng.integers(0, 3, n)
    table.loc[:3999, "se"] = np.nan
    table.to_csv("in.csv", index=False)
    return table


def assert_alike(first, second):
    assert first.isna().equals(second.isna())
    assert first["id"].equals(second["id"])
    results = first.columns[first.columns.get_loc("posterior_mean") :]
    moves = (first[results] - second[results]).abs().div(first["posterior_sd"], axis=0)
    assert moves.max(axis=None) < 0.01


def test_fit_and_score(run, table, streaming):
    options = "--weights w --precision-dependence --add median --save prior.json"
    held = run(f"fit in.csv {options} --out held.csv")
    expected = pd.read_csv("held.csv")
    assert "Depends on: precision" in held.stdout
    streaming()
    streamed = run(f"fit in.csv {options} --out out.csv --progress")
    assert streamed.stdout == held.stdout
    assert "Pass 3 over in.csv" in streamed.stderr
    assert_alike(pd.read_csv("out.csv"), expected)

    Path("parts").mkdir()
    for i, start in enumerate(range(0, len(table), 3500)):
        table[start : start + 3500].to_parquet(f"parts/part.{i}.parquet")
    scored = run("score prior.json parts --add median --out out.parquet")
    assert_alike(pd.read_parquet("out.parquet"), expected)
    for result in held, streamed, scored:
        assert result.stderr.count("Warning: 4,000 of 15,000 rows have a missing value") == 1
    assert "lines 2, 3, 4, 5, 6 and 3,995 more of in.csv" in streamed.stderr


def test_the_same_checks_are_made(run, table, streaming):
    table.assign(se=0.3 + table["estimate"] ** 2 / 10).to_csv("tied.csv", index=False)
    table.assign(se=np.nan).to_csv("void.csv", index=False)
    table.loc[14_000, "se"] = -1
    table.to_csv("in.csv", index=False)
    gm.fit([1, 2, 4], 1, prior=gm.Gaussian()).save("prior.json")
    held = run("fit tied.csv", fails="--kind wle").stderr
    streaming()
    assert run("fit tied.csv", fails="--kind wle").stderr == held
    for command in "fit", "score prior.json":
        run(f"{command} in.csv --out out.csv", fails="negative in line 14002 ('-1.0') of in.csv")
        run(f"{command} void.csv --out out.csv", fails="There is no usable row")


def test_scores_of_another_kind_are_learnt_from_the_whole_file(run, table, streaming, monkeypatch):
    table.assign(df=4 + table["w"]).to_csv("in.csv", index=False)
    gm.fit([1, 2, 4], 1, prior=gm.Gaussian()).save("prior.json")
    run("score prior.json in.csv --kind t --out held.csv")
    with pytest.warns(gm.MissingValuesWarning):
        expected = gm.load("prior.json").posterior(
            gm.Estimates(table.estimate, table.se, 4 + table.w)
        )
    assert_allclose(pd.read_csv("held.csv")["posterior_mean"], expected.mean(), atol=1e-4)
    streaming()
    monkeypatch.setattr("gmodel.tables.table.HELD_BYTES", 1000)
    run("score prior.json in.csv --kind t --out out.csv")
    assert_alike(pd.read_csv("out.csv"), pd.read_csv("held.csv"))


def test_what_needs_every_row_is_held_or_refused(run, table, streaming, monkeypatch):
    streaming()
    run("fit in.csv --prior gaussian --add constrained --out out.csv")
    with pytest.warns(gm.MissingValuesWarning):
        fit = gm.fit(table["estimate"], table["se"], prior=gm.Gaussian())
    assert_allclose(pd.read_csv("out.csv")["constrained"], fit.posterior().constrained())
    monkeypatch.setattr("gmodel.tables.table.HELD_BYTES", 1000)
    run("fit in.csv --add ranks --out out.csv", fails="--add ranks needs every row in memory")
    run("fit in.csv --groups w --out out.csv", fails="--groups needs every row in memory")
