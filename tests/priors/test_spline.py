"""The default prior against simulations with known G."""

import importlib.util

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import gmodel as gm


def noisy(theta, rng, se=None):
    se = rng.uniform(0.3, 0.8, len(theta)) if se is None else se
    return theta + se * rng.normal(size=len(theta)), se


@pytest.fixture(scope="module")
def base():
    rng = np.random.default_rng(5)
    x, se = noisy(rng.gamma(3, size=400) / 1.7, rng)
    return x, se, gm.fit(x, se).posterior()


@pytest.mark.parametrize(
    "truth",
    [
        stats.norm(),
        stats.gamma(3, scale=0.6),
        stats.t(4),
        stats.uniform(0, 3),
        stats.beta(2, 5, 0, 6),
    ],
    ids=lambda truth: truth.dist.name,
)
def test_recovers_g_and_nearly_matches_the_oracle(truth):
    rng = np.random.default_rng(1)
    x, se = noisy(truth.rvs(5000, random_state=rng), rng)
    fit, oracle = gm.fit(x, se), gm.score(gm.Estimates(x, se), truth)
    points = np.linspace(-10, 10, 2001)
    assert np.trapezoid(np.abs(fit.prior.cdf(points) - truth.cdf(points)), points) < 0.05
    assert np.mean((fit.posterior().mean() - oracle.mean()) ** 2) < 1e-3


@pytest.mark.parametrize("slab", [stats.norm(0, 2), stats.uniform(-4, 9)], ids=["normal", "flat"])
def test_finds_an_atom(slab):
    rng = np.random.default_rng(2)
    theta = np.where(rng.random(4000) < 0.8, 0, slab.rvs(4000, random_state=rng))
    fit = gm.fit(*noisy(theta, rng))
    assert fit.prior.cdf(0.06) - fit.prior.cdf(-0.06) == pytest.approx(0.8, abs=0.04)
    low, high = fit.posterior().interval(0.9)
    assert np.mean((low <= theta) & (theta <= high)) > 0.87


@given(st.integers(-12, 12), st.floats(-1e5, 1e5))
def test_any_units_give_the_same_answer(base, power, offset):
    x, se, posterior = base
    unit = 10.0**power
    moved = gm.fit((x + offset) * unit, se * unit).posterior()
    assert_allclose(moved.mean() / unit - offset, posterior.mean(), atol=1e-5)
    assert_allclose(moved.std() / unit, posterior.std(), atol=1e-5)


@pytest.mark.parametrize("rows", [40, 400, 3000])
def test_weights_are_repeated_rows(rows):
    rng = np.random.default_rng(rows)
    (x, se), counts = noisy(rng.normal(size=rows), rng), rng.integers(0, 5, rows)
    weighted = gm.fit(x, se, weights=counts)
    repeated = gm.fit(np.repeat(x, counts), np.repeat(se, counts))
    assert_allclose(weighted.posterior().mean(), repeated.posterior(x, se).mean(), atol=1e-6)
    assert weighted.log_likelihood == pytest.approx(repeated.log_likelihood, abs=1e-5)


@pytest.mark.parametrize(
    ("far", "far_se"), [(1e4, 1), (-1e15, 1), (3e6, 1e6), (0, np.inf), (40, 0)]
)
def test_one_odd_row_costs_the_others_nothing(base, far, far_se):
    x, se, posterior = base
    mean = gm.fit(np.append(x, far), np.append(se, far_se)).posterior().mean()
    assert np.abs((mean[:-1] - posterior.mean()) / posterior.std()).max() < 0.1
    if far_se <= 1:
        assert mean[-1] == pytest.approx(far, abs=0.2)


def test_a_majority_of_useless_rows_costs_nothing(base):
    x, se, posterior = base
    useless = np.random.default_rng(0).normal(0, 1e4, 2000)
    mean = gm.fit(np.append(x, useless), np.append(se, np.full(2000, 1e4))).posterior().mean()
    assert np.sqrt(np.mean((mean[:400] - posterior.mean()) ** 2)) < 0.01


def test_distant_clusters_are_each_deconvolved():
    rng = np.random.default_rng(3)
    centres = rng.choice([-1e4, 0, 300], 3000)
    x, se = noisy(centres + rng.normal(size=3000), rng)
    oracle = centres + (x - centres) / (1 + se**2)
    assert np.mean((gm.fit(x, se).posterior().mean() - oracle) ** 2) < 2e-3


def test_a_stray_count_does_not_inflate_the_mean_rate():
    counts = np.append(np.random.default_rng(0).poisson(20, 999), 10**7)
    assert gm.fit(gm.Poisson(counts)).prior.mean() == pytest.approx(counts.mean(), rel=0.05)


@pytest.mark.parametrize("rows", [1, 2, 400, 5000])
def test_identical_estimates_give_that_value(rows):
    se = np.random.default_rng(0).uniform(0.5, 1.5, rows)
    fit = gm.fit(np.full(rows, 2.0), se)
    assert_allclose(fit.posterior().mean(), 2, atol=1e-7)
    assert (fit.posterior().std() > 0).all()
    assert "no detectable spread" in repr(fit)


def test_weak_signal_in_many_rows():
    rng = np.random.default_rng(4)
    x, se = noisy(rng.normal(0, 0.2, 100_000), rng, rng.uniform(0.8, 1.2, 100_000))
    fit = gm.fit(x, se)
    assert fit.prior.std() == pytest.approx(0.2, abs=0.03)
    assert np.mean((fit.posterior().mean() - x * 0.04 / (0.04 + se**2)) ** 2) < 1e-4


def test_eight_schools_keep_their_uncertainty():
    schools = gm.datasets.eight_schools()
    fit = gm.fit(schools["estimate"], schools["se"])
    # The hierarchical normal model gives SDs of 6.3 to 8.3; complete pooling gives 4.1.
    assert ((fit.posterior().std() > 5) & (fit.posterior().std() < 10)).all()
    assert (fit.posterior(plug_in=True).std() < fit.posterior().std()).all()


def test_intervals_for_few_persons_cover():
    rng, covered = np.random.default_rng(6), []
    for _ in range(60):
        theta = rng.normal(size=15)
        low, high = gm.fit(gm.Estimates(*noisy(theta, rng))).posterior().interval(0.9)
        covered.append((low <= theta) & (theta <= high))
    assert 0.86 < np.mean(covered) < 0.94


def test_the_summary_says_what_the_data_cannot_tell():
    rng = np.random.default_rng(7)
    x, se = noisy(rng.normal(size=300), rng)
    assert "not distinguishable from normal" in repr(gm.fit(x, se))
    assert "edge of the grid" in repr(gm.fit(x, se, grid=np.linspace(-4, 0.5, 60)))
    assert "edge" not in repr(gm.fit(x, se, grid=np.linspace(-5, 5, 60)))
    assert "normal" not in repr(gm.fit(x + 4 * (rng.random(300) < 0.5), se))


@pytest.mark.parametrize(
    ("data", "truth"),
    [
        (lambda theta, rng: gm.Binomial(rng.binomial(20, theta), 20), stats.beta(2, 4)),
        (lambda theta, rng: gm.Poisson(rng.poisson(theta)), stats.gamma(1.5, scale=2)),
        (lambda theta, rng: gm.Poisson(rng.poisson(theta)), stats.gamma(2, scale=0.05)),
    ],
)
def test_counts(data, truth):
    rng = np.random.default_rng(8)
    prior = gm.fit(data(truth.rvs(200_000, random_state=rng), rng)).prior
    assert prior.mean() == pytest.approx(truth.mean(), rel=0.02)
    assert prior.std() == pytest.approx(truth.std(), rel=0.1)


@pytest.mark.parametrize(("persons", "seed"), [(200_000, 0), (10_000, 0), (10_000, 3)])
def test_mass_that_the_data_cannot_place_does_not_widen_what_they_can(persons, seed):
    rng = np.random.default_rng(seed)
    counts = rng.poisson(np.where(rng.random(persons) < 0.5, 0, rng.gamma(4, size=persons)))
    mean = gm.fit(gm.Poisson(counts)).infer(lambda g: g.mean())
    assert mean.se == pytest.approx(stats.sem(counts), rel=0.1)


@pytest.mark.parametrize("seed", range(6))
def test_the_hard_edge_of_a_skewed_g_is_found(seed):
    rng = np.random.default_rng(seed)
    fit = gm.fit(*noisy(rng.exponential(size=1000), rng, rng.uniform(0.15, 0.4, 1000)))
    assert fit.prior.cdf(-0.15) < 0.005
    assert fit.details["shares"].get("spline", 0) < 0.5


@pytest.mark.parametrize(
    ("prior", "persons"), [(gm.Spline(), 1e10), (gm.Spline(log_concave=True), 1e6)]
)
def test_a_vast_table_is_fitted(prior, persons):
    x = np.linspace(-3, 3, 121)
    shares = stats.norm.cdf(x + 1.7, scale=0.2) - stats.norm.cdf(x - 1.7, scale=0.2)
    fit = gm.fit(x, 0.2, weights=np.rint(persons * shares / shares.sum()), prior=prior)
    assert fit.prior.std() == pytest.approx(3.4 / np.sqrt(12), rel=0.01)


def test_the_mean_of_a_normal_g_has_its_classical_se():
    x = np.random.default_rng(0).normal(size=2000)
    assert gm.fit(x, 0.5).infer(lambda g: g.mean()).se == pytest.approx(stats.sem(x), rel=0.05)


def test_woba_is_fitted_closely(shared):
    table = pd.read_csv(shared / "data" / "woba.csv")
    x, se = table["estimate"].to_numpy(), table["se"].to_numpy()
    one_prior = gm.fit(x, se, precision_dependence=False)
    marginals = (
        stats.norm.pdf(x[:, None], one_prior.prior.grid, se[:, None]) @ one_prior.prior.weights
    )
    assert np.log(marginals).sum() > 988
    assert one_prior.log_likelihood == pytest.approx(np.log(marginals).sum(), abs=0.5)
    assert gm.fit(x, se, precision_dependence=True).log_likelihood > one_prior.log_likelihood


@pytest.mark.filterwarnings("ignore::gmodel.MissingValuesWarning")
def test_every_awkward_input_is_right(shared):
    spec = importlib.util.spec_from_file_location("awkward", shared / "awkward_inputs.py")
    spec.loader.exec_module(awkward := importlib.util.module_from_spec(spec))
    for name, (x, se, truth) in awkward.cases():
        if name == "neg_s":
            with pytest.raises(gm.InputError, match="negative in row 0"):
                gm.fit(x, se)
            continue
        answer = {"precision_dependence": True} if name == "se_corr" else {}
        mean, complete = gm.fit(x, se, **answer).posterior().mean(), ~np.isnan(x + se)
        assert (np.isfinite(mean) == complete).all(), name
        if len(x) <= 8:
            assert (np.abs(mean - x) < 3 * se).all(), name
            continue
        for rows, unit in (complete, np.ones(len(x))), (complete & (se > 0), se):
            ours, raw = (np.sum(((v - truth)[rows] / unit[rows]) ** 2) for v in (mean, x))
            assert ours <= 1.05 * raw + 1e-12, name


@pytest.mark.parametrize("rows", [8, 15, 200])
@pytest.mark.parametrize("precise_se", [0, 1e-6, 0.01])
def test_one_precise_row_does_not_collapse_g(rows, precise_se):
    x = np.random.default_rng(1).normal(size=rows) * 1.95

    def sd(se):
        fit = gm.fit(gm.Estimates(np.append(x, 1), np.append(np.ones(rows), se)))
        return np.median(fit.posterior().std())

    assert sd(precise_se) == pytest.approx(sd(0.5), rel=0.25)


def test_a_narrow_cluster_is_not_pulled_to_one_point():
    rng = np.random.default_rng(9)
    theta = rng.normal(size=2000) * np.where(rng.random(2000) < 0.3, 0.025, 1)
    x, se = noisy(theta, rng, np.full(2000, 0.01))
    assert np.sum((gm.fit(x, se).posterior().mean() - theta) ** 2) < 1.01 * np.sum((x - theta) ** 2)


def test_one_exact_row_among_four():
    posterior = gm.fit([1, 2.5, -1, 3], [0, 1, 0.5, 1]).posterior()
    assert_allclose(posterior.mean(), [1, 2.2, -0.8, 2.5], atol=0.3)


@pytest.mark.parametrize("rows", [300, 3000])
def test_exact_zeros_make_an_atom_and_leave_the_rest_its_spread(rows):
    rng = np.random.default_rng(10)
    theta = np.where(rng.random(rows) < 0.6, 0, rng.normal(1, 0.8, rows))
    exact = rng.random(rows) < 0.3
    fit = gm.fit(gm.Estimates(*noisy(theta, rng, 1.0 * ~exact)))
    assert fit.prior.cdf(1e-4) - fit.prior.cdf(-1e-4) == pytest.approx(0.6, abs=0.1)
    low, high = fit.posterior().interval(0.9)
    assert np.mean(((low <= theta) & (theta <= high))[~exact]) > 0.85


def test_the_summary_says_when_no_row_bounds_its_value():
    assert "No row bounds" in repr(gm.fit(gm.Binomial([4, 4, 4], 4)))
    assert "No row bounds" not in repr(gm.fit(gm.Binomial([4, 3, 4], 4)))
