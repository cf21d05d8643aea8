import sys

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import gmodel as gm
from gmodel.grid.nodes import choose_grid
from gmodel.priors.mcmc import chains as mcmc
from gmodel.priors.mcmc.diagnostics import Chains
from gmodel.priors.mcmc.spline_sampler import SplineSampler

QUICK = {"rng": 0, "chains": 4, "effective_draws": 50}


def simulated(size):
    rng = np.random.default_rng(1)
    se = rng.uniform(0.3, 0.8, size)
    return rng.normal(rng.normal(size=size), se), se


@pytest.fixture(scope="module")
def fit():
    return gm.fit(*simulated(2000))


@pytest.fixture(scope="module")
def sampled(fit):
    return fit.sample(rng=0)


def test_a_normal_population_gets_the_textbook_intervals(sampled):
    estimate, se = simulated(2000)
    precision = 1 / (1 + se**2)
    mean, sd = sampled.infer(lambda g: g.mean()), sampled.infer(lambda g: g.std())
    assert mean.estimate == pytest.approx(np.average(estimate, weights=precision), abs=0.01)
    assert mean.se == pytest.approx(precision.sum() ** -0.5, rel=0.12)
    # Normal theory is a floor for the SD, since G's tails are not taken as known.
    assert 0.95 < sd.se * np.sqrt(2 * precision @ precision) < 1.3
    assert sd.low < 1 < sd.high


def test_the_chains_have_mixed(sampled):
    chains = sampled.chains()
    assert chains.ess["SD"] >= 400
    assert chains.rhat["SD"] <= 1.01
    assert chains.to_frame()["rhat"].max() <= 1.05
    assert len(chains.traces["log penalty"]) == 8
    assert 400 <= len(sampled.draws) <= 1000
    assert "effective draws" in repr(sampled)


def test_a_saved_fit_keeps_its_scores_and_its_chains(sampled, tmp_path):
    sampled.save(tmp_path / "fit.json")
    loaded = gm.load(tmp_path / "fit.json")
    assert loaded.posterior([2.0], 0.5).std() == sampled.posterior([2.0], 0.5).std()
    assert repr(loaded.chains()) == repr(sampled.chains())
    with pytest.raises(gm.InputError, match="original rows"):
        loaded.sample()


def test_refits_of_a_sampled_fit_are_not_sampled(sampled):
    assert sampled.refit()._fitted.method == "Spline()"


def test_eight_schools_are_near_the_hierarchical_normal_model():
    schools = gm.datasets.eight_schools()
    fit = gm.fit(schools["estimate"], schools["se"])
    posterior = fit.sample(rng=0).posterior()
    means = [11.40, 7.89, 6.13, 7.64, 5.13, 6.14, 10.67, 8.46]
    assert posterior.mean() == pytest.approx(means, abs=1.0)
    sds = [8.34, 6.27, 7.77, 6.55, 6.36, 6.71, 6.79, 7.89]
    assert posterior.std() == pytest.approx(sds, rel=0.15)


def test_a_seed_repeats_the_draws_and_a_given_penalty_stays_fixed(capsys):
    fit = gm.fit(*simulated(100), prior=gm.Spline(penalty=5))
    quiet = fit.sample(**QUICK)
    assert not capsys.readouterr().err
    assert np.array_equal(quiet.draws.mass, fit.sample(**QUICK, progress=True).draws.mass)
    assert "Sampling" in capsys.readouterr().err
    assert "log penalty" not in quiet.chains().traces


def test_covariates_and_clusters_are_kept():
    estimate, se = simulated(60)
    table = pd.DataFrame({"z": np.linspace(-1, 1, 60)})
    fit = gm.fit(estimate + 3 * table["z"], se, location="~ z", covariates=table)
    assert fit.sample(**QUICK).posterior().mean() == pytest.approx(fit.posterior().mean(), abs=0.15)

    # Four copies of each person say no more than one does.
    copies = gm.fit(estimate.repeat(4), se.repeat(4), clusters=np.arange(60).repeat(4))
    mean = copies.sample(**QUICK).infer(lambda g: g.mean())
    assert mean.se == pytest.approx(estimate.std() / np.sqrt(60), rel=0.25)


@pytest.mark.parametrize(
    ("prior", "message"), [(gm.Efron(), "default prior"), (gm.Spline(mean=0), "constraints")]
)
def test_other_priors_are_refused(prior, message):
    with pytest.raises(gm.InputError, match=message):
        gm.fit(*simulated(30), prior=prior).sample()


@pytest.mark.parametrize(
    "option", [{"chains": 1}, {"chains": 2.5}, {"effective_draws": 10**6}, {"rng": "seed"}]
)
def test_a_bad_option_is_named(fit, option):
    with pytest.raises(gm.InputError, match=next(iter(option))):
        fit.sample(**option)


def test_chains_that_have_not_mixed_give_no_result(fit, monkeypatch):
    monkeypatch.setattr(SplineSampler, "warm_up", 5)
    with pytest.raises(gm.ConvergenceError, match=r"effective draws.*max_sweeps"):
        fit.sample(rng=0, max_sweeps=10)


def test_a_long_run_is_thinned_evenly(fit, monkeypatch):
    class Counter:
        """A sampler whose trace is the number of the sweep."""

        warm_up, count, rng = 0, 0, np.random.default_rng(0)

        def sweep(self):
            self.count += 1

        def mass(self):
            return self.rng.dirichlet(np.ones(len(grid.points)), 2)

        def hyperparameters(self):
            return {"sweep": np.full(2, self.count)}

    grid, sampler, schedule = (
        choose_grid(fit._fitted.rows.prepared(fit._fitted.model.family)),
        Counter(),
        mcmc.Schedule(chains=2),
    )
    monkeypatch.setattr(mcmc, "LONGEST_TRACE", 100)
    monkeypatch.setattr(
        mcmc.Schedule, "shortfall", lambda *_: None if sampler.count > 900 else "no"
    )
    _, chains = mcmc.run_until_mixed(sampler, schedule, grid.domain)
    assert chains.thinning > 1
    assert chains.traces["sweep"].shape[1] <= 101
    assert set(np.diff(chains.traces["sweep"][0])) == {chains.thinning}


def test_a_missing_extra_names_the_install_command(fit, monkeypatch):
    monkeypatch.setitem(sys.modules, "arviz_stats.base", None)
    with pytest.raises(gm.GmodelError, match=r"pip install 'gmodel\[bayes\]'"):
        fit.sample()


def test_diagnostics_of_an_autoregression(fit):
    trace = lfilter([1], [1, -0.6], np.random.default_rng(0).normal(size=(4, 5000)))
    chains = Chains({"mixed": trace, "apart": trace + np.arange(4)[:, None]})
    assert chains.ess["mixed"] == pytest.approx(20_000 * 0.4 / 1.6, rel=0.15)
    found = chains.autocorrelation("mixed", lags=3).mean(axis=0)
    assert found == pytest.approx(0.6 ** np.arange(4), abs=0.03)
    assert chains.rhat["mixed"] < 1.01 < 1.2 < chains.rhat["apart"]
    with pytest.raises(gm.InputError, match="not sampled"):
        fit.chains()
