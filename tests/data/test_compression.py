import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gmodel as gm
from gmodel.data.base import Sample
from gmodel.data.compression import Moments, Outline, coarsen, compress
from gmodel.grid import interpolation

N = 6000


def simulate(case, n=N):
    rng = np.random.default_rng(11)
    z, noise, se = rng.normal(size=n), rng.normal(size=n), rng.uniform(0.3, 0.8, n)
    if case == "binomial":
        trials = rng.integers(1, 400, n)
        return gm.Binomial(rng.binomial(trials, rng.beta(2, 5, n)), trials)
    if case == "poisson":
        exposure = rng.lognormal(2, 1.5, n)
        return gm.Poisson(rng.poisson(exposure * rng.gamma(2, size=n)), exposure)
    if case == "t noise":
        df = rng.uniform(3, 40, n)
        return gm.Estimates(z + se * rng.standard_t(df), se, df)
    theta, se = {
        "bimodal": (0.45 * z + np.where(rng.random(n) < 0.4, -1.2, 0.8), se),
        "weak signal": (0.1 * z, se),
        "spike": (np.where(rng.random(n) < 0.8, 0, 2 * z), se),
        "heavy tails": (rng.standard_t(2, n), se),
        "equal SEs": (rng.gamma(3, size=n), np.ones(n)),
        "four decades": (z, 10 ** rng.uniform(-3, 1, n)),
    }[case]
    return gm.Estimates(theta + se * noise, se)


CASES = ["bimodal", "weak signal", "spike", "heavy tails", "equal SEs", "four decades"]
CASES += ["binomial", "poisson", "t noise"]


@pytest.mark.parametrize("case", CASES)
def test_compression_moves_no_mean_by_a_hundredth_of_its_sd(case, monkeypatch):
    data = simulate(case)
    quick = gm.fit(data).posterior()
    mean, sd, interval = quick.mean(), quick.std(), quick.interval(0.9)
    monkeypatch.setattr(gm.Spline, "fits_exactly", lambda self, sample: True)
    monkeypatch.setattr("gmodel.priors.base.MOST_ROWS_UNCOARSENED", np.inf)
    monkeypatch.setattr(interpolation, "FEWEST_ROWS", 10**12)
    exact = gm.fit(data).posterior()
    assert np.abs((mean - exact.mean()) / exact.std()).max() < 0.01
    assert_allclose(sd, exact.std(), rtol=0.03)
    assert np.quantile(np.abs(np.subtract(interval, exact.interval(0.9))) / sd, 0.99) < 0.06


@pytest.mark.parametrize("case", ["spike", "four decades", "binomial"])
def test_interpolated_results_match_those_computed_one_by_one(case):
    data = simulate(case, 30_000)
    fit = gm.fit(data)
    some = np.arange(0, len(data), 15)
    many, few = fit.posterior(), fit.posterior(data.take(some))
    for result in (lambda p: p.mean(), lambda p: p.std()):
        assert np.abs((result(many)[some] - result(few)) / few.std()).max() < 0.01
    # A quantile moves in small steps where it falls among atoms.
    error = np.abs((many.ppf(0.05)[some] - few.ppf(0.05)) / few.std()).max()
    assert error < (0.05 if fit.draws.domain.atoms.size else 0.02)
    assert_allclose(many.sf(0.4)[some], few.sf(0.4), rtol=0.04, atol=1e-240)


def test_a_thousand_rows_of_one_se_are_interpolated_closely():
    data = simulate("equal SEs", 1000)
    fit = gm.fit(data)
    many, few = fit.posterior(), fit.posterior(data.take(slice(500)))
    assert 0 < np.abs((many.mean()[:500] - few.mean()) / few.std()).max() < 0.004


def test_summaries_merge_whatever_the_partition():
    sample = Sample(simulate("heavy tails"), np.ones(N))
    order = np.argsort(sample.data.estimate)
    parts = [sample.take(rows) for rows in np.split(order, [7, 2500])]
    lattice = Outline.merge([Outline.of(part) for part in parts]).lattice()
    merged = Moments.merge([Moments.of(part, lattice) for part in parts]).sample(sample.data)
    whole = compress(sample)
    assert_allclose(merged.weights, whole.weights)
    assert_allclose(merged.data.estimate, whole.data.estimate, atol=1e-9)
    assert_allclose(merged.data.se, whole.data.se, atol=1e-9)


def test_compression_keeps_the_mean_and_the_variance():
    data = simulate("bimodal")
    rows, weights = compress(Sample(data, np.ones(N)))
    assert len(rows) < 600
    for power in 0, 1, 2:
        assert weights @ rows.estimate**power == pytest.approx((data.estimate**power).sum())


def test_no_persons_by_grid_matrix_is_held():
    data = simulate("bimodal", 300_000)
    gm.fit(data.take(slice(100)))  # imports are not the fit's memory
    tracemalloc.start()
    gm.fit(data).posterior().to_frame()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 25 * 8 * len(data)


def test_counts_can_be_pooled_twice():
    rng = np.random.default_rng(0)
    trials = np.rint(10 ** rng.uniform(0, 3, 50_000))
    data = gm.Binomial(rng.binomial(trials.astype(int), rng.beta(4, 4, len(trials))), trials)
    twice = coarsen(compress(Sample(data, np.ones(len(data)))), np.linspace(-5, 5, 200))
    theta = np.array([-1.0, 0.0, 1.0])
    slopes = np.diff(twice.weights @ twice.data.log_likelihood(theta))
    assert_allclose(slopes, np.diff(data.log_likelihood(theta).sum(axis=0)), rtol=1e-3)
