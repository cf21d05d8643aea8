import numpy as np
import pytest
from scipy import stats

import gmodel as gm
from gmodel.priors.mcmc.dirichlet_sampler import MixtureSampler, log_dirichlet

QUICK = gm.DirichletProcess(effective_draws=50)


def test_two_far_groups_and_an_outlier_are_recovered():
    rng = np.random.default_rng(0)
    theta = np.append(rng.normal(np.repeat([-100, 100], [20, 60])), 1e4)
    estimate = rng.normal(theta, 0.5)
    fit = gm.fit(estimate, 0.5, prior=QUICK, rng=0)
    share = fit.infer(lambda g: g.cdf(0))
    assert share.estimate == pytest.approx(0.25, abs=0.02)
    assert share.se == pytest.approx(np.sqrt(0.25 * 0.75 / 80), rel=0.2)
    assert np.mean((fit.posterior().mean() - theta) ** 2) < np.mean((estimate - theta) ** 2)


def test_a_table_of_counts_gives_the_beta_that_made_it():
    successes = np.arange(21)
    counts = 500 * stats.betabinom(20, 2, 5).pmf(successes)
    fit = gm.fit(gm.Binomial(successes, 20), weights=counts, prior=QUICK, rng=0)
    cuts = np.linspace(0.05, 0.7, 8)
    assert fit.prior.cdf(cuts) == pytest.approx(stats.beta(2, 5).cdf(cuts), abs=0.03)
    assert fit.chains().rhat["concentration"] <= 1.05


def test_a_seed_repeats_the_sweeps_in_any_units(monkeypatch):
    monkeypatch.setattr(MixtureSampler, "warm_up", 0)
    monkeypatch.setattr("gmodel.priors.mcmc.chains.Schedule.shortfall", lambda *_: None)
    estimate, family = np.array([-1.0, 0.2, 0.4, 2.0]), gm.DirichletProcess(max_sweeps=10)
    first = gm.fit(estimate, 0.5, prior=family, rng=3)
    second = gm.fit(7 + 1e-4 * estimate, 0.5e-4, prior=gm.DirichletProcess(max_sweeps=10, rng=3))
    assert second.draws.mass == pytest.approx(first.draws.mass, abs=1e-5)
    other = gm.fit(estimate, 0.5, prior=family, rng=4)
    assert other.draws.mass != pytest.approx(first.draws.mass, abs=1e-5)


def test_tiny_dirichlet_shapes_do_not_underflow():
    logs = log_dirichlet(np.random.default_rng(0), np.tile([1e-4, 1.0], (4000, 1)))
    assert logs[:, 0].mean() == pytest.approx(-1e4, rel=0.05)  # digamma(a) - digamma(a + 1)


def test_too_many_persons_are_refused_at_once():
    with pytest.raises(gm.InputError, match=r"1,000,000 persons.*sample\(\)"):
        gm.fit([0.0, 1.0], 1, weights=[5e5, 5e5], prior=QUICK)


@pytest.mark.parametrize(
    "option",
    [
        {"concentration": 1},
        {"concentration": (2, -1)},
        {"components": 1},
        {"rng": -1},
        {"chains": 0},
    ],
)
def test_a_bad_setting_is_named(option):
    with pytest.raises(gm.InputError, match=next(iter(option))):
        gm.DirichletProcess(**option)
