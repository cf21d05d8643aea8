"""What every pairing of a kind of data and a prior family must do."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import gmodel as gm

N = 160
ITEMS = pd.DataFrame({"a": 1.3, "b": np.linspace(-2, 2, 30)})


def answers(theta, rng):
    chance = special.expit(ITEMS["a"].to_numpy() * (theta[:, None] - ITEMS["b"].to_numpy()))
    return (rng.random(chance.shape) < chance).astype(float)


def estimates(z, rng, df=None):
    se = rng.uniform(0.3, 0.8, N)
    return z, gm.Estimates(z + se * (rng.standard_t(df, N) if df else rng.normal(size=N)), se, df)


def table(z, rng):
    grid = np.linspace(-5, 5, 101)
    return z, gm.LogLikelihood(stats.laplace.logpdf(rng.laplace(z, 0.4)[:, None], grid, 0.4), grid)


def binomial(z, rng):
    theta, trials = special.expit(z), rng.integers(5, 40, N)
    return theta, gm.Binomial(rng.binomial(trials, theta), trials)


def poisson(z, rng):
    theta, exposure = np.exp(0.6 * z), rng.uniform(2, 12, N)
    return theta, gm.Poisson(rng.poisson(exposure * theta), exposure)


def scores(z, rng):
    posterior = gm.score(gm.Responses(answers(z, rng), gm.Items(ITEMS)), stats.norm())
    return z, gm.Scores(posterior.mean(), posterior.std(), kind="eap", scoring_prior=(0, 1))


def rounded(z, rng):
    return z, gm.Estimates((2 * rng.normal(z, 0.45)).round() / 2, 0.45)


def fixed_form(z, rng):
    right = answers(z, rng)
    kr20 = 30 / 29 * (1 - right.var(axis=0).sum() / right.sum(axis=1).var())
    return gm.Items(ITEMS).expected_score(z) / 30, gm.Binomial(right.sum(axis=1), 30, kr20=kr20)


def alphas(z, rng):
    theta, n = 1 - np.exp(-1.5 - 0.4 * z), rng.integers(20, 80, N)
    return theta, gm.Alphas(1 - (1 - theta) / rng.f(n - 1, (n - 1) * 9), n, 10)


def reliabilities(z, rng):
    theta, noise = 1 - np.exp(-1.5 - 0.4 * z), rng.uniform(0.1, 0.3, N)
    estimate = 1 - (1 - theta) * np.exp(noise * rng.normal(size=N))
    return theta, gm.Reliabilities(estimate, noise * (1 - estimate))


def means(z, rng):
    theta = np.exp(0.4 * z)
    values = rng.gamma(3, theta[:, None] / 3, (N, 8))
    return theta, gm.Means(values.mean(axis=1), values.std(axis=1, ddof=1), 8)


def correlations(z, rng):
    theta = np.tanh(0.4 + 0.35 * z)
    x, noise = rng.normal(size=(2, 30, N))
    return theta, gm.Correlations(
        stats.pearsonr(x, theta * x + np.sqrt(1 - theta**2) * noise)[0], 30
    )


def intraclass(z, rng):
    theta = 1 - np.exp(-1.3 - 0.4 * z)
    ratio = (1 + 2 * theta) / (1 - theta) * rng.f(39, 78, N)
    return theta, gm.IntraclassCorrelations((ratio - 1) / (ratio + 2), 40, 3)


def two_by_two(z, rng):
    n, risk = rng.integers(40, 120, N), rng.normal(-1.2, 0.3, N)
    treated, control = (rng.binomial(n, special.expit(risk + side * z / 2)) for side in (1, -1))
    return z, gm.TwoByTwo(treated, n, control, n)


def ratios(z, rng):
    theta, se = np.exp(0.4 * z), rng.uniform(0.1, 0.3, N)
    limits = theta * rng.lognormal(0, se) * np.exp(np.outer([0, -1.96, 1.96], se))
    return theta, gm.Estimates.from_interval(*limits, ratio=True)


KINDS = {
    "Estimates": estimates,
    "t": lambda z, rng: estimates(z, rng, df=5),
    "LogLikelihood": table,
    "Binomial": binomial,
    "Poisson": poisson,
    "Responses": lambda z, rng: (z, gm.Responses(answers(z, rng), gm.Items(ITEMS))),
    "Scores": scores,
    "SumScores": lambda z, rng: (z, gm.SumScores(answers(z, rng).sum(axis=1), gm.Items(ITEMS))),
    "rounded": rounded,
    "fixed form": fixed_form,
    "Alphas": alphas,
    "Reliabilities": reliabilities,
    "Means": means,
    "Correlations": correlations,
    "IntraclassCorrelations": intraclass,
    "TwoByTwo": two_by_two,
    "ratios": ratios,
}
FAMILIES = {
    "Spline": gm.Spline(),
    "unimodal": gm.Spline(unimodal=True),
    "Efron": gm.Efron(c0=0.1),
    "NPMLE": gm.NPMLE(),
    "Gaussian": gm.Gaussian("reml"),
    "hierarchical": gm.Gaussian(hyperprior="half_cauchy"),
    "DirichletProcess": gm.DirichletProcess(components=4, rng=0, chains=4, effective_draws=50),
}


@cache
def simulated(kind):
    rng = np.random.default_rng(0)
    return KINDS[kind](stats.norm.ppf((rng.permutation(N) + 0.5) / N), rng)


def test_every_public_kind_and_family_is_covered():
    def public(base):
        found = (getattr(gm, name) for name in gm.__all__)
        return {c for c in found if isinstance(c, type) and issubclass(c, base) and c is not base}

    assert public(gm.Data) == {type(simulated(kind)[1]) for kind in KINDS if kind != "ratios"}
    assert public(gm.Family) == {type(family) for family in FAMILIES.values()}


@pytest.mark.parametrize("kind", KINDS)
def test_meaningless_groups_and_covariates_move_nothing_by_more_than_noise(kind):
    _, data = simulated(kind)
    rng, plain = np.random.default_rng(0), gm.fit(data)
    for options in {"groups": rng.integers(5, size=N)}, {"location": rng.normal(size=N)}:
        fit, before = gm.fit(data, **options), plain.posterior()
        assert (
            np.sqrt(np.mean(((fit.posterior().mean() - before.mean()) / before.std()) ** 2)) < 0.2
        )
        moments = plain.infer(lambda g: [g.mean(), g.std()])
        assert (np.abs([fit.prior.mean(), fit.prior.std()] - moments.estimate) < moments.se).all()


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("kind", KINDS)
def test_contract(kind, family, tmp_path):
    truth, data = simulated(kind)
    fit = gm.fit(data, prior=FAMILIES[family])
    prior, posterior, spread = fit.prior, fit.posterior(), truth.std()

    # G is a distribution, close to the truth, with an honest interval.
    assert prior.weights.sum() == pytest.approx(1)
    assert (prior.weights >= 0).all()
    assert (np.diff(prior.grid) > 0).all()
    assert_allclose(prior.cdf(truth) + prior.sf(truth), 1, atol=1e-9)
    assert prior.mean() == pytest.approx(truth.mean(), abs=0.15 * spread)
    assert prior.std() == pytest.approx(spread, rel=0.2)
    mean = fit.infer(lambda g: g.mean(), level=0.99)
    assert mean.low < truth.mean() < mean.high < mean.low + spread
    assert list(fit.table()) == ["theta", "g", "se_g", "G", "se_G", "bias_g"]
    assert type(data).__name__ in repr(fit)

    # Posteriors gain on the data, and their intervals cover. Those between atoms cannot.
    errors = [np.mean((v - truth) ** 2) for v in (posterior.mean(), data.observed())]
    assert errors[0] < min((1.2 if family == "NPMLE" else 1.05) * errors[1], 0.4 * spread**2)
    low, high = posterior.interval(0.9)
    assert (posterior.cdf(high) > 0.949).all()
    assert family == "NPMLE" or np.mean((low <= truth) & (truth <= high)) > 0.82
    assert_allclose(posterior.expect(lambda theta: theta), posterior.mean(), atol=1e-8)
    assert_allclose(gm.score(data, prior).mean(), fit.posterior(plug_in=True).mean(), atol=1e-9)

    # Answers about the group.
    assert posterior.ranks()["expected"].mean() == pytest.approx((N + 1) / 2, rel=0.005)
    for values in posterior.constrained(), posterior.triple_goal(), posterior.rvs(rng=0):
        assert values.std() == pytest.approx(spread, rel=0.2)

    # A saved fit scores as the original does, even one person alone.
    fit.save(tmp_path / "fit.json")
    loaded = gm.load(tmp_path / "fit.json")
    assert repr(loaded) == repr(fit)
    assert_array_equal(loaded.posterior(data).mean(), fit.posterior(data).mean())
    assert_allclose(loaded.posterior(data.take(slice(1))).mean(), posterior.mean()[0], atol=1e-6)
