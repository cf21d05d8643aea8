"""Posteriors of every awkward kind, and true ranks by brute force."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy import stats

import gmodel as gm
from gmodel.distribution.draws import Draws
from gmodel.distribution.support import Support


def _estimates(n, rng, se):
    return gm.Estimates(rng.normal(size=n) + np.where(np.isinf(se), 0, se) * rng.normal(size=n), se)


def density(n, rng):
    return gm.score(_estimates(n, rng, rng.uniform(0.3, 1.5, n)), stats.norm())


def decades(n, rng):
    se = np.concatenate([[0, 0, 0, np.inf], 10 ** rng.uniform(-6, 1, n - 4)])
    data = _estimates(n, rng, se)
    return gm.score(gm.Estimates(np.append([0.5, 0.5], data.estimate[2:]), se), stats.norm())


def atoms(n, rng):
    return gm.score(_estimates(n, rng, rng.uniform(0.4, 1, n)), stats.binom(3, 0.3))


def spike(n, rng):
    nodes = np.linspace(-5, 5, 101)
    mass = np.append(0.4 * stats.norm.pdf(nodes) / stats.norm.pdf(nodes).sum(), 0.6)
    prior = gm.Distribution(Support(nodes, np.zeros(1)), mass)
    return gm.score(_estimates(n, rng, rng.uniform(0.3, 0.8, n)), prior)


def binomial(n, rng):
    trials = rng.integers(0, 20, n)
    return gm.score(gm.Binomial(rng.binomial(trials, rng.beta(2, 3, n)), trials), stats.beta(2, 3))


def poisson(n, rng):
    exposure = rng.uniform(0.5, 5, n)
    counts = rng.poisson(exposure * rng.gamma(3, size=n))
    return gm.score(gm.Poisson(counts, exposure), stats.gamma(3))


def moved(posterior, **changes):
    return replace(posterior, _persons=replace(posterior._persons, **changes))


def grouped(n, rng):
    group = rng.integers(0, 2, n)
    return moved(spike(n, rng), location=0.7 * group, scale=1.0 + group)


def placed(n, rng):
    return moved(density(n, rng), location=rng.normal(size=n), scale=rng.uniform(0.5, 2, n))


KINDS = {
    f.__name__: f for f in (density, decades, atoms, spike, binomial, poisson, grouped, placed)
}


@cache
def _make(kind, n):
    return KINDS[kind](n, np.random.default_rng(n))


@pytest.fixture(params=KINDS)
def of_size(request):
    """A posterior of the given size, for each kind of data and prior."""
    return lambda n: _make(request.param, n)


@pytest.fixture(scope="session")
def make():
    return _make


@pytest.fixture(scope="session")
def simulated():
    """Joint draws of the true values, and their ranks with ties broken at random."""

    @cache
    def simulate(posterior, size=4000):
        values = posterior.rvs(size, rng=1)
        order = np.lexsort([np.random.default_rng(2).random(values.shape), values])
        return values, order.argsort(axis=1) + 1

    return simulate


@pytest.fixture(scope="session")
def floating():
    """Ten precise persons, and others whose G is either low or high for all of them together."""

    def build(others):
        nodes = np.linspace(-6, 6, 121)
        mass = stats.norm.pdf(nodes, np.array([[-0.6], [0.0], [0.6]]))
        draws = Draws(
            Support(nodes), mass / mass.sum(axis=1, keepdims=True), np.array([0.25, 0.5, 0.25])
        )
        estimate = np.append(np.linspace(-1, 1, 10), np.zeros(others))
        data = gm.Estimates(estimate, np.append(np.full(10, 0.01), np.full(others, 10.0)))
        posterior = gm.score(data, stats.norm())
        return moved(posterior, draws=draws)

    return build
