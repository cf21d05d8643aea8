import pickle

import cvxpy
import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special, stats

import gmodel as gm
from gmodel.priors.npmle import draws as npmle_draws
from gmodel.solver import mixture


def simulated(n=300, seed=0):
    rng = np.random.default_rng(seed)
    se = rng.uniform(0.3, 0.8, n)
    return rng.normal(rng.choice([-1.0, 1.0], n), se), se


def npmle(*data, **options):
    return gm.fit(*data, prior=gm.NPMLE(), **options)


def true_gap(density, fit, everywhere, weights=1):
    """The Kiefer-Wolfowitz condition, from SciPy's densities and none of the solver's numbers."""
    places, mass = fit.prior.atoms
    marginal = density(places) @ mass
    weights = np.broadcast_to(weights, len(marginal))
    assert_allclose(weights @ np.log(marginal), fit.log_likelihood, atol=1e-4)
    return weights.sum() * np.log(np.max(weights / marginal @ density(everywhere)) / weights.sum())


@pytest.mark.parametrize("name", ["krw_gender", "krw_race", "neighborhoods", "prostate", "woba"])
def test_reaches_mixsqps_polished_optimum(name, reference, shared):
    expected = reference(f"mixsqp_{name}")
    settings, best = expected["settings"], expected["polished"]
    table = pd.read_csv(shared / "data" / expected["input"])
    data = table[settings["estimate_column"]], table.get(settings["se_column"], 1)
    fit = npmle(*data, grid=settings["grid"])
    assert_allclose(fit.log_likelihood, best["loglik"], rtol=0, atol=1e-6)
    assert fit.details["gap"] < 1e-6
    assert_allclose(fit.prior.weights, best["weights"], atol=1e-5)
    assert npmle(*data).log_likelihood > best["loglik"]


@example(321523, 27, 0.0, 2.34375)  # a peak between sparse rows
@given(st.integers(0, 10**6), st.integers(1, 150), st.floats(0, 1.5), st.floats(0, 3))
def test_no_distribution_on_the_line_does_better(seed, n, se_spread, sd):
    rng = np.random.default_rng(seed)
    se = np.exp(se_spread * rng.uniform(-1, 1, n))
    x = rng.normal(sd * rng.standard_t(3, n), se)
    line = np.linspace(x.min(), x.max(), 3000)
    gap = true_gap(lambda t: stats.norm.pdf(x[:, None], t, se[:, None]), npmle(x, se), line)
    assert gap < 1e-4


@pytest.mark.parametrize("case", ["three decades", "t noise", "sharp ties"])
def test_a_start_from_pooled_rows_ends_at_the_optimum_of_the_rows_themselves(case):
    rng, n = np.random.default_rng(4), 1500
    theta, se = 0.7 * rng.standard_t(4, n), 10 ** rng.uniform(-1.7, 1.3, n)
    if case == "sharp ties":
        theta, se = theta.round(1), np.where(np.arange(n) % 2, 1e-3, 1.0)
    data = gm.Estimates(x := rng.normal(theta, se), se, df=6 if case == "t noise" else None)
    fit = npmle(data)
    assert fit.details["atoms"] > 30
    rows = data.calibrated(np.ones(n))
    near_atoms = fit.prior.atoms[0][:, None] + se.min() * np.linspace(-2, 2, 21)
    line = np.append(np.linspace(x.min(), x.max(), 2000), near_atoms)
    noise = stats.norm() if rows.df is None else stats.t(rows.df[:, None])
    scale = rows.se[:, None]
    assert true_gap(lambda t: noise.pdf((x[:, None] - t) / scale) / scale, fit, line) < 1e-4


def test_counts_may_put_mass_at_a_rate_of_zero():
    counts, units = np.arange(9), np.array([700, 20, 60, 65, 50, 35, 20, 8, 3])
    fit = npmle(gm.Poisson(counts), weights=units)
    rates = np.linspace(0, 12, 2000)
    assert true_gap(lambda t: stats.poisson.pmf(counts[:, None], t), fit, rates, units) < 1e-4
    assert fit.prior.cdf(1e-9) > 0.65


def test_one_huge_count_adds_just_its_own_share_to_the_sd():
    counts = np.append(np.random.default_rng(0).poisson(20, 999), 10**7)
    assert npmle(gm.Poisson(counts)).prior.std() == pytest.approx(counts.std(), rel=1e-3)


def test_proportions_reach_the_optimum():
    rng = np.random.default_rng(1)
    trials = rng.integers(1, 30, 400)
    right = rng.binomial(trials, rng.beta(0.4, 0.6, 400))
    fit, chances = npmle(gm.Binomial(right, trials)), special.expit(np.linspace(-15, 15, 2000))
    gap = true_gap(lambda t: stats.binom.pmf(right[:, None], trials[:, None], t), fit, chances)
    assert gap < 1e-4


def test_a_table_of_likelihoods_gives_the_same_fit():
    (x, se), grid = simulated(), np.linspace(-3, 3, 50)
    table = gm.LogLikelihood(stats.norm.logpdf(x[:, None], grid, se[:, None]), grid)
    fit = npmle(table)
    assert_allclose(fit.prior.weights, npmle(x, se, grid=grid).prior.weights, atol=1e-6)
    assert fit.infer(lambda g: g.mean()).se == pytest.approx(x.std() / 300**0.5, rel=0.25)


def test_cvxpy_alone_reaches_the_same_optimum():
    (x, se), grid = simulated(), np.linspace(-3, 3, 60)
    candidates = mixture.Table(grid, stats.norm.pdf(x, grid[:, None], se))
    quick, slow = (
        mixture.maximise(candidates, np.ones(len(x)), 1e-5, candidates.start(), shortcut=shortcut)[
            0
        ]
        for shortcut in (True, False)
    )
    assert_allclose(quick.marginal(), slow.marginal(), rtol=1e-4)


def test_no_result_without_cvxpy_or_without_convergence(monkeypatch):
    def fail(*args, **options):
        raise cvxpy.SolverError("broken")

    monkeypatch.setattr(cvxpy.Problem, "solve", fail)
    with pytest.raises(gm.ConvergenceError, match="convex solver"):
        npmle(*simulated())
    monkeypatch.setattr(mixture, "MAX_STEPS", 1)
    with pytest.raises(gm.ConvergenceError, match="short of its optimum"):
        npmle(*simulated())


def test_weights_are_repeated_rows_and_units_do_not_matter():
    x, se = simulated(60)
    counts = np.arange(60) % 4
    means = npmle(x, se, weights=counts).posterior().mean()
    repeated = npmle(x.repeat(counts), se.repeat(counts))
    assert_allclose(repeated.posterior(x, se).mean(), means, atol=1e-3)
    moved = npmle(1e-8 * (x + 1e4), 1e-8 * se, weights=counts)
    assert_allclose(1e8 * moved.posterior().mean() - 1e4, means, atol=1e-3)


@pytest.mark.parametrize("case", ["sharp", "many sharp", "mixed", "outlier", "cauchy", "large"])
def test_is_no_worse_than_the_raw_estimates(case):
    rng, n = np.random.default_rng(2), {"many sharp": 5000, "large": 50_000, "sharp": 150}
    theta = rng.normal(size=n.get(case, 400))
    se = np.full(len(theta), 1e-4 if "sharp" in case else 1.0)
    se = 10 ** rng.uniform(-3, 3, 400) if case == "mixed" else se
    theta = rng.standard_cauchy(400) if case == "cauchy" else theta
    theta[0] = 1e4 if case == "outlier" else theta[0]
    x = rng.normal(theta, se)
    error = npmle(x, se).posterior().mean() - theta
    assert np.sum((error / se) ** 2) < 1.05 * np.sum(((x - theta) / se) ** 2)


def test_a_new_person_far_from_every_atom_is_believed():
    assert npmle(*simulated()).posterior([50.0], 1).mean() == pytest.approx(50, abs=0.2)


@pytest.mark.parametrize("grid", [None, np.linspace(-2, 6, 81)])
def test_a_single_atom_still_has_intervals(grid):
    fit = npmle(np.full(20, 2.0), 1, grid=grid)
    assert fit.prior.pmf(2.0) == pytest.approx(1)
    found = fit.infer(lambda g: [g.mean(), g.std(), g.sf(2.5)])
    assert (found.high - found.low > [0.6, 0.2, 0.1]).all()


def test_the_means_interval_is_the_usual_one_and_the_summary_shows_the_gap():
    x, se = simulated()
    fit = npmle(x, se)
    assert fit.infer(lambda g: g.mean()).se == pytest.approx(x.std() / 300**0.5, rel=0.2)
    assert "optimality gap" in " ".join(repr(fit).split())


def test_draws_wait_until_needed_and_survive_saving(monkeypatch, tmp_path):
    x, se = simulated(50)
    with monkeypatch.context() as patch:
        patch.setattr(npmle_draws, "_refits", None)
        fit = npmle(x, se)
        means = fit.posterior().mean()
    copy = pickle.loads(pickle.dumps(fit))
    fit.save(tmp_path / "fit.json")
    loaded = gm.load(tmp_path / "fit.json")
    assert_allclose(loaded.posterior(x, se).mean(), means)
    assert_allclose(loaded.draws.mass, copy.draws.mass)
