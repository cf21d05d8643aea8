import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import gmodel as gm

dask = pytest.importorskip("dask")
dd = pytest.importorskip("dask.dataframe")
distributed = pytest.importorskip("distributed")


@pytest.fixture(autouse=True)
def in_this_thread():
    with dask.config.set(scheduler="sync"):
        yield


@pytest.fixture(scope="module")
def table():
    rng, n = np.random.default_rng(2), 12_000
    theta, se = rng.gamma(3, 0.6, n) - 1.5, rng.uniform(0.3, 0.8, n)
    hits = rng.binomial(20, 1 / (1 + np.exp(-theta)))
    columns = {"estimate": rng.normal(theta, se), "se": se, "hits": hits, "w": hits % 3}
    return pd.DataFrame(columns, index=pd.Index(5 * np.arange(n), name="pupil"))


@pytest.fixture(scope="module")
def whole(table):
    return gm.fit(table["estimate"], table["se"])


def assert_same(fit, scores, whole):
    assert str(fit) == str(whole)
    assert_allclose(fit.prior.weights, whole.prior.weights, atol=1e-7)
    expected = whole.posterior().to_frame()
    assert scores.index.equals(expected.index)
    assert scores.isna().equals(expected.isna())
    assert (scores - expected).abs().div(expected["posterior_sd"], axis=0).max(axis=None) < 0.01


@pytest.mark.parametrize("npartitions", [1, 19])
def test_the_result_is_the_one_in_memory(table, whole, npartitions):
    parts = dd.from_pandas(table, npartitions=npartitions)
    fit = gm.fit(parts["estimate"], parts["se"])
    scores = fit.posterior().to_frame()
    assert isinstance(scores, dd.DataFrame)
    assert_same(fit, scores.compute(), whole)


def test_other_kinds_with_weights_and_with_empty_and_missing_partitions(table):
    table = table[:600].assign(hits=table["hits"].mask(table.index < 500))

    def kept(t):
        return t[(t["se"] > 0.4) & ~t.index.to_series().between(1000, 1495)]

    parts = dd.from_pandas(table, npartitions=6).map_partitions(kept)
    with pytest.warns(gm.MissingValuesWarning) as warned:
        fit = gm.fit(gm.Partitioned(gm.Binomial, parts["hits"], 20), weights=parts["w"])
    assert len(warned) == 1
    with pytest.warns(gm.MissingValuesWarning):
        whole = gm.fit(gm.Binomial(kept(table)["hits"], 20), weights=kept(table)["w"])
    assert_same(fit, fit.posterior().to_frame().compute(), whole)
    assert_allclose(fit.posterior().compute().constrained(), whole.posterior().constrained(), 1e-5)


def test_a_saved_fit_scores_dask_columns_only_when_asked(table, tmp_path):
    table = table[:200].assign(se=0.4 + table["estimate"] ** 2 / 20)
    fit = gm.fit(gm.Scores(table["estimate"], table["se"], "wle"), prior=gm.Gaussian())
    fit.save(tmp_path / "prior.json")
    parts, fitted = dd.from_pandas(table, npartitions=3), fit.posterior()
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("computed too soon")):
        lazy = gm.load(tmp_path / "prior.json").posterior(parts["estimate"], parts["se"])
        results = lazy.mean(), lazy.sf(0.5), lazy.interval(0.8)[0]
    assert_allclose(dask.compute(*results), [fitted.mean(), fitted.sf(0.5), fitted.ppf(0.1)])
    with pytest.raises(AttributeError, match=r"call \.compute\(\)"):
        lazy.ranks()


def test_scoring_under_a_known_prior(table):
    table, parts = table[:50], dd.from_pandas(table[:50], npartitions=3)
    lazy = gm.score(gm.Partitioned(gm.Estimates, parts["estimate"], parts["se"]), stats.norm())
    assert_allclose(lazy.mean().compute(), table["estimate"] / (1 + table["se"] ** 2), atol=1e-5)


def test_arrays_with_different_chunks(table):
    import dask.array as da

    estimate, se = (table[name].to_numpy()[:300] for name in ("estimate", "se"))
    fit = gm.fit(da.from_array(estimate, 70), da.from_array(se, 110), prior=gm.Gaussian())
    expected = gm.fit(estimate, se, prior=gm.Gaussian()).posterior().mean()
    assert_allclose(fit.posterior().mean().compute(), expected)


def test_refusals(table):
    parts = dd.from_pandas(table[:300], npartitions=3)
    estimate, se = parts["estimate"], parts["se"]
    calls = {
        "held in memory": lambda: gm.fit(estimate, table["se"][:300]),
        "differ in their partitions": lambda: gm.fit(estimate, se.repartition(npartitions=2)),
        "index that disagrees": lambda: gm.fit(estimate, se.reset_index(drop=True)),
        r"In partition \d, se is negative in rows \d*0 ": lambda: gm.fit(estimate, -se),
        "function of estimate": lambda: gm.fit(estimate, 0.3 + estimate**2 / 10),
        "clusters= needs every row": lambda: gm.fit(estimate, se, clusters=parts["w"]),
        "groups is held in memory": lambda: gm.fit(estimate, se, groups=table["w"][:300]),
        "'age' is not in covariates": lambda: gm.fit(
            estimate, se, location="~ age", covariates=parts
        ),
        "depends on no covariates": lambda: gm.fit([1, 4, 9], 1).posterior(
            estimate, se, covariates=parts
        ),
        "Dask partitions": lambda: gm.fit(estimate, se, prior=gm.Gaussian()).bootstrap(),
    }
    for message, call in calls.items():
        with pytest.raises(gm.InputError, match=message):
            call()


def test_a_cluster_that_loses_a_worker_midway(table, whole, tmp_path):
    def read(partition, number):
        # Each partition is read once in each pass. The second reading of this one is fatal.
        if partition.index[0] == number and distributed.get_worker():
            with Path(tmp_path, "readings").open("a") as readings:
                readings.write(f"{os.getpid()}\n")
            if len(Path(tmp_path, "readings").read_text().split()) == 2:
                os._exit(1)
        return partition

    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_port": 0}
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        dask.config.set(scheduler=None, temporary_directory=str(tmp_path)),
        distributed.LocalCluster(2, threads_per_worker=1, silence_logs=50, **options) as cluster,
        distributed.Client(cluster),
    ):
        parts = dd.from_pandas(table, npartitions=6)
        parts = parts.map_partitions(read, parts.divisions[3], meta=table[:0])
        fit = gm.fit(parts["estimate"], parts["se"])
        _, lost, successor = Path(tmp_path, "readings").read_text().split()[:3]
        scores = fit.posterior().to_frame().compute()
    assert successor != lost
    assert_same(fit, scores, whole)


def test_partitions_without_weight_or_without_values_keep_their_place():
    table = pd.DataFrame({"x": np.arange(9.0), "w": np.repeat([0.0, 1, 2], 3)})
    table.loc[[3, 4, 5, 7], "x"] = np.nan
    fit, parts = gm.fit([1, 4, 9], 1, prior=gm.Gaussian()), dd.from_pandas(table, npartitions=3)
    with pytest.warns(gm.MissingValuesWarning):
        expected = fit.posterior(table["x"], 1, weights=table["w"]).mean()
    found = fit.posterior(parts["x"], 1, weights=parts["w"]).mean().compute()
    np.testing.assert_allclose(found, expected)


ITEMS = gm.Items({"a": np.full(10, 1.4), "b": np.linspace(-1.5, 1.5, 10)})
NEWER_KINDS = {
    "means": (gm.Means, "estimate sd n", {}),
    "two by two": (gm.TwoByTwo, "events n control_events n", {}),
    "correlations": (gm.Correlations, "r n", {}),
    "sum scores": (gm.SumScores, "score", {"items": ITEMS}),
    "one form": (gm.Binomial, "score", {"trials": 10, "kr20": 0.75}),
    "rounded": (gm.Estimates, "rounded", {"se": 0.4}),
}


@pytest.mark.parametrize("with_groups", [False, True])
@pytest.mark.parametrize("name", NEWER_KINDS)
def test_every_kind_fits_and_scores_as_in_memory(name, with_groups):
    rng, size = np.random.default_rng(3), 1500 if with_groups else 11_000
    theta, n = rng.normal(size=size), rng.integers(20, 24, size)
    columns = {
        "n": n,
        "estimate": rng.normal(theta, 2 / np.sqrt(n)),
        "sd": 2 * np.sqrt(rng.chisquare(n - 1) / (n - 1)),
        "events": rng.binomial(n, special.expit(theta / 2)),
        "control_events": rng.binomial(n, 0.5),
        "r": np.tanh(rng.normal(0.6 + theta / 4, 1 / np.sqrt(n - 3))),
        "score": (
            rng.logistic(size=(size, 10)) < 1.4 * (theta[:, None] - np.linspace(-1.5, 1.5, 10))
        ).sum(axis=1),
        "rounded": np.round(2 * rng.normal(theta, 0.4)) / 2,
        "sex": rng.choice(["f", "m"], size),
    }
    table = pd.DataFrame(columns).sort_values("estimate", ignore_index=True)
    parts, (kind, names, fixed) = dd.from_pandas(table, npartitions=3), NEWER_KINDS[name]
    held, lazy = ([rows[column] for column in names.split()] for rows in (table, parts))
    groups = [{"groups": rows["sex"]} if with_groups else {} for rows in (table, parts)]
    whole = gm.fit(kind(*held, **fixed), **groups[0])
    fit = gm.fit(gm.Partitioned(kind, *lazy, **fixed), **groups[1])
    truth = whole.infer(lambda g: [g.mean(), g.std()])
    assert np.all(np.abs([fit.prior.mean(), fit.prior.std()] - truth.estimate) < 0.1 * truth.se)
    expected = whole.posterior()
    stated = {name: value for name, value in fixed.items() if name in ("se", "trials")}
    for posterior in fit.posterior(), whole.posterior(*lazy, **stated, **groups[1]):
        assert np.max(np.abs(posterior.mean().compute() - expected.mean()) / expected.std()) < 0.02


def test_item_responses_and_covariates_with_an_empty_partition():
    rng, n = np.random.default_rng(4), 600
    table = pd.DataFrame({"age": rng.normal(size=n), "school": rng.choice(["a", "b", "c"], n)})
    theta = rng.normal(table["age"] / 2).reshape(-1, 1)
    answers = 1.0 * (rng.logistic(size=(n, 10)) < 1.4 * (theta - np.linspace(-1.5, 1.5, 10)))
    table[names := [f"q{j}" for j in range(10)]] = np.where(theta + answers > 3, np.nan, answers)
    parts = dd.from_pandas(table, npartitions=4).map_partitions(lambda t: t[t.index >= 150])
    table, model = table[150:], {"location": "~ age", "groups": "school"}
    whole = gm.fit(gm.Responses(table[names], ITEMS), covariates=table, **model)
    fit = gm.fit(gm.Partitioned(gm.Responses, parts[names], ITEMS), covariates=parts, **model)
    assert_same(fit, fit.posterior().to_frame().compute(), whole)
    assert_same(fit, fit.posterior(parts[names], covariates=parts).to_frame().compute(), whole)
    assert_allclose(fit.posterior().compute().mean(), whole.posterior().mean(), atol=1e-6)
    with pytest.raises(gm.InputError, match="depends on the group"):
        fit.posterior(parts[names], covariates=parts[["age"]])
