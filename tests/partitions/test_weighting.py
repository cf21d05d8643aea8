"""A raked subsample of a tenth of the rows gives the fit to all of them."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import gmodel as gm
from gmodel.partitions.parts import Part, Stream
from gmodel.partitions.passes import fit_parts
from gmodel.partitions.raking import Features, raked
from gmodel.partitions.subsample import Subsample

N = 40_000
DIFFICULTY = np.linspace(-2, 2, 15)
ITEMS = gm.Items({"a": np.full(15, 1.3), "b": DIFFICULTY})
WITHIN = 0.25  # in SEs; a plain subsample of this size would be off by about 3


@pytest.fixture(autouse=True)
def small_subsamples(monkeypatch):
    monkeypatch.setattr("gmodel.partitions.subsample.ROWS", 2500)
    monkeypatch.setattr("gmodel.partitions.subsample.MOST_IN_GROUP", 300)


@pytest.fixture(scope="module")
def table():
    """Sorted by the estimate, with a rare level, a tiny group and a few missing covariates."""
    rng = np.random.default_rng(0)
    x, se, trials = rng.normal(2, 1, N), rng.uniform(0.3, 0.8, N), rng.integers(5, 40, N)
    level = rng.choice(["a", "b", "rare"], N, p=[0.6, 0.3995, 0.0005])
    group = rng.choice(4, N, p=[0.6, 0.3, 0.0995, 0.0005])
    theta = 0.4 * (x - 2) + 0.3 * (level == "b") + 0.2 * group + rng.gamma(3, 0.4, N) - 1.4
    x[:12] = np.nan
    table = pd.DataFrame({"x": x, "level": level, "group": group, "se": se, "trials": trials})
    table["estimate"], table["hits"] = rng.normal(theta, se), rng.binomial(trials, expit(theta))
    table["w"], table["sampling"] = rng.integers(0, 4, N) * 1.0, rng.lognormal(5, 0.4, N)
    right = rng.logistic(size=(N, 15)) < 1.3 * (theta[:, None] - DIFFICULTY)
    table[list(range(15))] = np.where(rng.random((N, 15)) < 0.7, right, np.nan)
    return table.sort_values("estimate", ignore_index=True)


KINDS = {
    "estimates": (gm.Estimates, lambda t: (t["estimate"], t["se"])),
    "binomial": (gm.Binomial, lambda t: (t["hits"], t["trials"])),
    "responses": (gm.Responses, lambda t: (t[list(range(15))].to_numpy(), ITEMS)),
}
COLUMNS = {
    "groups": lambda t: t["group"],
    "covariates": lambda t: {name: t[name] for name in ("x", "level")},
    "sampling_weights": lambda t: t["sampling"],
}


def fitted(table, name, roles, weighted, **model):
    """In memory, and in uneven parts."""
    kind, columns = KINDS[name]

    def part(number, rows):
        weights = rows["w"].to_numpy() if weighted else np.ones(len(rows))
        return Part(number, kind(*columns(rows)), weights, {r: COLUMNS[r](rows) for r in roles})

    pieces = [table.iloc[rows] for rows in np.split(np.arange(N), [0, 3, 9000, 30_000])]
    stream = Stream(partial(kind), lambda: (part(*each) for each in enumerate(pieces)), (), roles)
    _, data, weights, about = part(0, table)
    return gm.fit(data, weights=weights, **about, **model), gm.Fit(fit_parts(stream, **model)[0])


def assert_agree(found, expected):
    assert np.max(np.abs(found.estimate - expected.estimate) / expected.se) < WITHIN
    assert_allclose(found.se, expected.se, rtol=0.2)


@pytest.mark.parametrize(
    ("name", "roles", "weighted", "model"),
    [
        (
            "estimates",
            ["covariates", "groups"],
            True,
            {"location": "~ standardize(x) + level", "scale": "~ x"},
        ),
        ("estimates", ["covariates", "sampling_weights"], False, {"location": "~ bs(x, df=4)"}),
        ("estimates", ["sampling_weights"], False, {}),
        ("binomial", ["covariates"], False, {"location": "~ x"}),
        ("responses", [], False, {}),
        ("responses", ["groups"], False, {}),
        ("responses", ["covariates"], False, {"location": "~ x", "prior": gm.Gaussian()}),
    ],
)
def test_the_fit_is_the_one_in_memory(table, name, roles, weighted, model):
    whole, fit = fitted(table, name, roles, weighted, **model)
    assert_agree(
        *(each.infer(lambda g: [g.mean(), g.std(), *g.ppf([0.1, 0.9])]) for each in (fit, whole))
    )
    assert fit._fitted.row_counts == whole._fitted.row_counts
    assert sorted(fit._fitted.notes) == sorted(whole._fitted.notes)
    if "covariates" in roles and "bs" not in model["location"]:  # knots may differ by a step
        assert fit.coefficients().index.equals(whole.coefficients().index)
        assert_agree(fit.coefficients(), whole.coefficients())
    if "groups" in roles:
        assert_agree(fit.group_summary(1.0), whole.group_summary(1.0))
    (kind, columns), rows = KINDS[name], table[::40]
    about = {role: COLUMNS[role](rows) for role in roles if role != "sampling_weights"}
    ours, theirs = (each.posterior(kind(*columns(rows)), **about) for each in (fit, whole))
    assert np.max(np.abs(ours.mean() - theirs.mean()) / theirs.std()) < 0.05


def test_a_subsample_is_bounded_and_its_totals_are_unbiased():
    weights = np.random.default_rng(0).lognormal(size=5000)
    data = gm.Estimates(np.arange(5000.0), 1)
    sample = None
    for number in range(40):
        sample = Subsample.merge([sample, Subsample.of(Part(number, data, weights), ())])
        assert len(sample.luck) == 2501
    assert sample.expansion() @ sample.rows.weights == pytest.approx(40 * weights.sum(), rel=0.06)


def test_raking_meets_shared_totals_and_each_group_s():
    rng = np.random.default_rng(0)
    features = Features(rng.random((900, 4)), rng.random((900, 2)), rng.integers(3, size=900))
    wanted = features.totals(rng.uniform(1, 9, 900), 3)
    found = features.totals(raked(features, np.ones(900), wanted, (1e-9, 1e-9)), 3)
    assert_allclose(found.shared, wanted.shared, rtol=1e-6)
    assert_allclose(found.own, wanted.own, rtol=1e-6)


def test_curves_under_covariates_are_pooled_with_their_likelihood(table):
    rows, theta = table[:15_000], np.linspace(-6, 6, 121)
    answers = gm.Responses(rows[list(range(15))].to_numpy(), ITEMS)
    placed = answers.standardised(
        0.1 * rows["group"].to_numpy() + rows["se"].to_numpy(), np.full(15_000, 0.9)
    )
    pools, weights = placed.pooled(np.ones(15_000))
    assert len(pools) < 5000

    def height(data, weights, mean, sd):
        return weights @ np.log(
            np.exp(data.log_likelihood(theta) - ((theta - mean) / sd) ** 2 / 2).sum(axis=1) / sd
        )

    for prior in (-1.6, 0.5), (-1.55, 0.5), (-1.6, 0.6):
        exact = height(placed, np.ones(15_000), *prior)
        assert height(pools, weights, *prior) == pytest.approx(exact, abs=2)
    own = np.broadcast_to(5 * theta, (len(pools), 121))
    assert_allclose(pools.log_likelihood(own), pools.log_likelihood(5 * theta), atol=1e-9)
