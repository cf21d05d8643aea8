import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import gmodel as gm

METAFOR = json.loads((Path(__file__).parents[1] / "fixtures" / "metafor.json").read_text())
EFFECTS = gm.Estimates(METAFOR["effects"]["yi"], np.sqrt(METAFOR["effects"]["vi"]))


def test_q_and_i_squared_agree_with_metafor():
    found, reml = gm.fit(EFFECTS, prior=gm.Gaussian("reml")).heterogeneity(), METAFOR["reml"]
    ours = [found.q, found.p_value, 100 * found.i_squared, found.tau**2]
    assert_allclose(ours, [reml["q"], reml["p"], reml["i2"], reml["tau2"]], rtol=1e-4)
    assert 100 * found.i_squared_from_q == pytest.approx(METAFOR["dl"]["i2"])
    noise = np.mean(EFFECTS.se**2)
    assert found.noise_share == pytest.approx(noise / (noise + reml["tau2"]), rel=1e-4)
    assert gm.fit(gm.TwoByTwo(**METAFOR["trials"])).heterogeneity().q == pytest.approx(reml["q"])


@pytest.mark.parametrize("name", ["bcg", "teacher_expectancy", "writing_to_learn"])
def test_published_tables(name, shared, reference):
    studies, reml = pd.read_csv(shared / "data" / f"meta_{name}.csv"), reference(f"metafor_{name}")
    found = gm.fit(studies["yi"], studies["sei"], prior=gm.Gaussian("reml")).heterogeneity()
    assert_allclose([found.q, 100 * found.i_squared], [reml["reml"][k] for k in ("q", "i2")], 1e-4)


def test_weights_count_as_repeated_rows():
    counts = np.arange(len(EFFECTS)) % 3
    repeated = EFFECTS.take(np.repeat(np.arange(len(EFFECTS)), counts))
    first, second = (
        gm.fit(data, weights=weights, prior=gm.Gaussian()).heterogeneity().to_frame()["estimate"]
        for data, weights in ((EFFECTS, counts), (repeated, None))
    )
    assert_allclose(first, second, rtol=1e-5)


def test_the_prediction_is_students_when_there_is_no_noise():
    """With flat priors on the mean and the SD, a new value is t on n - 2 degrees of freedom."""
    x = np.random.default_rng(0).normal(size=12)
    fit = gm.fit(x, 1e-3, prior=gm.Gaussian(hyperprior="flat"))
    scale = np.sqrt(12 * x.var() / 10 * (1 + 1 / 12))
    assert_allclose(fit.prediction(0.9), stats.t.interval(0.9, 10, x.mean(), scale), atol=0.03)


def test_the_summary_predicts_when_rows_are_few():
    fit = gm.fit(EFFECTS)
    assert "{:.2f} to {:.2f}".format(*fit.prediction()) + " (95% prediction" in str(fit)
    assert "prediction" not in str(gm.fit(np.random.default_rng(0).normal(size=300), 0.5))
