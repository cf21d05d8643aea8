import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import gmodel as gm

EXAMPLE = Path(__file__).parents[2] / "examples" / "reliability.py"


def studies(size, seed=0):
    """-log(1 - ρ) is N(1.5, 0.4²), with noise of SD 0.3."""
    estimate = 1 - np.exp(-np.random.default_rng(seed).normal(1.5, 0.5, size))
    return estimate, 0.3 * (1 - estimate)


def test_every_figure_matches_a_known_population():
    estimate, se = studies(8000)
    summary = gm.reliability_summary(gm.Reliabilities(estimate, se), level=0.9)
    true, cuts = stats.norm(1.5, 0.4), -np.log1p(-summary.thresholds)
    quantiles = 1 - np.exp(-true.ppf([0.05, 0.25, 0.5, 0.75, 0.95]))
    assert_allclose(summary.quantiles.estimate, quantiles, atol=0.012)
    assert_allclose(summary.prediction, quantiles[[0, -1]], atol=0.012)
    assert_allclose(summary.below.estimate, true.cdf(cuts), atol=0.015)
    assert_allclose(summary.observed_below, [np.mean(estimate < cut) for cut in (0.7, 0.8, 0.9)])
    assert summary.noise.estimate == pytest.approx(0.36, abs=0.015)
    posterior = stats.norm(1.5 + 0.64 * (-np.log1p(-estimate) - 1.5), 0.24)
    assert_allclose(summary.columns()["chance_0.80"], posterior.sf(cuts[1]), atol=0.02)


def test_few_studies_widen_the_prediction_interval():
    summary = gm.reliability_summary(gm.Reliabilities(*studies(8)))
    low, high = summary.fit.prior.interval(0.95)
    assert summary.prediction[0] < low < high < summary.prediction[1] < 1


def test_copies_of_a_study_do_not_narrow_clustered_intervals():
    estimate, se = studies(60)
    copies = gm.Reliabilities(np.repeat(estimate, 4), np.repeat(se, 4))
    once = gm.reliability_summary(gm.Reliabilities(estimate, se)).below.se[1]
    clustered = gm.reliability_summary(copies, clusters=np.arange(240) // 4).below.se[1]
    assert clustered == pytest.approx(once, rel=0.25)
    assert gm.reliability_summary(copies).below.se[1] < 0.7 * once


def test_rows_keep_their_labels_and_a_value_at_a_threshold_meets_it():
    alpha = pd.Series([0.7, 0.6, np.nan, 0.85, 0.9], index=list("abcde"))
    with pytest.warns(gm.MissingValuesWarning):
        summary = gm.reliability_summary(gm.Alphas(alpha, 80, 8), thresholds=[0.7, 0.825])
    table = summary.studies()
    assert list(table.columns[-2:]) == ["chance_0.70", "chance_0.825"]
    assert list(table.index[table["posterior_mean"].isna()]) == ["c"]
    assert summary.to_frame().loc["share below 0.70", "observed"] == 0.25
    assert "below 0.825" in repr(summary)


def test_other_data_and_percentages_are_refused():
    with pytest.raises(gm.InputError, match="Give Alphas"):
        gm.reliability_summary(gm.Estimates([0.7, 0.8], 0.1))
    with pytest.raises(gm.InputError, match="below 1"):
        gm.reliability_summary(gm.Alphas([0.7, 0.8], 50, 5), thresholds=[70])


def test_the_bundled_alphas_are_the_published_ones(shared):
    published = pd.read_csv(shared / "data" / "reliability_bonett2010.csv")
    names = ["alpha", "n", "n_items"]
    assert_allclose(gm.datasets.depression_alphas()[names], published[names])


def test_the_example_runs_on_real_collections(shared, capsys):
    alphas, thetas = (shared / "data" / f"reliability_{n}.csv" for n in ("demir2022", "irw_theta"))
    runpy.run_path(str(EXAMPLE))["main"](["--alphas", str(alphas), "--thetas", str(thetas)])
    printed = capsys.readouterr().out
    assert all(text in printed for text in ("26 clusters", "810 rows", "an approximation"))
