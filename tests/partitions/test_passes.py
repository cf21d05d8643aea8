from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gmodel as gm
from gmodel.partitions.parts import Part, Stream
from gmodel.partitions.passes import fit_parts


def simulated(name, n):
    rng = np.random.default_rng(0)
    theta, se = rng.gamma(3, 0.6, n) - 1.5, rng.uniform(0.3, 0.8, n)
    estimate = rng.normal(theta, se)
    if name == "t":
        estimate[::50], se[7], se[8] = np.nan, 0, np.inf
        df = np.where(np.arange(n) < n - 5, 6.0, 9.0)  # it varies only in the last part
        return partial(gm.Estimates), {"estimate": estimate, "se": se, "df": df}
    if name == "ml":
        estimate = estimate.round(3)
        se = np.where(estimate > 3, np.nan, 0.4 + estimate**2 / 20)
        columns = {"estimate": np.where(estimate > 3, 9.0, estimate), "se": se}
        return partial(gm.Scores, kind="ml"), columns
    trials = rng.integers(0, 40, n).astype(float)
    successes = rng.binomial(trials.astype(int), 1 / (1 + np.exp(-theta))).astype(float)
    return partial(gm.Binomial), {"successes": successes, "trials": trials}


def stream(kind, columns, weights, cuts):
    pieces = np.split(np.arange(len(weights)), cuts)
    return Stream(
        kind,
        lambda: (
            Part(i, kind(**{name: values[rows] for name, values in columns.items()}), weights[rows])
            for i, rows in enumerate(pieces)
        ),
        columns,
    )


@pytest.mark.filterwarnings("ignore::gmodel.MissingValuesWarning")
@pytest.mark.parametrize("name", ["t", "ml", "binomial"])
@pytest.mark.parametrize("n", [300, 12_000])
def test_the_fit_is_the_one_in_memory_however_the_rows_are_split(name, n):
    kind, columns = simulated(name, n)
    weights = np.random.default_rng(1).integers(0, 3, n).astype(float)
    weights[20] = np.nan
    whole = gm.fit(kind(**columns), weights=weights, prior=gm.Efron())
    for cuts in [], [0, 1, 1, 2, n // 3, n - 3, n]:
        fit, missing = fit_parts(stream(kind, columns, weights, cuts), prior=gm.Efron())
        assert_allclose(fit.prior.grid, whole.prior.grid, atol=1e-5)
        assert_allclose(fit.prior.weights, whole.prior.weights, atol=1e-6)
        assert fit.row_counts == whole._fitted.row_counts
        ours, theirs = dict(fit.calibration), dict(whole._fitted.calibration)
        assert ours.pop("variances", {}) == pytest.approx(theirs.pop("variances", {}), rel=1e-9)
        assert ours == theirs
        assert str(gm.Fit(fit)) == str(whole)
        assert missing.first.tolist() == np.flatnonzero(~whole._fitted.rows.complete)[:5].tolist()


def test_a_family_that_needs_every_row_is_refused():
    kind, columns = simulated("binomial", 12_000)
    parts = stream(kind, columns, np.ones(12_000), [5000])
    with pytest.raises(gm.InputError, match="needs every row at once"):
        fit_parts(parts, prior=gm.Efron(information="expected"))


@pytest.mark.parametrize("stated", [{}, {"limits": (-2, 1.5)}])
@pytest.mark.parametrize("step", [0.5, 1e-9])
def test_rounding_and_limits_are_seen_across_the_parts(step, stated):
    score = np.sort(np.random.default_rng(0).normal(0, 1.1, 30_000) / step).round() * step
    columns, weights = {"estimate": score.clip(-2, 1.5), "se": np.full(30_000, 0.45)}, score**0
    whole = gm.fit(gm.Estimates(**columns, **stated))
    fit, _ = fit_parts(stream(partial(gm.Estimates, **stated), columns, weights, [700, 20_000]))
    assert fit.calibration["reporting"]["limits"] == [-2, 1.5]
    assert fit.prior.std() == pytest.approx(whole.prior.std(), rel=1e-3)
    assert "ceiling at 1.5" in str(gm.Fit(fit))
