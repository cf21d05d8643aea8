"""Estimates from confidence limits and from regressions."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import gmodel as gm

from_interval, from_regression = gm.Estimates.from_interval, gm.Estimates.from_regression


def test_limits_and_margins_give_the_se():
    assert_allclose(from_interval([5, 1], [3.04, -np.inf], [6.96, 4.92]).se, [1, 2], rtol=1e-4)
    assert_allclose(from_interval([5, 1], margin=[1.645, 0], level=0.9).se, [1, 0], rtol=1e-3)
    assert_allclose(from_interval(0.1, 0, 0.71, ratio=True).se, 1, rtol=1e-3)


def test_ratios_are_fitted_as_logs_and_reported_as_ratios(tmp_path):
    rng = np.random.default_rng(0)
    se = rng.uniform(0.1, 0.4, 300)
    logs = rng.normal(-0.3, np.hypot(0.3, se))
    limits = np.exp(logs + np.outer([0, -1.959964, 1.959964], se))
    fit, of_logs = (
        gm.fit(data, prior=gm.Gaussian())
        for data in (from_interval(*limits, ratio=True), gm.Estimates(logs, se))
    )
    assert_allclose(fit.posterior().interval(), np.exp(of_logs.posterior().interval()), rtol=2e-3)
    assert_allclose(fit.prediction(), np.exp(of_logs.prediction()), rtol=2e-3)
    ours, theirs = fit.bounds(below=1), of_logs.bounds(below=0)
    assert_allclose([ours.low, ours.high], [theirs.low, theirs.high], atol=0.02)
    fit.save(tmp_path / "fit.json")
    again = gm.load(tmp_path / "fit.json").posterior(*limits[:, :2])
    assert_allclose(again.mean(), fit.posterior().mean()[:2])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([2, 0.5], [1, 0.2], [4, 1.25]), "symmetric only in logs in rows 0 .*ratio=True"),
        (([2, 3], [0.5, 1], [3.5, 5], 0.95, True), "Leave out ratio"),
        (([2, 3], [1, 4], [3, 2]), "low is above the estimate in row 1"),
        (([1, 2], [1, 1], [1, 3]), "equals low in row 0"),
        ((-0.2, -0.5, 0.1, 0.95, True), "is not a ratio"),
        ((2, 1, 3, 95), "level is 95"),
        ((2, 1), "Give low and high"),
    ],
)
def test_bad_intervals(arguments, message):
    with pytest.raises(gm.InputError, match=message):
        from_interval(*arguments)


@pytest.fixture(scope="module")
def pupils():
    rng = np.random.default_rng(0)
    school = np.repeat(np.arange(30), rng.integers(2, 30, 30))
    score = rng.normal(0, 0.3, 30)[school] + rng.normal(size=len(school))
    wealth = rng.normal(size=30)[school]
    near = wealth + rng.normal(0, 0.05, len(school))
    names = [f"s{number:02}" for number in school]
    return pd.DataFrame({"school": names, "score": score, "wealth": wealth, "near": near})


@pytest.mark.parametrize("engine", ["patsy", "formulaic"])
@pytest.mark.parametrize("formula", ["C(school)", "0 + C(school)", "school", "C(school, Sum)"])
def test_effects_are_the_centred_means_in_any_coding(pupils, formula, engine, monkeypatch):
    pytest.importorskip(engine)
    options = pytest.importorskip("statsmodels.formula").__dict__.get("options")
    if options is not None:
        monkeypatch.setattr(options, "formula_engine", engine)
    result = smf.ols(f"score ~ {formula}", pupils).fit()
    data = from_regression(result, formula.removeprefix("0 + "))
    by_school = pupils.groupby("school")["score"]
    assert list(data.index) == list(by_school.mean().index)
    assert_allclose(data.estimate, by_school.mean() - by_school.mean().mean(), atol=1e-10)
    assert_allclose(data.se, np.sqrt(result.scale / by_school.size()))


def test_correlated_errors_are_reported(pupils):
    with pytest.warns(UserWarning, match="still correlated"):
        data = from_regression(smf.ols("score ~ near + C(school)", pupils).fit(), "school")
    assert "still correlated" in " ".join(str(gm.fit(data, precision_dependence=False)).split())


@pytest.mark.filterwarnings("ignore:The design matrix is rank-deficient")
def test_regressions_that_cannot_give_effects(pupils):
    model = smf.ols("score ~ C(school)", pupils)
    clustered = model.fit(cov_type="cluster", cov_kwds={"groups": pupils["school"].factorize()[0]})
    for result, term, message in [
        (model.fit(), "C(class)", r"Choose from 'C\(school\)'"),
        (model, "C(school)", "fit of a statsmodels formula"),
        (smf.ols("score ~ wealth + C(school)", pupils).fit(), "C(school)", "not identified"),
        (clustered, "C(school)", "near 0"),
    ]:
        with pytest.raises(gm.InputError, match=message):
            from_regression(result, term)
